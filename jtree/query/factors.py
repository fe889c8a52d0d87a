"""Queries with one number for each table entry: the factors' posteriors, and the entropy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import accumulate
from math import inf, log2
from typing import Any, Self

import numpy as np

from jtree.arrays import dense, finite
from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.models import BayesNet
from jtree.program.steps import Scope
from jtree.query.base import Interventions, Queries
from jtree.query.entries import Entries
from jtree.query.noisy_entropy import mean_log_probability
from jtree.query.posteriors import joint
from jtree.query.results import FactorTables
from jtree.runtime import costs
from jtree.runtime.graph import spans
from jtree.runtime.precision import log_ratio
from jtree.runtime.solvers.solver import FACTOR_BELIEFS, MARGINALS
from jtree.structure import find_tree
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
    def _in_full(self) -> Self | None:
        """The same net with every family as one table, if that leaves its tree small."""
        net, sizes = self._model, self.domain.sizes[: self.domain.visible]
        if not (self._untabled and isinstance(net, BayesNet)) or self.solver.options.forced.chains:
            return None
        number = self.domain.numbers.__getitem__
        scopes = [tuple(map(number, net.family(name).variables)) for name in net.variables]
        if max(map(len, scopes)) > log2(costs.WIDE_TREE_ENTRIES):
            return None
        tree = find_tree(sizes, scopes, 0, ceiling=costs.WIDE_TREE_ENTRIES)
        if tree is None or tree.table_entries > costs.WIDE_TREE_ENTRIES:
            return None
        return type(self)(net.to_factor_graph(full_tables=True), self.solver.options)

    @cached_property
    def _entries(self) -> Entries:
        """Those of the factors that the solver holds as whole tables."""
        factors = self.solver.factors
        if self._untabled:
            factors = [factors[index] for index in self._tabled.tolist()]
        return Entries(self.solver, factors, self.domain)

    @cached_property
    def _tabled(self) -> np.ndarray:
        return np.delete(np.arange(len(self._model.variables)), list(self._untabled))

    def _beliefs(self, case: Cases) -> Result:
        if self._untabled:
            case = replace(case, wanted=self._tabled)
        return self.solver.run_possible(FACTOR_BELIEFS, case)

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
        places, values = entries.starts, this._beliefs(case).values[0]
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
        this = this._in_full or this
        is_direct = isinstance(this._model, BayesNet) and not this.solver.is_sparse
        solver = this.solver if is_direct else this._unchained
        case = solver.encoder.encode(evidence, likelihood)
        if solver.is_sparse:  # The expectation semiring needs no table of beliefs.
            log_partition, mean = solver.evaluate("expectation", case)
            if log_partition == -inf:
                raise solver.impossible(case)
        else:
            result = this._beliefs(case)
            log_partition = result.totals.item()
            mean = _dot(result.values[0], this._entries.finite_log_weights)
            if case.log_weights is not None and (logs := finite(case.log_weights[0])).any():
                offsets = np.array(solver.domain.offsets)
                case.wanted = np.flatnonzero(np.logical_or.reduceat(logs != 0, offsets[:-1]))
                shares = solver.run(MARGINALS, case).values[0]
                mean += _dot(shares, logs[spans(offsets, case.wanted)])
            for family in this._untabled.values():
                if not family.combination.is_deterministic:
                    mean += mean_log_probability(solver, family, case, log_partition)
        return max(log_ratio(log_partition, mean), 0.0)


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """BLAS would wake its threads for long arrays, which costs more than it saves."""
    return float(left.dot(right) if len(left) < 4096 else np.einsum("i,i", left, right))
