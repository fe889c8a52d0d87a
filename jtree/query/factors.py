"""Queries with one number for each table entry: the factors' posteriors, and the entropy."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property, partial
from itertools import accumulate
from math import inf
from typing import Any

import numpy as np

from jtree.arrays import dense, finite
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.program.steps import Scope
from jtree.query.base import Interventions, Queries
from jtree.query.entries import Entries
from jtree.query.posteriors import joint
from jtree.query.results import FactorTables
from jtree.runtime import costs
from jtree.runtime.graph import Family, spans
from jtree.runtime.precision import log_ratio
from jtree.runtime.solvers.solver import MARGINALS
from jtree.table import Table


class _WithFamilies(FactorTables):
    """The table of a noisy family or a gate may be huge, so it is made only when it is read."""

    __slots__ = ("_later",)

    def __init__(
        self, entries: Entries, values: np.ndarray, later: Mapping[int, Scope], case: Cases
    ) -> None:
        scopes, places = list(entries.scopes), list(entries.starts)
        for index, scope in later.items():
            scopes.insert(index, scope)
            places.insert(index, places[index])
        super().__init__(entries.domain, scopes, places, values)
        self._later = {i: cache(partial(joint, entries.solver, s, case)) for i, s in later.items()}

    def _table(self, index: int) -> Table:
        return self._later[index]() if index in self._later else super()._table(index)

    def to_numpy(self) -> np.ndarray:
        return np.concatenate([dense(table.values) for table in self], axis=None)

    def __reduce__(self) -> tuple[Any, ...]:
        places = [0, *accumulate(table.values.size for table in self)]
        return FactorTables, (self._domain, self._scopes, places, self.to_numpy())

    def __repr__(self) -> str:
        return f"<FactorTables: {len(self):,} tables>"


class FactorQueries(Queries):
    @cached_property
    def _entries(self) -> Entries:
        """Those of the factors that the solver holds as whole tables."""
        solver = self.solver
        if not self._untabled:
            return Entries(solver, solver.factors, self.domain)
        tabled = np.delete(np.arange(self.domain.visible), list(self._untabled))
        return Entries(solver, [solver.factors[i] for i in tabled.tolist()], self.domain, tabled)

    @cached_property
    def _log_weight_terms(self) -> tuple[Entries, list[Family]]:
        """The tables, and the noisy families outside them, whose logs sum to the log weight."""
        noisy = [f for f in self._untabled.values() if not f.combination.is_deterministic]
        if self._untabled:
            # In a wide net, the series of each family needs plans of its own.
            plans = min(len(noisy) * self.solver.deferred, costs.ENTROPY_PLANS)
            most = max(costs.WIDE_TREE_ENTRIES, plans * costs.NOISY_PLAN_ENTRIES)
            is_whole = self.solver.is_sparse or bool(self._in_full(most))
        else:
            is_whole = not self._levels_are_settled
        if not is_whole:
            return self._entries, noisy
        return Entries(self._unchained, self._unchained.factors, self._unchained.domain), []

    def factor_marginals(
        self, evidence: Evidence = None, likelihood: Evidence = None, *, do: Interventions = None
    ) -> FactorTables:
        """The posterior over the scope of each factor.

        >>> from jtree.testing import garden
        >>> round(garden().factor_marginals()["wet"]["yes", "off", "yes"], 3)
        0.112
        """
        this = self.do(do) if do else self
        entries, case = this._entries, this._encode(evidence, likelihood)
        places, values = entries.starts, entries.beliefs(case).values[0]
        if not this._untabled:
            return FactorTables(entries.domain, entries.scopes, places, values)
        later = {index: family.scope for index, family in this._untabled.items()}
        return _WithFamilies(entries, values, later, case)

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
        entries, families = this._log_weight_terms
        solver = entries.solver
        case = solver.encoder.encode(evidence, likelihood)
        if solver.is_sparse:  # The expectation semiring needs no table of beliefs.
            log_partition, mean = solver.evaluate("expectation", case)
            if log_partition == -inf:
                raise solver.impossible(case)
        else:
            result = entries.beliefs(case)
            log_partition = result.totals.item()
            mean = _dot(result.values[0], entries.finite_log_weights)
            if case.log_weights is not None and (logs := finite(case.log_weights[0])).any():
                offsets = np.array(solver.domain.offsets)
                case.wanted = np.flatnonzero(np.logical_or.reduceat(logs != 0, offsets[:-1]))
                shares = solver.run(MARGINALS, case).values[0]
                mean += _dot(shares, logs[spans(offsets, case.wanted)])
        if families:
            from jtree.query.noisy.entropy import mean_log_probability

            mean += sum(mean_log_probability(solver, f, case, log_partition) for f in families)
        return max(log_ratio(log_partition, mean), 0.0)


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """BLAS would wake its threads for long arrays, which costs more than it saves."""
    return float(left.dot(right) if len(left) < 4096 else np.einsum("i,i", left, right))
