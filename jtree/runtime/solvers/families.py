"""The solver of a Bayes net whose noisy families and gates make it too wide as a whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from math import log2
from typing import TYPE_CHECKING

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases
from jtree.domain.labels import Label
from jtree.errors import TooLargeError
from jtree.factors import BaseBayesNet, Factor, FactorGraph, FactorList, Gate, Model, NoisyMax
from jtree.factors.bayes import FULL_TABLE_ENTRIES
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.cache import RunnerCache
from jtree.runtime.engine import SUM, Engine
from jtree.runtime.graph import Family, NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.solvers.revising import RevisedSolver
from jtree.runtime.solvers.solver import GraphSolver, Solver, is_reducible
from jtree.structure import find_tree
from jtree.structure.budget import UNREACHABLE_ENTRIES

if TYPE_CHECKING:
    from jtree.runtime.reduction.reducing import Reducer
    from jtree.runtime.solvers.routing import Router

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
        from jtree.runtime.reduction.reducing import Reducer
        from jtree.runtime.solvers.routing import NoisyRouter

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
        self._hold(FactorList(factors))
        self.numbered = NumberedGraph(self.domain.sizes, self.scopes, factors, 0, self.domain.names)
        runners, net = RunnerCache(options), self._net
        self._reducer = Reducer(self.numbered, self.families, options, runners)
        chains = cache(lambda: GraphSolver(_chains(net, options), options, has_families=True))
        self._chains = chains
        self._router: Router | Reducer = self._reducer
        if _links(self._cpts) <= costs.MANY_LINKS:  # A large net's chains take too long to write.
            self._router = NoisyRouter(
                self._reducer,
                lambda: Engine(chains().numbered, options, None, runners),
                lambda *query: _on_chains(chains(), *query),
            )

    def may_be_narrow(self, entries: float = 0) -> bool:
        """False if no chains could make the whole net narrow, or give it a tree of `entries`.

        That is far quicker to see than the chains are to write.
        """
        from jtree.structure.bracketing import Shape, incidence

        shapes = [Shape(s[:-1], s[-1], len(c.leak)) for s, c in self.families.values()]
        links = _links(self._cpts)
        factors = len(self.scopes) + len(shapes) + links
        ceiling = max(entries, costs.NARROW_GROWTH * costs.ENTRIES_PER_ORDERED_FACTOR * factors)
        inputs = len(set[int]().union(*[shape.inputs for shape in shapes]))
        if links > log2(ceiling) * (inputs + len(shapes)):  # Width k allows k edges for each node.
            return False
        sizes, scopes = incidence(self.domain.sizes, self.scopes, shapes)
        return find_tree(sizes, scopes, 0, ceiling=ceiling) is not None

    @cached_property
    def whole(self) -> GraphSolver:
        check_whole(self._net)
        return self._chains()

    def choices(self, goal: Goal, semiring: str | Semiring = SUM) -> int:
        return self._router.choices(goal)

    def _route(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        if not is_reducible(goal, cases):
            return self.whole.run(goal, self.whole.adopt(cases), semiring)
        # A chain's links take the place of its family's table, so only plain tables have twins.
        is_by_family = goal.kind in (Kind.FACTOR_BELIEFS, Kind.GRADIENTS) and (
            cases.wanted is None or not self.families.keys().isdisjoint(cases.wanted.tolist())
        )
        return (self._reducer if is_by_family else self._router).run(goal, cases, semiring)

    def _with_options(self, options: Options) -> Solver:
        return FamilySolver(self._net, options)


def _on_chains(
    chains: GraphSolver, goal: Goal, cases: Cases, run: Callable[[Goal, Cases], Result]
) -> Result:
    """Answer a net's cases with a function that answers those of its graph with chains."""
    inner, count = chains.adopt(cases), chains.domain.visible
    if goal.kind is Kind.MARGINALS and cases.wanted is None:
        inner.wanted = np.arange(count)
    result = run(goal, inner)
    if result.states is not None:
        result.states = result.states[..., :count]
    return result
