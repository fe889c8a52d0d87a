"""What every query runs on: a model as numbers, with its checks on precision and its errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf, prod
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.contract import Result, Runner, Semiring
from jtree.domain.cases import Cases
from jtree.domain.evidence import Encoder
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import ImpossibleEvidenceError
from jtree.factors import Factor, FactorGraph, FactorList, Model
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.engine import MAX, SUM, Engine, as_semiring
from jtree.runtime.graph import Family, NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.planning import Plan
from jtree.runtime.precision import HUGE, extremes_of, too_imprecise
from jtree.runtime.solvers.trees import tree_for
from jtree.runtime.width import Width, width_of

if TYPE_CHECKING:
    from jtree.runtime.reduction.reducing import Reducer
    from jtree.runtime.solvers.routing import Router

TOTAL, MARGINALS, BEST = Goal(Kind.TOTAL), Goal(Kind.MARGINALS), Goal(Kind.BEST)
FACTOR_BELIEFS, LOG_MARGINALS = Goal(Kind.FACTOR_BELIEFS), Goal(Kind.MARGINALS, log=True)

_DIVIDED_LATER = (Kind.GRADIENTS, Kind.CALIBRATION)
"""Their outputs are log weights, from which the total is yet to be taken."""


def is_reducible(goal: Goal, cases: Cases) -> bool:
    """Whether a smaller graph can answer it. Gradients by likelihoods need every variable."""
    by_likelihoods = goal.kind is Kind.GRADIENTS and goal.variables
    return len(cases.states) > 0 and goal.kind is not Kind.CALIBRATION and not by_likelihoods


def _is_single(cases: Cases) -> bool:
    return cases.draws is None and len(cases.states) == 1


class Solver(ABC):
    """Runs a goal on cases. `like` is the solver of a similar model, whose work is reused."""

    domain: Domain
    encoder: Encoder
    numbered: NumberedGraph
    families: Mapping[int, Family] = MappingProxyType({})
    """By position, those that are not among its factors."""

    def __init__(self, model: Model, options: Options, like: Solver | None) -> None:
        self.options, self._variables = options, dict(model.variables)
        if like is not None and like.is_over(model):
            self.domain, self.encoder = like.domain, like.encoder
        else:
            self.domain = model.domain()
            self.encoder = Encoder(self.domain)

    def is_over(self, model: Model) -> bool:
        """Whether a model has this one's variables and states, in the same order."""
        return list(self._variables.items()) == list(model.variables.items())

    def _hold(self, factors: FactorList) -> None:
        self.factors: Sequence[Factor] = factors
        self._extremes = extremes_of(factors) if any(factors.logs) else None
        self.scopes, self.is_sparse = factors.numbered(self.domain.numbers), bool(factors.sparse())

    @property
    @abstractmethod
    def whole(self) -> GraphSolver:
        """The solver that has one clique tree for the whole model."""

    @property
    @abstractmethod
    def deferred(self) -> bool:
        """Whether queries are planned for their evidence, and not on that tree."""

    @property
    def origin(self) -> Solver:
        """The solver whose tree and runners this one uses."""
        return self

    @property
    def has_tree(self) -> bool:
        """Whether the whole model's own tree has been found."""
        return not self.deferred and self.whole.engine.has_tree

    def keeps_order(self) -> bool:
        """Whether a saved copy should have the whole model's order, to spare it the search."""
        return False

    def settled_runner(self, goal: Goal) -> Runner | None:
        """The runner that every single case of a sum without draws now goes straight to."""
        return None

    @abstractmethod
    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        """How many numbers each line of `Cases.draws` must hold."""

    @abstractmethod
    def _route(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result: ...

    @abstractmethod
    def _with_options(self, options: Options) -> Solver: ...

    @cached_property
    def log_normaliser(self) -> float:
        """The log of the total weight with nothing observed."""
        cpts = self.numbered.cpts
        if len(self.factors) == len(cpts) == len(self.domain.sizes) and -1 not in cpts:
            return 0.0
        return self.log_partition(self.encoder.encode(None))

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring = SUM) -> Result:
        """The result for every row, whether it is possible or not."""
        result = self._route(goal, cases, semiring)
        if self._extremes and goal.kind is not Kind.GRADIENTS and as_semiring(semiring).to_log:
            self.check_precision(goal, cases, result.totals)
        return result

    def adopt(self, cases: Cases) -> Cases:
        """The cases of a solver with the same visible variables, and other auxiliary ones."""
        domain, rows, count = self.domain, len(cases.states), self.domain.visible
        own = Cases(
            np.full((rows, len(domain.sizes)), -1, np.int32), None, cases.wanted, cases.draws
        )
        own.states[:, :count], end = cases.states[:, :count], domain.offsets[count]
        if cases.log_weights is not None:
            own.log_weights = np.zeros((rows, domain.offsets[-1]))
            own.log_weights[:, :end] = cases.log_weights[:, :end]
        return own

    def run_possible(self, goal: Goal, case: Cases, semiring: str = SUM) -> Result:
        """The result for one case. If that has no weight, the error names the findings."""
        result = self.run(goal, case, semiring)
        if result.totals.item() == -inf:
            raise self.impossible(case)
        return result

    def log_partition(self, case: Cases) -> float:
        return self.run(TOTAL, case).totals.item()

    def log_marginals(self, variables: Sequence[int], case: Cases) -> list[np.ndarray]:
        """The log weight of each state of each variable, in one case."""
        wanted = Cases(case.states, case.log_weights, np.array(variables, np.int64))
        ends = np.cumsum([self.domain.sizes[variable] for variable in variables])
        return np.split(self.run(LOG_MARGINALS, wanted).values[0], ends[:-1])

    @np.errstate(under="ignore")
    def evaluate(self, semiring: str | Semiring, case: Cases) -> Any:
        algebra = as_semiring(semiring)
        is_sum = self.deferred and algebra.reduction == "sum"  # Only sums can be pruned.
        return algebra.present(self.run(TOTAL, case, SUM if is_sum else algebra).totals)

    def impossible(self, case: Cases) -> ImpossibleEvidenceError:
        """The error for a case of no weight. It looks for the findings that clash when read."""
        return ImpossibleEvidenceError(partial(self._diagnose, case))

    def _diagnose(self, case: Cases) -> tuple[str, dict[Any, Any]]:
        from jtree.runtime.solvers.conflict import diagnose

        plan = self.has_tree and self.whole.engine.plan_within(costs.COSTLY_SECONDS, TOTAL)
        quick = replace(self.options, effort=0, once=True, max_seconds=costs.COSTLY_SECONDS)
        solver, seconds = (self, plan.seconds) if plan else (self._with_options(quick), inf)
        return diagnose(self.encoder, case, solver.log_partition, seconds < costs.QUICK_SECONDS)

    def check_conditionals(self, case: Cases, given: Sequence[int], logs: np.ndarray) -> None:
        """As `check_precision`, for log weights in a row for each setting of `given`."""
        if self._extremes is None or not given:
            return
        shape = [self.domain.sizes[variable] for variable in given]
        totals = logs.reshape(prod(shape), -1).max(axis=1)
        if self._extremes.cancel(totals).any():
            raise too_imprecise(self._extremes.size)
        for row in np.flatnonzero(self._extremes.swamp(totals)):
            setting = Cases(case.states.copy(), case.log_weights)
            setting.states[0, list(given)] = np.unravel_index(row, shape)
            self.check_precision(MARGINALS, setting, totals[row])

    def check_precision(self, goal: Goal, cases: Cases, totals: np.ndarray | float) -> None:
        """Refuse a result that huge log weights have rounded away."""
        if (extremes := self._extremes) is None:
            return
        totals = np.atleast_1d(totals)
        if (goal.kind is Kind.TOTAL or goal.log) and extremes.cancel(totals).any():
            raise too_imprecise(extremes.size)
        if goal.kind in _DIVIDED_LATER and (HUGE < np.abs(totals).max() < inf):
            raise too_imprecise(totals.max())
        rows = np.flatnonzero(extremes.swamp(totals))
        if goal.kind is Kind.TOTAL or not len(rows):
            return
        # An assignment that outweighs all others by far more than the rounding is the answer.
        weights = None if cases.log_weights is None else cases.log_weights[rows]
        ranks = np.zeros((1, self.choices(BEST, MAX)))
        gaps = self._route(BEST, Cases(cases.states[rows], weights, None, ranks), MAX).gaps
        size = extremes.size + np.abs(totals[rows]).max()
        if gaps is None or gaps.min(initial=inf) < 1000 + 1e-12 * size:
            raise too_imprecise(size)


class GraphSolver(Solver):
    """The solver of a factor graph. See `width_of` for `has_families`."""

    def __init__(
        self,
        graph: FactorGraph,
        options: Options,
        order: Iterable[Label] | None = None,
        like: Solver | None = None,
        has_families: bool = False,
    ) -> None:
        super().__init__(graph, options, like)
        self._hold(graph.factor_list)
        self.graph, domain = graph, self.domain
        self.numbered = NumberedGraph(domain.sizes, self.scopes, self.factors, names=domain.names)
        tree = None if order is None else tree_for(domain, self.scopes, order, options.effort)
        self.engine: Engine = Engine(self.numbered, options, tree)
        like, paid = like and like.origin, 0.0
        if isinstance(like, GraphSolver) and (like.domain, like.scopes) == (domain, self.scopes):
            # New numbers promise more questions, each of which would need new plans.
            paid = like._reducer.seconds if like.deferred else 0.0
            if not like.deferred or like.router.settles(paid + costs.READY_SEARCH_SECONDS):
                self.engine = like.engine.like(self.numbered)
        self._width = width_of(self.engine, has_families, lambda: self._reducer)
        self._is_narrow = self._width is Width.NARROW
        if not self._is_narrow:
            self._reducer.seconds = paid
        needs_care = self._extremes or options.forced.simplify
        self._direct_seconds = -inf if needs_care else costs.COSTLY_SECONDS

    @cached_property
    def _reducer(self) -> Reducer:
        from jtree.runtime.reduction.reducing import Reducer

        return Reducer(self.numbered, {}, self.options, self.engine.cache)

    @cached_property
    def router(self) -> Router:
        """A narrow model needs one only for a goal that is costly."""
        from jtree.runtime.solvers.routing import NoisyRouter, PlainRouter

        engine = self.engine
        if self._width is Width.NOISY:
            return NoisyRouter(self._reducer, lambda: engine)
        return PlainRouter(self._reducer, engine, self._is_narrow)

    @property
    def whole(self) -> GraphSolver:
        return self

    @property
    def deferred(self) -> bool:
        return not self._is_narrow and self.router.deferred

    def keeps_order(self) -> bool:
        return not self.deferred or self.router.settles(inf)

    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        plan = self._direct_plan(goal, semiring)
        return plan.program.choices if plan else self.router.choices(goal)

    def settled_runner(self, goal: Goal) -> Runner | None:
        kept = self.engine.cache.kept.get((self.engine.key, goal, SUM))
        is_direct = kept and kept.seconds <= self._direct_seconds and not self.deferred
        return kept.runner if kept and is_direct else None

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring = SUM) -> Result:
        engine = self.engine
        kept = engine.cache.kept.get((engine.key, goal, semiring))
        if kept is None or kept.seconds > self._direct_seconds:
            return super().run(goal, cases, semiring)
        # A router divides rows, and its draws may hold more numbers than a runner takes.
        if self._is_narrow or (_is_single(cases) and not self.deferred):
            return kept.runner.run(cases)
        return super().run(goal, cases, semiring)

    def _route(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        if not is_reducible(goal, cases) or self._direct_plan(goal, semiring):
            return self.engine.run(goal, cases, semiring)
        return self.router.run(goal, cases, semiring)

    def _direct_plan(self, goal: Goal, semiring: str | Semiring) -> Plan | None:
        """The plan on the whole tree, if the goal needs no router."""
        simplify = self.options.forced.simplify
        if self.is_sparse or simplify is False:
            return self.engine.plan(goal, semiring)
        if simplify or not self._is_narrow:
            return None
        return self.engine.plan_within(costs.COSTLY_SECONDS, goal, semiring)

    def _with_options(self, options: Options) -> Solver:
        return GraphSolver(self.graph, options)
