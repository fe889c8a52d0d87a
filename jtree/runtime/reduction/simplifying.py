"""Shrinking a model once its evidence is known, before any order is chosen.

These rules run until none applies. None changes a posterior, a total or a best weight.

- A state goes if some factor gives it no weight at all (arc consistency).
- A factor loses an axis along which it is constant, such as that of an observed variable.
- Two variables become one if a factor allows each state of one with just one of the other.
- A variable that is not asked about is summed out if one factor alone holds it. A CPT is then
  constant, so barren variables go, generation by generation.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import accumulate, combinations
from math import inf, isclose, prod

import numpy as np

from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.factors import Factor
from jtree.floats import standard_arithmetic
from jtree.program import Goal, Kind
from jtree.program.passing import axes
from jtree.program.steps import Scope
from jtree.runtime.graph import NumberedGraph, spans

ROUNDING = 4e-15
"""Log weights this close are equal. It is the error left in the sum of a CPT's row."""

LogTable = tuple[Scope, np.ndarray]


class Simplified:
    """A smaller graph of the same weight, and the way back from its answers.

    Variables keep their numbers, and one that is gone has one state.
    """

    def __init__(self, graph: NumberedGraph, sizes: Sequence[int], done: _Rules) -> None:
        """`sizes` are those of the original variables."""
        self.graph, self.stand_in, self.states = (
            graph,
            np.array(done.stand_in, np.int64),
            done.states,
        )
        self._offsets, self._starts = np.cumsum([0, *sizes]), np.cumsum([0, *map(len, done.states)])
        self._states = np.concatenate([np.empty(0, int), *done.states]).astype(np.int32)
        self._kept = self._offsets[:-1].repeat(np.diff(self._starts)) + self._states
        self._renumbered = np.full(self._offsets[-1], -1, np.int32)
        """For each original state, that of the stand-in; -1 if it is impossible."""
        self._renumbered[self._kept] = np.arange(len(self._kept)) - self._starts[:-1].repeat(
            np.diff(self._starts)
        )

    def run(self, goal: Goal, cases: Cases, run: Callable[[Goal, Cases], Result]) -> Result:
        """Answer cases of the original variables with a function that answers this graph's."""
        variables = sorted(set(self.stand_in[list(goal.variables)].tolist()))
        wanted = np.arange(len(self.stand_in)) if cases.wanted is None else cases.wanted
        inner = self._restated(cases)
        inner.wanted = self.stand_in[wanted] if goal.kind is Kind.MARGINALS else None
        result = run(goal._replace(variables=tuple(variables)), inner)
        if goal.kind in (Kind.MARGINALS, Kind.JOINT):
            is_joint = goal.kind is Kind.JOINT
            size, places = (
                self._joint(goal.variables, variables) if is_joint else self._each(wanted)
            )
            values = np.full((len(cases.states), size), -inf if goal.log else 0.0)
            values[:, places], result.values = result.values, values
        if result.states is not None:
            result.states = self._states[self._starts[:-1] + result.states[..., self.stand_in]]
        return result

    def _restated(self, cases: Cases) -> Cases:
        """Findings and likelihoods as those of the stand-ins."""
        inner, sizes = Cases(np.full_like(cases.states, -1), draws=cases.draws), self.graph.sizes
        rows, variables = np.nonzero(cases.states >= 0)
        states = self._renumbered[self._offsets[variables] + cases.states[rows, variables]]
        inner.states[rows, self.stand_in[variables]] = states
        impossible = rows[(states < 0) | (inner.states[rows, self.stand_in[variables]] != states)]
        if cases.log_weights is not None or len(impossible):
            inner.log_weights = np.zeros((len(cases.states), sum(sizes)))
            inner.log_weights[impossible, : sizes[0]] = -inf
            if cases.log_weights is not None:
                columns = spans(np.cumsum([0, *sizes]), self.stand_in)
                np.add.at(inner.log_weights.T, columns, cases.log_weights.T[self._kept])
        return inner

    def _each(self, wanted: np.ndarray) -> tuple[int, np.ndarray]:
        """The size of these marginals, and where in them those of their stand-ins go."""
        sizes, kept = np.diff(self._offsets)[wanted], np.diff(self._starts)[wanted]
        firsts = (sizes.cumsum() - sizes).repeat(kept)
        return sizes.sum(), firsts + self._states[spans(self._starts, wanted)]

    def _joint(self, variables: Scope, stand_ins: list[int]) -> tuple[int, np.ndarray]:
        """As `_each`, for a joint table."""
        shape = [self.graph.sizes[variable] for variable in stand_ins]
        size, places = 1, np.zeros(prod(shape), np.intp)
        for variable in reversed(variables):
            axis = stand_ins.index(self.stand_in[variable])
            states = np.arange(len(places)) // prod(shape[axis + 1 :]) % shape[axis]
            places += size * self.states[variable][states]
            size *= int(self._offsets[variable + 1] - self._offsets[variable])
        return size, places


@standard_arithmetic()
def simplify(graph: NumberedGraph, case: Cases, asked: Container[int]) -> Simplified:
    """The graph given one case. Variables outside `asked` may be summed out."""
    done = _Rules(graph.sizes, _tables(graph, case), asked)
    tables = [*done.tables.values(), ((), np.array(done.log_scale))]
    factors = [Factor(scope, np.array(logs, order="C"), True) for scope, logs in tables]
    scopes = tuple(scope for scope, _ in tables)
    smaller = NumberedGraph(tuple(done.sizes), scopes, factors, names=graph.names)
    return Simplified(smaller, graph.sizes, done)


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
    """The tables while the rules run."""

    def __init__(
        self, sizes: Sequence[int], tables: Iterable[LogTable], asked: Container[int]
    ) -> None:
        self.sizes = list(sizes)
        self.stand_in = list(range(len(sizes)))
        """For each original variable, the one that now determines its state."""
        self.states = [np.arange(size) for size in sizes]
        """For each original variable, its state in each state of its stand-in."""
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
                for member in self._members[variable]:
                    self.states[member] = self.states[member][:1]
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
