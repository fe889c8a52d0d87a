"""The queries that maximise: on a clique tree where a small one serves, and otherwise by search."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.contract import Semiring
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.models import BayesNet, Model
from jtree.program import Goal, Kind
from jtree.query import explanations
from jtree.query.noisy.ordering import small_tree
from jtree.query.noisy.problem import Problem
from jtree.query.posteriors import TOTAL, possible
from jtree.query.results import Explanation, Marginals
from jtree.runtime.engine import MAX, Engine

if TYPE_CHECKING:
    from jtree.query.noisy.search import Solutions

SMALL_TREE_ENTRIES, TREE_GROWTH = 2**22, 4
"""A tree is used in place of a search if it has this size, or this many times the model's own."""

_CASES_AT_ONCE = 64
_LOG_MARGINALS = Goal(Kind.MARGINALS, log=True)


class NoisyQueries:
    """Maxima over the visible variables of a model. All cases are those of its own `engine`."""

    def __init__(self, model: Model, engine: Engine) -> None:
        self._model, self._engine, self._domain = model, engine, engine.domain
        self._visible = tuple(range(engine.domain.visible))
        self._can_sum_first = lru_cache(maxsize=64)(self._has_small_tree)

    def mpe(self, cases: Cases) -> Explanation:
        if self._full is not None:
            return explanations.mpe(self._full, self._narrowed(cases, self._full))
        return self._explanations(self._visible, 1, cases)[0]

    def top_k(self, k: int, cases: Cases) -> list[Explanation]:
        if self._full is not None:
            return explanations.top_k(self._full, k, self._narrowed(cases, self._full))
        return self._explanations(self._visible, k, cases) if k else []

    def marginal_map(self, variables: Sequence[int], cases: Cases) -> Explanation:
        engine = self._engine_for(variables)
        if engine is None:
            return self._explanations(variables, 1, cases)[0]
        return explanations.marginal_map(engine, variables, self._narrowed(cases, engine))

    def max_marginals(self, variables: Sequence[int], cases: Cases) -> Marginals:
        wanted = np.array(variables, np.int64)
        if self._full is None:
            return Marginals(self._domain, variables, self._best_through(wanted, cases))
        cases = self._narrowed(cases, self._full)
        cases.wanted = wanted
        values = possible(self._full, _LOG_MARGINALS, cases, MAX).values[0]
        return Marginals(self._domain, variables, values)

    def evaluate(self, semiring: Semiring, cases: Cases) -> Any:
        """The total in a semiring whose reduction is "max"."""
        totals, _ = self.best(self._visible, cases)
        with np.errstate(over="ignore", under="ignore"):
            return semiring.decode(semiring.encode(totals).reshape(()))

    def best(self, variables: Sequence[int], cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best states (rows, visible) of `variables`, and their log weights (rows,).

        Other variables are summed. An impossible row has the log weight -inf.
        """
        visible = len(self._visible)
        if (engine := self._engine_for(variables)) is not None:
            totals, states = explanations.best(engine, variables, self._narrowed(cases, engine))
            return totals, states[:, :visible]
        totals = self._engine.runner(TOTAL).run(cases).totals
        states = np.zeros((len(totals), visible), np.int32)
        for row in np.flatnonzero(totals > -inf).tolist():
            weights = None if cases.log_weights is None else cases.log_weights[[row]]
            found = self._search(variables, 1, Cases(cases.states[[row]], weights))
            totals[row], states[row] = found.log_weights[0], found.states[0, :visible]
        return totals, states

    @cached_property
    def _most_entries(self) -> int:
        return max(SMALL_TREE_ENTRIES, TREE_GROWTH * self._engine.skeleton.tree.table_entries)

    @cached_property
    def _full(self) -> Engine | None:
        """The engine of the model with full tables, if its tree is small."""
        if not isinstance(self._model, BayesNet):
            return None
        number = self._domain.numbers.__getitem__
        families = map(self._model.family, self._model.variables)
        scopes = [tuple(map(number, family.variables)) for family in families]
        sizes = self._domain.sizes[: len(self._visible)]
        if small_tree(sizes, scopes, (), self._most_entries) is None:
            return None
        try:
            engine = Engine(self._model.to_factor_graph(full_tables=True), self._engine.options)
            engine.plan(_LOG_MARGINALS, MAX)
        except TooLargeError:
            return None
        return engine

    def _has_small_tree(self, last: frozenset[int]) -> bool:
        scopes = self._engine.scopes
        return small_tree(self._domain.sizes, scopes, last, self._most_entries) is not None

    def _engine_for(self, variables: Sequence[int]) -> Engine | None:
        """An engine that can maximise some variables after summing the rest."""
        if len(variables) == len(self._visible):
            return self._full
        return self._engine if self._can_sum_first(frozenset(variables)) else None

    def _narrowed(self, cases: Cases, engine: Engine) -> Cases:
        """The cases for an engine that may lack the auxiliary variables."""
        count = len(engine.domain.names)
        weights = cases.log_weights
        if weights is not None:
            weights = np.ascontiguousarray(weights[:, : self._domain.offsets[count]])
        return Cases(np.ascontiguousarray(cases.states[:, :count]), weights)

    def _search(self, variables: Sequence[int], k: int, cases: Cases) -> Solutions:
        from jtree.query.noisy.search import search

        with np.errstate(all="ignore"):
            return search(Problem(self._model, self._engine, cases, variables), k)

    def _explanations(self, variables: Sequence[int], k: int, cases: Cases) -> list[Explanation]:
        total = possible(self._engine, TOTAL, cases).totals.item()
        found = self._search(variables, k, cases)
        names, labels = self._domain.names, self._domain.states
        return [
            Explanation({names[v]: labels[v][states[v]] for v in variables}, log_weight, total)
            for states, log_weight in zip(
                found.states.tolist(), found.log_weights.tolist(), strict=True
            )
        ]

    def _best_through(self, variables: np.ndarray, cases: Cases) -> np.ndarray:
        """Max-marginals end to end: a search for each possible state that the best of all lacks."""
        offsets = np.array(self._domain.offsets)
        owners = np.repeat(np.arange(len(offsets) - 1), self._domain.sizes)
        spans = [np.arange(offsets[v], offsets[v + 1]) for v in variables]
        asked = np.concatenate([np.empty(0, np.intp), *spans])
        sums = possible(self._engine, _LOG_MARGINALS, cases).values[0]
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
