"""Noisy-MAX, of which noisy-OR is the two-state case (Henrion 1989; Diez 1993)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from math import exp, prod
from typing import NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import TooLargeError
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.models.factor import LOG_RANGE, Factor, HeldInLogs


class NoisyMax(NamedTuple):
    """A CPT in which each parent, and a leak, cause a level each, and the child takes the highest.

    `effects[i][s]` is the distribution over the child's states that parent i causes in its state
    s, and `leak` is the one that no parent causes. `levels` lists the positions of the child's
    states from the lowest level to the highest.
    """

    child: Label
    parents: tuple[Label, ...]
    effects: tuple[np.ndarray, ...]
    leak: np.ndarray
    levels: tuple[int, ...]

    @property
    def variables(self) -> tuple[Label, ...]:
        return (*self.parents, self.child)

    @property
    def entries(self) -> int:
        """The size of the full table."""
        return prod(len(effect) for effect in self.effects) * len(self.leak)

    @property
    def higher(self) -> np.ndarray:
        """(states, states): of two states of the child, the one at the higher level."""
        rank = np.argsort(self.levels)
        return np.take(self.levels, np.maximum.outer(rank, rank))

    def full_factor(self) -> Factor:
        """The CPT as one table, exponential in the number of parents."""
        if self.entries > MAX_TABLE_ENTRIES:
            raise TooLargeError(
                f"the full CPT of {self.child!r}, with {len(self.parents)} parents, would pass "
                f"the limit of {MAX_TABLE_ENTRIES:,} entries"
            )
        return self._combined(self.variables, self.effects)

    def chain(self, between: Sequence[Label]) -> list[Factor]:
        """One small CPT per parent. `between[i]` names the highest level up to parent i."""
        factors: list[Factor] = []
        for parent, effect, level in zip(
            self.parents, self.effects, [*between, self.child], strict=True
        ):
            if factors:
                scope = (factors[-1].variables[-1], parent, level)
                factors.append(Factor(scope, self._link(effect), child=level))
            else:
                factors.append(self._combined((parent, level), [effect]))
        return factors

    def _combined(self, scope: tuple[Label, ...], effects: Sequence[np.ndarray]) -> Factor:
        """The CPT of the highest level that the leak and these effects cause."""
        links = list(map(self._link, effects))
        least = prod(float(table[table > 0].min()) for table in (self.leak, *effects))
        if least > exp(-LOG_RANGE):
            values = reduce(partial(np.tensordot, axes=1), links, self.leak)
        else:
            with np.errstate(divide="ignore", under="ignore"):
                values = reduce(_log_dot, map(np.log, links), np.log(self.leak))
            if values.min(initial=0, where=values > -np.inf) < -LOG_RANGE:
                values.setflags(write=False)
                return HeldInLogs(scope, values, True, scope[-1])
            values = np.exp(values)
        values.setflags(write=False)
        return Factor(scope, values, child=scope[-1])

    def _link(self, effect: np.ndarray) -> np.ndarray:
        """P(level after | level before, parent). Only sums are taken, so small terms survive."""
        size = len(self.levels)
        before, caused = np.indices((size, size))
        link = np.zeros((size, size, len(effect)))
        np.add.at(link, (before, self.higher), effect.T[caused])
        return np.ascontiguousarray(link.transpose(0, 2, 1))


def _log_dot(logs: np.ndarray, link: np.ndarray) -> np.ndarray:
    """In logs, the sum over the last axis of `logs` and the first of `link`."""
    terms = (logs[..., level, None, None] + rows for level, rows in enumerate(link))
    return reduce(np.logaddexp, terms)
