"""The best assignments of a few variables, one variable at a time, from totals alone.

A tree that sums the rest first may need a table over all the chosen variables. But one row on the
ordinary tree bounds the weight of every assignment that begins with some *prefix* of them. A beam
of a few prefixes finds good assignments, and then only prefixes with a higher bound are followed.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np

from jtree.domain.cases import Cases
from jtree.program import Goal, Kind
from jtree.program.steps import Scope
from jtree.runtime import costs
from jtree.runtime.solvers.solver import MARGINALS, TOTAL, Solver
from jtree.structure.tree import positions

Ranked = tuple[np.ndarray, np.ndarray]
"""Log weights (n,), and the states (n, variables) that have them."""

_TIED = 1e-13
"""A bound that is higher by no more than this share of a log weight promises nothing better."""


class PrefixSearch:
    """A prefix is bounded by its own weight. That needs no tree, and suits a peaked posterior."""

    def __init__(self, solver: Solver, variables: Sequence[int], rows: float = inf) -> None:
        """For each assignment that is asked for, so many `rows` may be weighed."""
        self._solver, self._variables, self._rows = solver, list(variables), rows
        self._sizes = np.array([solver.domain.sizes[variable] for variable in variables])

    @np.errstate(all="ignore")
    def best(self, k: int, case: Cases) -> Ranked | None:
        """The k best, or all that are possible. None if too many prefixes could still beat them."""
        total = self._bounds(np.empty((1, 0), np.int32), case).item()
        self._solver.check_precision(MARGINALS, case, total)
        first = self._beam(case, k, -inf, inf)
        assert first is not None
        weights, prefixes, dropped = first
        least = weights.min(initial=inf)
        if dropped > (bar := least + _TIED * (1 + abs(least))):
            rows = k * max(self._rows, costs.LEAST_PREFIXES * self._sizes.sum())
            if self._is_flat(weights - total) or not (second := self._beam(case, None, bar, rows)):
                return None
            prefixes = np.vstack([second[1], prefixes[weights <= bar]])
            weights = np.append(second[0], weights[weights <= bar])
            unique = np.unique(prefixes, return_index=True, axis=0)[1]
            weights, prefixes = weights[unique], prefixes[unique]
        leaders = _best_first(weights)[:k]
        states = case.states.clip(0).repeat(len(leaders), axis=0)
        states[:, self._variables] = prefixes[leaders]
        return np.minimum.accumulate(weights[leaders]), states

    def _beam(
        self, case: Cases, width: int | None, bar: float, rows: float
    ) -> tuple[np.ndarray, np.ndarray, float] | None:
        """The assignments above the bar, and the best bound that the width cut off. None if that
        takes more `rows`."""
        prefixes, bounds, dropped = np.empty((1, 0), np.int32), np.empty(0), -inf
        for size in self._sizes.tolist():
            if (rows := rows - size * len(prefixes)) < 0:
                return None
            states = np.tile(np.arange(size, dtype=np.int32), len(prefixes))
            prefixes = np.column_stack([prefixes.repeat(size, axis=0), states])
            block = max(1, costs.BLOCK_CELLS // self._solver.domain.offsets[-1])
            parts = (prefixes[first : first + block] for first in range(0, len(prefixes), block))
            bounds = np.concatenate([[], *(self._bounds(part, case) for part in parts)])
            above = np.flatnonzero(bounds > bar)
            order = above[_best_first(bounds[above])]
            dropped = bounds[order[len(order[:width]) :]].max(initial=dropped)
            prefixes, bounds = prefixes[kept := np.sort(order[:width])], bounds[kept]
        return bounds, prefixes, dropped

    def _is_flat(self, found: np.ndarray) -> bool:
        """Better prefixes share the probability that these log probabilities leave."""
        return (1 - np.exp(found).sum()) * np.exp(-found.min()) > costs.MOST_PREFIXES

    def _bounds(self, prefixes: np.ndarray, case: Cases) -> np.ndarray:
        """Every chosen variable gets a likelihood, if only a constant, so all share one plan."""
        offsets = self._solver.domain.offsets
        logs = np.zeros((len(prefixes), offsets[-1]))
        logs += 0 if case.log_weights is None else case.log_weights
        for depth, variable in enumerate(self._variables):
            own = logs[:, offsets[variable] : offsets[variable + 1]]
            own -= 1
            if depth < prefixes.shape[1]:
                own[np.arange(own.shape[1]) != prefixes[:, depth, None]] = -inf
        cases = Cases(case.states.repeat(len(prefixes), 0), logs)
        return self._solver.run(TOTAL, cases).totals + len(self._variables)


class TreeSearch(PrefixSearch):
    """The whole tree maximises the other chosen variables where it meets them, and not last.

    A maximum that is taken before a sum can only raise the total (Park and Darwiche 2003).
    """

    @classmethod
    def if_quick(cls, solver: Solver, variables: Scope, rows: float) -> PrefixSearch:
        """A search of up to so many rows; or a plain one, if a row on the whole tree is costly."""
        plan = solver.whole.engine.plan_within(costs.COSTLY_SECONDS, Goal(Kind.MESSAGES, variables))
        if plan is None or plan.program.fixed or plan.program.sparse:
            return PrefixSearch(solver, variables)
        seconds = min(costs.SEARCH_SECONDS, solver.options.time_limit)
        return cls(solver, variables, min(rows, seconds / max(plan.seconds, 1e-6)))

    def __init__(self, solver: Solver, variables: Scope, rows: float) -> None:
        self._engine, self._goal = solver.whole.engine, Goal(Kind.MESSAGES, variables)
        steps = positions(self._engine.skeleton.tree.order)
        super().__init__(solver, sorted(variables, key=steps.__getitem__, reverse=True), rows)

    def _is_flat(self, found: np.ndarray) -> bool:
        return False

    def _bounds(self, prefixes: np.ndarray, case: Cases) -> np.ndarray:
        states, chosen = case.states.repeat(len(prefixes), 0), self._variables[: prefixes.shape[1]]
        agrees = ((states[:, chosen] < 0) | (states[:, chosen] == prefixes)).all(axis=1)
        states[:, chosen] = prefixes
        logs = None if case.log_weights is None else case.log_weights.repeat(len(prefixes), 0)
        result = self._engine.run(self._goal, Cases(states, logs, np.empty(0, np.int64)))
        return np.where(agrees, result.totals, -inf)


def _best_first(weights: np.ndarray) -> np.ndarray:
    losses = (best := weights.max(initial=-inf)) - weights
    return rounded(np.where(losses > _TIED * (1 + abs(best)), losses, 0)).argsort(kind="stable")


def rounded(losses: np.ndarray) -> np.ndarray:
    """Keys in the order of the losses, to 36 bits, so that rounding does not break a tie."""
    return (np.abs(losses).view(np.int64) + 2**15) >> 16
