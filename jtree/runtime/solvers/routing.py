"""Whether a query runs on the whole graph's tree, or on a plan made for its evidence.

A narrow graph is ordered at once. A wide one is *deferred*: its first question gets a plan of its
own, and the whole is ordered only when further questions show that this will pay.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, partial
from math import prod

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases, fingerprint
from jtree.errors import TooLargeError
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.engine import Engine
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.reduction.ordering import greedy_entries, narrow_entries
from jtree.runtime.reduction.reducing import SEED_NUMBERS, Reducer, is_simplifiable
from jtree.runtime.reduction.sharing import SharedTree
from jtree.runtime.reduction.simplifying import Simplified, simplify
from jtree.structure import find_tree
from jtree.structure.budget import HOPELESS_ENTRIES, worthwhile_seconds


def is_reducible(goal: Goal, cases: Cases) -> bool:
    """Whether a smaller graph can answer it. Gradients by likelihoods need every variable."""
    by_likelihoods = goal.kind is Kind.GRADIENTS and goal.variables
    return len(cases.states) > 0 and goal.kind is not Kind.CALIBRATION and not by_likelihoods


def most_choices(graph: NumberedGraph, links: int = 0) -> int:
    """No plan for any evidence makes more choices. Copies and levels add to the variables."""
    return 1 + len(graph.sizes) + sum(map(len, graph.scopes)) + 3 * links


class Router:
    """Routes the queries of one graph. With `has_families`, the caller has a better way for all
    but a narrow graph. `like` is the router of a graph with the same scopes."""

    def __init__(self, engine: Engine, has_families: bool, like: Router | None) -> None:
        self.engine, self._options, graph = engine, engine.options, engine.graph
        self._reducer = Reducer(graph, {}, engine.options, engine.cache)
        self._shared = SharedTree(self._reducer, lambda: engine, engine.options)
        self._simplified: tuple[Simplified, Engine] | None = None
        self._first: bytes | None = None
        self._hides_families: bool = False
        if like is not None:
            self._reducer.search_seconds = like.spent_seconds
            if like.deferred and like._hides_families and not self._options.once:
                self._shared.is_cheap = False  # The same scopes need no second search.
        self.began_deferred = not (
            engine.has_tree or graph.sparse or self._orders_at_once(has_families)
        )
        self.deferred: bool = self.began_deferred
        """Whether the whole graph has yet to be ordered."""

    def _orders_at_once(self, has_families: bool) -> bool:
        engine, options, graph = self.engine, self._options, self.engine.graph
        if options.forced.simplify is not None:
            return not (options.once and options.forced.simplify)
        self._hides_families = not has_families and self._reducer.hides_gates()
        if self._hides_families:
            return False
        if options.once or has_families:
            return engine.order_within(self._ceiling(costs.WIDE_TREE_ENTRIES))
        if options.effort != "auto":
            return engine.order_within(self._ceiling(HOPELESS_ENTRIES))
        # Backends prune a Bayes net for each query themselves, so it gains less by waiting.
        most = costs.SIMPLIFY_ENTRIES if graph.cpts else costs.DEFERRED_ENTRIES
        has_large_tables = max(map(len, graph.scopes), default=0) > costs.MANY_PARENTS
        possible = _possible_sizes(graph)
        if has_large_tables or not graph.cpts or possible != graph.sizes:
            if engine.order_within(self._ceiling(costs.WIDE_TREE_ENTRIES)):
                return True
            self._hides_families = has_large_tables and self._reducer.hides_large_families()
            if self._hides_families or (not graph.cpts and graph.has_zeros):
                return False
            if possible != graph.sizes and find_tree(
                possible, graph.scopes, 0, (), costs.WIDE_TREE_ENTRIES
            ):
                return False
        return engine.order_within(self._ceiling(most))

    def _ceiling(self, entries: float) -> float:
        return narrow_entries(self.engine.graph, entries)

    @property
    def spent_seconds(self) -> float:
        return self._reducer.search_seconds

    def choices(self, goal: Goal, semiring: str | Semiring) -> int:
        is_settled = not self.began_deferred or (
            goal.kind is Kind.SAMPLE and self._samples_whole() and not self._simplified
        )
        if is_settled and not self._may_reduce(self.engine, goal, semiring):
            return self.engine.plan(goal, semiring).program.choices
        if goal.kind is Kind.SAMPLE:  # Enough draws for the whole graph, or to seed a smaller one.
            return len(self.engine.graph.sizes) + SEED_NUMBERS
        return most_choices(self.engine.graph)

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        if not is_reducible(goal, cases):
            return self.engine.run(goal, cases, semiring)
        if self.began_deferred and goal.kind is Kind.SAMPLE:
            is_whole = self._samples_whole()
        elif cases.draws is not None and cases.draws.any():
            is_whole = not self.deferred  # Ranks refer to the plan of the run before.
        else:
            is_whole = not self.deferred or (self._is_reused(cases) and self.order_if_cheaper())
        if is_whole and self._hides_families and (len(cases.states) > 1 or goal.variables):
            is_whole = self._is_narrow  # Many rows, or a joint, multiply the cost of a cheap tree.
        engine, run = self.engine, partial(self.engine.run, semiring=semiring)
        if self._simplified and is_simplifiable(goal, semiring):
            simplified, engine = self._simplified
            run = partial(simplified.run, run=partial(engine.run, semiring=semiring))
        if is_whole and not self._is_costly(engine, goal, cases, semiring):
            return run(goal, cases)
        if self.began_deferred and goal.kind is Kind.SAMPLE:
            return self._sampler.run(goal, cases, semiring)
        if self._hides_families and not is_whole:
            return self._shared.run(goal, cases, semiring)
        if is_whole and engine is self.engine:
            self._reducer.order = engine.skeleton.tree.order
        return self._reducer.run(goal, cases, semiring)

    @cached_property
    def _sampler(self) -> Reducer:
        """It never takes the whole's order, which earlier questions may or may not have found."""
        return Reducer(self.engine.graph, {}, self._options, self.engine.cache)

    def _samples_whole(self) -> bool:
        """It ignores the time spent: a seed gives the same samples whatever was asked before."""
        return not self._options.once and self.order_if_cheaper(0)

    def _is_reused(self, cases: Cases) -> bool:
        """Whether the model is asked enough to consider a tree for the whole.

        Rows that observe different variables always are enough. Otherwise a model with noisy
        families waits until planning has cost as much as the search. Any other waits for evidence
        that differs from the first question's, or for more plans than can be kept.
        """
        observed = cases.states >= 0
        if (observed != observed[0]).any():
            return True
        if self._options.once:
            return False
        if self._hides_families:
            return self._shared.is_repaid()
        mark = fingerprint(next(cases.blocks(1)))
        self._first = self._first or mark
        return mark != self._first or self._reducer.is_full

    @cached_property
    def _is_narrow(self) -> bool:
        """Whether even the greedy tree is."""
        return self._shared.greedy_entries < self._ceiling(costs.WIDE_TREE_ENTRIES)

    def order_if_cheaper(self, spent: float | None = None) -> bool:
        """Order the whole, if that takes little longer than the searches it would have saved.

        A model with noisy families has quick plans, and gives them up only for a cheap tree.
        """
        if self._options.forced.simplify:
            return False
        if self._hides_families:
            self.deferred = not (self._is_narrow or self._shared.is_cheap)
            return not self.deferred
        simplified, entries = self._whole
        allowed = costs.READY_SEARCH_SECONDS + (self.spent_seconds if spent is None else spent)
        if entries >= HOPELESS_ENTRIES or worthwhile_seconds(int(entries)) > allowed:
            return False
        if simplified and not self._simplified:
            self._simplified = (
                simplified,
                Engine(simplified.graph, self._options, None, self.engine.cache),
            )
        self.deferred = False
        return True

    @cached_property
    def _whole(self) -> tuple[Simplified | None, float]:
        """The graph without its impossible states, if that is smaller; and its greedy entries.

        A Bayes net would lose its CPTs by that, with which backends prune, so it must gain more.
        """
        graph = self.engine.graph
        entries = greedy_entries(graph)
        if graph.has_zeros:
            unobserved = Cases(np.full((1, len(graph.sizes)), -1, np.int32))
            simplified = simplify(graph, unobserved, range(len(graph.sizes)))
            fewer = greedy_entries(simplified.graph)
            if fewer * (costs.SIMPLIFY_GAIN if graph.cpts else 1) < entries:
                return simplified, fewer
        return None, entries

    def _may_reduce(self, engine: Engine, goal: Goal, semiring: str | Semiring) -> bool:
        if engine.graph.sparse or self._options.forced.simplify is not None:
            return bool(self._options.forced.simplify) and not engine.graph.sparse
        with suppress(TooLargeError):
            return engine.plan(goal, semiring).seconds > costs.COSTLY_SECONDS
        return True

    def _is_costly(
        self, engine: Engine, goal: Goal, cases: Cases, semiring: str | Semiring
    ) -> bool:
        """Whether the whole tree is too slow for these cases, which then get their own plan.

        It is if the goal passes the limits on it, or if the goal's plan is long and the cliques are
        still large without the variables that every row observes.
        """
        if engine is not self.engine:  # Its variables are not the goal's.
            goal = Goal(Kind.TOTAL)
        if not self._may_reduce(engine, goal, semiring):
            return False
        try:
            engine.plan(goal, semiring)
        except TooLargeError:
            return True
        extents = np.where((cases.states >= 0).all(axis=0), 1, engine.graph.sizes).tolist()
        left = sum(prod([extents[v] for v in clique]) for clique in engine.skeleton.tree.cliques)
        return left >= costs.SIMPLIFY_ENTRIES or bool(self._options.forced.simplify)


def _possible_sizes(graph: NumberedGraph) -> tuple[int, ...]:
    """The state counts without the states that a plain table over one variable forbids."""
    sizes = list(graph.sizes)
    for scope, (_, values, log, _) in zip(graph.scopes, graph.factors, strict=False):
        if len(scope) == 1 and not log:
            sizes[scope[0]] = max(1, min(sizes[scope[0]], int(np.count_nonzero(values))))
    return tuple(sizes)
