"""From a question to a ready runner: plan it, prepare it, and keep the result."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from jtree.contract import Resources, Runner, Semiring
from jtree.contract.registry import look_up, semirings
from jtree.domain.evidence import Encoder
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import TooLargeError
from jtree.models import FactorGraph
from jtree.program import Goal, Kind, Skeleton
from jtree.runtime.conditioning import CONDITIONED_KINDS, Conditioned, ConditioningRunner
from jtree.runtime.options import Options
from jtree.runtime.planning import Plan, Planner
from jtree.runtime.sparsity import sparser_tree
from jtree.runtime.trees import find_tree
from jtree.structure import Tree, build_tree, find_order

SUM, MAX = "sum-product", "max-product"

KEPT_PLANS = 24
"""Plans and runners kept for one model. The oldest go first, and sooner if memory is short."""

WIDE_ENTRIES = 10**6
"""If a greedy tree is larger than this, a model compiled for one question awaits its evidence."""

COSTLY_SECONDS = 1.0
"""A plan that takes longer than this is worth comparing with one made for the evidence."""

_BYTES_PER_PRODUCT = 64
"""The most that a backend could spend on listing its products."""

_Question = tuple[Goal, str | Semiring]


class _Kept(NamedTuple):
    runner: Runner
    held_bytes: float
    is_final: bool
    """Whether every case goes straight to this runner, without a look at its evidence."""


class Engine:
    """One factor graph with its clique tree. Threads may share it: caches are replaced whole."""

    def __init__(
        self,
        graph: FactorGraph,
        options: Options,
        order: Iterable[Label] | None = None,
        like: Engine | None = None,
    ) -> None:
        """`like` is the engine of a graph with the same variables, whose work is reused."""
        self.graph, self.options = graph, options
        self.factors = graph.factors
        self.domain: Domain = graph.domain()
        self.encoder: Encoder
        if like is not None and like.domain.names == self.domain.names:
            self.domain, self.encoder = like.domain, like.encoder
        else:
            self.encoder = Encoder(self.domain)
        self.scopes: tuple[tuple[int, ...], ...] = graph.scopes(self.domain)
        self.conditioned: list[Conditioned] = []
        """The smaller models made for the latest evidence."""
        self._sparse = frozenset(index for index, f in enumerate(self.factors) if f.is_sparse)
        self._plans: dict[_Question, Plan] = {}
        self._runners: dict[_Question, _Kept] = {}
        self._tree: Tree | None = None
        if order is not None:
            self._tree = find_tree(self.domain, self.scopes, order, options.effort)
        elif like is not None and (like.domain, like.scopes) == (self.domain, self.scopes):
            self._tree = like._tree
            if self._tree is not None and like.skeleton == self.skeleton:
                self._plans = like._plans
        is_open = self._tree is None or (like is not None and like._may_defer)
        self._may_defer: bool = options.once and is_open and not self._sparse

    @cached_property
    def deferred(self) -> bool:
        """Whether to look for a tree only once the evidence has simplified the model."""
        if not self._may_defer:
            return False
        try:
            return find_tree(self.domain, self.scopes, None, 0).table_entries > WIDE_ENTRIES
        except TooLargeError:
            return True

    @cached_property
    def skeleton(self) -> Skeleton:
        if self._tree is None:
            tree = find_tree(self.domain, self.scopes, None, self.options.effort)
            self._tree = sparser_tree(tree, self.scopes, self.factors)
        return Skeleton(self._tree, self.scopes, self._cpts(), self._sparse)

    def _cpts(self) -> tuple[int, ...]:
        cpts = [-1] * len(self.domain.names)
        for index, factor in enumerate(self.factors):
            if factor.child is not None:
                cpts[self.domain.numbers[factor.child]] = index
        return tuple(cpts) if max(cpts, default=-1) >= 0 else ()

    def runner(self, goal: Goal, semiring: str | Semiring = SUM) -> Runner:
        """The runner for a goal, prepared on first use."""
        known = self._runners.get((goal, semiring))
        if known and known.is_final:
            return known.runner
        if self._conditions(goal, semiring):
            return ConditioningRunner(self, goal, semiring, sums=semiring == SUM)
        return self.prepared(goal, semiring)

    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        """How many numbers each line of `Cases.draws` must hold."""
        if self.deferred:
            return len(self.domain.sizes) + 1
        return self.plan(goal, semiring).program.choices

    def _conditions(self, goal: Goal, semiring: str | Semiring) -> bool:
        """Whether a case may be worth a model of its own."""
        if self._sparse or goal.kind not in CONDITIONED_KINDS or semiring not in (SUM, MAX):
            return False
        return self.deferred or self.plan(goal, semiring).seconds > COSTLY_SECONDS

    def prepared(self, goal: Goal, semiring: str | Semiring = SUM) -> Runner:
        """The runner of the goal's plan, whatever the evidence may be."""
        if known := self._runners.get((goal, semiring)):
            return known.runner
        plan = self.plan(goal, semiring)
        spare = self._make_room(plan)
        held: float = plan.peak_bytes
        if self.options.max_memory is not None:
            # A backend may keep its spare memory, so some is saved for the next question.
            spare = spare if plan.program.sparse else spare / 2
            held += min(spare, _BYTES_PER_PRODUCT * plan.program.operations)
        resources = Resources(self.options.thread_count, spare)
        if plan.program.fixed:
            from jtree.runtime.slices import SlicedRunner

            runner: Runner = SlicedRunner(plan, self.factors, resources, self.options.executor)
        else:
            runner = plan.backend.prepare(plan.program, plan.semiring, self.factors, resources)
        kept = _Kept(runner, held, is_final=not self._conditions(goal, semiring))
        self._runners = {**self._runners, (goal, semiring): kept}
        return runner

    def _make_room(self, plan: Plan) -> float:
        """Drop the oldest runners until this plan fits beside the rest. Returns the bytes left."""
        kept = list(self._runners.items())[1 - KEPT_PLANS :]
        held = plan.peak_bytes + sum(known.held_bytes for _, known in kept)
        listed = _BYTES_PER_PRODUCT * max(plan.program.products, default=0)
        limit = self.options.memory_limit(max(int(held), listed))
        while kept and held > limit:
            held -= kept.pop(0)[1].held_bytes
        self._runners = dict(kept)
        return max(0, limit - held)

    def release(self) -> None:
        """Free the tables of every runner."""
        self._runners = {}

    def plan(self, goal: Goal, semiring: str | Semiring = SUM) -> Plan:
        """The plan for a goal. Raises `TooLargeError` before any table is allocated."""
        if known := self._plans.get((goal, semiring)):
            return known
        algebra, skeleton = as_semiring(semiring), self._skeleton_for(goal)
        plan = Planner(skeleton, goal, algebra, self.factors, self.domain, self.options).plan()
        self._plans = dict([*self._plans.items(), ((goal, semiring), plan)][-KEPT_PLANS:])
        return plan

    def _skeleton_for(self, goal: Goal) -> Skeleton:
        """Marginal MAP needs a tree of its own, in which sums come before maxima."""
        if goal.kind is not Kind.MARGINAL_MAP:
            return self.skeleton
        sizes, scopes = self.domain.sizes, self.scopes
        order = find_order(sizes, scopes, self.options.effort, last=goal.variables)
        return Skeleton(build_tree(sizes, scopes, order), scopes, sparse=self._sparse)


def as_semiring(semiring: str | Semiring) -> Semiring:
    return (
        semiring if isinstance(semiring, Semiring) else look_up(semiring, semirings(), "semiring")
    )
