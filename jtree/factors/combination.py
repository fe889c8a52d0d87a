"""What noisy-MAX families and gates share: a CPT that can be built one parent at a time.

Each parent, and a leak, cause a *level* each. An associative and commutative operation combines
the levels, and the result decides the child's state (Heckerman and Breese 1994). So the parents can
be taken in any order and under any bracketing.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from math import exp, prod
from typing import NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import TooLargeError
from jtree.factors.factor import LOG_RANGE, Factor, HeldInLogs
from jtree.floats import standard_arithmetic
from jtree.limits import MAX_TABLE_ENTRIES


class Combination(NamedTuple):
    """The numbers of such a CPT. Levels count from 0, which changes nothing that it meets."""

    effects: Sequence[np.ndarray]
    """For each parent, (its states, levels): the distribution of the level that it causes."""
    leak: np.ndarray
    """(levels,)"""
    outcomes: tuple[int, ...]
    """The child's state at each level."""
    adds: bool = False
    """Whether levels add up, as far as the last. Otherwise the highest is taken."""

    @property
    def operation(self) -> np.ndarray:
        """(levels, levels): the level that two combine to."""
        levels = np.arange(len(self.leak))
        if self.adds:
            return np.minimum(levels[:, None] + levels, levels[-1])
        return np.maximum(levels[:, None], levels)

    @property
    def readout(self) -> np.ndarray:
        """(levels, child's states): one at each level's outcome, and zero elsewhere."""
        return np.eye(max(self.outcomes) + 1)[list(self.outcomes)]

    @property
    @standard_arithmetic()
    def is_deterministic(self) -> bool:
        """Whether the parents settle every level, so that maximising over one is summing it."""
        chances = np.vstack([self.leak, *self.effects])
        return np.count_nonzero(chances) == len(chances)

    @standard_arithmetic()
    def drives(self) -> np.ndarray:
        """(2, rows, levels), for a maximum: the leak's row, then those of the effects.

        First the log chance of causing no more than each level. Then the *drive*: how far that
        exceeds the log chance of causing less, which is inf at level 0.
        """
        exactly = np.vstack([self.leak, *self.effects])
        below = exactly @ np.tri(len(self.leak), k=-1).T
        drives = np.where(below > 0, np.log1p(exactly / below), np.inf)
        return np.stack([np.log(exactly + below), drives])

    @standard_arithmetic()
    def log_entries(self, states: np.ndarray) -> np.ndarray:
        """Those of the CPT, for each row of the parents' states and then the child's."""
        lines = np.zeros_like(states)  # As in `drives`. The leak's takes the child's place.
        lines[:, :-1] = states[:, :-1] + np.cumsum([1, *map(len, self.effects[:-1])])
        if self.adds:  # Only gates add, and each of their lines causes one level.
            levels = np.vstack([self.leak, *self.effects]).argmax(axis=1)[lines].sum(axis=1)
            outcomes = np.take(self.outcomes, levels, mode="clip")
            return np.where(outcomes == states[:, -1], 0, -np.inf)
        levels = np.argsort(self.outcomes)[states[:, -1:]]
        at_most, drive = self.drives()[:, lines, levels].sum(axis=2)
        return at_most + log_chance(drive)

    def link(self, effect: np.ndarray) -> np.ndarray:
        """P(level after | level before, parent). Only sums are taken, so small terms survive."""
        size = len(self.leak)
        link = np.zeros((size, size, len(effect)))
        np.add.at(link, (np.arange(size)[:, None], self.operation), effect.T)
        return np.ascontiguousarray(link.transpose(0, 2, 1))

    @standard_arithmetic()
    def table(self, scope: tuple[Label, ...]) -> Factor:
        """The CPT over the parents and then the child, exponential in the number of parents."""
        if prod(map(len, self.effects)) * len(self.leak) > MAX_TABLE_ENTRIES:
            raise TooLargeError(
                f"the full CPT of {scope[-1]!r}, with {len(self.effects)} parents, would pass "
                f"the limit of {MAX_TABLE_ENTRIES:,} entries"
            )
        return self._after_leak(scope, self.effects, self.readout)

    @standard_arithmetic()
    def chain(self, scope: tuple[Label, ...], between: Sequence[Label]) -> list[Factor]:
        """One small CPT per parent, of two or more. `between[i]` is the level up to parent i."""
        links = [*map(self.link, self.effects[1:])]
        links[-1] = links[-1] @ self.readout
        after = [*between[1:], scope[-1]]
        scopes = zip(between, scope[1:-1], after, strict=True)
        first = self._after_leak((scope[0], between[0]), self.effects[:1], np.eye(len(self.leak)))
        return [first, *map(Factor, scopes, links, [False] * len(links), after)]

    def _after_leak(
        self, scope: tuple[Label, ...], effects: Sequence[np.ndarray], readout: np.ndarray
    ) -> Factor:
        """The CPT of what the leak and these effects cause together."""
        links = [*map(self.link, effects), readout]
        least = prod(float(table[table > 0].min()) for table in (self.leak, *effects))
        if least > exp(-LOG_RANGE):
            values = reduce(partial(np.tensordot, axes=1), links, self.leak)
        else:
            values = reduce(_log_dot, map(np.log, links), np.log(self.leak))
            if values.min(initial=0, where=values > -np.inf) < -LOG_RANGE:
                values.setflags(write=False)
                return HeldInLogs(scope, values, True, scope[-1])
            values = np.exp(values)
        values.setflags(write=False)
        return Factor(scope, values, child=scope[-1])


def log_chance(drive: np.ndarray) -> np.ndarray:
    """The log chance that some cause reaches a level, given that none passes it."""
    return np.log(-np.expm1(-drive))


def _log_dot(logs: np.ndarray, link: np.ndarray) -> np.ndarray:
    """In logs, the sum over the last axis of `logs` and the first of `link`."""
    terms = (np.add.outer(logs[..., level], rows) for level, rows in enumerate(link))
    return reduce(np.logaddexp, terms)
