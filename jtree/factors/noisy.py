"""CPTs given by a few numbers for each parent: noisy-MAX, noisy-OR and logic gates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.factors.combination import Combination
from jtree.factors.factor import Factor


class NoisyMax(NamedTuple):
    """A CPT in which each parent, and a leak, cause a level each, and the child takes the highest.

    `effects[i][s]` is the distribution over the child's states that parent i causes in its state
    s, and `leak` is the one that no parent causes. `levels` lists the positions of the child's
    states from the lowest level to the highest. Noisy-OR is the two-state case (Henrion 1989).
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
        return prod(map(len, self.effects)) * len(self.leak)

    def unfolded(self, caused: Sequence[Label]) -> tuple[list[Factor], NoisyMax]:
        """The net that defines it, in which its parameters are CPTs like any other.

        `caused` names a hidden level for the leak and for each parent, with the child's states.
        Returns their CPTs, and the child as their maximum.
        """
        scopes = [(caused[0],), *zip(self.parents, caused[1:], strict=True)]
        tables = zip(scopes, (self.leak, *self.effects), strict=True)
        same = np.eye(len(self.leak))
        effects, no_leak = (same,) * len(caused), same[self.levels[0]]
        maximum = NoisyMax(self.child, tuple(caused), effects, no_leak, self.levels)
        return [Factor(scope, table, child=scope[-1]) for scope, table in tables], maximum

    def combination(self) -> Combination:
        if self.levels == tuple(range(len(self.levels))):
            return Combination(self.effects, self.leak, self.levels)
        effects = [effect.take(self.levels, axis=1) for effect in self.effects]
        return Combination(effects, self.leak.take(self.levels), self.levels)

    def full_factor(self) -> Factor:
        """The CPT as one table, exponential in the number of parents."""
        return self.combination().table(self.variables)


class Gate(NamedTuple):
    """A CPT over two-state variables: the child is present if `at_least` so many parents are.

    `present` gives the position of the present state in each of `variables`.
    """

    child: Label
    parents: tuple[Label, ...]
    at_least: int
    present: tuple[int, ...]

    @classmethod
    def of(cls, kind: str | int, scope: Sequence[Label], present: Sequence[int]) -> Gate:
        """The gate "or", "and" or "at least `kind`", over the parents and then the child."""
        *parents, child = scope
        named = {"or": 1, "and": len(parents)}
        at_least = named.get(kind.lower()) if isinstance(kind, str) else kind
        if not parents:
            raise ModelError(f"the gate {child!r} needs at least one parent")
        if isinstance(kind, bool) or not (
            isinstance(at_least, Integral) and 1 <= at_least <= len(parents)
        ):
            raise ModelError(
                f'the gate {child!r} must be "or", "and" or a whole number from 1 to '
                f"{len(parents)}, the number of its parents; not {kind!r}"
            )
        return cls(child, tuple(parents), int(at_least), tuple(present))

    @property
    def variables(self) -> tuple[Label, ...]:
        return (*self.parents, self.child)

    @property
    def entries(self) -> int:
        """The size of the full table."""
        return 2 << len(self.parents)

    def combination(self) -> Combination:
        """The level counts present parents, or absent ones where that takes fewer levels."""
        to_fail = len(self.parents) - self.at_least + 1
        last = min(self.at_least, to_fail)
        *counted, outcome = [state ^ (to_fail < self.at_least) for state in self.present]
        ones = np.eye(2, last + 1)
        by_state = ones[::-1].copy(), ones
        outcomes = (*[1 - outcome] * last, outcome)
        return Combination([by_state[state] for state in counted], ones[0], outcomes, last > 1)

    def full_factor(self) -> Factor:
        """The CPT as one table, exponential in the number of parents."""
        return self.combination().table(self.variables)

    def as_noisy_max(self) -> NoisyMax | None:
        """The same CPT, if the gate is an OR or an AND."""
        effects, leak, levels, adds = self.combination()
        if adds:
            return None
        by_state = tuple(effect.take(levels, axis=1) for effect in effects)
        return NoisyMax(self.child, self.parents, by_state, leak.take(levels), levels)


Family = Factor | NoisyMax | Gate
"""The CPT of a variable, in the form in which it was given."""


def renamed(family: Any, new: Callable[[Label], Label]) -> Any:
    """A factor or a family, with each variable under the name that `new` gives it."""
    if (scope := tuple(map(new, family.variables))) == family.variables:
        return family
    if isinstance(family, Factor):
        return family._replace(variables=scope, child=None if family.child is None else scope[-1])
    return family._replace(parents=scope[:-1], child=scope[-1])
