"""The BIC of a variable given its parents, from complete rows. A net's BIC is the sum of these.

A family's highest log likelihood is the sum of n log n over the counts of its variables, less the
same sum for the parents alone. Those sums are cached by set, so a reversed arc needs no new count.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import log, prod
from typing import NamedTuple

import numpy as np

from jtree.learn import costs
from jtree.learn.structure.rows import CompleteRows, Variables

MAX_LEARNT_ENTRIES = 2**22
"""No parent is added that would make a CPT larger than this."""


class Additions(NamedTuple):
    """The further parents that would raise a family's score, the best first."""

    parents: list[int]
    gains: np.ndarray


class Scores:
    """The arguments are those of `CompleteRows`."""

    def __init__(self, codes: np.ndarray, sizes: Sequence[int], weights: np.ndarray) -> None:
        self.sizes, self.rows = sizes, CompleteRows(codes, sizes, weights)
        self._sizes, cases = np.array(sizes), max(float(weights.sum()), 2)
        self._penalty = log(cases) / 2
        self.rounding = 1e-11 * cases
        """A smaller change in a score may be a rounding error."""
        cached = lru_cache(costs.KEPT_SCORES // (len(sizes) + 50))
        self._sum, self._sums = cached(self.rows.n_log_n), cached(self.rows.n_log_n_with_each)
        self.family, self.additions = cached(self._family), cached(self._additions)

    def total(self, parents: Sequence[Variables]) -> float:
        """The BIC of a net."""
        return sum(map(self.family, range(len(parents)), parents))

    def penalty(self, parents: Sequence[Variables]) -> float:
        """What BIC takes from a net's log likelihood."""
        return sum(map(self._cost, range(len(parents)), parents))

    def worth(self, parent: int, child: int, parents: Variables) -> float:
        """What a family's score would lose with one of its parents."""
        return self.family(child, parents) - self.family(child, without(parents, parent))

    def gains(self, child: int, parents: Variables, penalised: bool = True) -> np.ndarray:
        """What each variable, as a further parent, would add to the BIC or the log likelihood."""
        sums, given = self._sums(joined(parents, child)), self._sums(parents)
        gains = sums - given - (sums[child] - self._sum(parents))
        if penalised:
            gains -= self._cost(child, parents) * (self._sizes - 1)
        gains[self._sizes > MAX_LEARNT_ENTRIES // self._entries((*parents, child))] = -np.inf
        gains[[child, *parents]] = -np.inf
        return gains

    def _cost(self, child: int, parents: Variables) -> float:
        return self._penalty * (self.sizes[child] - 1) * self._entries(parents)

    def _entries(self, variables: Variables) -> int:
        return prod([self.sizes[variable] for variable in variables])

    def _family(self, child: int, parents: Variables) -> float:
        return self._sum(joined(parents, child)) - self._sum(parents) - self._cost(child, parents)

    def _additions(self, child: int, parents: Variables) -> Additions:
        # A parent at least doubles the cost, and the log likelihood cannot rise above zero.
        if -2 * self._cost(child, parents) <= self.family(child, parents):
            return Additions([], np.empty(0))
        gains = self.gains(child, parents)
        self.rows.seconds += costs.RANKING_SECONDS
        best = (-gains).argsort(kind="stable")[: np.count_nonzero(gains > self.rounding)]
        return Additions(best.tolist(), gains[best])


def joined(variables: Variables, other: int) -> Variables:
    return tuple(sorted((*variables, other)))


def without(variables: Variables, other: int) -> Variables:
    return tuple([variable for variable in variables if variable != other])
