"""The queries that maximise: on a clique tree where a small one serves, and otherwise by search."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from math import inf

import numpy as np

from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.models import BayesNet, Model
from jtree.query.maxima import LOG_MARGINALS, Maxima, Ranked
from jtree.runtime import costs
from jtree.runtime.solver import TOTAL, Solver
from jtree.structure import greedy_entries


class NoisyMaxima(Maxima):
    """Maxima over the visible variables of a model. All cases are those of its own `solver`."""

    is_costly = True

    def __init__(self, model: Model, solver: Solver) -> None:
        super().__init__(solver)
        self._model, self._visible = model, range(solver.domain.visible)
        self._solver_for = lru_cache(maxsize=64)(self._small_solver)

    def best(self, variables: Sequence[int] | None, cases: Cases) -> Ranked:
        if solver := self._solver_for(self._chosen(variables)):
            return Maxima(solver).best(variables, _narrowed(cases, solver))
        totals = self.solver.run(TOTAL, cases).totals
        states = np.zeros_like(cases.states)
        for row, case in enumerate(cases.blocks(1)):
            if totals[row] > -inf:
                _, (totals[row],), (states[row],) = self._search(variables, 1, case)
        return totals, states

    def top_k(self, variables: Sequence[int] | None, k: int, case: Cases) -> Ranked:
        if solver := self._solver_for(self._chosen(variables)):
            return Maxima(solver).top_k(variables, k, _narrowed(case, solver))
        self.solver.run_possible(TOTAL, case)
        return self._search(variables, k, case)[1:]

    def max_marginals(self, variables: Sequence[int], case: Cases) -> np.ndarray:
        """Each possible state that the best assignment of all lacks takes a search of its own."""
        if solver := self._solver_for(self._chosen(None)):
            return Maxima(solver).max_marginals(variables, _narrowed(case, solver))
        offsets = np.array(self.solver.domain.offsets)
        owners = np.repeat(np.arange(len(offsets) - 1), self.solver.domain.sizes)
        asked = np.array([s for v in variables for s in range(*offsets[v : v + 2])], np.intp)
        sums = self.solver.run_possible(LOG_MARGINALS, case).values[0]
        values, (_, log_weights, states) = np.full(len(owners), -inf), self._search(None, 1, case)
        values[offsets[:-1] + states[0]] = log_weights[0]
        left = asked[(sums[asked] > -inf) & (values[asked] == -inf)]
        given, at_once = 0.0 if case.log_weights is None else case.log_weights, costs.SEARCH_CASES
        while len(left):
            forced = left[:at_once, None]
            ruled_out = (owners == owners[forced]) & (np.arange(len(owners)) != forced)
            cases = Cases(case.states, np.where(ruled_out, -inf, given))
            try:
                rows, log_weights, _ = self._search(None, 1, cases)
                values[left[rows]], left = log_weights, left[at_once:]
            except TooLargeError:  # The cases share the limits, so fewer may fit.
                if len(forced) == 1:
                    raise
                at_once = -(-len(forced) // 8)
        return values[asked]

    def _chosen(self, variables: Sequence[int] | None) -> frozenset[int]:
        return frozenset(self._visible if variables is None else variables)

    def _small_solver(self, chosen: Collection[int]) -> Solver | None:
        """One whose tree sums the rest first: on chains, or on full tables if all are chosen."""
        model, solver, domain = self._model, self.solver, self.solver.domain
        if solver.options.strategy.search:
            return None
        own = solver.engine.skeleton.tree.table_entries
        most = max(costs.SEARCH_TREE_ENTRIES, costs.SEARCH_TREE_GROWTH * own)
        if len(chosen) < domain.visible or not isinstance(model, BayesNet):
            return solver if greedy_entries(domain.sizes, solver.scopes, chosen) <= most else None
        scopes = [domain.variables(model.family(name).variables) for name in model.variables]
        if greedy_entries(domain.sizes[: domain.visible], scopes) > most:
            return None
        return Solver(model.to_factor_graph(full_tables=True), solver.options)

    def _search(
        self, variables: Sequence[int] | None, k: int, cases: Cases
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The case, the log weight and the states of each assignment found."""
        from jtree.query.noisy.search import search

        return search(self._model, self.solver, cases, self._chosen(variables), k)[:3]


def _narrowed(cases: Cases, solver: Solver) -> Cases:
    """The cases for a solver that may lack the auxiliary variables."""
    domain, weights = solver.domain, cases.log_weights
    if weights is not None:
        weights = np.ascontiguousarray(weights[:, : domain.offsets[-1]])
    return Cases(np.ascontiguousarray(cases.states[:, : len(domain.names)]), weights)
