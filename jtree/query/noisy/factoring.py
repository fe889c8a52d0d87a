"""A query as small tables, drives and chains, with its evidence applied.

Let F(y) be the chance that no cause of a noisy-MAX passes level y. It is a product over the causes,
and P(y) = F(y) - F(y-1) = F(y) (1 - exp(-drive)), where the *drive* log F(y) - log F(y-1) is a sum
over them. So a family whose members are all maximised or observed is a few small tables, and one
number to carry along. A family with a summed member has to stay a chain.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from jtree.domain.cases import Cases
from jtree.models import BayesNet, Factor, Family, Model
from jtree.models.bayes import fits_one_table
from jtree.models.combination import Combination
from jtree.program.steps import Scope
from jtree.query.noisy.allowance import Allowance
from jtree.runtime.solver import Solver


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
        self,
        model: Model,
        solver: Solver,
        cases: Cases,
        chosen: Collection[int],
        allowance: Allowance,
    ) -> None:
        domain = self._domain = solver.domain
        self.sizes = list(domain.sizes)
        self.known = {v: s for v, s in enumerate(cases.states[0].tolist()) if s >= 0}
        self.known |= {v: 0 for v, size in enumerate(self.sizes) if size == 1}
        self.chosen = set(chosen) - self.known.keys()
        self.tables = Tables({(): np.zeros((1, 1))})
        self.causes: list[Cause] = []
        self.chains: list[Chain] = []
        self.families = 0
        """How many families have a drive."""

        relevant = {*chosen, *self.known, *self._add_likelihoods(cases.log_weights)}
        families = self._ancestry(model, relevant) if isinstance(model, BayesNet) else None
        large = []
        for family in solver.factors if families is None else families:
            scope = tuple([domain.numbers[name] for name in family.variables])
            if isinstance(family, Factor) or fits_one_table(family):
                factor = family if isinstance(family, Factor) else family.full_factor()
                allowance.spend(terms=0, numbers=factor.values.size)
                self.add(scope, factor.dense_log_values()[None, None])
            else:
                large.append((scope, family.combination()))
        self.variables = relevant.union(*self.tables, *(scope for scope, _ in large))
        """Those that matter."""
        if families is None:
            self.variables.update(range(len(self.sizes)))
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

    def _add_likelihoods(self, log_weights: np.ndarray | None) -> list[int]:
        """Returns the variables that have one."""
        if log_weights is None:
            return []
        offsets = self._domain.offsets
        weighed = np.logical_or.reduceat(log_weights.any(axis=0), offsets[:-1]).nonzero()[0]
        for variable in weighed.tolist():
            self.add((variable,), log_weights[:, offsets[variable] : offsets[variable + 1]])
        return weighed.tolist()

    def _ancestry(self, net: BayesNet, variables: Iterable[int]) -> Sequence[Family]:
        """The families of some variables and their ancestors. All the others sum to one."""
        waiting = [self._domain.names[v] for v in sorted(variables) if v < self._domain.visible]
        families = {}
        while waiting:
            if (name := waiting.pop()) not in families:
                families[name] = net.family(name)
                waiting += net.parents(name)
        return list(families.values())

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
        exactly = np.vstack([combination.leak, *combination.effects])
        below = exactly @ np.tri(len(combination.leak), k=-1).T
        drives = np.where(below > 0, np.log1p(exactly / below), np.inf)
        both = np.stack([np.log(exactly + below), drives])[..., np.argsort(combination.outcomes)]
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
