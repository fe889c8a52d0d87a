"""A query as small tables, drives and chains, with its evidence applied.

Let F(y) be the chance that no cause of a noisy-MAX passes level y. It is a product over the causes,
and P(y) = F(y) - F(y-1) = F(y) (1 - exp(-drive)), where the *drive* log F(y) - log F(y-1) is a sum
over them. So a family whose members are all maximised or observed is a few small tables, and one
number to carry along. A family with a summed member has to stay a chain.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from jtree.domain.cases import Cases
from jtree.factors.combination import Combination
from jtree.program.steps import Scope
from jtree.query.noisy.allowance import Allowance
from jtree.runtime.reduction.chaining import is_small
from jtree.runtime.reduction.pruning import Network


class Tables(dict[Scope, np.ndarray]):
    """Log weights by scope, with axes (cases, relaxations, *scope). The first two may broadcast."""

    def put(self, scope: Scope, logs: np.ndarray) -> None:
        """Multiply a table in."""
        self[scope] = self[scope] + logs if scope in self else logs


class Cause(NamedTuple):
    """One term of a family's drive. `floor` is the leak's drive, unless this is the leak."""

    family: int
    scope: Scope
    drive: np.ndarray
    floor: np.ndarray | None


class Chain(NamedTuple):
    """A family with a summed member."""

    scope: Scope
    combination: Combination
    weights: np.ndarray | None
    """The log weight of each level, if no other variable has a say in it."""


class Factoring:
    """The parts of one query, for cases that differ in their likelihoods only."""

    def __init__(
        self, network: Network, cases: Cases, chosen: Collection[int], allowance: Allowance
    ) -> None:
        self.sizes, offsets = list(network.graph.sizes), network.offsets
        self.known = {v: s for v, s in enumerate(cases.states[0].tolist()) if s >= 0}
        self.known |= {v: 0 for v, size in enumerate(self.sizes) if size == 1}
        self.chosen = set(chosen) - self.known.keys()
        self.tables = Tables({(): np.zeros((1, 1))})
        self.causes: list[Cause] = []
        self.chains: list[Chain] = []
        self.families = 0
        """How many families have a drive."""

        weighed, large = network.weighed(cases.log_weights).tolist(), []
        for variable in weighed:
            assert cases.log_weights is not None
            self.add((variable,), cases.log_weights[:, offsets[variable] : offsets[variable + 1]])
        self.variables = {
            *chosen,
            *self.known,
            *weighed,
            *(network.undirected),
        }
        """Those that matter."""
        for index in network.relevant(sorted(self.variables)):
            self.variables.update(scope := network.scopes[index])
            if index in network.families and not is_small(self.sizes, scope, allowance.options):
                large.append(network.families[index])
            else:
                factor = network.table(index)
                allowance.spend(terms=0, numbers=factor.values.size)
                self.add(scope, factor.dense_log_values()[None, None])
        parents = {parent for scope, _ in large for parent in scope[:-1]}
        for scope, combination in large:
            self._add_family(scope, combination, scope[-1] in parents)

    def add(self, scope: Scope, logs: np.ndarray) -> None:
        self.tables.put(*self._observed(scope, logs))

    def _observed(self, scope: Scope, values: np.ndarray) -> tuple[Scope, np.ndarray]:
        """A table without the axes of the known variables."""
        scope = tuple([variable for variable in scope if self.sizes[variable] > 1])
        values = values.reshape(len(values), 1, *[self.sizes[variable] for variable in scope])
        index = [self.known.get(variable, slice(None)) for variable in scope]
        return tuple([v for v in scope if v not in self.known]), values[:, :, *index]

    def _add_family(self, scope: Scope, combination: Combination, is_parent: bool) -> None:
        child, levels = scope[-1], combination.outcomes
        *summed, sums_child = [v not in self.chosen and v not in self.known for v in scope]
        weights = self._level_weights(child, levels, is_parent)
        if combination.adds or (any(summed) and self.known.get(child) != levels[0]):
            self.chains.append(Chain(scope, combination, weights))
        elif not sums_child:
            self._add_drive(scope, combination)
        elif weights is not None and len(weights) == 2 and weights[0] <= weights[1]:
            # Evidence that favours a binary child's presence is that child present, with more leak.
            gap, (absent, present) = weights[0] - weights[1], combination.leak
            leak = np.array([absent * -np.expm1(gap), present + absent * np.exp(gap)])
            self.known[child] = levels[1]
            self.add((child,), self.tables.pop((child,)))
            self._add_drive(scope, combination._replace(leak=leak))
        else:
            self.chains.append(Chain(scope, combination, weights))

    def _level_weights(self, child: int, levels: Scope, is_parent: bool) -> np.ndarray | None:
        if child in self.known:
            return np.log(np.equal(levels, self.known[child]))
        if (
            is_parent
            or child in self.chosen
            or [s for s in self.tables if child in s] != [(child,)]
        ):
            return None
        return self.tables[child,][0, 0].take(levels)

    def _add_drive(self, scope: Scope, combination: Combination) -> None:
        """Add the factors of F, and the causes of the drive unless the child is at level 0."""
        *parents, child = scope
        both = combination.drives()[..., np.argsort(combination.outcomes)]
        rows = np.split(both, [*accumulate(map(len, combination.effects[:-1]), initial=1)], axis=1)
        terms = Tables()
        for members, pair in zip([(child,), *((p, child) for p in parents)], rows, strict=True):
            members, pair = self._observed(members, pair)
            self.tables.put(members, pair[:1])
            terms.put(members, pair[1:])
        if self.known.get(child) != combination.outcomes[0]:
            (alone, leak), *others = terms.items()
            self.causes.append(Cause(self.families, alone, leak, None))
            self.causes += [Cause(self.families, s, d, leak[:, :, None]) for s, d in others]
            self.families += 1
