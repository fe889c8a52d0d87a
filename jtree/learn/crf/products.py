"""The two products that training repeats: features by weights, and features by beliefs.

A common feature has weights for many labels. It is quickest as a dense row, padded with zeros.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree.jit import kernel
from jtree.learn import costs
from jtree.learn.crf.rows import SparseRows


class Split(NamedTuple):
    """Features whose weights are dense, and the rest. Apart, their loops have few branches."""

    common: SparseRows
    rare: SparseRows

    def between(self, first: int, stop: int) -> Split:
        return Split(self.common.between(first, stop), self.rare.between(first, stop))


class Padded:
    """Weights of zero in the pattern of some others, with the common features dense and first."""

    def __init__(self, weights: SparseRows) -> None:
        width, starts, rows = weights.width, weights.starts.astype(int), weights.row_of_each()
        counts = np.diff(starts)
        is_dense = counts >= max(2, int(width * costs.DENSE_SHARE))
        order = np.argsort(~is_dense, kind="stable")
        self._numbers, self._dense = np.argsort(order).astype(np.uint32), is_dense.sum()
        new_starts = np.append(0, np.where(is_dense, width, counts)[order].cumsum())
        within = np.where(is_dense[rows], weights.columns, np.arange(len(rows)) - starts[rows])
        self.places = new_starts[self._numbers[rows]] + within
        """Where each of the given entries has gone."""
        columns = np.zeros(new_starts[-1], np.uint32)
        columns[self.places] = weights.columns
        self.weights = SparseRows.of(new_starts, columns, np.zeros(len(columns)), width)

    def split(self, features: SparseRows) -> Split:
        """The features, numbered as these weights are, and without their zeros."""
        moved = features._replace(columns=self._numbers[features.columns])
        is_common, counts = moved.columns < self._dense, moved.values != 0
        common = moved.only(is_common & counts)._replace(width=int(self._dense))
        return Split(common, moved.only(~is_common & counts))


def scores(features: SparseRows | Split, weights: SparseRows) -> np.ndarray:
    """`features @ weights`, dense. Padded weights need split features."""
    rare = features.rare if isinstance(features, Split) else features
    out = np.zeros((len(rare.starts) - 1, weights.width))
    if isinstance(features, Split):
        _add_dense_scores(features.common, _dense_rows(features, weights), out)
    _add_sparse_scores(rare, weights, out)
    return out


def add_counts(features: Split, beliefs: np.ndarray, counts: SparseRows) -> None:
    """Add `features.T @ beliefs` to the entries that `counts` has."""
    _add_dense_counts(features.common, beliefs, _dense_rows(features, counts))
    _add_sparse_counts(features.rare, beliefs, counts)


def _dense_rows(features: Split, weights: SparseRows) -> np.ndarray:
    return weights.values[: features.common.width * weights.width].reshape(-1, weights.width)


def _products(features: SparseRows, *tables: Any) -> int:
    """The most that a kernel here takes. One of the `tables` is dense, with a column a label."""
    return len(features.values) * next(t for t in tables if isinstance(t, np.ndarray)).shape[1]


@kernel(steps=_products, _nrt=False, fastmath={"contract"})
def _add_dense_scores(features: SparseRows, weights: np.ndarray, out: np.ndarray) -> None:
    """Four features at a time, which spares three of four passes over a row of `out`."""
    for row in range(len(out)):
        sums = out[row]
        entries = slice(features.starts[row], features.starts[row + 1])
        columns, values = features.columns[entries], features.values[entries]
        fours = len(columns) - len(columns) % 4
        for at in range(0, fours, 4):
            first, second = weights[columns[at]], weights[columns[at + 1]]
            third, fourth = weights[columns[at + 2]], weights[columns[at + 3]]
            a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
            for k in range(len(sums)):
                sums[k] += a * first[k] + b * second[k] + c * third[k] + d * fourth[k]
        for at in range(fours, len(columns)):
            _add_multiple(sums, values[at], weights[columns[at]])


@kernel(steps=_products, _nrt=False, fastmath={"contract"})
def _add_dense_counts(features: SparseRows, beliefs: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(beliefs)):
        for at in range(features.starts[row], features.starts[row + 1]):
            _add_multiple(counts[features.columns[at]], features.values[at], beliefs[row])


@kernel(inline="always")
def _add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]


@kernel(steps=_products, _nrt=False)
def _add_sparse_scores(features: SparseRows, weights: SparseRows, out: np.ndarray) -> None:
    for row in range(len(out)):
        sums = out[row]
        for at in range(features.starts[row], features.starts[row + 1]):
            feature, value = features.columns[at], features.values[at]
            first, stop = weights.starts[feature], weights.starts[feature + 1]
            if stop - first == len(sums):  # The columns of a row are distinct, and in order.
                _add_multiple(sums, value, weights.values[first:stop])
            elif value:
                for entry in range(first, stop):
                    sums[weights.columns[entry]] += value * weights.values[entry]


@kernel(steps=_products, _nrt=False)
def _add_sparse_counts(features: SparseRows, beliefs: np.ndarray, counts: SparseRows) -> None:
    for row in range(len(beliefs)):
        for at in range(features.starts[row], features.starts[row + 1]):
            feature, value = features.columns[at], features.values[at]
            for entry in range(counts.starts[feature], counts.starts[feature + 1]):
                counts.values[entry] += value * beliefs[row, counts.columns[entry]]
