"""The mean log probability of a noisy-MAX's child, without the family's table.

P(y | parents) = F(y) (1 - exp(-drive)), as in `Combination.drives`. The log of F is a sum over the
parents, so its mean needs only their marginals. The rest is the series of -exp(-n drive) / n, and
the mean of each term is the total of one more row, in which the parents have a likelihood.
"""

from __future__ import annotations

from math import exp, inf, log

import numpy as np

from jtree.domain.cases import Cases
from jtree.floats import standard_arithmetic
from jtree.runtime.graph import Family, spans
from jtree.runtime.solvers.solver import MARGINALS, TOTAL, Solver

_NEGLIGIBLE_LOG = 40.0

_GROWTH = 0.3
"""How fast the terms spread out. The sum is then off by about exp(-pi^2 / growth)."""


@standard_arithmetic()
def mean_log_probability(solver: Solver, family: Family, case: Cases, log_total: float) -> float:
    """E log P(child | parents), given a case of this total."""
    (*parents, child), combination = family
    columns, mean = spans(np.array(solver.domain.offsets), parents), 0.0
    for state, ceilings, drives in zip(
        combination.outcomes, *combination.drives().swapaxes(1, 2), strict=True
    ):
        if case.states[0, child] not in (-1, state):
            continue
        given = Cases(case.states.copy(), case.log_weights, np.array(parents, np.int64))
        given.states[0, child] = state
        result = solver.run(MARGINALS, given)
        if (chance := exp(result.totals.item() - log_total)) == 0:
            continue
        shares = np.append(1, result.values[0])
        mean += chance * shares[shares > 0] @ ceilings[shares > 0]
        if (least := drives[0] or drives.min(initial=inf, where=drives > 0)) < inf:
            log_powers, weights = _series(log(_NEGLIGIBLE_LOG + least) - log(least))
            exponents = np.exp(log_powers[:, None] + np.log(drives))
            logs = np.zeros((len(weights), solver.domain.offsets[-1]))
            logs[:, columns] = np.where(exponents > 2 * _NEGLIGIBLE_LOG, -inf, -exponents)[:, 1:]
            logs += 0 if case.log_weights is None else case.log_weights
            totals = solver.run(TOTAL, Cases(given.states.repeat(len(weights), 0), logs)).totals
            mean -= weights @ np.exp(totals - exponents[:, 0] - log_total)
    return float(mean)


def _series(log_last: float) -> tuple[np.ndarray, np.ndarray]:
    """Logs of points t, and weights w: the sum of w f(t) is that of f(n) / n, up to a last n.

    The points start as the whole numbers and then spread out geometrically. For a smooth f, both
    sums differ from the same integral by terms that depend on the first few points alone.
    """
    steps = np.arange(1, (_NEGLIGIBLE_LOG + log_last) / _GROWTH + 2)
    log_spread = _GROWTH * steps - _NEGLIGIBLE_LOG
    logs = np.logaddexp(np.log(steps), log_spread)
    return logs, np.exp(-logs) + _GROWTH * np.exp(log_spread - logs)
