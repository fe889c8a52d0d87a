"""Calibration: the belief of every clique, and the messages both ways on every edge."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jtree.arrays import dense
from jtree.display import Displayed, Sheet, probability
from jtree.display.tables import MAX_ROWS, left_out
from jtree.domain.evidence import Evidence
from jtree.program import Goal, Kind
from jtree.query.base import Interventions, Queries
from jtree.query.cliques import CliqueTree
from jtree.query.posteriors import starts
from jtree.runtime.solvers.solver import GraphSolver
from jtree.table import Table

CALIBRATION = Goal(Kind.CALIBRATION, log=True)

_SHOWN_ENTRIES = 8


class _Layout:
    """Where the tables of a calibration lie: beliefs, messages to parents, then messages back."""

    def __init__(self, solver: GraphSolver) -> None:
        tree, domain = solver.engine.skeleton.tree, solver.domain
        self.domain, self.tree = domain, CliqueTree(tree, domain)
        self.scopes = [*map(sorted, tree.cliques), *2 * tree.separators]
        self.places = starts(solver, self.scopes)
        self.messages: dict[tuple[int, int], int] = {}
        """The number of each message's table, by sender and receiver."""
        for child, parent in self.tree.edges:
            self.messages[child, parent] = len(tree.cliques) + child
            self.messages[parent, child] = 2 * len(tree.cliques) + child


class _Beliefs(Sequence[Table]):
    """A table for each clique, which is made when it is read."""

    def __init__(self, layout: _Layout, table: Callable[[int], Table]) -> None:
        self._cliques, self._table = range(len(layout.tree.cliques)), table

    def __getitem__(self, index: Any) -> Any:
        chosen = self._cliques[index]
        return self._table(chosen) if isinstance(chosen, int) else list(map(self._table, chosen))

    def __len__(self) -> int:
        return len(self._cliques)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class _Messages(Mapping[tuple[int, int], Table]):
    """A table for each (sender, receiver), which is made when it is read."""

    def __init__(self, layout: _Layout, table: Callable[[int], Table]) -> None:
        self._numbers, self._table = layout.messages, table

    def __getitem__(self, edge: tuple[int, int]) -> Table:
        return self._table(self._numbers[edge])

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return repr(dict(self))


class Calibration(Displayed):
    """A calibrated clique tree. Messages are keyed by (sender, receiver) positions in `cliques`.

    The `log_` tables are the textbook's unscaled ones, as logarithms. The others sum to one.

    >>> from jtree.testing import garden
    >>> garden().calibrate().cliques
    (('rain', 'hose', 'wet'),)
    """

    def __init__(self, layout: _Layout, logs: Any, log_partition: float) -> None:
        self._layout, self._logs = layout, logs
        self.cliques = layout.tree.cliques
        self.log_partition = log_partition

    @property
    def beliefs(self) -> Sequence[Table]:
        return _Beliefs(self._layout, self._normalised)

    @property
    def messages(self) -> Mapping[tuple[int, int], Table]:
        return _Messages(self._layout, self._normalised)

    @property
    def log_beliefs(self) -> Sequence[Table]:
        return _Beliefs(self._layout, self._unscaled)

    @property
    def log_messages(self) -> Mapping[tuple[int, int], Table]:
        return _Messages(self._layout, self._unscaled)

    def _unscaled(self, number: int) -> Table:
        layout = self._layout
        logs = self._logs[layout.places[number] : layout.places[number + 1]]
        return Table.over(layout.domain, layout.scopes[number], logs)

    @np.errstate(under="ignore")
    def _normalised(self, number: int) -> Table:
        table = self._unscaled(number)
        logs: Any = table.values
        stored: Any = logs if type(logs) is np.ndarray else logs.data
        weights = np.exp(stored - np.maximum.reduce(stored, None))
        weights /= np.add.reduce(weights, None)
        if stored is not logs:
            weights = type(logs)(
                logs.coords, weights, logs.shape, has_duplicates=False, sorted=True
            )
        table.values = weights if logs.ndim else np.ones(())
        return table

    def _sheet(self) -> Sheet:
        """Each clique's belief, then the messages that it sends."""
        sent: dict[int, list[tuple[str, Table]]] = {}
        for sender, receiver in self.messages:
            if sender < MAX_ROWS:
                message = self.messages[sender, receiver]
                sent.setdefault(sender, []).append((f"message to {receiver}", message))
        rows = []
        for clique, belief in enumerate(self.beliefs[:MAX_ROWS]):
            for role, table in [("belief", belief), *sent.get(clique, ())]:
                rows.append([str(clique), role, ", ".join(map(str, table.variables)), _some(table)])
        notes = left_out(min(len(rows), MAX_ROWS), len(self.beliefs) + len(self.messages), "tables")
        notes.append(f"log partition {self.log_partition:.6g}; the last variable varies fastest")
        return Sheet([["clique", "table", "over", "entries"]], rows[:MAX_ROWS], [0], notes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and (self.log_beliefs, self.log_messages) == (
            other.log_beliefs,
            other.log_messages,
        )

    def __repr__(self) -> str:
        return f"<Calibration: {len(self.cliques):,} cliques>"


def _some(table: Table) -> str:
    shown = dense(table.values.reshape(-1)[:_SHOWN_ENTRIES])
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
        softened = solver.encoder.encode(None)
        softened.log_weights = solver.encoder.as_likelihoods(case)
        result = solver.run(CALIBRATION, softened)
        if result.totals.item() == -np.inf:
            raise solver.impossible(case)
        return Calibration(layout, result.values[0], result.totals.item())

    @cached_property
    def _layout(self) -> _Layout:
        return _Layout(self.solver.whole)
