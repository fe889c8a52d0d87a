"""Calibration: the belief of every clique, and the messages both ways on every edge."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from jtree.domain.cases import Cases
from jtree.program import Goal, Kind
from jtree.program.lowering import separators
from jtree.query.cliques import CliqueTree
from jtree.query.posteriors import starts
from jtree.runtime.normalising import normalise
from jtree.runtime.solver import Solver
from jtree.table import Table

CALIBRATION = Goal(Kind.CALIBRATION, log=True)

Messages = dict[tuple[int, int], Table]


class Calibrator:
    """Where the tables of a calibration lie: beliefs, messages to parents, then messages back."""

    def __init__(self, solver: Solver) -> None:
        tree, domain = solver.engine.skeleton.tree, solver.domain
        self.domain, self.tree = domain, CliqueTree(tree, domain)
        self.scopes = [*map(sorted, tree.cliques), *2 * separators(tree)]
        self.places = np.array(starts(solver, self.scopes))
        self._owners = np.repeat(np.arange(len(domain.sizes)), domain.sizes)
        self._states = np.arange(domain.offsets[-1]) - np.take(domain.offsets, self._owners)

    def calibrate(self, solver: Solver, case: Cases) -> Calibration:
        """Each finding becomes a likelihood, so that it acts in one clique only."""
        observed = case.states[:, self._owners]
        logs = np.where((observed < 0) | (observed == self._states), 0.0, -np.inf)
        if case.log_weights is not None:
            logs += case.log_weights
        result = solver.run(CALIBRATION, Cases(np.full_like(case.states, -1), logs))
        if result.totals.item() == -np.inf:
            raise solver.encoder.impossible(case)
        return Calibration(self, result.values[0], result.totals.item())

    def label(self, values: Any) -> tuple[list[Table], Messages]:
        """The beliefs and the messages, from all their numbers end to end."""
        places, count, messages = self.places.tolist(), len(self.tree.cliques), {}
        tables = [
            Table.over(self.domain, scope, values[places[index] : places[index + 1]])
            for index, scope in enumerate(self.scopes)
        ]
        for child, parent in self.tree.edges:
            messages[child, parent] = tables[count + child]
            messages[parent, child] = tables[2 * count + child]
        return tables[:count], messages


class Calibration:
    """A calibrated clique tree. Messages are keyed by (sender, receiver) positions in `cliques`.

    The `log_` tables are the textbook's unscaled ones, as logarithms. The others sum to one.
    """

    def __init__(self, layout: Calibrator, logs: Any, log_partition: float) -> None:
        self._layout, self._logs = layout, logs
        self.cliques = layout.tree.cliques
        self.log_partition = log_partition

    @property
    def beliefs(self) -> list[Table]:
        return self._normalised[0]

    @property
    def messages(self) -> Messages:
        return self._normalised[1]

    @property
    def log_beliefs(self) -> list[Table]:
        return self._unscaled[0]

    @property
    def log_messages(self) -> Messages:
        return self._unscaled[1]

    @cached_property
    def _unscaled(self) -> tuple[list[Table], Messages]:
        return self._layout.label(self._logs)

    @cached_property
    def _normalised(self) -> tuple[list[Table], Messages]:
        logs, places = self._logs, self._layout.places
        if isinstance(logs, np.ndarray):
            return self._layout.label(normalise(logs.copy(), places))
        stored = normalise(logs.data.copy(), logs.coords[0].searchsorted(places))
        weights = type(logs)(logs.coords, stored, logs.shape, has_duplicates=False, sorted=True)
        return self._layout.label(weights)

    def __repr__(self) -> str:
        return f"<Calibration: {len(self.cliques):,} cliques>"
