"""Shrinking a model once its evidence is known, before any order is chosen.

These rules run until none applies. None changes a posterior, a total or a best weight.

- A state goes if some factor gives it no weight at all (arc consistency).
- A factor loses an axis along which it is constant, such as that of an observed variable.
- Two variables become one if a factor allows each state of one with just one of the other.
- A variable that is not asked about is summed out if one factor alone holds it. A CPT is then
  constant, so barren variables go, generation by generation.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import accumulate, combinations
from math import inf, isclose, prod
from typing import NamedTuple

import numpy as np

from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.models import Factor
from jtree.program import Goal, Kind
from jtree.program.passing import axes
from jtree.program.steps import Scope
from jtree.runtime.graph import NumberedGraph

ROUNDING = 4e-15
"""Log weights this close are equal. It is the error left in the sum of a CPT's row."""

LogTable = tuple[Scope, np.ndarray]


def fingerprint(case: Cases) -> bytes:
    """Equal for equal evidence."""
    return case.states.tobytes() + (b"" if case.log_weights is None else case.log_weights.tobytes())


class Simplified(NamedTuple):
    """A smaller graph of the same weight, and the way back from its answers.

    Variables keep their numbers, and one that is gone has one state.
    """

    graph: NumberedGraph
    sizes: Sequence[int]
    """Of the original variables."""
    stand_in: np.ndarray
    """For each original variable, the one that now determines its state."""
    states: Sequence[np.ndarray]
    """For each original variable, its state in each state of its stand-in."""
    summed: frozenset[int]
    """The original variables of which nothing more can be told."""

    def restate(self, goal: Goal, case: Cases) -> tuple[Goal, Cases]:
        """The same question for the smaller graph, which already holds the evidence."""
        variables = tuple(sorted(set(self.stand_in[list(goal.variables)].tolist())))
        wanted = self.stand_in[self._wanted(goal, case)] if goal.kind is Kind.MARGINALS else None
        unobserved = np.full_like(case.states, -1)
        return goal._replace(variables=variables), Cases(unobserved, None, wanted, case.draws)

    def restore(self, goal: Goal, case: Cases, result: Result) -> Result:
        """The result for the original variables, from that for their stand-ins."""
        wanted = self._wanted(goal, case)
        beliefs = np.full(sum(self.sizes[v] for v in wanted), -inf if goal.log else 0.0)
        source = target = 0
        for variable in wanted:
            states = self.states[variable]
            beliefs[target + states] = result.values[0, source : source + len(states)]
            source, target = source + len(states), target + self.sizes[variable]
        chosen = None
        if result.states is not None:
            chosen = np.empty_like(result.states)
            for variable, states in enumerate(self.states):
                chosen[..., variable] = states[result.states[..., self.stand_in[variable]]]
        return Result(result.totals, beliefs[None], chosen, result.gaps)

    def _wanted(self, goal: Goal, case: Cases) -> list[int]:
        if goal.kind is not Kind.MARGINALS:
            return []
        return list(range(len(self.sizes))) if case.wanted is None else case.wanted.tolist()


@np.errstate(under="ignore")
def simplify(graph: NumberedGraph, case: Cases, asked: Container[int]) -> Simplified:
    """The graph given one case. Variables outside `asked` may be summed out."""
    done = _Rules(graph.sizes, _tables(graph, case), asked)
    tables = [*done.tables.values(), ((), np.array(done.log_scale))]
    factors = [Factor(scope, np.array(logs, order="C"), True) for scope, logs in tables]
    scopes = tuple(scope for scope, _ in tables)
    smaller = NumberedGraph(tuple(done.sizes), scopes, factors, names=graph.names)
    stand_in = np.array(done.stand_in, np.int64)
    return Simplified(smaller, graph.sizes, stand_in, done.states, frozenset(done.summed))


def _tables(graph: NumberedGraph, case: Cases) -> Iterator[LogTable]:
    """The factors, then the findings and likelihoods, with no axis of one state."""
    sizes, offsets = graph.sizes, [0, *accumulate(graph.sizes)]
    for factor, variables in zip(graph.factors, graph.scopes, strict=True):
        scope = axes(variables, sizes)
        yield scope, factor.log_values().reshape([sizes[v] for v in scope])
    for variable, state in enumerate(case.states[0].tolist()):
        if case.log_weights is not None:
            yield (variable,), case.log_weights[0, offsets[variable] : offsets[variable + 1]]
        if state >= 0:
            yield (variable,), np.where(np.arange(sizes[variable]) == state, 0.0, -inf)


class _Rules:
    """The tables while the rules run. The public fields end as those of `Simplified`."""

    def __init__(
        self, sizes: Sequence[int], tables: Iterable[LogTable], asked: Container[int]
    ) -> None:
        self.sizes = list(sizes)
        self.stand_in = list(range(len(sizes)))
        self.states = [np.arange(size) for size in sizes]
        self.summed: set[int] = set()
        self.log_scale = 0.0
        """The log weight that no table holds: -inf if the evidence proved impossible."""
        self.tables: dict[int, LogTable] = {}
        self._asked = [variable in asked for variable in range(len(sizes))]
        self._members = [[variable] for variable in range(len(sizes))]
        self._holders: list[set[int]] = [set() for _ in sizes]
        self._pending: dict[int, None] = {}
        for index, (scope, logs) in enumerate(tables):
            self._put(index, scope, logs)
        while self._pending and self.log_scale > -inf:
            self._visit(self._pending.popitem()[0])
        if self.log_scale == -inf:
            self.tables.clear()

    def _put(self, index: int, scope: Scope, logs: np.ndarray) -> None:
        """Store a new or changed table, and look again at all that this could affect."""
        before = self.tables.pop(index)[0] if index in self.tables else ()
        for variable in set(before).difference(scope):
            holders = self._holders[variable]
            holders.remove(index)
            if len(holders) == 1 and not self._asked[variable]:
                self._pending[min(holders)] = None
        for variable in scope:
            self._holders[variable].add(index)
        if scope:
            self.tables[index], self._pending[index] = (scope, logs), None
        else:
            self.log_scale += logs.item()
            self._pending.pop(index, None)

    def _visit(self, index: int) -> None:
        """Apply the first rule that fits. Any change brings the table up again."""
        scope, logs = self.tables[index]
        for axis, variable in enumerate(scope):
            rest = scope[:axis] + scope[axis + 1 :]
            if _is_constant(logs, axis):
                return self._put(index, rest, np.asarray(logs.take(0, axis)))
            if not self._asked[variable] and len(self._holders[variable]) == 1:
                self.sizes[variable] = 1
                self.summed.update(self._members[variable])
                return self._put(index, rest, np.asarray(np.logaddexp.reduce(logs, axis)))
        if logs.min() == -inf:
            self._use_zeros(scope, np.nonzero(logs > -inf))

    def _use_zeros(self, scope: Scope, allowed: tuple[np.ndarray, ...]) -> None:
        """`allowed` lists the entries of positive weight: one array of states for each variable."""
        sizes = self.sizes
        for variable, states in zip(scope, allowed, strict=True):
            if len(possible := np.flatnonzero(np.bincount(states))) < sizes[variable]:
                return self._restrict(variable, possible)
        for (first, firsts), (second, seconds) in combinations(zip(scope, allowed, strict=True), 2):
            if sizes[first] == sizes[second]:
                image = np.empty(sizes[first], np.intp)
                image[firsts] = seconds
                if (image[firsts] == seconds).all():
                    return self._merge(second, first, image)

    def _restrict(self, variable: int, states: np.ndarray) -> None:
        """Keep only these states of a variable, in this order."""
        self.sizes[variable] = len(states)
        for member in self._members[variable]:
            self.states[member] = self.states[member][states]
        for index in sorted(self._holders[variable]):
            scope, logs = self.tables[index]
            self._put(index, scope, logs.take(states, scope.index(variable)))

    def _merge(self, gone: int, kept: int, image: np.ndarray) -> None:
        """Replace a variable by another, which is in state s when it is in `image[s]`."""
        if len(self._members[gone]) > len(self._members[kept]):
            gone, kept, image = kept, gone, image.argsort()
        self._restrict(gone, image)
        self.sizes[gone] = 1
        self._asked[kept] |= self._asked[gone]
        self._members[kept] += self._members[gone]
        for member in self._members[gone]:
            self.stand_in[member] = kept
        for index in sorted(self._holders[gone]):
            scope, logs = self.tables[index]
            if kept in scope:
                logs = logs.diagonal(0, scope.index(gone), scope.index(kept))
                scope = (*(v for v in scope if v not in (gone, kept)), kept)
            self._put(index, tuple(kept if v == gone else v for v in scope), logs)


def _is_constant(logs: np.ndarray, axis: int) -> bool:
    """Whether a table is the same all along an axis. Two entries mostly show that it is not."""
    if logs.shape[axis] == 1:
        return True
    neighbour = logs.item(prod(logs.shape[axis + 1 :]))
    if not isclose(logs.item(0), neighbour, rel_tol=0, abs_tol=ROUNDING):
        return False
    return bool((logs.max(axis) <= logs.min(axis) + ROUNDING).all())
