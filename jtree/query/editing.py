"""Models with the same structure and other numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import inf
from numbers import Real
from typing import Any, Self

import numpy as np

from jtree.errors import ModelError
from jtree.factors.factor import HeldInLogs
from jtree.models import BayesNet, Factor, FactorGraph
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
        if type(tables) is not dict and not isinstance(tables, Mapping):
            raise ModelError(f"give the tables as a mapping, not {type(tables).__name__}")
        model, changes = self._compiled_from, {}
        for key, table in tables.items():
            if isinstance(model, BayesNet):
                old, position = model.family(key), self.domain.numbers[key]
                old = self._changes.get(position, old)
                in_logs = isinstance(old, Factor) and old.given_in_logs
                changes[position] = model.checked_cpt(old.variables, table, in_logs)
            else:
                assert isinstance(model, FactorGraph)
                position = self._factor_index.position(key)
                old = self.solver.factors[position]
                changes[position] = model.checked_factor(old.variables, table, old.given_in_logs)
        revised = self._with_factors(changes)
        if not isinstance(model, BayesNet):
            revised._factor_index = self._factor_index
        return revised

    @cached_property
    def _factor_index(self) -> FactorIndex:
        return FactorIndex(self.solver.factors)


class FactorIndex:
    """Finds a factor by its position, by its tuple of variables, or by its child."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self._factors = factors

    def position(self, key: Any) -> int:
        """That of the one factor which `key` names."""
        if isinstance(key, int | np.integer):
            if not 0 <= key < (count := len(self._factors)):
                raise ModelError(f"there is no factor {key}; the model has {count}, counted from 0")
            return int(key)
        scope, found = key if isinstance(key, tuple) else (key,), set()
        with suppress(TypeError):  # What cannot be hashed names nothing.
            found = {*self._positions.get(scope, ()), *self._positions.get(key, ())}
        if len(found) != 1:
            raise ModelError(
                f"{len(found)} factors have the scope {scope}; name one by its position"
            )
        return found.pop()

    @cached_property
    def _positions(self) -> dict[Any, list[int]]:
        """Those of the factors with each scope, and with each child."""
        positions: dict[Any, list[int]] = {}
        for position, factor in enumerate(self._factors):
            positions.setdefault(factor.variables, []).append(position)
            if factor.child is not None:
                positions.setdefault(factor.child, []).append(position)
        return positions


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
