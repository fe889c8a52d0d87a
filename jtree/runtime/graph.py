"""A factor graph as the runtime sees it: numbers in place of labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.factors import Factor, FactorList
from jtree.factors.combination import Combination
from jtree.program.steps import Scope


class Family(NamedTuple):
    """A noisy-MAX or a gate, over its parents and then its child."""

    scope: Scope
    combination: Combination


class NumberedGraph(NamedTuple):
    """Variable v has `sizes[v]` states, and factor i lies over `scopes[i]`."""

    sizes: tuple[int, ...]
    scopes: Sequence[Scope]
    factors: Sequence[Factor] = ()
    """The numbers of each factor. Its own `variables` are not read."""
    varying: int = 0
    """How many scopes, counted from the end, have no factor because each case supplies one."""
    names: Sequence[object] = ()
    """What an error calls each variable. Without them, it gives the number."""
    hidden: frozenset[int] = frozenset()
    """Variables that no case observes or weighs, and whose marginals nobody reads."""

    @property
    def sparse(self) -> frozenset[int]:
        """The factors that are given as `sparse.COO`."""
        return frozenset(FactorList.of(self.factors).sparse())

    @property
    def has_zeros(self) -> bool:
        """Whether any dense factor forbids something."""
        return any(f.values.min() == (-np.inf if f.log else 0) for f in self.factors)

    @property
    def cpts(self) -> tuple[int, ...]:
        """For each variable, the factor that sums to one over it, or -1. Empty if none does."""
        positions = FactorList.of(self.factors).cpts()
        cpts = [-1] * len(self.sizes) if positions else []
        for position in positions:
            cpts[self.scopes[position][-1]] = position
        return tuple(cpts)


def spans(offsets: np.ndarray, variables: Any) -> np.ndarray:
    """The places of some variables' states, where those of variable v start at `offsets[v]`."""
    variables = np.asarray(variables, np.intp)
    starts, sizes = offsets[variables], offsets[variables + 1] - offsets[variables]
    return np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)


def weighed_variables(log_weights: np.ndarray | None, offsets: Any) -> np.ndarray:
    """Those that have a likelihood in some row. `offsets` is as in `spans`."""
    if log_weights is None:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.logical_or.reduceat(log_weights.any(axis=0), offsets[:-1]))
