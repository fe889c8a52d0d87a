"""A query as small tables, drives and chains, with its evidence applied.

Let F(y) be the chance that no cause of a noisy-MAX passes level y. It is a product over the causes,
and P(y) = F(y) - F(y-1) = F(y) (1 - exp(-drive)), where the *drive* log F(y) - log F(y-1) is a sum
over them. So a family whose members are all maximised or observed is a few small tables, and one
number to carry along. A family with a summed member has to stay a chain.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jtree.domain.cases import Cases
from jtree.models import BayesNet, Factor, Model, NoisyMax
from jtree.models.bayes import fits_one_table
from jtree.query.noisy.tables import LogTable, check_cells, product
from jtree.runtime.engine import Engine


class Cause(NamedTuple):
    """One term of a family's drive. `floor` is the leak's drive, unless this is the leak."""

    family: int
    drive: LogTable
    floor: LogTable | None


class Chain(NamedTuple):
    """A family with a summed member."""

    family: NoisyMax
    parents: list[int]
    child: int
    weights: np.ndarray | None
    """The log weight of each of the child's states, if no other variable has a say in it."""


class Factoring:
    """The parts of one query, for cases that differ in their likelihoods only."""

    def __init__(self, model: Model, engine: Engine, cases: Cases, chosen: Collection[int]) -> None:
        self._domain = engine.domain
        self.sizes = list(engine.domain.sizes)
        self.known = {v: s for v, s in enumerate(cases.states[0].tolist()) if s >= 0}
        self.known |= {v: 0 for v, size in enumerate(self.sizes) if size == 1}
        self.chosen = set(chosen) - self.known.keys()
        self.factors: list[LogTable] = []
        self.causes: list[Cause] = []
        self.chains: list[Chain] = []
        self.families = 0
        """How many families have a drive."""
        self.strengths = np.zeros(len(self.sizes))
        """How much each variable matters as a cause."""

        relevant = {*chosen, *self.known, *self._add_likelihoods(cases.log_weights)}
        families: Sequence[Factor | NoisyMax] = engine.factors
        if isinstance(model, BayesNet):
            families = self._ancestry(model, relevant)
        else:
            lone = set(range(len(self.sizes))).difference(*engine.scopes)
            self.factors += [self.table([v], np.zeros(self.sizes[v])) for v in lone]
        summed = [family for family in families if not self._add_family(family)]
        parents = {parent for family in summed for parent in family.variables[:-1]}
        for family in summed:
            assert isinstance(family, NoisyMax)
            self._add_summed(family, family.child in parents)

    def table(self, scope: Sequence[int], values: np.ndarray) -> LogTable:
        """A table with the same numbers in each case, cut down to the observed states."""
        values = values.reshape([self.sizes[v] for v in scope if self.sizes[v] > 1])
        index = [self.known.get(v, slice(None)) for v in scope if self.sizes[v] > 1]
        free = tuple([variable for variable in scope if variable not in self.known])
        return LogTable(free, np.asarray(values[tuple(index)])[None, None])

    def _numbers(self, family: Factor | NoisyMax) -> list[int]:
        return [self._domain.numbers[name] for name in family.variables]

    def _is_summed(self, variable: int) -> bool:
        return variable not in self.chosen and variable not in self.known

    def _add_likelihoods(self, log_weights: np.ndarray | None) -> list[int]:
        """Returns the variables that have one."""
        if log_weights is None:
            return []
        offsets = self._domain.offsets
        weighed = np.logical_or.reduceat(log_weights.any(axis=0), offsets[:-1]).nonzero()[0]
        for variable in weighed.tolist():
            values = log_weights[:, None, offsets[variable] : offsets[variable + 1]]
            if variable in self.known:
                self.factors.append(LogTable((), values[..., self.known[variable]]))
            else:
                self.factors.append(LogTable((variable,), values))
        return weighed.tolist()

    def _ancestry(self, net: BayesNet, variables: Iterable[int]) -> list[Factor | NoisyMax]:
        """The families of some variables and their ancestors. All the others sum to one."""
        waiting = [self._domain.names[v] for v in sorted(variables) if v < self._domain.visible]
        families = {}
        while waiting:
            if (name := waiting.pop()) not in families:
                families[name] = net.family(name)
                waiting += net.parents(name)
        return list(families.values())

    def _add_family(self, family: Factor | NoisyMax) -> bool:
        """Add a family, unless a summed member stands in the way."""
        members = self._numbers(family)
        if isinstance(family, NoisyMax):
            self.strengths[members[:-1]] += [np.ptp(e, axis=0).max() for e in family.effects]
            if fits_one_table(family):
                family = family.full_factor()
        if isinstance(family, Factor):
            check_cells(family.values.size)
            self.factors.append(self.table(members, family.dense_log_values()))
        elif self.known.get(members[-1]) == family.levels[0]:
            self._add_ceilings(family)
        elif any(map(self._is_summed, members)):
            return False
        else:
            self._add_ceilings(family)
            self._add_drive(family)
        return True

    def _add_summed(self, family: NoisyMax, is_parent: bool) -> None:
        *parents, child = self._numbers(family)
        weights = None if is_parent and child not in self.known else self._child_weights(child)
        low, high = family.levels[0], family.levels[-1]
        if (
            weights is None
            or len(weights) != 2
            or weights[low] > weights[high]
            or any(map(self._is_summed, parents))
        ):
            self.chains.append(Chain(family, parents, child, weights))
            return
        # Evidence that favours a binary child's presence is that child present, with more leak.
        gap, leak = weights[low] - weights[high], family.leak.copy()
        leak[low], leak[high] = leak[low] * -np.expm1(gap), leak[high] + leak[low] * np.exp(gap)
        self.known[child] = high
        self.factors = [table for table in self.factors if child not in table.scope]
        self.factors.append(self.table([child], weights))
        self._add_ceilings(family._replace(leak=leak))
        self._add_drive(family._replace(leak=leak))

    def _child_weights(self, child: int) -> np.ndarray | None:
        if child in self.known:
            return np.log(np.arange(self.sizes[child]) == self.known[child])
        tables = [table for table in self.factors if child in table.scope]
        if child in self.chosen or not tables or any(len(table.scope) > 1 for table in tables):
            return None
        return product(tables).values[0, 0]

    def _effects(self, family: NoisyMax) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
        """For the leak, then each parent: a scope, and the chances of a level and of less."""
        *parents, child = self._numbers(family)
        rank = np.argsort(family.levels)
        lower = (rank[:, None] < rank).astype(float)
        yield [child], family.leak, family.leak @ lower
        for parent, effect in zip(parents, family.effects, strict=True):
            yield [parent, child], effect, effect @ lower

    def _add_ceilings(self, family: NoisyMax) -> None:
        """The factors of F."""
        for scope, exactly, below in self._effects(family):
            self.factors.append(self.table(scope, np.log(exactly + below)))

    def _add_drive(self, family: NoisyMax) -> None:
        drives = [
            self.table(scope, np.where(below > 0, np.log1p(exactly / below), np.inf))
            for scope, exactly, below in self._effects(family)
        ]
        leak = product([drive for drive in drives if drive.scope == drives[0].scope])
        self.causes.append(Cause(self.families, leak, None))
        self.causes += [Cause(self.families, d, leak) for d in drives if d.scope != leak.scope]
        self.families += 1
