"""The solver of a Bayes net whose noisy families and gates make it too wide as a whole."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases
from jtree.domain.labels import Label
from jtree.errors import TooLargeError
from jtree.factors import BaseBayesNet, Factor, FactorGraph, Gate, Model, NoisyMax
from jtree.factors.bayes import FULL_TABLE_ENTRIES
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.cache import RunnerCache
from jtree.runtime.engine import SUM, Engine
from jtree.runtime.graph import Family, NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.reduction.reducing import SEED_NUMBERS, Reducer
from jtree.runtime.reduction.sharing import SharedTree
from jtree.runtime.solvers.revising import RevisedSolver
from jtree.runtime.solvers.routing import is_reducible, most_choices
from jtree.runtime.solvers.solver import GraphSolver, Solver
from jtree.structure import find_tree
from jtree.structure.bracketing import Shape, incidence
from jtree.structure.budget import UNREACHABLE_ENTRIES

_NO_TABLE = Factor((), np.ones(()))


def solver_for(
    model: Model, options: Options, order: Iterable[Label] | None = None, like: Solver | None = None
) -> Solver:
    """The solver that suits a model. `like` is that of a similar one, whose work is reused."""
    if not isinstance(model, BaseBayesNet):
        return _graph_solver(model.to_factor_graph(), options, order, like)
    cpts = list(map(model.family, model.variables))
    links = _links(cpts)
    if order is not None or not links or any(isinstance(c, Factor) and c.is_sparse for c in cpts):
        return _graph_solver(_chains(model, options), options, order, like)
    if isinstance(like, FamilySolver):
        return FamilySolver(model, options, like)
    wide = FamilySolver(model, options, like) if links > costs.MANY_LINKS else None
    if wide is None or wide.may_be_narrow():
        whole = _graph_solver(_chains(model, options), options, None, like, has_families=True)
        if not whole.deferred:
            return whole
    return wide or FamilySolver(model, options, like)


def _graph_solver(
    graph: FactorGraph,
    options: Options,
    order: Iterable[Label] | None,
    like: Solver | None,
    has_families: bool = False,
) -> Solver:
    if like and order is None and like.is_over(graph) and len(like.factors) == len(graph.factors):
        revised = RevisedSolver.of(like, dict(enumerate(graph.factors)))
        if revised:
            return revised
    return GraphSolver(graph, options, order, like, has_families)


def check_whole(net: BaseBayesNet) -> None:
    """Refuse, before its chains are written, a large net for which no one tree is of any use."""
    is_large = _links(map(net.family, net.variables)) > costs.MANY_LINKS
    if is_large and not FamilySolver(net, Options()).may_be_narrow(UNREACHABLE_ENTRIES):
        raise TooLargeError(
            f"one clique tree for the whole net would have over {UNREACHABLE_ENTRIES:.0e} entries; "
            "queries such as marginals need none, since each is planned for its evidence"
        )


def _links(cpts: Iterable[Factor | NoisyMax | Gate]) -> int:
    return sum([len(cpt.parents) for cpt in cpts if not isinstance(cpt, Factor)])


def _chains(net: BaseBayesNet, options: Options) -> FactorGraph:
    return net.to_factor_graph(largest=0 if options.forced.chains else FULL_TABLE_ENTRIES)


class FamilySolver(Solver):
    """It plans queries for their evidence. A factor over nothing holds each family's place."""

    deferred, log_normaliser = True, 0.0

    def __init__(self, net: BaseBayesNet, options: Options, like: Solver | None = None) -> None:
        net.validate()
        self._net, factors, self.families = net.copy(), [], dict[int, Family]()
        super().__init__(net, options, like)
        number, self._cpts = self.domain.numbers.__getitem__, list(map(net.family, net.variables))
        twin = like if isinstance(like, FamilySolver) and like.domain is self.domain else None
        for index, cpt in enumerate(self._cpts):
            if isinstance(cpt, Factor) or not cpt.parents:
                factors.append(cpt if isinstance(cpt, Factor) else cpt.full_factor())
                continue
            factors.append(_NO_TABLE)
            if twin and twin._cpts[index] is cpt:
                self.families[index] = twin.families[index]
            else:
                self.families[index] = Family(tuple(map(number, cpt.variables)), cpt.combination())
        self._hold(factors)
        self.numbered = NumberedGraph(self.domain.sizes, self.scopes, factors, 0, self.domain.names)
        runners, net = RunnerCache(options), self._net
        self._reducer = Reducer(self.numbered, self.families, options, runners)
        chains = cache(lambda: GraphSolver(_chains(net, options), options, has_families=True))
        self._adopt = lambda cases: chains().adopt(cases)
        self._engine = cache(lambda: Engine(chains().numbered, options, None, runners))
        """That of the whole net, with its families as chains. A large net never makes it."""
        self._shared = SharedTree(self._reducer, self._engine, options, self._adopt)
        self._is_large = _links(self._cpts) > costs.MANY_LINKS

    def may_be_narrow(self, entries: float = 0) -> bool:
        """False if no chains could make the whole net narrow, or give it a tree of `entries`.

        That is far quicker to see than the chains are to write.
        """
        shapes = [Shape(s[:-1], s[-1], len(c.leak)) for s, c in self.families.values()]
        sizes, scopes = incidence(self.domain.sizes, self.scopes, shapes)
        ceiling = costs.NARROW_GROWTH * costs.ENTRIES_PER_ORDERED_FACTOR * len(scopes)
        return find_tree(sizes, scopes, 0, ceiling=max(ceiling, entries)) is not None

    @cached_property
    def whole(self) -> GraphSolver:
        check_whole(self._net)
        return GraphSolver(_chains(self._net, self.options), self.options)

    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        if goal.kind is Kind.SAMPLE:
            return len(self._engine().graph.sizes) + 1 if self._samples_whole else SEED_NUMBERS
        return most_choices(self.numbered, sum(len(s) for s, _ in self.families.values()))

    def _route(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        if not is_reducible(goal, cases):
            return self.whole.run(goal, self.whole.adopt(cases), semiring)
        if goal.kind is Kind.SAMPLE and self._samples_whole:
            result = self._engine().run(goal, self._adopt(cases), semiring)
            assert result.states is not None
            return replace(result, states=result.states[..., : len(self.domain.sizes)], gaps=None)
        is_shared = not self._is_large and semiring == SUM and self._is_same_on_chains(goal, cases)
        return (self._shared if is_shared else self._reducer).run(goal, cases, semiring)

    def _is_same_on_chains(self, goal: Goal, cases: Cases) -> bool:
        """Whether the answer mentions neither a chain's levels nor its factors."""
        if goal.kind is Kind.FACTOR_BELIEFS and cases.wanted is not None:
            return self.families.keys().isdisjoint(cases.wanted.tolist())
        return goal.kind in (Kind.TOTAL, Kind.MARGINALS, Kind.JOINT)

    @cached_property
    def _samples_whole(self) -> bool:
        """It depends on the net alone: a seed gives the same samples whatever was asked before."""
        shared = self._shared
        is_cheap = not self._is_large and shared.is_reused and shared.is_cheap
        return is_cheap and shared.is_modest(Goal(Kind.SAMPLE), SUM)

    def _with_options(self, options: Options) -> Solver:
        return FamilySolver(self._net, options)
