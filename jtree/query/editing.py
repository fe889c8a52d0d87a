"""Models with the same structure and other numbers."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from jtree.errors import ModelError
from jtree.models import BayesNet, Factor, FactorGraph, Model
from jtree.models.factor import HeldInLogs
from jtree.query.base import Queries

_LARGEST_LOG = 1e300
"""Of an assignment's log weight. It leaves room for the sums and differences of a query."""


class EditingQueries(Queries):
    def anneal(self, temperature: float) -> Self:
        """The compiled model with each factor raised to the power 1/`temperature`.

        >>> from jtree.testing import garden
        >>> round(garden().anneal(0.5).marginals(evidence={"wet": "no"})["rain"]["yes"], 4)
        0.0025
        """
        return self._with_model(_annealed(self._unchained.graph, temperature), self._unchained)

    def with_tables(self, tables: Mapping[Any, Any]) -> Self:
        """The compiled model with other numbers and the same tree.

        `tables` keys a Bayes net's CPTs by child, and other factors by position or tuple of
        variables. The numbers for one that was added with `log=True` are log weights.

        >>> from jtree.testing import garden
        >>> garden().with_tables({"rain": [0.5, 0.5]}).marginals("rain").to_numpy().round(2)
        array([0.5, 0.5])
        """
        return self._with_model(_with_tables(self._model, tables), self.solver)


def _annealed(graph: FactorGraph, temperature: float) -> FactorGraph:
    if not (isinstance(temperature, Real) and 0 < temperature < inf):
        raise ModelError(f"the temperature must be a positive number, not {temperature!r}")
    if sum(map(_largest_log, graph.factors)) > _LARGEST_LOG * float(temperature):
        raise ModelError(
            f"at the temperature {temperature!r} even the log weights pass the range of float64; "
            "for the limit at zero, use mpe"
        )
    factors = []
    for factor in graph.factors:
        raised = graph.checked_factor(factor.variables, factor.log_values() / temperature, True)
        factors.append(raised if factor.given_in_logs else HeldInLogs(*raised))
    return FactorGraph.over(graph, factors)


def _largest_log(factor: Factor) -> float:
    """The size of the finite log weight that is farthest from zero."""
    logs = factor.log_values()
    logs = np.abs(logs.data if factor.is_sparse else logs)
    return float(logs.max(initial=0, where=logs < inf))


def _with_tables(model: Model, tables: Mapping[Any, Any]) -> Model:
    if not isinstance(tables, Mapping):
        raise ModelError(f"give the tables as a mapping, not {type(tables).__name__}")
    result = model.copy()
    for key, table in tables.items():
        if isinstance(result, BayesNet):
            old = result.family(key)
            in_logs = isinstance(old, Factor) and old.given_in_logs
            result.add_cpt(key, table, result.parents(key), log=in_logs)
        else:
            assert isinstance(result, FactorGraph)
            result.replace_factor(factor_position(key, result), table)
    return result


def factor_position(key: Any, graph: FactorGraph) -> int:
    """The position of the one factor that `key` names: by position, by scope or by child."""
    count = len(graph.factors)
    if isinstance(key, Integral):
        if not 0 <= int(key) < count:
            raise ModelError(f"there is no factor {key}; the model has {count}, counted from 0")
        return int(key)
    scope = key if isinstance(key, tuple) else (key,)
    found = [i for i, f in enumerate(graph.factors) if f.variables == scope or f.child == key]
    if len(found) != 1:
        raise ModelError(f"{len(found)} factors have the scope {scope}; name one by its position")
    return found[0]
