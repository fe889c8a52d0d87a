"""What is still uncertain, which test would tell most, and which numbers matter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import exp, inf, log1p
from typing import Any

import numpy as np

from jtree.domain.cases import Cases
from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.program import Goal, Kind
from jtree.query.posteriors import evaluate, joint, starts
from jtree.query.results import FactorTables
from jtree.runtime.precision import log_ratio
from jtree.runtime.solver import MARGINALS, Solver

FACTOR_BELIEFS = Goal(Kind.FACTOR_BELIEFS)
GRADIENTS = Goal(Kind.GRADIENTS, log=True)


class FactorQueries:
    """Queries with one number per table entry. All tables lie end to end in one array."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self._sparse = solver, solver.is_sparse

    @cached_property
    def _starts(self) -> list[int]:
        return starts(self._solver, self._solver.scopes)

    @cached_property
    def _dense_starts(self) -> list[int]:
        return starts(self._solver, self._solver.scopes, dense=True)

    def _tables(self, places: list[int], values: np.ndarray) -> FactorTables:
        return FactorTables(self._solver.domain, self._solver.scopes, places, values)

    @cached_property
    def _log_weights(self) -> np.ndarray:
        logs = [_dense(factor.log_values()).reshape(-1) for factor in self._solver.factors]
        return np.concatenate([np.empty(0), *logs])

    @cached_property
    def _finite_log_weights(self) -> np.ndarray:
        return _finite(self._log_weights)

    @cached_property
    def _log_slopes(self) -> np.ndarray | None:
        """Log d(weight)/d(entry), if any table holds log weights; otherwise it is all 0."""
        logs = [factor.given_in_logs for factor in self._solver.factors]
        if not any(logs):
            return None
        return np.where(np.repeat(logs, np.diff(self._starts)), self._log_weights, 0.0)

    def marginals(self, cases: Cases) -> FactorTables:
        return self._tables(
            self._starts, self._solver.run_possible(FACTOR_BELIEFS, cases).values[0]
        )

    @np.errstate(under="ignore")
    def entropy(self, cases: Cases) -> float:
        """log Z, less the expected log weight of every factor and likelihood."""
        if self._sparse:
            return self._entropy_in_one_pass(cases)
        result = self._solver.run_possible(FACTOR_BELIEFS, cases)
        entropy = log_ratio(result.totals.item(), _dot(result.values[0], self._finite_log_weights))
        if cases.log_weights is not None and (logs := _finite(cases.log_weights[0])).any():
            entropy -= _dot(self._solver.run_possible(MARGINALS, cases).values[0], logs)
        return max(entropy, 0.0)

    def _entropy_in_one_pass(self, cases: Cases) -> float:
        """The expectation semiring needs no table of beliefs."""
        log_partition, mean_log_weight = evaluate(self._solver, "expectation", cases)
        if log_partition == -inf:
            raise self._solver.encoder.impossible(cases)
        return max(log_ratio(log_partition, mean_log_weight), 0.0)

    @np.errstate(under="ignore")
    def sensitivity(self, variable: int, state: int, covary: bool, cases: Cases) -> FactorTables:
        """With A the weight of the state and B that of the others, p' = (A'B - AB') / (A + B)^2."""
        solver, places = self._solver, self._dense_starts
        both = Cases(cases.states.repeat(2, axis=0))
        if cases.log_weights is not None:
            both.log_weights = cases.log_weights.repeat(2, axis=0)
        split = np.zeros((2, solver.domain.sizes[variable]))
        split[0] = -inf
        split[0, state], split[1, state] = 0, -inf
        solver.encoder.weigh(both, variable, split)
        result = solver.run(GRADIENTS, both)
        log_a, log_b = result.totals.tolist()
        if log_a == log_b == -inf:
            raise solver.encoder.impossible(cases)
        solver.check_precision(GRADIENTS, cases, max(log_a, log_b))
        # numpy's logaddexp takes a microsecond, which a query on a small model notices.
        log_square = 2 * (max(log_a, log_b) + log1p(exp(-abs(log_a - log_b))))
        terms = _dense(result.values)
        terms[0] += log_b - log_square
        terms[1] += log_a - log_square
        if self._log_slopes is not None and not covary:
            terms += self._log_slopes
        tables = self._tables(places, _difference_of_exps(terms))
        if covary:
            for factor, table in zip(solver.factors, tables, strict=True):
                if factor.child is None:
                    raise ModelError(
                        f"covary needs CPTs, and the factor over {table.variables} is not"
                    )
                rows = table.values.reshape(-1, len(table.states[-1]))
                weights = _dense(factor.weights()).reshape(rows.shape)
                rows[:] = _covaried(rows, weights) * (weights if factor.given_in_logs else 1)
        return tables


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """BLAS would wake its threads for long arrays, which costs more than it saves."""
    return float(left.dot(right) if len(left) < 4096 else np.einsum("i,i", left, right))


def _dense(values: Any) -> np.ndarray:
    return np.asarray(values.todense() if hasattr(values, "todense") else values)


def _finite(log_weights: np.ndarray) -> np.ndarray:
    return np.where(log_weights > -inf, log_weights, 0.0)


def _difference_of_exps(terms: np.ndarray) -> np.ndarray:
    """exp(terms[0]) - exp(terms[1]), also where both would overflow."""
    if not terms.size or terms.max() < 700:
        np.exp(terms, out=terms)
        return terms[0] - terms[1]
    peak = _finite(terms.max(axis=0))
    with np.errstate(all="ignore"):
        share = np.exp(terms[0] - peak) - np.exp(terms[1] - peak)
        return np.sign(share) * np.exp(peak + np.log(np.abs(share)))


def _covaried(slopes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Derivatives when the rest of each row gives way in proportion, or evenly if it is all 0."""
    if rows.shape[1] == 1:
        return np.zeros_like(slopes)
    rest = _sum_of_others(rows)
    given_way = _sum_of_others(slopes) / (rows.shape[1] - 1)
    np.divide(_sum_of_others(slopes * rows), rest, out=given_way, where=rest > 0)
    return slopes - given_way


def _sum_of_others(rows: np.ndarray) -> np.ndarray:
    """For each entry, the sum of the rest of its row. Subtracting from the whole would cancel."""
    others = np.zeros_like(rows)
    others[:, 1:] += rows[:, :-1].cumsum(axis=1)
    others[:, :-1] += rows[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return others


@np.errstate(under="ignore")
def rank_tests(
    solver: Solver, target: int, candidates: Sequence[int] | None, cases: Cases
) -> dict[Label, float]:
    """The mutual information of each candidate with the target, best first."""
    domain = solver.domain
    if candidates is None:
        unobserved = np.flatnonzero(cases.states[0, : domain.visible] < 0).tolist()
        candidates = [variable for variable in unobserved if variable != target]
    prior = solver.run_possible(MARGINALS, replace(cases, wanted=np.array([target]))).values[0]
    if not candidates:
        return {}
    if solver.is_sparse and np.count_nonzero(prior) > len(candidates):
        information = np.array([_by_joint(solver, target, test, cases) for test in candidates])
    else:
        information = _by_target_state(solver, target, prior, candidates, cases)
    information = information.clip(0)
    best_first = np.argsort(-information, kind="stable").tolist()
    return {domain.names[candidates[index]]: information.item(index) for index in best_first}


def _by_target_state(
    solver: Solver, target: int, prior: np.ndarray, candidates: Sequence[int], cases: Cases
) -> np.ndarray:
    """I(target; test) = E KL(P(test | target) || P(test)): one propagation per target state."""
    states = np.flatnonzero(prior)
    given = Cases(cases.states.repeat(len(states), axis=0), wanted=np.array(candidates))
    given.states[:, target] = states
    if cases.log_weights is not None:
        given.log_weights = cases.log_weights.repeat(len(states), axis=0)
    conditional = solver.run(MARGINALS, given).values
    with np.errstate(all="ignore"):
        both = prior[states, None] * conditional
        terms = np.where(both > 0, both * (np.log(conditional) - np.log(both.sum(axis=0))), 0)
    places = np.cumsum([0, *(solver.domain.sizes[variable] for variable in candidates[:-1])])
    return np.add.reduceat(terms.sum(axis=0), places)


def _by_joint(solver: Solver, target: int, test: int, cases: Cases) -> float:
    """I(target; test) from their joint table, which is sparse where it is large."""
    table = joint(solver, tuple({target, test}), cases).values
    if isinstance(table, np.ndarray):
        both = table[states := table.nonzero()]
    else:
        both, states = table.data[table.data > 0], table.coords[:, table.data > 0]
    apart = sum(np.log(np.bincount(states[axis], both)[states[axis]]) for axis in (0, -1))
    return float(both.dot(np.log(both) - apart))
