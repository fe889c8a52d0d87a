"""Running a goal on cases: on the model's own engine, or on a smaller one made for the evidence."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases
from jtree.domain.evidence import Encoder
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import ImpossibleEvidenceError, TooLargeError
from jtree.models import FactorGraph
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.conflict import diagnose
from jtree.runtime.engine import MAX, SUM, Engine, as_semiring
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE, extremes_of, too_imprecise
from jtree.runtime.simplifying import Simplified, fingerprint, simplify
from jtree.runtime.trees import find_tree
from jtree.structure import Tree, build_tree, find_order

TOTAL, MARGINALS, BEST = Goal(Kind.TOTAL), Goal(Kind.MARGINALS), Goal(Kind.BEST)
FACTOR_BELIEFS, LOG_MARGINALS = Goal(Kind.FACTOR_BELIEFS), Goal(Kind.MARGINALS, log=True)

_SIMPLIFIABLE = (Kind.TOTAL, Kind.MARGINALS, Kind.SAMPLE, Kind.BEST, Kind.MARGINAL_MAP)

_DIVIDED_LATER = (Kind.GRADIENTS, Kind.CALIBRATION)
"""Their outputs are log weights, from which the total is yet to be taken."""


class _Smaller(NamedTuple):
    evidence: bytes
    simplified: Simplified
    engine: Engine


class Solver:
    """What every query runs on. `like` is the solver of a similar graph, whose work is reused."""

    domain: Domain
    encoder: Encoder
    engine: Engine

    def __init__(
        self,
        graph: FactorGraph,
        options: Options,
        order: Iterable[Label] | None = None,
        like: Solver | None = None,
    ) -> None:
        self.graph, self.options, self.factors = graph, options, graph.factors
        if like is not None and like.graph.variables == graph.variables:
            self.domain, self.encoder = like.domain, like.encoder
        else:
            self.domain, like = graph.domain(), None
            self.encoder = Encoder(self.domain)
        domain, self.scopes = self.domain, graph.scopes(self.domain)
        numbered = NumberedGraph(domain.sizes, self.scopes, self.factors, names=domain.names)
        self._ordered: bool = order is not None
        if like is not None and like.scopes == self.scopes:
            self.engine, self._ordered = like.engine.like(numbered), like._ordered
        else:
            tree = None if order is None else find_tree(domain, self.scopes, order, options.effort)
            self.engine = Engine(numbered, options, tree)
        self.is_sparse = bool(numbered.sparse)
        self._extremes = extremes_of(self.factors)
        self._smaller: list[_Smaller] = []
        needs_care = self._extremes or options.strategy.simplify or self.deferred
        self._direct_seconds = -inf if needs_care else costs.COSTLY_SECONDS

    @cached_property
    def deferred(self) -> bool:
        """Whether to look for a tree only once the evidence has simplified the model."""
        if not self.options.once or self._ordered or self.is_sparse:
            return False
        if self.options.strategy.simplify is not None:
            return self.options.strategy.simplify
        try:
            greedy = find_tree(self.domain, self.scopes, None, 0)
        except TooLargeError:
            return True
        return greedy.table_entries > costs.WIDE_TREE_ENTRIES

    @cached_property
    def log_normaliser(self) -> float:
        """The log of the total weight with nothing observed."""
        cpts = self.engine.graph.cpts
        if len(cpts) == len(self.factors) == len(self.domain.sizes) and -1 not in cpts:
            return 0.0
        return self.log_partition(self.encoder.encode(None))

    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        """How many numbers each line of `Cases.draws` must hold."""
        if self.deferred:
            return len(self.domain.sizes) + 1
        return self.engine.plan(goal, semiring).program.choices

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring = SUM) -> Result:
        """The result for every row, whether it is possible or not."""
        engine = self.engine
        kept = engine.cache.kept.get((engine.key, goal, semiring))
        if kept is not None and kept.seconds <= self._direct_seconds:
            return kept.runner.run(cases)
        result = self._route(goal, cases, semiring)
        if self._extremes and goal.kind is not Kind.GRADIENTS and as_semiring(semiring).to_log:
            self.check_precision(goal, cases, result.totals)
        return result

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
        return algebra.present(self.run(TOTAL, case, algebra).totals)

    def impossible(self, case: Cases) -> ImpossibleEvidenceError:
        """The error for a case of no weight. It looks for the findings that clash when read."""
        return ImpossibleEvidenceError(partial(self._diagnose, case))

    def _diagnose(self, case: Cases) -> tuple[str, dict[Any, Any]]:
        solver, seconds = self, inf
        with suppress(TooLargeError):
            seconds = inf if self.deferred else self.engine.plan(TOTAL).seconds
        if seconds > costs.COSTLY_SECONDS:
            quick = replace(self.options, effort=0, once=True, max_seconds=costs.COSTLY_SECONDS)
            solver = Solver(self.graph, quick)
        return diagnose(self.encoder, case, solver.log_partition, seconds < costs.QUICK_SECONDS)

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

    def _route(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        """One case is simplified where that pays. Several are only if the model is too wide."""
        if self._may_simplify(goal, semiring) and len(cases.states):
            if len(cases.states) == 1:
                if result := self._run_simplified(goal, cases, semiring):
                    return result
            elif not self._has_plan(goal, semiring):
                return Result.stacked([self._route(goal, c, semiring) for c in cases.blocks(1)])
        return _run_on(self.engine, goal, cases, semiring)

    def _may_simplify(self, goal: Goal, semiring: str | Semiring) -> bool:
        if self.is_sparse or goal.kind not in _SIMPLIFIABLE or semiring not in (SUM, MAX):
            return False
        if self.options.strategy.simplify is not None:
            return self.options.strategy.simplify
        return self.deferred or self.engine.plan(goal, semiring).seconds > costs.COSTLY_SECONDS

    def _has_plan(self, goal: Goal, semiring: str | Semiring) -> bool:
        try:
            self.engine.plan(goal, semiring)
        except TooLargeError:
            return False
        return True

    def _run_simplified(self, goal: Goal, case: Cases, semiring: str | Semiring) -> Result | None:
        """None if that gains too little, or takes more choices than the case has numbers for."""
        smaller = self._smaller_for(case, self._asked(goal, case, semiring))
        if smaller is None:
            return None
        _, simplified, engine = smaller
        inner_goal, inner_case = simplified.restate(goal, case)
        choices = engine.plan(inner_goal, semiring).program.choices
        if case.draws is not None and choices > case.draws.shape[1]:
            return None
        return simplified.restore(goal, case, _run_on(engine, inner_goal, inner_case, semiring))

    def _asked(self, goal: Goal, case: Cases, semiring: str | Semiring) -> Collection[int]:
        """The variables that must not be summed out."""
        everything = range(len(self.domain.sizes))
        if semiring != SUM or goal.kind is Kind.SAMPLE:
            return everything
        if goal.kind is Kind.MARGINALS:
            return everything if case.wanted is None else frozenset(case.wanted.tolist())
        return frozenset(goal.variables)

    def _smaller_for(self, case: Cases, asked: Collection[int]) -> _Smaller | None:
        evidence = fingerprint(case)
        for known in self._smaller:
            if known.evidence == evidence and known.simplified.summed.isdisjoint(asked):
                return known
        entries = inf if self.deferred or self.options.strategy.simplify else self._left(case)
        if entries < costs.SIMPLIFY_ENTRIES:
            return None
        simplified, tree = simplify(self.engine.graph, case, asked), None
        if not self.deferred:
            tree = _quick_tree(simplified.graph, self.engine.skeleton.tree.order)
            if tree is None or tree.table_entries * costs.SIMPLIFY_GAIN > entries:
                return None
        engine = Engine(simplified.graph, self.options, tree, self.engine.cache)
        found = _Smaller(evidence, simplified, engine)
        self._smaller = [*self._smaller, found][-costs.KEPT_SIMPLIFICATIONS :]
        return found

    def _left(self, case: Cases) -> int:
        """The entries of the compiled tree, once the observed variables are cut out of it."""
        extents = np.where(case.states[0] < 0, self.domain.sizes, 1).tolist()
        return sum(prod(extents[v] for v in clique) for clique in self.engine.skeleton.tree.cliques)


def _run_on(engine: Engine, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
    """Run cases whose draws may hold more numbers than this engine's program has choices."""
    runner = engine.runner(goal, semiring)
    if cases.draws is None:
        return runner.run(cases)
    choices = engine.plan(goal, semiring).program.choices
    draws = np.ascontiguousarray(cases.draws[:, :choices])
    result = runner.run(Cases(cases.states, cases.log_weights, cases.wanted, draws))
    if result.gaps is not None and (unused := cases.draws.shape[1] - choices):
        result.gaps = np.pad(result.gaps, [(0, 0), (0, 0), (0, unused)], constant_values=inf)
    return result


def _quick_tree(graph: NumberedGraph, order: Iterable[int]) -> Tree | None:
    """The better of the compiled order and one greedy pass."""
    sizes, scopes, trees = graph.sizes, graph.scopes, []
    with suppress(TooLargeError):
        trees.append(build_tree(sizes, scopes, tuple(order)))
        trees.append(build_tree(sizes, scopes, find_order(sizes, scopes, 0)))
    return min(trees, key=lambda tree: tree.table_entries, default=None)
