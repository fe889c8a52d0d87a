"""Calibration: the belief of every clique, and the messages both ways on every edge."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from jtree.display import Displayed, Sheet, probability
from jtree.display.tables import MAX_ROWS, left_out
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.program import Goal, Kind
from jtree.program.lowering import separators
from jtree.query.base import Interventions, Queries
from jtree.query.cliques import CliqueTree
from jtree.query.posteriors import starts
from jtree.runtime.normalising import normalise
from jtree.runtime.solver import GraphSolver
from jtree.table import Table

CALIBRATION = Goal(Kind.CALIBRATION, log=True)

_SHOWN_ENTRIES = 8

_Messages = dict[tuple[int, int], Table]


class _Layout:
    """Where the tables of a calibration lie: beliefs, messages to parents, then messages back."""

    def __init__(self, solver: GraphSolver) -> None:
        tree, domain = solver.engine.skeleton.tree, solver.domain
        self.domain, self.tree = domain, CliqueTree(tree, domain)
        self.scopes = [*map(sorted, tree.cliques), *2 * separators(tree)]
        self.places = np.array(starts(solver, self.scopes))

    def label(self, values: Any) -> tuple[list[Table], _Messages]:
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


class Calibration(Displayed):
    """A calibrated clique tree. Messages are keyed by (sender, receiver) positions in `cliques`.

    The `log_` tables are the textbook's unscaled ones, as logarithms. The others sum to one.
    """

    def __init__(self, layout: _Layout, logs: Any, log_partition: float) -> None:
        self._layout, self._logs = layout, logs
        self.cliques = layout.tree.cliques
        self.log_partition = log_partition

    @property
    def beliefs(self) -> list[Table]:
        return self._normalised[0]

    @property
    def messages(self) -> _Messages:
        return self._normalised[1]

    @property
    def log_beliefs(self) -> list[Table]:
        return self._unscaled[0]

    @property
    def log_messages(self) -> _Messages:
        return self._unscaled[1]

    @cached_property
    def _unscaled(self) -> tuple[list[Table], _Messages]:
        return self._layout.label(self._logs)

    @cached_property
    def _normalised(self) -> tuple[list[Table], _Messages]:
        logs, places = self._logs, self._layout.places
        if isinstance(logs, np.ndarray):
            return self._layout.label(normalise(logs.copy(), places))
        stored = normalise(logs.data.copy(), logs.coords[0].searchsorted(places))
        weights = type(logs)(logs.coords, stored, logs.shape, has_duplicates=False, sorted=True)
        return self._layout.label(weights)

    def _sheet(self) -> Sheet:
        """Each clique's belief, then the messages that it sends."""
        sent: dict[int, list[tuple[str, Table]]] = {}
        for (sender, receiver), message in self.messages.items():
            sent.setdefault(sender, []).append((f"message to {receiver}", message))
        rows = []
        for clique, belief in enumerate(self.beliefs[:MAX_ROWS]):
            for role, table in [("belief", belief), *sent.get(clique, ())]:
                rows.append([str(clique), role, ", ".join(map(str, table.variables)), _some(table)])
        notes = left_out(min(len(rows), MAX_ROWS), len(self.beliefs) + len(self.messages), "tables")
        notes.append(f"log partition {self.log_partition:.6g}; the last variable varies fastest")
        return Sheet([["clique", "table", "over", "entries"]], rows[:MAX_ROWS], [0], notes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and self._unscaled == other._unscaled

    def __repr__(self) -> str:
        return f"<Calibration: {len(self.cliques):,} cliques>"


def _some(table: Table) -> str:
    values = table.values.reshape(-1)[:_SHOWN_ENTRIES]
    shown = values if isinstance(values, np.ndarray) else values.todense()
    return " ".join(map(probability, shown)) + " ..." * (table.values.size > _SHOWN_ENTRIES)


class CalibrationQueries(Queries):
    def calibrate(
        self, evidence: Evidence = None, likelihood: Evidence = None, *, do: Interventions = None
    ) -> Calibration:
        """The belief of each clique, and the messages both ways on each edge.

        >>> from jtree.testing import garden
        >>> garden().calibrate({"wet": "yes"}).beliefs[0].variables
        ('rain', 'hose', 'wet')
        """
        this = self.do(do) if do else self
        solver, layout = this.solver.whole, this._layout
        case = solver.encoder.encode(evidence, likelihood)
        # As a likelihood, each finding acts in one clique only.
        softened = Cases(np.full_like(case.states, -1), solver.encoder.as_likelihoods(case))
        result = solver.run(CALIBRATION, softened)
        if result.totals.item() == -np.inf:
            raise solver.impossible(case)
        return Calibration(layout, result.values[0], result.totals.item())

    @cached_property
    def _layout(self) -> _Layout:
        return _Layout(self.solver.whole)
