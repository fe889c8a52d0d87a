"""What is left of a model for one pattern of evidence, whatever states and weights a row has.

- A CPT goes if its child is not an ancestor of anything observed, weighed or asked about.
- A family whose child is *absent*, at its lowest level, splits into one weight for each parent.
- Any observed family with at most one unobserved parent is a weight too. Both are *absorbed*.
- A family that only passes its level to another becomes part of that one.
- Each factor gets its own copy of an observed variable, which then ties nothing together.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from jtree.domain.cases import Cases
from jtree.factors import Factor
from jtree.floats import log_of, standard_arithmetic
from jtree.program.steps import Scope
from jtree.runtime.graph import Family, NumberedGraph, spans, weighed_variables
from jtree.runtime.reduction.absorbing import absorb


class Pattern(NamedTuple):
    """All that the rows of one plan have in common. Each field holds variables."""

    observed: frozenset[int]
    absorbed: frozenset[int]
    """Those of `observed` whose families have become weights."""
    weighed: frozenset[int]
    asked: frozenset[int]


class Network:
    """A graph in which some factors, by position, are known as families."""

    def __init__(self, graph: NumberedGraph, families: Mapping[int, Family]) -> None:
        self.graph, self.scopes = graph, list(graph.scopes)
        self.cpts = {v: index for v, index in enumerate(graph.cpts) if index >= 0}
        """For each variable that has one, the factor that sums to one over it."""
        for index, (scope, _) in families.items():
            if self.cpts.setdefault(scope[-1], index) == index:
                self.scopes[index] = scope
        if any(graph.scopes[index] and graph.factors[index].child is None for index in families):
            self.cpts = {v: self.cpts[v] for v in self.children_first()}
        directed = set(self.cpts.values())
        self.families = {index: families[index] for index in families if index in directed}
        self._others = [index for index in range(len(self.scopes)) if index not in directed]
        for index in self._others:
            self.scopes[index] = graph.scopes[index]
        self.undirected = frozenset(range(len(graph.sizes)) - self.cpts.keys())
        """The variables with no CPT. They count in the total even if no factor holds them."""
        self.offsets = np.cumsum([0, *graph.sizes])
        self._lowest = np.full(len(graph.sizes), -2)
        for scope, (_, _, outcomes, _) in self.families.values():
            self._lowest[scope[-1]] = outcomes[0] if outcomes[0] not in outcomes[1:] else -2
        self._tables: dict[int, Factor] = {}
        self.split = cache(self._weights_if_absent)
        self._implications = cache(self._absent_if_absent)

    def children_first(self) -> list[int]:
        """The variables with CPTs, but for any on or above a cycle."""
        cpts, scopes = self.cpts, self.scopes
        children = Counter(chain.from_iterable(scopes[index][:-1] for index in cpts.values()))
        order = [variable for variable in cpts if variable not in children]
        for variable in order:
            for parent in scopes[cpts[variable]][:-1]:
                children[parent] -= 1
                if not children[parent] and parent in cpts:
                    order.append(parent)
        return order

    @cached_property
    def _is_held(self) -> np.ndarray:
        """For each variable, whether a factor other than its CPT holds it."""
        held = set(chain.from_iterable(self.scopes[index][:-1] for index in self.cpts.values()))
        is_held = np.zeros(len(self._lowest), bool)
        is_held[list(held.union(*[self.scopes[index] for index in self._others]))] = True
        return is_held

    @cached_property
    def leaves(self) -> np.ndarray:
        """For each variable, its absent state if it has one and no other factor holds it, or -2."""
        return np.where(self._is_held, -2, self._lowest)

    @cached_property
    def inner(self) -> frozenset[int]:
        """The variables with an absent state that some other factor holds."""
        return frozenset(np.flatnonzero(self._lowest != self.leaves).tolist())

    def patterns(
        self, cases: Cases, asked: frozenset[int], only_absent: bool = False
    ) -> Iterator[tuple[list[int], Pattern, Cases]]:
        """The rows that share each pattern, and their cases with absorbed families as weights.

        With `only_absent`, every other family keeps all its links.
        """
        states, is_absorbed, is_observed = self._findings(cases, asked, only_absent)
        is_absent = states == self._lowest
        weights = self._with_present(cases.log_weights, states, is_absorbed & ~is_absent)
        for rows in _alike(is_absorbed, is_observed):
            logs = self._with_absent(None if weights is None else weights[rows], is_absent[rows])
            observed = np.flatnonzero(is_observed[rows[0]])
            fields = observed, observed[is_absorbed[rows[0], observed]], self.weighed(logs)
            pattern = Pattern._make([*(frozenset(field.tolist()) for field in fields), asked])
            yield rows, pattern, Cases(states[rows], logs, cases.wanted, cases.draws)

    def groups(self, cases: Cases, asked: frozenset[int]) -> list[list[int]]:
        """The rows that share each pattern."""
        return _alike(*self._findings(cases, asked)[1:])

    def _findings(
        self, cases: Cases, asked: frozenset[int], only_absent: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's states, which of them are absorbed, and which its pattern holds as observed.

        An absorbed leaf is no more than weights on its parents, so it plays no part in the pattern.
        """
        is_needed = self._is_held.copy()
        is_needed[list(asked)] = is_needed[self.weighed(cases.log_weights)] = True
        states = self._with_implied(cases.states)
        is_absorbed = states == self._lowest
        if not only_absent:
            is_absorbed |= self._with_known_parents(states, (states >= 0) & ~is_absorbed)
        return states, is_absorbed, (states >= 0) & (is_needed | ~is_absorbed)

    def _with_known_parents(self, states: np.ndarray, is_present: np.ndarray) -> np.ndarray:
        """Those of the present findings that are families with at most one unobserved parent.

        An inner parent counts twice, since a weight on it would keep it from merging.
        """
        gaps = (states < 0) * np.where(self._lowest != self.leaves, 2, 1).astype(np.int8)
        found = np.zeros_like(is_present)
        for child in np.flatnonzero(is_present.any(axis=0)).tolist():
            if family := self.families.get(self.cpts.get(child, -1)):
                found[:, child] = gaps[:, family.scope].sum(axis=1) <= 1
        return found & is_present

    @standard_arithmetic()
    def _with_implied(self, states: np.ndarray) -> np.ndarray:
        """The findings, and the families that an absent one shows to be absent as well."""
        states, lowest = states.copy(), self._lowest
        waiting = np.flatnonzero((states == lowest).any(axis=0)).tolist()
        while links := [link for child in waiting for link in self._implications(child)]:
            children, parents = np.array(links).T
            is_implied = (states[:, children] == lowest[children]) & (states[:, parents] < 0)
            rows, places = is_implied.nonzero()
            states[rows, parents[places]] = lowest[parents[places]]
            waiting = list(set(parents[is_implied.any(axis=0)].tolist()))
        return states

    def _absent_if_absent(self, child: int) -> list[tuple[int, int]]:
        """The child paired with each parent that must be absent for it to be."""
        scope, (effects, *_) = self.families[self.cpts[child]]
        lowest = self._lowest[list(scope[:-1])]
        return [
            (child, scope[place])
            for place in np.flatnonzero(lowest >= 0).tolist()
            if effects[place][:, 0].nonzero()[0].tolist() == [lowest[place]]
        ]

    def weighed(self, log_weights: np.ndarray | None) -> np.ndarray:
        """The variables that have a likelihood in some row."""
        return weighed_variables(log_weights, self.offsets)

    def table(self, index: int) -> Factor:
        """A factor as one table: over the graph's own scope if it has one, else over `scopes`."""
        if self.graph.scopes[index] or index not in self.families:
            return self.graph.factors[index]
        if index not in self._tables:
            self._tables[index] = self.families[index].combination.table(self.scopes[index])
        return self._tables[index]

    def _with_present(
        self, logs: np.ndarray | None, states: np.ndarray, present: np.ndarray
    ) -> np.ndarray | None:
        """Each row's likelihoods, times the weights of the present families that are absorbed."""
        if not present.any():
            return logs
        logs = np.zeros((len(states), self.offsets[-1])) if logs is None else logs.copy()
        for child in np.flatnonzero(present.any(axis=0)).tolist():
            family, rows = self.families[self.cpts[child]], np.flatnonzero(present[:, child])
            absorb(family, states, rows, self.offsets, logs)
        return logs

    def _with_absent(self, logs: np.ndarray | None, absent: np.ndarray) -> np.ndarray | None:
        """Each row's likelihoods, multiplied in place by the weights of its absent families."""
        ever, always = absent.any(axis=0), absent.all(axis=0)
        if not ever.any():
            return logs
        logs = np.zeros((len(absent), self.offsets[-1])) if logs is None else logs
        if common := list(map(self.split, np.flatnonzero(always).tolist())):
            columns, weights = map(np.concatenate, zip(*common, strict=True))
            logs += np.bincount(columns, weights, self.offsets[-1])
        for child in np.flatnonzero(ever & ~always).tolist():
            columns, weights = self.split(child)
            logs[np.flatnonzero(absent[:, child])[:, None], columns] += weights
        return logs

    def _weights_if_absent(self, child: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the parents' states, and the log chance that each causes nothing."""
        scope, (effects, leak, _, _) = self.families[self.cpts[child]]
        logs = log_of(np.concatenate(effects)[:, 0])
        logs[: len(effects[0])] += log_of(leak[0])
        return spans(self.offsets, scope[:-1]), logs

    def relevant(self, variables: Iterable[int], absorbed: Collection[int] = ()) -> list[int]:
        """The factors that matter to some variables. Each CPT follows one that needs it."""
        cpts, scopes, found = self.cpts, self.scopes, list(self._others)
        waiting = [*variables, *chain.from_iterable(scopes[index] for index in found)]
        seen = set(absorbed)
        for variable in waiting:
            if variable not in seen:
                seen.add(variable)
                if variable in cpts:
                    found.append(cpts[variable])
                    waiting += scopes[cpts[variable]]
        return found

    def prune(self, pattern: Pattern, merge: bool = True) -> Pruned:
        """With `merge`, a variable that only passes a level on may go."""
        needed = pattern.observed | pattern.weighed | pattern.asked
        kept = self.relevant(sorted(needed), pattern.absorbed)
        uses = Counter(chain.from_iterable(map(self.scopes.__getitem__, kept)))
        passing = {v for v, count in uses.items() if count == 2 and merge} - needed
        tables, families, merged = [], [], set[int]()
        for index in kept:
            if index not in self.families:
                tables.append(index)
            elif self.scopes[index][-1] not in merged:
                families.append((index, self._merged(index, passing, merged)))
        variables = sorted(needed.union(uses, self.undirected).difference(merged))
        return Pruned(variables, sorted(tables), families, merged)

    def _merged(self, index: int, passing: set[int], merged: set[int]) -> Merged:
        top = self.families[index]
        levels, members = len(top.combination.leak), [top]
        parents, effects, leaks = [], [], []
        for scope, combination in members:
            if combination.leak[0] != 1 or any(combination.leak.tolist()[1:]):
                leaks.append(combination.leak[None])
            for parent, effect in zip(scope, combination.effects, strict=False):
                below = self.families.get(self.cpts.get(parent, -1)) if parent in passing else None
                if (
                    below
                    and not (below.combination.adds or combination.adds)
                    and (effect.tobytes() == _passing_effect(below.combination.outcomes, levels))
                ):
                    members.append(below)
                    merged.add(parent)
                else:
                    parents.append(parent)
                    effects.append(effect)
        return Merged(parents, effects, leaks, members)


def _alike(is_absorbed: np.ndarray, is_observed: np.ndarray) -> list[list[int]]:
    keys = np.packbits([is_observed, is_observed & is_absorbed], axis=2)
    groups = defaultdict(list)
    for row, key in enumerate(keys.swapaxes(0, 1)):
        groups[key.tobytes()].append(row)
    return list(groups.values())


@cache
def _passing_effect(outcomes: Scope, levels: int) -> bytes:
    """The effect by which a parent with these outcomes causes its own level."""
    return np.eye(levels)[np.argsort(outcomes)].tobytes() if len(outcomes) == levels else b""


class Merged(NamedTuple):
    """The inputs of a family, and of those that pass their levels up to it."""

    parents: Sequence[int]
    effects: Sequence[np.ndarray]
    leaks: Sequence[np.ndarray]
    """Each as the effect of a parent with one state."""
    members: Sequence[Family]
    """The family, and then those below it."""


class Pruned(NamedTuple):
    variables: list[int]
    tables: list[int]
    """The positions of the plain factors that are left."""
    families: list[tuple[int, Merged]]
    """The position of each family that is left, and its inputs."""
    merged: set[int]
    """The variables that only passed a level on."""
