"""Planning each query for its own evidence.

Rows are grouped by pattern, and a pattern's graph is pruned and chained. If that is still wide, a
single row is also simplified by its numbers, and marginals may be answered a few at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases, fingerprint
from jtree.errors import TooLargeError
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.cache import RunnerCache, with_latest
from jtree.runtime.engine import MAX, SUM, Engine
from jtree.runtime.graph import Family, NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.reduction.chaining import Chained
from jtree.runtime.reduction.forward import sample_forward
from jtree.runtime.reduction.ordering import Candidate
from jtree.runtime.reduction.piecewise import Piecewise
from jtree.runtime.reduction.pruning import Network, Pattern
from jtree.runtime.reduction.recognising import recognise
from jtree.runtime.reduction.simplifying import simplify
from jtree.structure.tree import positions

T = TypeVar("T")

BY_FACTOR = (Kind.FACTOR_BELIEFS, Kind.GRADIENTS)

SEED_NUMBERS = 4
"""The draws that seed the samples of a plan for the evidence."""


def is_simplifiable(goal: Goal, semiring: str | Semiring) -> bool:
    """Whether `simplify`, which changes the factors, leaves the answer as it is."""
    return goal.kind not in BY_FACTOR and semiring in (SUM, MAX)


class Reducer:
    """Answers a graph's queries on smaller graphs. Threads may share it.

    `families` stand in the places of the graph's factors over no variable.
    """

    def __init__(
        self,
        graph: NumberedGraph,
        families: Mapping[int, Family],
        options: Options,
        cache: RunnerCache,
    ) -> None:
        self._graph, self._families, self.options = graph, families, options
        self._modest = replace(options, max_memory=options.max_memory or costs.MODEST_BYTES)
        self._cache = (
            cache if options.max_memory else RunnerCache(options, kept_bytes=costs.MODEST_BYTES)
        )
        """Plans for one pattern are seldom used again, so by default few large ones are kept."""
        self._kept: dict[Hashable, Any] = {}
        self.order: Sequence[int] | None = None
        """The whole graph's order, once it has one. It serves each pattern that has no chain."""
        self.seconds = 0.0
        """The estimated time of all its planning and searching so far."""

    @cached_property
    def declared(self) -> Network:
        return Network(self._graph, self._families)

    @cached_property
    def _for_sums(self) -> Network:
        families = {**self._families, **recognise(self._graph)}
        is_new = len(families) > len(self._families)
        return Network(self._graph, families) if is_new else self.declared

    def groups(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> list[list[int]]:
        """The rows of each pattern."""
        if len(cases.states) == 1:
            return [[0]]
        asked = _asked(self._graph, goal, cases, semiring)
        return self._network(goal, semiring).groups(cases, asked)

    def merged_gates(self) -> int:
        """How many small gates only feed another of their kind, and so merge into large ones."""
        network, nothing = self._for_sums, frozenset[int]()
        leaves = frozenset(np.flatnonzero(network.leaves >= 0).tolist())
        return len(network.prune(Pattern(nothing, nothing, nothing, leaves)).merged)

    def has_large_family(self) -> bool:
        """Whether a table with many parents is a family."""
        return any(len(scope) > costs.MANY_PARENTS for scope, _ in self._for_sums.families.values())

    def choices(self, goal: Goal) -> int:
        """No plan for any evidence takes more draws."""
        return SEED_NUMBERS if goal.kind is Kind.SAMPLE else self._most_choices

    @cached_property
    def _most_choices(self) -> int:
        """Copies and levels add to the variables."""
        graph, links = self._graph, sum(len(scope) for scope, _ in self._families.values())
        return 1 + len(graph.sizes) + sum(map(len, graph.scopes)) + 3 * links

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        network = self._network(goal, semiring)
        asked = _asked(self._graph, goal, cases, semiring)
        run: Callable[..., Result] = partial(self._run, network, semiring=semiring)
        if goal.kind is Kind.MARGINALS and semiring == SUM:
            parts = Piecewise(network, self.options, lambda p: self._reduced(network, p)[1], run)
            run = parts.marginals
        elif goal.kind is Kind.SAMPLE:
            run = self._sample
        rows, results = [], []
        for own_rows, pattern, group in network.patterns(cases, asked):
            rows += own_rows
            results.append(run(pattern, goal, group))
        return results[0] if len(results) == 1 else in_order(Result.stacked(results), rows)

    def _network(self, goal: Goal, semiring: str | Semiring) -> Network:
        keeps_tables = semiring != SUM or goal.kind in (*BY_FACTOR, Kind.SAMPLE)
        return self.declared if keeps_tables else self._for_sums

    def _sample(self, pattern: Pattern, goal: Goal, cases: Cases) -> Result:
        """The draws only seed a generator, since the plan says how many numbers are needed."""
        assert cases.draws is not None
        generator = np.random.default_rng([0, *cases.draws[:1].view(np.uint64).flat[:SEED_NUMBERS]])
        chained, _ = self._reduced(self.declared, pattern, merge=False)
        draws = generator.random((len(cases.draws), len(chained.graph.sizes) + 1))
        result = self._run(self.declared, pattern, goal, replace(cases, draws=draws), SUM)
        assert result.states is not None
        for given, states in zip(cases.states, result.states, strict=True):
            known = {*chained.sources, *np.flatnonzero(given >= 0).tolist()}
            states[:] = sample_forward(self.declared, states, known, generator)
        return replace(result, gaps=None)

    def _run(
        self, network: Network, pattern: Pattern, goal: Goal, cases: Cases, semiring: str | Semiring
    ) -> Result:
        chained, candidate = self._reduced(network, pattern, goal.kind is not Kind.SAMPLE)
        # Simplifying seldom shrinks chained families, so only a wide graph of them tries it.
        limit = costs.MODEST_ENTRIES if chained.order else 0
        is_wide = candidate.entries > limit and not candidate.is_cheap()
        is_wide |= bool(self.options.forced.simplify)

        def run(goal: Goal, cases: Cases) -> Result:
            rows, may_simplify = len(cases.states), is_simplifiable(goal, semiring)
            if not (may_simplify and is_wide and rows == 1):
                engine = self._engine(candidate, goal, rows, bool(chained.order))
                with suppress(TooLargeError) if may_simplify else nullcontext():
                    return engine.run(goal, cases, semiring)
            each = (self._run_simplified(candidate, goal, c, semiring) for c in cases.blocks(1))
            return Result.stacked(list(each))

        return chained.run(goal, cases, run)

    def _reduced(
        self, network: Network, pattern: Pattern, merge: bool = True
    ) -> tuple[Chained, Candidate]:
        def reduce() -> tuple[Chained, Candidate]:
            pruned = network.prune(pattern, merge)
            chained = Chained(network, pattern, pruned, self.options)
            self.seconds += costs.SECONDS_PER_PLANNED_FACTOR * len(chained.graph.scopes)
            order = chained.order
            if self.order is not None and len(chained.sources) == len(chained.graph.sizes):
                steps = positions(self.order)
                turns = [-1 if v in pattern.observed else steps[v] for v in chained.sources]
                order = sorted(range(len(turns)), key=turns.__getitem__)
            return chained, Candidate(chained.graph, order, is_good=order is not None)

        return self._keep((network, pattern, merge), reduce)

    def _run_simplified(
        self, wide: Candidate, goal: Goal, case: Cases, semiring: str | Semiring
    ) -> Result:
        asked = _asked(wide.graph, goal, case, semiring, samples=True)

        def reduce() -> tuple[Any, Candidate]:
            simplified = simplify(wide.graph, case, asked)
            self.seconds += costs.SECONDS_PER_PLANNED_FACTOR * len(wide.graph.scopes)
            return simplified, Candidate(
                simplified.graph, wide.tree.order if wide.tree else None, wide.is_good
            )

        simplified, candidate = self._keep((wide, fingerprint(case), asked), reduce)
        run = partial(self._engine(candidate, goal, 1).run, semiring=semiring)
        unobserved = Cases(np.full_like(case.states, -1), None, case.wanted, case.draws)
        return simplified.run(goal, unobserved, run)

    def _engine(
        self, candidate: Candidate, goal: Goal, rows: int, is_chain: bool = False
    ) -> Engine:
        """A long chain of large tables loses little by checkpoints, so it gets modest memory.

        Marginal MAP finds a tree of its own.
        """
        if candidate.engine:
            return candidate.engine
        options, entries = self.options, candidate.entries
        if is_chain and options.max_memory is None and 8 * entries > costs.MODEST_BYTES:
            is_ample = options.memory_limit(costs.MODEST_BYTES) > costs.MODEST_BYTES
            options = self._modest if is_ample and entries < costs.MODEST_ENTRIES else options
        is_ordered = self.order is not None and candidate.is_good
        search = (
            candidate.repays_search(rows) and not is_ordered and goal.kind is not Kind.MARGINAL_MAP
        )
        self.seconds += candidate.settle(options, self._cache, search)
        assert candidate.engine is not None
        return candidate.engine

    def _keep(self, key: Hashable, make: Callable[[], T]) -> T:
        if (found := self._kept.get(key)) is None:
            found = make()
            self._kept = with_latest(self._kept, key, found)
        return found


def _asked(
    graph: NumberedGraph, goal: Goal, cases: Cases, semiring: str | Semiring, samples: bool = False
) -> frozenset[int]:
    """The variables that must not be summed out. Without `samples`, a sample needs none."""
    if goal.kind in BY_FACTOR:
        return frozenset().union(*graph.scopes)
    if semiring != SUM or (samples and goal.kind is Kind.SAMPLE):
        return frozenset(range(len(graph.sizes)))
    if goal.kind is Kind.MARGINALS:
        return frozenset(range(len(graph.sizes)) if cases.wanted is None else cases.wanted.tolist())
    return frozenset(goal.variables)


def in_order(result: Result, rows: Sequence[int]) -> Result:
    """The result whose lines answer `rows`, sorted by row."""
    order, fields = positions(rows), (getattr(result, name) for name in Result.__slots__)
    lines: list[Any] = [None if field is None else field[order] for field in fields]
    return Result(*lines)
