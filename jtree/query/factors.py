"""Queries with one number for each table entry: the factors' posteriors, and the entropy."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from jtree.domain.evidence import Evidence
from jtree.models import Factor
from jtree.query.base import Interventions, Queries
from jtree.query.posteriors import starts
from jtree.query.results import FactorTables
from jtree.runtime.precision import log_ratio
from jtree.runtime.solver import FACTOR_BELIEFS, MARGINALS, Solver


class Entries:
    """The entries of all factors, end to end in one array."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    @cached_property
    def starts(self) -> list[int]:
        return starts(self.solver, self.solver.scopes)

    @cached_property
    def dense_starts(self) -> list[int]:
        """As `starts`, for an answer that is dense even if the model is sparse."""
        return starts(self.solver, self.solver.scopes, dense=True)

    @cached_property
    def log_weights(self) -> np.ndarray:
        logs = [factor.dense_log_values().reshape(-1) for factor in self.solver.factors]
        return np.concatenate([np.empty(0), *logs])

    @cached_property
    def finite_log_weights(self) -> np.ndarray:
        return finite(self.log_weights)

    @cached_property
    def log_slopes(self) -> np.ndarray | None:
        """Log d(weight)/d(entry), if any table holds log weights; otherwise it is all 0."""
        in_logs = self.flags(lambda factor: factor.given_in_logs)
        return np.where(in_logs, self.log_weights, 0.0) if in_logs.any() else None

    @cached_property
    def _given(self) -> np.ndarray:
        tables = (f.values if f.given_in_logs else f.weights() for f in self.solver.factors)
        return np.concatenate([np.empty(0), *map(dense, tables)], axis=None)

    def flags(self, test: Callable[[Factor], bool]) -> np.ndarray:
        """For each entry, whether its factor passes the test."""
        return np.fromiter(map(test, self.solver.factors), bool).repeat(np.diff(self.starts))

    def describe(self, position: int) -> tuple[str, float]:
        """The name of an entry, and its value as it was given."""
        index, domain = bisect_right(self.starts, position) - 1, self.solver.domain
        factor, place = self.solver.factors[index], position - self.starts[index]
        settings: list[str] = []
        for variable in reversed(self.solver.scopes[index]):
            place, state = divmod(place, domain.sizes[variable])
            settings.insert(0, f"{domain.names[variable]}={domain.states[variable][state]}")
        name = f"f{index}({', '.join(settings)})"
        if factor.child is not None:
            name = f"P({' | '.join(filter(None, [settings[-1], ', '.join(settings[:-1])]))})"
        return "log " * factor.given_in_logs + name, self._given.item(position)


class FactorQueries(Queries):
    @cached_property
    def _entries(self) -> Entries:
        return Entries(self._full)

    def factor_marginals(
        self, evidence: Evidence = None, likelihood: Evidence = None, *, do: Interventions = None
    ) -> FactorTables:
        """The posterior over the scope of each factor.

        >>> from jtree.testing import garden
        >>> round(garden().factor_marginals()["wet"]["yes", "off", "yes"], 3)
        0.112
        """
        this = self.do(do) if do else self
        solver, places = this._full, this._entries.starts
        result = solver.run_possible(FACTOR_BELIEFS, solver.encoder.encode(evidence, likelihood))
        return FactorTables(solver.domain, solver.scopes, places, result.values[0])

    @np.errstate(under="ignore")
    def entropy(
        self, evidence: Evidence = None, likelihood: Evidence = None, *, do: Interventions = None
    ) -> float:
        """The entropy of the joint posterior, in nats: log Z, less the mean log weight.

        >>> from jtree.testing import garden
        >>> round(garden().entropy({"wet": "no"}), 3)
        0.363
        """
        this = self.do(do) if do else self
        solver = this._unchained
        case = solver.encoder.encode(evidence, likelihood)
        if solver.is_sparse:  # The expectation semiring needs no table of beliefs.
            log_partition, mean = solver.evaluate("expectation", case)
            if log_partition == -inf:
                raise solver.impossible(case)
        else:
            result = solver.run_possible(FACTOR_BELIEFS, case)
            log_partition = result.totals.item()
            mean = _dot(result.values[0], this._entries.finite_log_weights)
            if case.log_weights is not None and (logs := finite(case.log_weights[0])).any():
                mean += _dot(solver.run_possible(MARGINALS, case).values[0], logs)
        return max(log_ratio(log_partition, mean), 0.0)


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """BLAS would wake its threads for long arrays, which costs more than it saves."""
    return float(left.dot(right) if len(left) < 4096 else np.einsum("i,i", left, right))


def dense(values: Any) -> np.ndarray:
    return np.asarray(values.todense() if hasattr(values, "todense") else values)


def finite(log_weights: np.ndarray) -> np.ndarray:
    return np.where(log_weights > -inf, log_weights, 0.0)
