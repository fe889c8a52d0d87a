"""What every query runs on: a model as numbers, with its checks on precision and its errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from math import inf, prod
from types import MappingProxyType
from typing import Any

import numpy as np

from jtree.collector import collector_paused
from jtree.contract import Result, Runner, Semiring
from jtree.domain.cases import Cases
from jtree.domain.evidence import Encoder
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import ImpossibleEvidenceError, TooLargeError
from jtree.factors import Factor, FactorGraph, Model
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.engine import MAX, SUM, Engine, as_semiring
from jtree.runtime.graph import Family, NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE, extremes_of, too_imprecise
from jtree.runtime.solvers.conflict import diagnose
from jtree.runtime.solvers.routing import Router
from jtree.runtime.solvers.trees import tree_for

TOTAL, MARGINALS, BEST = Goal(Kind.TOTAL), Goal(Kind.MARGINALS), Goal(Kind.BEST)
FACTOR_BELIEFS, LOG_MARGINALS = Goal(Kind.FACTOR_BELIEFS), Goal(Kind.MARGINALS, log=True)

_DIVIDED_LATER = (Kind.GRADIENTS, Kind.CALIBRATION)
"""Their outputs are log weights, from which the total is yet to be taken."""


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

    @collector_paused
    def _hold(self, factors: Sequence[Factor]) -> None:
        number = self.domain.numbers.__getitem__
        self.factors, self._extremes = factors, extremes_of(factors)
        self.scopes = tuple([tuple(map(number, factor.variables)) for factor in factors])
        self.is_sparse = any(factor.is_sparse for factor in factors)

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
        children = {factor.child for factor in self.factors} - {None}
        if len(children) == len(self.factors) == len(self.domain.sizes):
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
        solver, seconds = self, inf
        with suppress(TooLargeError):
            seconds = self.whole.engine.plan(TOTAL).seconds if self.has_tree else inf
        if seconds > costs.COSTLY_SECONDS:
            quick = replace(self.options, effort=0, once=True, max_seconds=costs.COSTLY_SECONDS)
            solver = self._with_options(quick)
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
    """The solver of a factor graph. See `Router` for `has_families`."""

    def __init__(
        self,
        graph: FactorGraph,
        options: Options,
        order: Iterable[Label] | None = None,
        like: Solver | None = None,
        has_families: bool = False,
    ) -> None:
        super().__init__(graph, options, like)
        self._hold(graph.factors)
        self.graph, domain = graph, self.domain
        self.numbered = NumberedGraph(domain.sizes, self.scopes, self.factors, names=domain.names)
        tree = None if order is None else tree_for(domain, self.scopes, order, options.effort)
        self.engine: Engine = Engine(self.numbered, options, tree)
        twin, like = None, like and like.origin
        if isinstance(like, GraphSolver) and (like.domain, like.scopes) == (domain, self.scopes):
            twin = like.router
            if not twin.deferred or (not options.once and twin.order_if_cheaper()):
                self.engine = like.engine.like(self.numbered)
        self.router: Router = Router(self.engine, has_families, twin)
        needs_care = self._extremes or options.forced.simplify
        self._direct_seconds = -inf if needs_care else costs.COSTLY_SECONDS

    @property
    def whole(self) -> GraphSolver:
        return self

    @property
    def deferred(self) -> bool:
        return self.router.deferred

    def keeps_order(self) -> bool:
        return not self.deferred or (not self.options.once and self.router.order_if_cheaper(inf))

    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        engine = self.engine
        kept = engine.cache.kept.get((engine.key, goal, semiring))
        if kept and kept.seconds <= self._direct_seconds and not self.router.began_deferred:
            return engine.plan(goal, semiring).program.choices
        return self.router.choices(goal, semiring)

    def settled_runner(self, goal: Goal) -> Runner | None:
        kept = self.engine.cache.kept.get((self.engine.key, goal, SUM))
        is_direct = kept and kept.seconds <= self._direct_seconds and not self.deferred
        return kept.runner if kept and is_direct else None

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring = SUM) -> Result:
        engine = self.engine
        kept = engine.cache.kept.get((engine.key, goal, semiring))
        if kept is not None and kept.seconds <= self._direct_seconds:
            router = self.router
            # Draws made for a model that began deferred may hold more numbers than a runner takes.
            if not router.began_deferred or (
                not router.deferred and cases.draws is None and len(cases.states) == 1
            ):
                return kept.runner.run(cases)
        return super().run(goal, cases, semiring)

    def _route(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        return self.router.run(goal, cases, semiring)

    def _with_options(self, options: Options) -> Solver:
        return GraphSolver(self.graph, options)
