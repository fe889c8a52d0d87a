"""What is observed along sequences, as the feeds of a loop."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import lru_cache, partial
from itertools import count, repeat
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Feed, LoopResult
from jtree.domain.cells import UNKNOWN, UNOBSERVED, as_list, find_states
from jtree.domain.labels import LabelIndex
from jtree.domain.sequences import is_series, split
from jtree.errors import Error
from jtree.factors.factor import LOG_RANGE
from jtree.query import Explanation

_FEW_STATES = 64
"""Up to so many, a feed has a table for every state, whether or not a step shows it."""


class Packing(NamedTuple):
    """Sequences laid end to end."""

    starts: np.ndarray
    many: bool
    """Whether the user gave a list of sequences, and not just one."""

    @property
    def steps(self) -> int:
        return int(self.starts[-1])

    @property
    def lengths(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def each(self, steps: Any) -> list[Any]:
        """Each sequence's part of something that has an item for every step."""
        return split(steps, self.starts)

    def answer(self, answers: Any) -> Any:
        """An answer for each sequence, in the form of the question."""
        return answers if self.many else answers[0]

    def explanations(self, paths: list[Any], best: LoopResult, sums: Callable[[], Any]) -> Any:
        """The best paths. `sums` finds the log likelihoods, if a path's probability is wanted."""
        found: list[float] = []

        def total(sequence: int) -> float:
            if not found:
                found[:] = sums().totals.tolist()
            return found[sequence]

        # A bound method takes a quarter of the memory of a `partial`.
        later = map(MethodType, repeat(total), range(len(paths)))
        return self.answer(list(map(Explanation, paths, best.totals.tolist(), later)))


class FindingReader:
    """Numbers the findings on one variable: first its states, then `size` for a missing one, and
    then each set of states that it has met."""

    def __init__(self, index: LabelIndex, size: int, unknown: int | None = None) -> None:
        """`unknown` is the number for a label that the index lacks; None refuses one."""
        self._index, self.size, self._unknown = index, size, unknown
        self._sets: dict[frozenset[int], int] = {}

    def read(self, values: Any, refuse: Callable[[int, Any], Error]) -> np.ndarray:
        """int64: the number of each item. `refuse` words the error for a position and its item."""
        numbers = find_states(self._index, values).astype(np.int64, copy=False)
        if not len(numbers) or numbers.item(numbers.argmin()) >= 0:
            return numbers
        others = np.flatnonzero(numbers == UNKNOWN).tolist()
        items = as_list(values) if others else []
        for position in others:
            numbers[position] = self._other(items[position], partial(refuse, position))
        return np.where(numbers == UNOBSERVED, self.size, numbers)

    def _other(self, item: Any, refuse: Callable[[Any], Error]) -> int:
        """The number of a set, or of a label that the index lacks."""
        if isinstance(item, Set):
            states = frozenset(self.read(list(item), lambda _, member: refuse(member)).tolist())
            if max(states, default=0) >= self.size:
                raise refuse(item)
            return self._sets.setdefault(states, self.size + 1 + len(self._sets))
        if self._unknown is None or is_series(item):
            raise refuse(item)
        return self._unknown

    @property
    def sets(self) -> list[list[int]]:
        """The states in each set, in the order of their numbers."""
        return list(map(sorted, self._sets))

    def renumbered(self, states: np.ndarray, size: int) -> FindingReader:
        """For findings that are read already, with the new number of each state in `states`."""
        other = FindingReader(self._index, size)
        sets = (frozenset(states[members].tolist()) for members in self.sets)
        other._sets = dict(zip(sets, count(size + 1)))
        return other

    def feed(self, numbers: np.ndarray) -> Feed:
        """The feed that gives the weight one to what each finding allows, and zero to the rest."""
        if self.size <= _FEW_STATES and not self._sets:
            logs, weights = _plain_findings(self.size)
            return Feed(logs, numbers, weights)
        used, lines = np.unique(numbers, return_inverse=True)
        allowed = (used[:, None] == np.arange(self.size)) | (used[:, None] == self.size)
        sets = self.sets
        for line in np.flatnonzero(used > self.size):
            allowed[line, sets[used[line] - self.size - 1]] = True
        return Feed(np.where(allowed, 0.0, -np.inf), lines.astype(np.int64), allowed.astype(float))


@lru_cache(maxsize=_FEW_STATES)
def _plain_findings(size: int) -> tuple[np.ndarray, np.ndarray]:
    weights = np.vstack([np.eye(size), np.ones(size)])
    return np.where(weights, 0.0, -np.inf), weights


def log_feed(logs: np.ndarray, lines: np.ndarray) -> Feed:
    """A feed from tables of log weights, with the plain weights too if a float64 holds them."""
    logs = np.ascontiguousarray(logs)
    peak, least = (logs.item(logs.argmax()), logs.item(logs.argmin())) if logs.size else (0, 0)
    least = least if least > -np.inf else logs.min(initial=0, where=logs > -np.inf)
    return Feed(logs, lines, np.exp(logs) if least > -LOG_RANGE and peak < LOG_RANGE else None)


def sum_by_line(feed: Feed, beliefs: np.ndarray) -> np.ndarray:
    """For each table of a feed, the sum of the beliefs of the steps that use it."""
    from scipy.sparse import csc_array

    steps = len(feed.lines)
    uses = np.ones(steps), feed.lines, np.arange(steps + 1)
    return csc_array(uses, shape=(len(feed.log_weights), steps)) @ beliefs
