"""The solver of a model whose tables have new numbers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from jtree.contract import Result, Runner, Semiring
from jtree.domain.cases import Cases
from jtree.factors import Factor, FactorGraph
from jtree.program import Goal
from jtree.runtime.costs import COSTLY_SECONDS
from jtree.runtime.engine import SUM
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.precision import extremes_of
from jtree.runtime.solvers.solver import GraphSolver, Solver


class RevisedSolver(Solver):
    """It gives new numbers to the runners of its `origin`, and so orders and lowers nothing.

    What they cannot answer goes to a solver of its own, which is made when first needed. So
    does a costly goal, since a plan for the evidence and the new numbers may be quicker.
    """

    deferred, has_tree, is_sparse, _extremes = False, True, False, None

    def __init__(self, origin: GraphSolver, factors: list[Factor]) -> None:
        self._origin, self.factors, self.scopes = origin, factors, origin.scopes
        self.options, self.domain, self.encoder = origin.options, origin.domain, origin.encoder
        self._variables = origin._variables
        self._runners: dict[tuple[Goal, str | Semiring], Runner] = {}

    @classmethod
    def of(cls, solver: Solver, changes: Mapping[int, Factor]) -> RevisedSolver | None:
        """The solver with other factors at these positions.

        None if more than numbers would change, or if its runners do not take cases as they come.
        """
        origin = solver.origin
        if type(origin) is not GraphSolver or origin.deferred or origin.is_sparse:
            return None
        if origin._extremes or origin.options.forced.simplify:
            return None
        factors, logs = list(solver.factors), False
        for position, new in changes.items():
            old, factors[position] = factors[position], new
            if new.variables != old.variables or new.child != old.child or new.is_sparse:
                return None
            logs |= new.log
        return None if logs and extremes_of(changes.values()) else cls(origin, factors)

    @property
    def origin(self) -> GraphSolver:
        return self._origin

    @cached_property
    def numbered(self) -> NumberedGraph:  # type: ignore[override]
        return self.origin.numbered._replace(factors=self.factors)

    @cached_property
    def whole(self) -> GraphSolver:
        graph = FactorGraph.over(self.origin.graph, self.factors)
        return GraphSolver(graph, self.options, like=self.origin)

    def keeps_order(self) -> bool:
        return True

    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        plan = self._origin.engine.plan_within(COSTLY_SECONDS, goal, semiring)
        return plan.program.choices if plan else self.whole.choices(goal, semiring)

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring = SUM) -> Result:
        runner = self._runners.get((goal, semiring)) or self._borrow(goal, semiring)
        return runner.run(cases) if runner else self.whole.run(goal, cases, semiring)

    _route = run

    def settled_runner(self, goal: Goal) -> Runner | None:
        return self._runners.get((goal, SUM))

    def _borrow(self, goal: Goal, semiring: str | Semiring) -> Runner | None:
        """Runners that the origin has dropped are dropped here too, so that its budget holds."""
        engine = self._origin.engine
        lender = engine.plan_within(COSTLY_SECONDS, goal, semiring) and engine.runner(
            goal, semiring
        )
        with_factors = getattr(lender, "with_factors", None)
        if runner := with_factors and with_factors(self.factors):
            kept = engine.cache.kept
            runners = {k: known for k, known in self._runners.items() if (engine.key, *k) in kept}
            self._runners = runners | {(goal, semiring): runner}
        return runner

    def _with_options(self, options: Options) -> Solver:
        return GraphSolver(self.whole.graph, options)
