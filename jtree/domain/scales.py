"""What a variable's states stand for on the number line: a bin each, or a value each."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np

from jtree.errors import ModelError
from jtree.floats import standard_arithmetic

_MAX_COMPARED, _MIN_COMPARED = 127, 100
"""Numbers are compared with up to so many edges, if there are so many numbers for each."""


class Scale:
    """Either the `bins`' edges, one more than there are states, or each state's value.

    A bin holds low <= x < high, and the highest holds its top edge too. An edge that is listed
    twice makes a bin for that number alone. The edges may rise or fall.

    >>> Scale(bins=(0, 18, 65)).find(np.array([17.5, 18, 65, 66])).tolist()
    [0, 1, 1, -1]
    """

    def __init__(
        self, bins: tuple[float, ...] | None = None, values: tuple[float, ...] | None = None
    ) -> None:
        self.bins, self.values = bins, values

    @classmethod
    def checked(cls, name: object, bins: Any, values: Any) -> Scale:
        """The scale that a user gave for the variable `name`."""
        if bins is not None and values is not None:
            raise ModelError(f"give {name!r} bins or values, not both")
        if bins is None:
            numbers = _numbers(values, f"the values of {name!r}", least=1)
            if np.isinf(numbers).any():
                raise ModelError(f"the values of {name!r} must be finite, not {values!r}")
            return cls(values=tuple(numbers.tolist()))
        edges = _numbers(bins, f"the bin edges of {name!r}", least=2)
        if (edges[1:] > edges[:-1]).any() and (edges[1:] < edges[:-1]).any():
            raise ModelError(f"the bin edges of {name!r} must be in order, not {bins!r}")
        return cls(bins=tuple(edges.tolist()))

    def __len__(self) -> int:
        return len(self.bounds)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(states, 2): the lowest and highest number of each state. A value is both."""
        ends = [self.values] * 2 if self.bins is None else [self.bins[:-1], self.bins[1:]]
        return np.sort(np.array(ends, np.float64).T, axis=1)

    def labels(self) -> list[str]:
        """Names for the states, such as "0 to 18". Those that would repeat are numbered."""
        texts = list(map(number_text, self.bins or self.values or ()))
        if self.bins is not None:
            texts = [a if a == b else f"{a} to {b}" for a, b in pairwise(texts)]
        turns: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))
        return [text if (n := next(turns[text])) == 1 else f"{text} ({n})" for text in texts]

    def find(self, numbers: np.ndarray) -> np.ndarray:
        """The state of each number, or -1 for NaN and for one that no single state holds."""
        edges, states = self._intervals
        if numbers.dtype.kind == "f" and numbers.dtype.itemsize < 8:
            # In float32, 0.7 is below the float64 edge 0.7, so the edges are rounded likewise.
            with standard_arithmetic():
                edges, states = _intervals(self.bounds.astype(numbers.dtype))
        if len(edges) > _MAX_COMPARED or numbers.size < _MIN_COMPARED * len(edges):
            below = edges.searchsorted(numbers)
            return states[2 * below + (edges[below] == numbers)]
        # On unsorted numbers, comparing with every edge is quicker than a search, which branches.
        numbers, passed = np.ascontiguousarray(numbers), np.zeros(numbers.shape, np.uint8)
        changes = np.flatnonzero(np.diff(states))
        for change in changes.tolist():
            passes = np.greater if change % 2 else np.greater_equal
            passed += passes(numbers, edges[change // 2]).view(np.uint8)
        return states[np.insert(changes + 1, 0, 0)].take(passed, mode="clip")

    def find_one(self, number: float) -> int:
        """As `find`, without numpy's cost for each call. The number is not NaN."""
        edges, states = self._listed_intervals
        below = bisect_left(edges, number, 0, len(edges) - 1)
        return states[2 * below + (edges[below] == number)]

    @cached_property
    def _listed_intervals(self) -> tuple[list[float], list[int]]:
        return self._intervals[0].tolist(), self._intervals[1].tolist()

    @cached_property
    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        return _intervals(self.bounds)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scale) and (self.bins, self.values) == (other.bins, other.values)

    def __hash__(self) -> int:
        return hash((self.bins, self.values))

    def __repr__(self) -> str:
        return f"Scale(bins={self.bins}, values={self.values})"

    def __str__(self) -> str:
        if self.bins is None:
            texts = list(map(number_text, self.values or ()))
            return "its values are " + ", ".join(texts[:8] + ["..."] * (len(texts) > 8))
        return f"its bins run from {number_text(min(self.bins))} to {number_text(max(self.bins))}"


@standard_arithmetic()
def moments(bounds: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation of a mixture of uniform distributions, given their bounds."""
    lows, highs = bounds.T / 2
    mean = probabilities @ (lows + highs)
    spreads = np.hypot(lows + highs - mean, (highs - lows) / 3**0.5)
    unit = spreads.max() or 1  # It keeps the squares in range.
    return float(mean), float(unit * np.sqrt(probabilities @ (spreads / unit) ** 2))


def number_text(number: float) -> str:
    """The shortest text that reads back as this number: "18", "0.1", "inf"."""
    return repr(float(number) + 0.0).removesuffix(".0")


def _intervals(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct edges, and the state or -1 below the first, at it, above it, at the next, ...

    The edges end in NaN, which sorts last and equals nothing.
    """
    lows, highs = bounds.T
    edges = np.unique(bounds)
    at, above = np.full((2, len(edges)), -1, np.int32)
    wide, points = np.flatnonzero(lows < highs), np.flatnonzero(lows == highs)
    above[edges.searchsorted(lows[wide])] = wide
    at[edges.searchsorted(highs[wide])] = wide
    at[above >= 0] = above[above >= 0]
    places = edges.searchsorted(lows[points])
    at[places] = np.where(np.bincount(places)[places] == 1, points, -1)
    states = np.insert(np.column_stack([at, above]).ravel(), 0, -1)
    return np.append(edges, edges.dtype.type(np.nan)), states


def _numbers(given: Any, owner: str, least: int) -> np.ndarray:
    try:
        numbers = np.array(given, np.float64)
        if hasattr(given, "filled"):
            numbers[np.ma.getmaskarray(given)] = np.nan
        if numbers.ndim == 1 and len(numbers) >= least and not np.isnan(numbers).any():
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise ModelError(f"{owner} must be a list of {least} or more numbers, not {given!r}")
