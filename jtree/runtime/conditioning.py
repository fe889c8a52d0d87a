"""Answering a costly case on a smaller model, made for its evidence."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from math import inf, prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.models import FactorGraph
from jtree.program import Goal, Kind
from jtree.program.passing import axes
from jtree.runtime.simplifying import LogTable, Simplification, fingerprint
from jtree.structure import Tree, build_tree, find_order

if TYPE_CHECKING:
    from jtree.runtime.engine import Engine

CONDITIONED_KINDS = (Kind.TOTAL, Kind.MARGINALS, Kind.SAMPLE, Kind.BEST, Kind.MARGINAL_MAP)

WORTH_ENTRIES = 10**9
"""A case that leaves less than this of a compiled tree is not worth a model of its own."""

WORTH_GAIN = 3
"""Nor is one that this would not make so many times smaller."""

KEPT_MODELS = 4


class Conditioned(NamedTuple):
    """The engine of a smaller model, and the way back from its answers."""

    engine: Engine
    simplification: Simplification
    evidence: bytes


class ConditioningRunner:
    """Runs a single case on a smaller model where that pays, and several where they must be."""

    def __init__(self, engine: Engine, goal: Goal, semiring: str | Semiring, sums: bool) -> None:
        self._engine, self._goal, self._semiring, self._sums = engine, goal, semiring, sums

    def run(self, cases: Cases) -> Result:
        if len(cases.states) > 1 and self._is_too_wide():
            return Result.stacked([self.run(case) for case in cases.blocks(1)])
        conditioned = self._conditioned(cases) if len(cases.states) == 1 else None
        result = conditioned and self._answer(conditioned, cases)
        return result or self._engine.prepared(self._goal, self._semiring).run(cases)

    def _is_too_wide(self) -> bool:
        """Whether the model can be run only once evidence has simplified it."""
        try:
            self._engine.plan(self._goal, self._semiring)
        except TooLargeError:
            return True
        return False

    def _asked(self, case: Cases) -> Collection[int]:
        """The variables that must not be summed out."""
        kind, everything = self._goal.kind, range(len(self._engine.domain.sizes))
        if not self._sums or kind is Kind.SAMPLE:
            return everything
        if kind is Kind.MARGINALS:
            return everything if case.wanted is None else frozenset(case.wanted.tolist())
        return frozenset(self._goal.variables)

    def _conditioned(self, case: Cases) -> Conditioned | None:
        engine, asked, evidence = self._engine, self._asked(case), fingerprint(case)
        for known in engine.conditioned:
            if known.evidence == evidence and known.simplification.summed.isdisjoint(asked):
                return known
        entries = inf if engine.deferred else _entries_left(engine, case)
        if entries < WORTH_ENTRIES:
            return None
        simplification = Simplification(engine.domain.sizes, _tables(engine, case), asked)
        order = None
        if not engine.deferred:
            tree = _quick_tree(simplification, engine)
            if tree is None or tree.table_entries * WORTH_GAIN > entries:
                return None
            order = [engine.domain.names[variable] for variable in tree.order]
        smaller = type(engine)(_graph(simplification, engine), engine.options, order)
        found = Conditioned(smaller, simplification, evidence)
        engine.conditioned = [*engine.conditioned, found][-KEPT_MODELS:]
        return found

    def _answer(self, conditioned: Conditioned, case: Cases) -> Result | None:
        """None if the smaller model has more choices to make than the case has numbers for."""
        smaller, simplification, _ = conditioned
        stand_in = np.array(simplification.stand_in, np.int64)
        variables = sorted({simplification.stand_in[v] for v in self._goal.variables})
        goal = self._goal._replace(variables=tuple(variables))
        inner, wanted = Cases(np.full_like(case.states, -1)), np.empty(0, np.int64)
        if goal.kind is Kind.MARGINALS:
            wanted = np.arange(len(stand_in)) if case.wanted is None else case.wanted
            inner.wanted = stand_in[wanted]
        if case.draws is not None:
            choices = smaller.plan(goal, self._semiring).program.choices
            if choices > case.draws.shape[1]:
                return None
            inner.draws = np.ascontiguousarray(case.draws[:, :choices])
        self._engine.release()
        try:
            result = smaller.prepared(goal, self._semiring).run(inner)
        finally:
            smaller.release()
        values = self._outputs(simplification, wanted.tolist(), result.values[0])
        if case.draws is None or result.states is None or result.gaps is None:
            return Result(result.totals, values)
        states = np.empty_like(result.states)
        for variable, original in enumerate(simplification.states):
            states[..., variable] = original[result.states[..., stand_in[variable]]]
        gaps = np.full((1, *case.draws.shape), inf)
        gaps[..., : result.gaps.shape[2]] = result.gaps
        return Result(result.totals, values, states, gaps)

    def _outputs(
        self, simplification: Simplification, wanted: list[int], values: np.ndarray
    ) -> np.ndarray:
        """The beliefs of the original variables, from those of their stand-ins."""
        sizes = self._engine.domain.sizes
        beliefs = np.full(sum(sizes[v] for v in wanted), -inf if self._goal.log else 0.0)
        source = target = 0
        for variable in wanted:
            states = simplification.states[variable]
            beliefs[target + states] = values[source : source + len(states)]
            source, target = source + len(states), target + sizes[variable]
        return beliefs[None]


def _entries_left(engine: Engine, case: Cases) -> int:
    """The size of the compiled tree, once the observed variables are sliced out of it."""
    extents = np.where(case.states[0] < 0, engine.domain.sizes, 1).tolist()
    return sum(prod(extents[v] for v in clique) for clique in engine.skeleton.tree.cliques)


def _tables(engine: Engine, case: Cases) -> Iterator[LogTable]:
    """The factors, then the findings and likelihoods, with no axis of one state."""
    sizes, offsets = engine.domain.sizes, engine.domain.offsets
    for factor, variables in zip(engine.factors, engine.scopes, strict=True):
        scope = axes(variables, sizes)
        yield scope, factor.log_values().reshape([sizes[v] for v in scope])
    for variable, state in enumerate(case.states[0].tolist()):
        if case.log_weights is not None:
            yield (variable,), case.log_weights[0, offsets[variable] : offsets[variable + 1]]
        if state >= 0:
            yield (variable,), np.where(np.arange(sizes[variable]) == state, 0.0, -inf)


def _quick_tree(simplification: Simplification, engine: Engine) -> Tree | None:
    """The better of the compiled order and one greedy pass."""
    sizes, scopes = simplification.sizes, [scope for scope, _ in simplification.tables.values()]
    trees = []
    with suppress(TooLargeError):
        trees.append(build_tree(sizes, scopes, engine.skeleton.tree.order))
        trees.append(build_tree(sizes, scopes, find_order(sizes, scopes, 0)))
    return min(trees, key=lambda tree: tree.table_entries, default=None)


def _graph(simplification: Simplification, engine: Engine) -> FactorGraph:
    graph, names = FactorGraph(), engine.domain.names
    for name, size in zip(names, simplification.sizes, strict=True):
        graph.add_variable(name, size)
    for scope, logs in [*simplification.tables.values(), ((), simplification.log_scale)]:
        graph.add_factor([names[variable] for variable in scope], logs, log=True)
    return graph
