"""The loops that Gaussian emissions spend their time in.

`values` is (steps, d), `weights` and `logs` are (steps, states), and `means` is (states, d).
Covariances and their roots are lower triangles (states, d, d), or diagonals (states, d, 1). Steps
are taken a block at a time, with each part in a row of its own, so that the inner loops are long
whatever d is.
"""

from __future__ import annotations

import numpy as np

from jtree.jit import kernel

LEAST_SHARE = 1e-6
"""The floor of a fitted variance, as a share of the variance of all the data."""

ROUNDING = 1e-14
"""A standard deviation below this share of the mean is rounding error."""

_BLOCK = 256

_ANY_ORDER = {"reassoc", "contract"}
"""Sums may be regrouped, which lets them use vector instructions. NaN keeps its meaning."""


def _rounds(values: np.ndarray, means: np.ndarray, roots: np.ndarray, _: np.ndarray) -> int:
    return len(values) * (roots.size + 2 * means.size)


@kernel(inline="always")
def _transposed(table: np.ndarray, first: int, count: int, rows: np.ndarray) -> None:
    for column in range(table.shape[1]):
        row, source = rows[column], table[first : first + count, column]
        for step in range(count):
            row[step] = source[step]


@kernel(steps=lambda covariances, _: covariances.size * covariances.shape[2])
def factorise(covariances: np.ndarray, roots: np.ndarray) -> float:
    """Fill in the Cholesky `roots`. Returns the least share of a part's variance that the parts
    before it leave unexplained, which is not above zero unless all are positive definite."""
    least, is_full = 1.0, covariances.shape[2] > 1
    for state in range(len(roots)):
        given, root = covariances[state], roots[state]
        for part in range(len(root)):
            own = part if is_full else 0
            for column in range(own + 1):
                rest = given[part, column]
                for earlier in range(column):
                    rest -= root[part, earlier] * root[column, earlier]
                if column < own:
                    root[part, column] = rest / root[column, column]
                elif rest > 0:
                    root[part, own], least = np.sqrt(rest), min(least, rest / given[part, own])
                else:
                    return 0.0
    return least


@kernel(steps=_rounds, fastmath=_ANY_ORDER)
def score(values: np.ndarray, means: np.ndarray, roots: np.ndarray, logs: np.ndarray) -> None:
    """Fill in `logs`. A part that is NaN counts nothing, which is right for a diagonal alone."""
    size, is_full = values.shape[1], roots.shape[2] > 1
    rows, white, sums = np.empty((size, _BLOCK)), np.empty((size, _BLOCK)), np.empty(_BLOCK)
    for first in range(0, len(values), _BLOCK):
        count = min(_BLOCK, len(values) - first)
        _transposed(values, first, count, rows)
        for state in range(len(means)):
            sums[:count] = 0.0
            for part in range(size):
                own, row, mean = white[part], rows[part], means[state, part]
                for step in range(count):
                    own[step] = row[step] - mean
                for column in range(part if is_full else 0):
                    earlier, slope = white[column], roots[state, part, column]
                    for step in range(count):
                        own[step] -= slope * earlier[step]
                scale = 1 / roots[state, part, part if is_full else 0]
                peak = np.log(scale / np.sqrt(2 * np.pi))
                for step in range(count):
                    own[step] *= scale
                    term = peak - 0.5 * own[step] * own[step]
                    sums[step] += term if row[step] == row[step] else 0.0
            target = logs[first : first + count, state]
            for step in range(count):
                target[step] = sums[step]


@kernel(steps=lambda values, _, *rest: _rounds(values, *rest), fastmath=_ANY_ORDER)
def estimate(
    values: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    totals: np.ndarray,
) -> bool:
    """Replace `means` and `covariances` by weighted ones, and add the weights to `totals`.

    NaN counts nothing, and what has no weight stays. Returns whether a variance has collapsed.
    """
    states, size = means.shape
    rows, shares = np.empty((size, _BLOCK)), np.empty((states, _BLOCK))
    sums, scatter, centred = np.zeros_like(means), np.zeros_like(covariances), np.empty_like(rows)
    for sweep in range(2):
        for first in range(0, len(values), _BLOCK):
            count = min(_BLOCK, len(values) - first)
            _transposed(values, first, count, rows)
            _transposed(weights, first, count, shares)
            for state in range(states):
                if sweep:
                    _add_scatter(rows, shares[state, :count], means[state], centred, scatter[state])
                else:
                    _add_sums(rows, shares[state, :count], sums[state], totals[state])
        for state, part in np.ndindex(states, size):
            if totals[state, part] > 0:
                means[state, part] = sums[state, part] / totals[state, part]
    for state, part, column in np.ndindex(covariances.shape):
        if totals[state, part] > 0:
            lower = (part, column) if column <= part else (column, part)
            covariances[state, part, column] = scatter[state][lower] / totals[state, part]
    return _has_collapsed(means, covariances, totals)


@kernel(inline="always")
def _add_sums(rows: np.ndarray, share: np.ndarray, sums: np.ndarray, totals: np.ndarray) -> None:
    for part in range(len(rows)):
        row, weighted, total = rows[part], 0.0, 0.0
        for step in range(len(share)):
            seen = row[step] == row[step]
            weighted += share[step] * row[step] if seen else 0.0
            total += share[step] if seen else 0.0
        sums[part] += weighted
        totals[part] += total


@kernel(inline="always")
def _add_scatter(
    rows: np.ndarray, share: np.ndarray, mean: np.ndarray, centred: np.ndarray, scatter: np.ndarray
) -> None:
    is_full = scatter.shape[1] > 1
    for part in range(len(rows)):
        own, row, centre = centred[part], rows[part], mean[part]
        for step in range(len(share)):
            own[step] = row[step] - centre if row[step] == row[step] else 0.0
        for column in range(part + 1 if is_full else 1):
            other, total = centred[column if is_full else part], 0.0
            for step in range(len(share)):
                total += share[step] * own[step] * other[step]
            scatter[part, column] += total


@kernel(inline="always")
def _has_collapsed(means: np.ndarray, covariances: np.ndarray, totals: np.ndarray) -> bool:
    for part in range(means.shape[1]):
        variances = covariances[:, part, part if covariances.shape[2] > 1 else 0]
        shares = totals[:, part] / max(totals[:, part].sum(), 1e-300)
        centre = (shares * means[:, part]).sum()
        overall = (shares * (variances + (means[:, part] - centre) ** 2)).sum()
        if variances.min() <= LEAST_SHARE * overall + (ROUNDING * centre) ** 2:
            return True
    return False
