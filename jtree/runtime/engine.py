"""The one path from a graph and a goal to a runner: order, lower, plan, prepare."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from jtree.contract import Result, Runner, Semiring
from jtree.contract.registry import backends, look_up, semirings
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.program import Goal, Kind, Skeleton
from jtree.rows import Rows
from jtree.runtime.cache import RunnerCache, with_latest
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.planning import Plan, Planner
from jtree.runtime.selection import attempt, is_broken
from jtree.runtime.sparsity import sparser_tree
from jtree.structure import Tree, best_tree, find_tree

SUM, MAX = "sum-product", "max-product"


class Engine:
    """One graph with its clique tree, for any evidence. Threads may share it.

    Without a `tree`, one is searched for when it is first needed.
    """

    def __init__(
        self,
        graph: NumberedGraph,
        options: Options,
        tree: Tree | None = None,
        cache: RunnerCache | None = None,
    ) -> None:
        self.graph, self.options, self._tree = graph, options, tree
        self.cache = cache or RunnerCache(options)
        self._tried_entries = 0.0
        self.key = object()
        """Marks this engine's runners in the cache, without keeping the engine alive."""
        self._plans: dict[tuple[Goal, str | Semiring], Plan] = {}

    def like(self, graph: NumberedGraph) -> Engine:
        """The engine of a graph with these scopes and other numbers. It reuses tree and plans."""
        twin = Engine(graph, self.options, self.skeleton.tree)
        twin._scopes = self._scopes
        if twin.skeleton == self.skeleton:
            twin._plans = self._plans
        return twin

    @property
    def has_tree(self) -> bool:
        return self._tree is not None

    def order_within(self, entries: float) -> bool:
        """Whether the tree is no larger than this. It is not searched for if a greedy one is."""
        if self._tree is None and entries > self._tried_entries:
            self._tree = find_tree(self.graph.sizes, self._scopes, self.options.effort, (), entries)
            self._tried_entries = entries
        return self._tree is not None and self._tree.table_entries <= entries

    @cached_property
    def _scopes(self) -> Rows:
        """Ordering and lowering each take them, so they are laid end to end only once."""
        backends()  # One of them may have a compiler for that work.
        return Rows.of(self.graph.scopes)

    @cached_property
    def skeleton(self) -> Skeleton:
        graph = self.graph
        if self._tree is None:
            self._tree = sparser_tree(self._search(), graph.scopes, graph.factors)
        return Skeleton(
            self._tree, self._scopes, graph.cpts, graph.sparse, graph.varying, graph.hidden
        )

    def _search(self, last: tuple[int, ...] = ()) -> Tree:
        return best_tree(self.graph.sizes, self._scopes, self.options.effort, last)

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring = SUM) -> Result:
        """Run cases whose draws may hold more numbers than the program has choices."""
        runner = self.runner(goal, semiring)
        if cases.draws is None:
            return runner.run(cases)
        choices = self.plan(goal, semiring).program.choices
        result = runner.run(replace(cases, draws=np.ascontiguousarray(cases.draws[:, :choices])))
        if result.gaps is not None and (unused := cases.draws.shape[1] - choices):
            gaps = np.full((len(cases.states), *cases.draws.shape), np.inf)
            gaps[..., :-unused], result.gaps = result.gaps, gaps
        return result

    def runner(self, goal: Goal, semiring: str | Semiring = SUM) -> Runner:
        """The runner for a goal, prepared on first use."""
        key = self.key, goal, semiring
        runner = kept.runner if (kept := self.cache.kept.get(key)) else None
        while runner is None:
            plan = self.plan(goal, semiring)
            prepare = partial(self.cache.prepare, key, plan, self.graph.factors)
            runner = attempt(self.options.backend, plan.backend, prepare)
        return runner

    def plan(self, goal: Goal, semiring: str | Semiring = SUM) -> Plan:
        """The plan for a goal. Raises `TooLargeError` before any table is allocated."""
        known = self._plans.get((goal, semiring))
        if known and not is_broken(known.backend):
            return known
        skeleton, algebra = self._skeleton_for(goal), as_semiring(semiring)
        plan = Planner(self.graph, skeleton, goal, algebra, self.options).plan()
        self._plans = with_latest(self._plans, (goal, semiring), plan)
        return plan

    def plan_within(
        self, seconds: float, goal: Goal, semiring: str | Semiring = SUM
    ) -> Plan | None:
        """The plan for a goal, unless it is refused or should take longer than this."""
        try:
            plan = self.plan(goal, semiring)
        except TooLargeError:
            return None
        return plan if plan.seconds <= seconds else None

    def _skeleton_for(self, goal: Goal) -> Skeleton:
        """Marginal MAP needs a tree of its own, in which sums come before maxima."""
        if goal.kind is not Kind.MARGINAL_MAP:
            return self.skeleton
        graph = self.graph
        return Skeleton(self._search(goal.variables), graph.scopes, (), graph.sparse, graph.varying)


def as_semiring(semiring: str | Semiring) -> Semiring:
    if isinstance(semiring, Semiring):
        return semiring
    return look_up(semiring, semirings(), "semiring")
