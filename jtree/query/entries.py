"""The entries of a model's tables, for the queries that give one number for each."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jtree.arrays import dense, finite, states_at
from jtree.contract import Result
from jtree.display.text import factor_name
from jtree.domain.cases import Cases
from jtree.domain.variables import Domain
from jtree.factors.factor import flattened
from jtree.models import Factor
from jtree.program import Goal, Kind
from jtree.query.posteriors import starts
from jtree.runtime.solvers.solver import FACTOR_BELIEFS, Solver

GRADIENTS = Goal(Kind.GRADIENTS, log=True)


class Entries:
    """The entries of some factors, end to end in one array.

    If they are only some of the solver's factors, `positions` says which.
    """

    def __init__(
        self, solver: Solver, factors: Sequence[Factor], domain: Domain, positions: Any = None
    ) -> None:
        self.solver, self.factors, self.domain, self._positions = solver, factors, domain, positions
        number = domain.numbers.__getitem__
        self.scopes = [tuple(map(number, factor.variables)) for factor in factors]

    def beliefs(self, case: Cases) -> Result:
        """The posterior of each entry."""
        wanted = Cases(case.states, case.log_weights, self._positions)
        return self.solver.run_possible(FACTOR_BELIEFS, wanted)

    def gradients(self, cases: Cases) -> Result:
        """The log of the total's derivative by each weight."""
        return self.solver.run(GRADIENTS, cases)

    @cached_property
    def starts(self) -> list[int]:
        return starts(self.solver, self.scopes, self.domain)

    @cached_property
    def dense_starts(self) -> list[int]:
        """As `starts`, for an answer that is dense even if the model is sparse."""
        return starts(self.solver, self.scopes, self.domain, always_dense=True)

    @cached_property
    def log_weights(self) -> np.ndarray:
        return flattened(self.factors)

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
        tables = (f.values if f.given_in_logs else f.weights() for f in self.factors)
        return np.concatenate([np.empty(0), *map(dense, tables)], axis=None)

    def flags(self, test: Callable[[Factor], bool]) -> np.ndarray:
        """For each entry, whether its factor passes the test."""
        return np.fromiter(map(test, self.factors), bool).repeat(np.diff(self.starts))

    def setting(self, variable: int, state: int) -> str:
        return f"{self.domain.names[variable]}={self.domain.states[variable][state]}"

    def describe(self, position: int) -> tuple[str, float]:
        """The name of an entry, and its value as it was given."""
        index, domain = bisect_right(self.starts, position) - 1, self.domain
        factor, place = self.factors[index], position - self.starts[index]
        scope = self.scopes[index]
        states = states_at(place, [range(domain.sizes[variable]) for variable in scope])
        name = factor_name(index, list(map(self.setting, scope, states)), factor.child is not None)
        return "log " * factor.given_in_logs + name, self._given.item(position)
