"""Whether a query runs on the whole model's tree, or on a plan made for its evidence.

The rule is rent or buy, in estimated seconds. Planning for a pattern of evidence is *rent*, and the
search for the whole tree is the *price*. The tree is bought once the rent, paid or about to fall
due, covers the price. From then on it serves the rows that leave fewer of its entries than a plan
of their own is worth. No clock is read, so the same questions always take the same route.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from functools import cached_property
from math import inf, prod

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases, fingerprint
from jtree.errors import TooLargeError
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.cache import with_latest
from jtree.runtime.engine import SUM, Engine
from jtree.runtime.reduction.reducing import SEED_NUMBERS, Reducer, in_order, is_simplifiable
from jtree.runtime.reduction.simplifying import simplify
from jtree.runtime.solvers.whole import Restate, WholeTree
from jtree.runtime.width import narrow_entries
from jtree.structure.budget import HOPELESS_ENTRIES, worthwhile_seconds

_SAMPLE = Goal(Kind.SAMPLE)


class Router(ABC):
    """Divides the rows of one model's queries between a reducer and the whole tree."""

    worth: float
    """The entries of the whole tree that a plan for the evidence is worth."""
    pattern_seconds: float
    """The rent that a pattern is taken to add, before it has been planned."""

    def __init__(self, reducer: Reducer) -> None:
        self.reducer = self._sampler = reducer
        self._options, self._is_bought = reducer.options, False
        self.deferred = True
        """Whether the whole tree has yet to become the usual way to answer a single case."""

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        if goal.kind is Kind.SAMPLE:
            has_tree, reducer = self._samples_whole, self._sampler
        else:
            has_tree = self._is_bought or self._buys(self._rent(goal, cases, semiring))
            reducer = self.reducer
        shared: list[int] = []
        if has_tree and not self._options.forced.simplify:
            with suppress(TooLargeError):
                shared = self._shared_rows(goal, cases, semiring)
        if not shared:
            return reducer.run(goal, cases, semiring)
        whole = self._whole_for(goal, semiring)
        if len(shared) == len(cases.states):
            return whole.run(goal, cases, semiring)
        own = np.delete(np.arange(len(cases.states)), shared).tolist()
        first = whole.run(goal, cases.only(shared), semiring)
        rest = reducer.run(goal, cases.only(own), semiring)
        return in_order(Result.stacked([first, rest]), shared + own)

    def choices(self, goal: Goal) -> int:
        """Enough for either route. Samples take just what a saved copy's would, where they can."""
        if goal.kind is not Kind.SAMPLE or not self._samples_whole:
            return self.reducer.choices(goal)
        whole = self._whole_for(goal, SUM)
        plan = None if whole.restate else whole.engine.plan_within(costs.COSTLY_SECONDS, goal)
        if plan and not self._options.forced.simplify:
            return plan.program.choices
        return len(whole.engine.graph.sizes) + SEED_NUMBERS

    def settles(self, seconds: float) -> bool:
        """Whether a search of so many seconds ends the deferral, whatever was asked before."""
        return not self._options.once and self._buys(seconds) and not self.deferred

    @cached_property
    def _samples_whole(self) -> bool:
        """It depends on the model alone, so a seed gives the same samples whatever came before."""
        return self.settles(costs.COSTLY_SECONDS)

    def _rent(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> float:
        """The seconds of planning so far, and those that the other patterns of these rows add."""
        if cases.draws is not None and cases.draws.any():
            return 0.0  # Ranks refer to the plan of the run before, which must stay.
        others = len(self.reducer.groups(goal, cases, semiring)) - 1
        due = min(others * self.pattern_seconds, costs.READY_SEARCH_SECONDS)
        return due + (0.0 if self._options.once else self._paid(goal, cases, semiring))

    def _buys(self, seconds: float) -> bool:
        """Buy the tree, if so many seconds cover its price."""
        if not seconds or self._options.forced.simplify:
            return False
        whole = self._whole_for(_SAMPLE, SUM)
        entries = whole.greedy_entries / costs.SEARCH_GAIN
        if entries == inf or worthwhile_seconds(int(entries)) > seconds:
            return False
        self._take(whole)
        self._is_bought = True
        return True

    def _shared_rows(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> list[int]:
        """Those that the whole tree serves."""
        whole, shared = self._whole_for(goal, semiring), list(range(len(cases.states)))
        if self._passes(goal, 1) > self.worth:
            return []
        if self._passes(goal, len(shared)) * whole.entries > self.worth:
            groups = self.reducer.groups(goal, cases, semiring)
            left = whole.entries_left(cases.states[[rows[0] for rows in groups]])
            is_served = left * [self._passes(goal, len(rows)) for rows in groups] <= self.worth
            shared = sorted(row for group in is_served.nonzero()[0] for row in groups[group])
        return shared if shared and self._has_plan(whole, goal, semiring) else []

    @abstractmethod
    def _whole_for(self, goal: Goal, semiring: str | Semiring) -> WholeTree: ...

    @abstractmethod
    def _paid(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> float:
        """The rent so far, as it counts when this question is asked."""

    @abstractmethod
    def _take(self, whole: WholeTree) -> None:
        """Begin to use the tree that was bought."""

    @abstractmethod
    def _passes(self, goal: Goal, rows: int) -> float:
        """How many passes over the tree a plan for the pattern of so many rows would save."""

    @abstractmethod
    def _has_plan(self, whole: WholeTree, goal: Goal, semiring: str | Semiring) -> bool: ...


class PlainRouter(Router):
    """For a graph of plain tables. A plan for the evidence is slow to make, and runs about as long
    as the whole tree would. So it serves only where that tree is missing, huge or refused."""

    worth = costs.PLAIN_PLAN_ENTRIES
    pattern_seconds = worth * costs.SECONDS_PER_ENTRY

    def __init__(self, reducer: Reducer, engine: Engine, is_ordered: bool) -> None:
        super().__init__(reducer)
        self._whole = WholeTree(engine, HOPELESS_ENTRIES)
        self._recent: dict[Hashable, None] = {}
        if is_ordered:
            self._take(self._whole)
            self._is_bought = self._samples_whole = True
            self._smallest = self._whole
        self._sampler = copy(reducer)  # It never gets an order that depends on earlier questions.

    @cached_property
    def _smallest(self) -> WholeTree:
        """The graph without its impossible states, if that makes its tree smaller.

        A Bayes net would lose its CPTs by that, with which backends prune, so it must gain more.
        """
        whole, graph = self._whole, self._whole.engine.graph
        if not graph.has_zeros:
            return whole
        unobserved = Cases(np.full((1, len(graph.sizes)), -1, np.int32))
        simplified = simplify(graph, unobserved, range(len(graph.sizes)))
        engine = Engine(simplified.graph, self._options, None, whole.engine.cache)
        smaller = WholeTree(engine, HOPELESS_ENTRIES, simplified.run)
        gain = costs.SIMPLIFY_GAIN if graph.cpts else 1
        return smaller if gain * smaller.greedy_entries < whole.greedy_entries else whole

    def _whole_for(self, goal: Goal, semiring: str | Semiring) -> WholeTree:
        return self._smallest if is_simplifiable(goal, semiring) else self._whole

    def _paid(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> float:
        """A question that is asked again finds its plan, and so gives no reason to buy."""
        wanted, recent = None if cases.wanted is None else cases.wanted.tobytes(), self._recent
        question = goal, semiring, wanted, fingerprint(next(cases.blocks(1)))
        self._recent = with_latest(recent, question, None)
        return 0.0 if question in recent else self.reducer.seconds

    def _take(self, whole: WholeTree) -> None:
        if whole is self._whole:
            self.reducer.order = whole.engine.skeleton.tree.order
        self.deferred = False

    def _passes(self, goal: Goal, rows: int) -> float:
        return 1

    def _has_plan(self, whole: WholeTree, goal: Goal, semiring: str | Semiring) -> bool:
        goal = Goal(Kind.TOTAL) if whole.restate else goal  # Its variables are not the goal's.
        return whole.engine.plan_within(inf, goal, semiring) is not None


class NoisyRouter(Router):
    """For a model that is wide through noisy families or gates. A plan for the evidence is quick to
    make, and runs in next to no time. So the whole tree serves only where little of it is left."""

    worth: float = costs.NOISY_PLAN_ENTRIES
    pattern_seconds = costs.SECONDS_PER_REDUCED_RUN
    """The least that one costs: a few findings prune most of such a net, whatever its tree."""

    def __init__(
        self, reducer: Reducer, engine: Callable[[], Engine], restate: Restate | None = None
    ) -> None:
        """`engine` makes that of the whole model, and is not called for a first question."""
        super().__init__(reducer)
        self._engine, self._restate = engine, restate

    @cached_property
    def _whole(self) -> WholeTree:
        return WholeTree(self._engine(), costs.LARGEST_TREE_ENTRIES, self._restate)

    def settles(self, seconds: float) -> bool:
        """A longer search would not find a tree that is small enough."""
        return super().settles(min(seconds, worthwhile_seconds(costs.NOISY_PLAN_ENTRIES)))

    def _whole_for(self, goal: Goal, semiring: str | Semiring) -> WholeTree:
        return self._whole

    def _paid(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> float:
        """Even a plan that is kept takes longer to find than a small tree to run."""
        paid = self.reducer.seconds
        self.reducer.seconds += costs.SECONDS_PER_REDUCED_RUN
        return paid

    def _take(self, whole: WholeTree) -> None:
        self.worth = narrow_entries(whole.engine.graph, costs.NOISY_PLAN_ENTRIES)
        self.deferred = whole.entries > self.worth

    def _passes(self, goal: Goal, rows: int) -> float:
        """At worst, the variables of a joint or of a marginal MAP join every clique."""
        return rows * prod([self._whole.engine.graph.sizes[v] for v in goal.variables])

    def _has_plan(self, whole: WholeTree, goal: Goal, semiring: str | Semiring) -> bool:
        plan = whole.engine.plan_within(costs.COSTLY_SECONDS, goal, semiring)
        return plan is not None and not plan.program.fixed
