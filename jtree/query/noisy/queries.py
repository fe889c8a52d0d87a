"""The queries that maximise: on a clique tree where a small one serves, and otherwise by search."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.models import BayesNet, Model
from jtree.query.maxima import LOG_MARGINALS, Maxima, Ranked
from jtree.query.noisy.ordering import small_tree
from jtree.query.noisy.problem import Problem
from jtree.runtime.engine import MAX
from jtree.runtime.solver import TOTAL, Solver

if TYPE_CHECKING:
    from jtree.query.noisy.search import Solutions

SMALL_TREE_ENTRIES, TREE_GROWTH = 2**22, 4
"""A tree is used in place of a search if it has this size, or this many times the model's own."""

_CASES_AT_ONCE = 64


class NoisyMaxima(Maxima):
    """Maxima over the visible variables of a model. All cases are those of its own `solver`."""

    is_costly = True

    def __init__(self, model: Model, solver: Solver) -> None:
        super().__init__(solver)
        self._model, self._domain = model, solver.domain
        self._visible = tuple(range(solver.domain.visible))
        self._can_sum_first = lru_cache(maxsize=64)(self._has_small_tree)

    def top_k(self, variables: Sequence[int] | None, k: int, case: Cases) -> Ranked:
        if (solver := self._solver_for(variables)) is not None:
            return Maxima(solver).top_k(variables, k, self._narrowed(case, solver))
        self.solver.run_possible(TOTAL, case)
        found = self._search(self._visible if variables is None else variables, k, case)
        return found.log_weights, found.states

    def max_marginals(self, variables: Sequence[int], case: Cases) -> np.ndarray:
        if self._full is None:
            return self._best_through(np.array(variables, np.int64), case)
        return Maxima(self._full).max_marginals(variables, self._narrowed(case, self._full))

    def best(self, variables: Sequence[int] | None, cases: Cases) -> Ranked:
        if (solver := self._solver_for(variables)) is not None:
            return Maxima(solver).best(variables, self._narrowed(cases, solver))
        variables, visible = self._visible if variables is None else variables, len(self._visible)
        totals = self.solver.run(TOTAL, cases).totals
        states = np.zeros((len(totals), visible), np.int32)
        for row in np.flatnonzero(totals > -inf).tolist():
            weights = None if cases.log_weights is None else cases.log_weights[[row]]
            found = self._search(variables, 1, Cases(cases.states[[row]], weights))
            totals[row], states[row] = found.log_weights[0], found.states[0, :visible]
        return totals, states

    @cached_property
    def _most_entries(self) -> int:
        return max(SMALL_TREE_ENTRIES, TREE_GROWTH * self.solver.engine.skeleton.tree.table_entries)

    @cached_property
    def _full(self) -> Solver | None:
        """The solver of the model with full tables, if its tree is small."""
        if not isinstance(self._model, BayesNet):
            return None
        number = self._domain.numbers.__getitem__
        families = map(self._model.family, self._model.variables)
        scopes = [tuple(map(number, family.variables)) for family in families]
        sizes = self._domain.sizes[: len(self._visible)]
        if small_tree(sizes, scopes, (), self._most_entries) is None:
            return None
        try:
            solver = Solver(self._model.to_factor_graph(full_tables=True), self.solver.options)
            solver.engine.plan(LOG_MARGINALS, MAX)
        except TooLargeError:
            return None
        return solver

    def _has_small_tree(self, last: frozenset[int]) -> bool:
        scopes = self.solver.scopes
        return small_tree(self._domain.sizes, scopes, last, self._most_entries) is not None

    def _solver_for(self, variables: Sequence[int] | None) -> Solver | None:
        """A solver that can maximise some variables after summing the rest."""
        if variables is None or len(variables) == len(self._visible):
            return self._full
        return self.solver if self._can_sum_first(frozenset(variables)) else None

    def _narrowed(self, cases: Cases, solver: Solver) -> Cases:
        """The cases for an solver that may lack the auxiliary variables."""
        count = len(solver.domain.names)
        weights = cases.log_weights
        if weights is not None:
            weights = np.ascontiguousarray(weights[:, : self._domain.offsets[count]])
        return Cases(np.ascontiguousarray(cases.states[:, :count]), weights)

    def _search(self, variables: Sequence[int], k: int, cases: Cases) -> Solutions:
        from jtree.query.noisy.search import search

        with np.errstate(all="ignore"):
            return search(Problem(self._model, self.solver, cases, variables), k)

    def _best_through(self, variables: np.ndarray, cases: Cases) -> np.ndarray:
        """Max-marginals end to end: a search for each possible state that the best of all lacks."""
        offsets = np.array(self._domain.offsets)
        owners = np.repeat(np.arange(len(offsets) - 1), self._domain.sizes)
        spans = [np.arange(offsets[v], offsets[v + 1]) for v in variables]
        asked = np.concatenate([np.empty(0, np.intp), *spans])
        sums = self.solver.run_possible(LOG_MARGINALS, cases).values[0]
        values = np.full(len(owners), -inf)
        best = self._search(self._visible, 1, cases)
        values[offsets[:-1] + best.states[0]] = best.log_weights[0]
        left = asked[(sums[asked] > -inf) & (values[asked] == -inf)]
        given = 0.0 if cases.log_weights is None else cases.log_weights
        at_once = _CASES_AT_ONCE
        while len(left):
            states = left[:at_once, None]
            ruled_out = (owners == owners[states]) & (np.arange(len(owners)) != states)
            forced = Cases(cases.states, np.where(ruled_out, -inf, given))
            try:
                found = self._search(self._visible, 1, forced)
            except TooLargeError:  # The cases share the limits, so fewer may fit.
                if len(states) == 1:
                    raise
                at_once = -(-len(states) // 8)
                continue
            values[states[found.cases, 0]] = found.log_weights
            left = left[at_once:]
        return values[asked]
