"""The loops over steps that Gaussian emissions spend their time in.

`values` is (steps, d), `weights` and `logs` are (steps, states), and `means` is (states, d). Steps
are taken a block at a time, with each part in a row of its own, so that the inner loops are long
whatever d is.
"""

from __future__ import annotations

import numpy as np

from jtree.jit import kernel

_BLOCK = 256

_ANY_ORDER = {"reassoc", "contract"}
"""Sums may be regrouped, which lets them use vector instructions. NaN keeps its meaning."""


@kernel(inline="always")
def _transposed(table: np.ndarray, first: int, count: int, rows: np.ndarray) -> None:
    for step in range(count):
        for column in range(table.shape[1]):
            rows[column, step] = table[first + step, column]


@kernel(fastmath=_ANY_ORDER)
def score(
    values: np.ndarray,
    means: np.ndarray,
    whiteners: np.ndarray,
    peaks: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Fill in `logs`. A part that is NaN counts nothing, which is right for a diagonal alone.

    `whiteners` are lower triangles (states, d, d), or diagonals (states, d, 1), that give the
    parts unit variance. `peaks` (states, d) are the log densities of the parts at their means.
    """
    size, is_full = values.shape[1], whiteners.shape[2] > 1
    rows, white, sums = np.empty((size, _BLOCK)), np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(values), _BLOCK):
        count = min(_BLOCK, len(values) - first)
        _transposed(values, first, count, rows)
        for state in range(len(means)):
            sums[:count] = 0.0
            for part in range(size):
                white[:count] = 0.0
                for column in range(part + 1 if is_full else 1):
                    other = column if is_full else part
                    row, mean = rows[other], means[state, other]
                    slope = whiteners[state, part, column]
                    for step in range(count):
                        white[step] += slope * (row[step] - mean)
                peak = peaks[state, part]
                for step in range(count):
                    term = peak - 0.5 * white[step] * white[step]
                    sums[step] += term if term == term else 0.0
            for step in range(count):
                logs[first + step, state] = sums[step]


@kernel(fastmath=_ANY_ORDER)
def scatter(values: np.ndarray, weights: np.ndarray, means: np.ndarray, sums: np.ndarray) -> None:
    """Add the weighted products of the differences from the means to `sums`. NaN counts nothing.

    `sums` are lower triangles (states, d, d), or diagonals (states, d, 1).
    """
    size, is_full = values.shape[1], sums.shape[2] > 1
    rows, shares = np.empty((size, _BLOCK)), np.empty((len(means), _BLOCK))
    centred = np.empty((size, _BLOCK))
    for first in range(0, len(values), _BLOCK):
        count = min(_BLOCK, len(values) - first)
        _transposed(values, first, count, rows)
        _transposed(weights, first, count, shares)
        for state in range(len(means)):
            for part in range(size):
                own, row, mean, share = centred[part], rows[part], means[state, part], shares[state]
                for step in range(count):
                    own[step] = row[step] - mean if row[step] == row[step] else 0.0
                for column in range(part + 1 if is_full else 1):
                    other, total = centred[column if is_full else part], 0.0
                    for step in range(count):
                        total += share[step] * own[step] * other[step]
                    sums[state, part, column] += total
