"""A semiring's operations on lists of entries."""

from __future__ import annotations

import numpy as np

from jtree.plugin import Semiring
from jtree_plugins.sparse.grouping import order_of
from jtree_plugins.sparse.relation import Columns, Relation

Numbers = tuple[np.ndarray, np.ndarray]

_SMALLEST_LOG = -700.0
"""A weight above exp of this is a normal float64."""


class Algebra:
    """Any semiring, through its own functions."""

    def __init__(self, semiring: Semiring) -> None:
        self.semiring = semiring.log_form or semiring

    def load(self, columns: Columns, log_weights: np.ndarray) -> Relation:
        return self.rescaled(Relation(columns, self.encode(log_weights)))

    def encode(self, log_weights: np.ndarray) -> np.ndarray:
        return self.semiring.encode(log_weights)

    def rescaled(self, relation: Relation) -> Relation:
        return relation

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self.semiring.multiply(left, right)

    def add(self, values: np.ndarray, groups: np.ndarray, count: int, maximise: bool) -> np.ndarray:
        """The sum of each of `count` groups. Those of equal size are reduced as one array."""
        if not count:
            return values
        sizes = np.bincount(groups)
        starts, values = sizes.cumsum() - sizes, values[order_of(groups)]
        by_size = order_of(sizes)
        sums = [
            self.semiring.reduce(values[starts[same, None] + np.arange(sizes[same[0]])], (1,))
            for same in np.split(by_size, np.flatnonzero(np.diff(sizes[by_size])) + 1)
        ]
        in_order = np.empty_like(joined := np.concatenate(sums))
        in_order[by_size] = joined
        return in_order

    def as_numbers(self, left: np.ndarray, right: np.ndarray, terms: int) -> Numbers | None:
        """Both operands as machine numbers, if sums of `terms` products of those lose nothing."""
        if self.semiring.name != "count" or object in (left.dtype, right.dtype):
            return None
        return (left, right) if int(left.max()) * int(right.max()) * terms < 2**63 else None

    def from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return numbers

    def total(self, scalar: Relation) -> np.ndarray:
        """The value of a relation over no variables, with shape (1,)."""
        return scalar.values if len(scalar) else self.encode(np.array([-np.inf]))


class LogAlgebra(Algebra):
    """Sums or maxima of weights. They are held as logarithms, so none can leave the range."""

    def encode(self, log_weights: np.ndarray) -> np.ndarray:
        return log_weights

    def rescaled(self, relation: Relation) -> Relation:
        """The largest weight moves into the scale, so that long products keep their digits."""
        peak = float(relation.values.max()) if len(relation) else 0.0
        return Relation(relation.columns, relation.values - peak, relation.log_scale + peak)

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left + right

    def add(self, values: np.ndarray, groups: np.ndarray, count: int, maximise: bool) -> np.ndarray:
        peaks = np.full(count, -np.inf)
        np.maximum.at(peaks, groups, values)
        if maximise or self.semiring.reduction == "max":
            return peaks
        return peaks + np.log(np.bincount(groups, np.exp(values - peaks[groups]), count))

    def as_numbers(self, left: np.ndarray, right: np.ndarray, terms: int) -> Numbers | None:
        """No log weight is above zero, so only the smallest product can leave the range."""
        if self.semiring.reduction == "max" or left.min() + right.min() < _SMALLEST_LOG:
            return None
        return np.exp(left), np.exp(right)

    def from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return np.log(numbers)

    def total(self, scalar: Relation) -> np.ndarray:
        return super().total(scalar) + scalar.log_scale
