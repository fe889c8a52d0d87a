"""The best assignments of a few variables, one variable at a time, from totals alone.

A tree that sums the rest first may need a table over all the chosen variables. But no assignment
weighs more than a prefix of it, and a prefix takes one row on the ordinary tree. So where the
posterior is peaked, as over rare faults, a beam of a few prefixes finds the best and proves it.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np

from jtree.domain.cases import Cases
from jtree.runtime import costs
from jtree.runtime.solvers.solver import MARGINALS, TOTAL, Solver


@np.errstate(all="ignore")
def best_prefixes(
    solver: Solver, variables: Sequence[int], k: int, case: Cases
) -> tuple[np.ndarray, np.ndarray] | None:
    """The k best log weights and their states, in no order; None if the posterior is too flat."""
    total = _weights(solver, variables, np.empty((1, 0), np.int32), case).item()
    solver.check_precision(MARGINALS, case, total)
    weights, prefixes, dropped = _beam(solver, variables, case, k, -inf)
    if dropped > (bar := weights.min(initial=inf)):
        # The prefixes above the bar share what weight the k that were found leave.
        if (1 - np.exp(weights - total).sum()) * np.exp(total - bar) > costs.MOST_PREFIXES:
            return None
        weights, prefixes, _ = _beam(solver, variables, case, None, bar - 1e-9 * (1 + abs(bar)))
    states = case.states.clip(0).repeat(len(weights), axis=0)
    states[:, variables] = prefixes
    return weights, states


def _beam(
    solver: Solver, variables: Sequence[int], case: Cases, width: int | None, bar: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The assignments above the bar, by their states; and the best weight cut off by the width."""
    prefixes, weights, dropped = np.empty((1, 0), np.int32), np.empty(0), -inf
    for variable in variables:
        size = solver.domain.sizes[variable]
        states = np.tile(np.arange(size, dtype=np.int32), len(prefixes))
        prefixes = np.column_stack([prefixes.repeat(size, axis=0), states])
        weights = _weights(solver, variables, prefixes, case)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > bar)]
        dropped = weights[order[len(order[:width]) :]].max(initial=dropped)
        prefixes, weights = prefixes[kept := np.sort(order[:width])], weights[kept]
    return weights, prefixes, dropped


def _weights(
    solver: Solver, variables: Sequence[int], prefixes: np.ndarray, case: Cases
) -> np.ndarray:
    """Every chosen variable gets a likelihood, if only a constant, so that all share one plan."""
    offsets, totals = solver.domain.offsets, [np.empty(0)]
    block = max(1, costs.BLOCK_CELLS // offsets[-1])
    for start in range(0, len(prefixes), block):
        rows = prefixes[start : start + block]
        logs = np.zeros((len(rows), offsets[-1]))
        logs += 0 if case.log_weights is None else case.log_weights
        for depth, variable in enumerate(variables):
            own = logs[:, offsets[variable] : offsets[variable + 1]]
            own -= 1
            if depth < rows.shape[1]:
                own[np.arange(own.shape[1]) != rows[:, depth, None]] = -inf
        totals.append(solver.run(TOTAL, Cases(case.states.repeat(len(rows), 0), logs)).totals)
    return np.concatenate(totals) + len(variables)
