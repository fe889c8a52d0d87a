"""All the log weights of a model as one vector."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import prod

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import TooLargeError
from jtree.models import Factor, FactorGraph
from jtree.runtime.options import Options
from jtree.runtime.solvers.families import solver_for
from jtree.runtime.solvers.solver import Solver

MAX_FITTED_ENTRIES = 2**26
"""Entries in all the tables of a model that is fitted, with sparse ones counted in full."""


class TableLayout:
    """Tables over numbered variables, end to end. Scopes leave out one-state variables.

    The names are for messages, and may repeat.
    """

    def __init__(
        self, sizes: Sequence[int], scopes: Iterable[Sequence[int]], names: Sequence[Label] = ()
    ) -> None:
        self.sizes, self.names = sizes, names or range(len(sizes))
        self.scopes = [tuple([v for v in scope if sizes[v] > 1]) for scope in scopes]
        self.shapes = [tuple([sizes[v] for v in scope]) for scope in self.scopes]
        starts = [0, *accumulate(map(prod, self.shapes))]
        self.spans = list(map(slice, starts, starts[1:]))
        self.entries = starts[-1]
        if self.entries > MAX_FITTED_ENTRIES:
            raise TooLargeError(
                f"the tables hold {self.entries:,} entries, and the limit for fitting is "
                f"{MAX_FITTED_ENTRIES:,}"
            )

    def table(self, vector: np.ndarray, index: int) -> np.ndarray:
        """A view of one table."""
        return vector[self.spans[index]].reshape(self.shapes[index])

    def mask(self, tables: Iterable[int]) -> np.ndarray:
        """Which entries belong to some tables."""
        mask = np.zeros(self.entries, bool)
        for index in tables:
            mask[self.spans[index]] = True
        return mask


class Solvers:
    """Compiles one layout for any log weights. All share a clique tree and programs."""

    def __init__(self, layout: TableLayout, options: Options) -> None:
        self._layout, self._options = layout, options
        self._variables = FactorGraph()
        for number, (name, size) in enumerate(zip(layout.names, layout.sizes, strict=True)):
            while name in self._variables.variables:
                name = f"{name} #{number}"
            self._variables.add_variable(name, size)
        names = list(self._variables.variables)
        self._scopes = [tuple([names[v] for v in scope]) for scope in layout.scopes]
        self._latest: Solver | None = None

    def at(self, logs: np.ndarray) -> Solver:
        layout = self._layout
        factors = [Factor(s, layout.table(logs, i), True) for i, s in enumerate(self._scopes)]
        graph = FactorGraph.over(self._variables, factors)
        self._latest = solver = solver_for(graph, self._options, like=self._latest)
        return solver

    def __reduce__(self) -> tuple[type, tuple[TableLayout, Options]]:
        return Solvers, (self._layout, self._options)
