"""Calibration: the belief of every clique, and the messages both ways on every edge."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from jtree.arrays import dense
from jtree.display import Displayed, Sheet, probability
from jtree.display.tables import MAX_ROWS, left_out
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.program import Goal, Kind
from jtree.query.base import Interventions, Queries
from jtree.query.cliques import CliqueTree
from jtree.query.posteriors import starts
from jtree.runtime.runners.normalising import normalise
from jtree.runtime.solvers.solver import GraphSolver
from jtree.table import Table

_BELIEFS, _LOG_TABLES = Goal(Kind.CALIBRATION), Goal(Kind.CALIBRATION, log=True)

_SHOWN_ENTRIES = 8

Edge = tuple[int, int]
"""The positions of a sender and a receiver among the cliques."""


class _Outputs:
    """The tables of a calibration, by number: beliefs, messages to parents, then messages back."""

    def __init__(self, solver: GraphSolver) -> None:
        tree = solver.engine.skeleton.tree
        self.domain, self.tree = solver.domain, CliqueTree(tree, solver.domain)
        self._scopes = [*map(sorted, tree.cliques), *2 * tree.separators]
        self._starts = starts(solver, self._scopes)
        self._axes: dict[int, tuple[Any, ...]] = {}
        """The variables, states and shape of each table that has been read."""
        count = len(tree.cliques)
        self.beliefs, self.messages = range(count), range(count, 3 * count)
        self.edges: dict[Edge, int] = {}
        """Each message's position among the `messages`, by sender and receiver."""
        for child, parent in self.tree.edges:
            self.edges[child, parent], self.edges[parent, child] = child, count + child

    def table(self, number: int, values: Any, first: int) -> Table:
        """One table, out of `values` that hold those from the `first` on, end to end."""
        places = self._starts
        own = values[places[number] - places[first] : places[number + 1] - places[first]]
        if axes := self._axes.get(number):
            return Table(axes[0], axes[1], own.reshape(axes[2]), self.domain.legend)
        table = Table.over(self.domain, self._scopes[number], own)
        self._axes[number] = table.variables, table.states, table.values.shape
        return table

    def normalised(self, compute_logs: Callable[[range], Any], numbers: range) -> Any:
        """Some tables end to end, each summing to one."""
        logs, places = compute_logs(numbers), np.array(self._starts[numbers[0] : numbers[-1] + 2])
        if isinstance(logs, np.ndarray):
            return normalise(logs, places - places[0])
        shares = normalise(logs.data, logs.coords[0].searchsorted(places - places[0]))
        return type(logs)(logs.coords, shares, logs.shape, has_duplicates=False, sorted=True)


class _Tables(Sequence[Table]):
    """Some outputs, which `compute` gives. The first that is read comes alone, and then all do.

    Together they are as large as the tree, and take far longer to write than to propagate.
    """

    def __init__(self, outputs: _Outputs, numbers: range, compute: Callable[[range], Any]) -> None:
        self._outputs, self._numbers, self._compute = outputs, numbers, compute
        self._held: tuple[range, Any] = range(0), None

    def __getitem__(self, index: Any) -> Any:
        number = self._numbers[index]
        if isinstance(number, range):
            return [self[each - self._numbers.start] for each in number]
        held, values = self._held
        if number not in held:
            held, values = self._hold(self._numbers if held else range(number, number + 1))
        return self._outputs.table(number, values, held.start)

    def __iter__(self) -> Iterator[Table]:
        held, values = self._hold(self._numbers)
        return map(self._outputs.table, held, repeat(values), repeat(held.start))

    def _hold(self, numbers: range) -> tuple[range, Any]:
        if (held := self._held)[0] != numbers:
            self._held = held = numbers, self._compute(numbers)
        return held

    def __len__(self) -> int:
        return len(self._numbers)

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds every table, and needs no model."""
        return vars(self) | {"_held": self._hold(self._numbers), "_compute": None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class _Messages(Mapping[Edge, Table]):
    """A table for each (sender, receiver)."""

    def __init__(self, outputs: _Outputs, compute: Callable[[range], Any]) -> None:
        self._edges, self._tables = outputs.edges, _Tables(outputs, outputs.messages, compute)

    def __getitem__(self, edge: Edge) -> Table:
        return self._tables[self._edges[edge]]

    def __iter__(self) -> Iterator[Edge]:
        return iter(self._edges)

    def __len__(self) -> int:
        return len(self._edges)

    def __repr__(self) -> str:
        return repr(dict(self))


class Calibration(Displayed):
    """A calibrated clique tree. Messages are keyed by (sender, receiver) positions in `cliques`.

    The `log_` tables are the textbook's unscaled ones, as logarithms. The others sum to one. Each
    kind of table is computed when it is first read.

    >>> from jtree.testing import garden
    >>> garden().calibrate().cliques
    (('rain', 'hose', 'wet'),)
    """

    def __init__(self, outputs: _Outputs, solver: GraphSolver, case: Cases, total: float) -> None:
        self.cliques, self.log_partition = outputs.tree.cliques, total
        beliefs, logs = partial(_run, solver, _BELIEFS, case), partial(_run_softly, solver, case)
        self.beliefs: Sequence[Table] = _Tables(outputs, outputs.beliefs, beliefs)
        self.log_beliefs: Sequence[Table] = _Tables(outputs, outputs.beliefs, logs)
        self.messages: Mapping[Edge, Table] = _Messages(outputs, partial(outputs.normalised, logs))
        self.log_messages: Mapping[Edge, Table] = _Messages(outputs, logs)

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
        solver, outputs = this.solver.whole, this._calibration_outputs
        case = solver.encoder.encode(evidence, likelihood)
        if (total := solver.log_partition(case)) == -np.inf:
            raise solver.impossible(case)
        solver.check_precision(_LOG_TABLES, case, total)
        return Calibration(outputs, solver, case, total)

    @cached_property
    def _calibration_outputs(self) -> _Outputs:
        """A calibration that is past the limits is refused here, and not when it is read."""
        outputs = _Outputs(self.solver.whole)
        self.solver.whole.engine.plan(_BELIEFS)
        return outputs


def _run(solver: GraphSolver, goal: Goal, case: Cases, numbers: range) -> Any:
    wanted = np.arange(numbers.start, numbers.stop)
    return solver.run(goal, Cases(case.states, case.log_weights, wanted)).values[0]


def _run_softly(solver: GraphSolver, case: Cases, numbers: range) -> Any:
    """As a likelihood, each finding acts in one clique only, as the textbook's messages need."""
    softened = solver.encoder.encode(None)
    softened.log_weights = solver.encoder.as_likelihoods(case)
    return _run(solver, _LOG_TABLES, softened, numbers)
