"""Which test would tell most: mutual information with the targets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.domain.variables import Names
from jtree.errors import EvidenceError
from jtree.query.base import Interventions, Queries
from jtree.query.posteriors import joint
from jtree.runtime.costs import BLOCK_CELLS
from jtree.runtime.solvers.solver import MARGINALS, Solver


class RankingQueries(Queries):
    def rank_tests(
        self,
        target: Names,
        candidates: Names | None = None,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        costs: Mapping[Any, float] | None = None,
        do: Interventions = None,
    ) -> dict[Label, float]:
        """Each candidate's mutual information with `target`, in nats, best first.

        Several targets count as one joint variable. With `costs`, a positive number for each
        candidate, the result is nats for each unit of cost. By default the candidates are the
        variables that have a cost, or else all the other unobserved ones.

        >>> from jtree.testing import garden
        >>> list(garden().rank_tests("wet", costs={"rain": 1, "hose": 5}))
        ['rain', 'hose']
        """
        this = self.do(do) if do else self
        domain, case = self.domain, this._encode(evidence, likelihood)
        targets, prices = domain.variables(target), self._prices(costs)
        if not targets:
            raise EvidenceError("give at least one target")
        if candidates is not None:
            tests = list(domain.variables(candidates))
        else:
            unobserved = np.flatnonzero(case.states[0, : domain.visible] < 0).tolist()
            tests = [v for v in unobserved if v not in targets and (costs is None or v in prices)]
        scores = _information(this.solver, targets, tests, case).clip(0)
        if costs is not None:
            for test in set(tests).difference(prices):
                raise EvidenceError(f"the candidate {domain.names[test]!r} has no cost")
            scores /= [prices[test] for test in tests]
        best_first = np.argsort(-scores, kind="stable").tolist()
        return {domain.names[tests[index]]: scores.item(index) for index in best_first}

    def _prices(self, costs: Mapping[Any, float] | None) -> dict[int, float]:
        if costs is None:
            return {}
        if not hasattr(costs, "items"):
            raise EvidenceError(f"costs must be a mapping {{name: cost}}, not {costs!r}")
        for name, cost in costs.items():
            if not (isinstance(cost, Real) and 0 < float(cost) < inf):
                raise EvidenceError(f"the cost of {name!r} must be a positive number, not {cost!r}")
        return {self.domain.variable(name): float(cost) for name, cost in costs.items()}


@np.errstate(all="ignore")
def _information(
    solver: Solver, targets: tuple[int, ...], tests: Sequence[int], case: Cases
) -> np.ndarray:
    """I(targets; test) = H(test) - H(test | targets): one propagation for each joint state."""
    if len(targets) == 1:
        wanted = Cases(case.states, case.log_weights, np.array(targets))
        states, prior = _entries(solver.run_possible(MARGINALS, wanted).values[0])
    else:
        states, prior = _entries(joint(solver, targets, case).values)
    if not tests or (solver.is_sparse and len(prior) > len(tests)):
        return np.array([_by_joint(solver, targets, test, case) for test in tests])
    sizes, wanted_tests = [solver.domain.sizes[test] for test in tests], np.array(tests)
    block = max(1, BLOCK_CELLS // (len(solver.domain.sizes) + solver.domain.offsets[-1]))
    marginal = plogp = 0.0
    for start in range(0, len(prior), block):
        weights = prior[start : start + block, None]
        logs = None if case.log_weights is None else case.log_weights.repeat(len(weights), axis=0)
        given = Cases(case.states.repeat(len(weights), axis=0), logs, wanted_tests)
        given.states[:, targets] = states[:, start : start + block].T
        conditional = solver.run(MARGINALS, given).values
        both = weights * conditional
        marginal += both.sum(axis=0)
        plogp += np.where(both > 0, both * np.log(conditional), 0).sum(axis=0)
    terms = plogp - np.where(marginal > 0, marginal * np.log(marginal), 0)
    return np.add.reduceat(terms, np.cumsum([0, *sizes[:-1]]))


def _by_joint(solver: Solver, targets: tuple[int, ...], test: int, case: Cases) -> float:
    """I(targets; test) from their joint table, which is sparse where it is large."""
    scope = tuple(dict.fromkeys((*targets, test)))
    states, both = _entries(joint(solver, scope, case).values)
    _, of_targets = np.unique(states[: len(targets)], axis=1, return_inverse=True)
    sides = of_targets.ravel(), states[scope.index(test)]
    return float(both.dot(np.log(both) - sum(np.log(np.bincount(s, both)[s]) for s in sides)))


def _entries(table: Any) -> tuple[np.ndarray, np.ndarray]:
    """The positions (axes, entries) and the values of the positive entries, dense or sparse."""
    if isinstance(table, np.ndarray):
        return np.array(positions := table.nonzero()), table[positions]
    return table.coords[:, table.data > 0], table.data[table.data > 0]
