"""The two products that training repeats: features by weights, and features by beliefs.

A common feature has weights for many labels. It is quickest as a dense row, padded with zeros.
"""

from __future__ import annotations

from typing import NamedTuple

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
    if not isinstance(features, Split):
        features = Split(SparseRows.of(np.zeros_like(features.starts), [], [], 0), features)
    out = np.empty((features.rare.height, weights.width))
    _write_scores(*features, _dense_rows(features, weights), weights, out)
    return out


def add_counts(features: Split, beliefs: np.ndarray, counts: SparseRows) -> None:
    """Add `features.T @ beliefs` to the entries that `counts` has."""
    _add_counts(*features, _dense_rows(features, counts), counts, beliefs)


def _dense_rows(features: Split, weights: SparseRows) -> np.ndarray:
    return weights.values[: features.common.width * weights.width].reshape(-1, weights.width)


def _products(common: SparseRows, rare: SparseRows, dense: np.ndarray, *_: object) -> int:
    return (len(common.values) + len(rare.values)) * int(dense.shape[1])


@kernel(steps=_products, _nrt=False, fastmath={"contract"})
def _write_scores(
    common: SparseRows, rare: SparseRows, dense: np.ndarray, weights: SparseRows, out: np.ndarray
) -> None:
    """Common features go four at a time, which spares three of four passes over a row of `out`."""
    for row in range(len(out)):
        sums, entries = out[row], slice(common.starts[row], common.starts[row + 1])
        columns, values = common.columns[entries], common.values[entries]
        fours = len(columns) - len(columns) % 4
        sums[:] = 0.0
        for at in range(0, fours, 4):
            first, second = dense[columns[at]], dense[columns[at + 1]]
            third, fourth = dense[columns[at + 2]], dense[columns[at + 3]]
            a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
            for k in range(len(sums)):
                sums[k] += a * first[k] + b * second[k] + c * third[k] + d * fourth[k]
        for at in range(fours, len(columns)):
            _add_multiple(sums, values[at], dense[columns[at]])
        for place in range(rare.starts[row], rare.starts[row + 1]):
            feature, value = rare.columns[place], rare.values[place]
            start, stop = weights.starts[feature], weights.starts[feature + 1]
            if stop - start == len(sums):  # The columns of a row are distinct, and in order.
                _add_multiple(sums, value, weights.values[start:stop])
            elif value:
                for entry in range(start, stop):
                    sums[weights.columns[entry]] += value * weights.values[entry]


@kernel(steps=_products, _nrt=False, fastmath={"contract"})
def _add_counts(
    common: SparseRows, rare: SparseRows, dense: np.ndarray, counts: SparseRows, beliefs: np.ndarray
) -> None:
    for row in range(len(beliefs)):
        for at in range(common.starts[row], common.starts[row + 1]):
            _add_multiple(dense[common.columns[at]], common.values[at], beliefs[row])
        for at in range(rare.starts[row], rare.starts[row + 1]):
            feature, value = rare.columns[at], rare.values[at]
            for entry in range(counts.starts[feature], counts.starts[feature + 1]):
                counts.values[entry] += value * beliefs[row, counts.columns[entry]]


@kernel(inline="always")
def _add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]
