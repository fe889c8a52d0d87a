"""The queries that maximise: on a clique tree where a small one serves, and otherwise by search."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf

import numpy as np

from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.models import BayesNet, Model
from jtree.program.steps import Scope
from jtree.query.conditioning import PrefixSearch, Ranked
from jtree.query.maxima import Maxima, most_entries
from jtree.runtime import costs
from jtree.runtime.reduction.pruning import Network
from jtree.runtime.solvers.families import FamilySolver
from jtree.runtime.solvers.solver import LOG_MARGINALS, TOTAL, Solver
from jtree.runtime.solvers.trees import small_tree


class NoisyMaxima(Maxima):
    """Maxima over the visible variables of a model. All cases are those of its own `solver`."""

    is_costly = True

    def __init__(
        self,
        model: Model,
        solver: Solver,
        levels_are_settled: bool,
        in_full: Callable[[float, Collection[int]], Solver | None],
    ) -> None:
        """`in_full` gives the solver on full tables, if its tree is small enough."""
        super().__init__(solver)
        self._in_full, self._visible = in_full, range(solver.domain.visible)
        self._levels_are_settled = levels_are_settled
        self._on_tree = lru_cache(maxsize=64)(self._with_small_tree)
        self._plain = solver
        """The solver whose graph is searched. It has no chains, unless the model came with them."""
        if isinstance(model, BayesNet) and not solver.families:
            self._plain = FamilySolver(model, solver.options)
        self._network = Network(self._plain.numbered, self._plain.families)

    def best(self, variables: Sequence[int] | None, cases: Cases) -> Ranked:
        if on_tree := self._on_tree(chosen := self._chosen(variables, cases)):
            return on_tree.best(chosen, on_tree.solver.adopt(cases))
        totals = self.solver.run(TOTAL, cases).totals
        states = np.zeros((len(totals), len(self._plain.domain.sizes)), np.int32)
        for row, case in enumerate(cases.blocks(1)):
            if totals[row] > -inf:
                (totals[row],), (found,) = self._ranked(chosen, 1, case)
                states[row] = found[: states.shape[1]]
        return totals, states

    def top_k(self, variables: Sequence[int] | None, k: int, case: Cases) -> Ranked:
        if on_tree := self._on_tree(chosen := self._chosen(variables, case)):
            return on_tree.top_k(chosen, k, on_tree.solver.adopt(case))
        self.solver.run_possible(TOTAL, case)
        return self._ranked(chosen, k, case)

    def max_marginals(self, variables: Sequence[int], case: Cases) -> np.ndarray:
        """Each possible state that the best assignment of all lacks takes a search of its own."""
        if on_tree := self._on_tree(None):
            return on_tree.max_marginals(list(variables), on_tree.solver.adopt(case))
        offsets = np.array(self.solver.domain.offsets)
        owners = np.repeat(np.arange(len(offsets) - 1), self.solver.domain.sizes)
        asked = np.array([s for v in variables for s in range(*offsets[v : v + 2])], np.intp)
        sums = self.solver.run_possible(
            LOG_MARGINALS, replace(case, wanted=np.array(variables, np.int64))
        ).values[0]
        values, (_, log_weights, states) = np.full(len(owners), -inf), self._search(None, 1, case)
        values[offsets[: states.shape[1]] + states[0]] = log_weights[0]
        left = asked[(sums > -inf) & (values[asked] == -inf)]
        given, at_once = 0.0 if case.log_weights is None else case.log_weights, costs.SEARCH_CASES
        while len(left):
            forced = left[:at_once, None]
            ruled_out = (owners == owners[forced]) & (np.arange(len(owners)) != forced)
            cases = Cases(case.states.repeat(len(forced), 0), np.where(ruled_out, -inf, given))
            try:
                rows, log_weights, _ = self._search(None, 1, cases)
                values[left[rows]], left = log_weights, left[at_once:]
            except TooLargeError:  # The cases share the limits, so fewer may fit.
                if len(forced) == 1:
                    raise
                at_once = -(-len(forced) // 8)
        return values[asked]

    def _chosen(self, variables: Sequence[int] | None, cases: Cases) -> Scope | None:
        if variables is None or len(variables) == len(self._visible):
            return None
        is_all = self._levels_are_settled and self._settle_the_rest(variables, cases)
        return None if is_all else tuple(variables)

    def _with_small_tree(self, chosen: Scope | None) -> Maxima | None:
        """Those on a tree that can sum the rest first: on chains, or else on full tables."""
        solver = self.solver
        if solver.options.forced.search:
            return None
        if self._levels_are_settled if chosen is None else _has_small_tree(solver, chosen):
            return Maxima(solver)
        full = self._in_full(most_entries(solver), self._visible if chosen is None else chosen)
        return Maxima(full) if full else None

    def _ranked(self, chosen: Scope | None, k: int, case: Cases) -> Ranked:
        """The search is slow to sum, so it comes second where only a few variables are chosen."""
        is_few = k <= costs.MOST_PREFIXES and len(chosen or ()) <= costs.PREFIX_VARIABLES
        tries = is_few and not self.solver.options.forced.search
        if chosen and tries and (found := PrefixSearch(self.solver, chosen).best(k, case)):
            return found
        return self._search(chosen, k, case)[1:]

    def _search(
        self, chosen: Scope | None, k: int, cases: Cases
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The case, the log weight and the states of each assignment found."""
        from jtree.query.noisy.search import search

        cases, options = self._plain.adopt(cases), self.solver.options
        return search(
            self._network, options, cases, self._visible if chosen is None else chosen, k
        )[:3]


def _has_small_tree(solver: Solver, chosen: Scope) -> bool:
    """Whether the solver's own factors have one that sums the rest first."""
    sizes, most = solver.domain.sizes, most_entries(solver)
    return not solver.families and bool(small_tree(sizes, solver.scopes, most, chosen))
