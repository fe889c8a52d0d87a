"""The beliefs of rows with gaps: on a clique tree, or by enumeration where that is quicker."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from jtree.data.encoding import Findings
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.jit import load_numba
from jtree.learn import costs
from jtree.learn.fitting.enumeration import Enumeration
from jtree.learn.fitting.layout import Solvers, TableLayout
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE
from jtree.runtime.solvers.solver import FACTOR_BELIEFS
from jtree.structure import build_tree, find_order


def may_enumerate(options: Options, logs: np.ndarray) -> bool:
    """A backend that the user names does all the work. So does one that checks huge weights."""
    return options.backend == "auto" and not np.abs(logs[logs > -np.inf]).max(initial=0) > HUGE


class RowsWithGaps:
    """Distinct rows, with the tables that they need inference for."""

    def __init__(
        self, layout: TableLayout, findings: Findings, weights: np.ndarray, options: Options
    ) -> None:
        self._layout, self._findings, self._weights = layout, findings, weights
        self._options, self._solvers = options, Solvers(layout, options)
        self._rows_asked = 0

    @np.errstate(all="ignore")
    def infer(self, part: tuple[np.ndarray, int, int]) -> tuple[np.ndarray, np.ndarray]:
        """At some log weights, each row's in a range, and the weighted sum of their beliefs."""
        logs, first, stop = part
        totals, entries = np.full(stop - first, np.nan), np.zeros(len(logs))
        findings, weights = self._findings[first:stop], self._weights[first:stop]
        self._rows_asked += len(totals)
        if enumeration := self._enumeration_at(logs):
            step = self._block(findings.width)
            for rows in (slice(start, start + step) for start in range(0, len(totals), step)):
                states = findings[rows].states()
                totals[rows] = enumeration.add_counts(logs, states, weights[rows], entries)
            if np.isnan(totals).all():  # The same rows would be left out every time.
                self._enumeration = None
        if len(left := np.flatnonzero(np.isnan(totals))):
            solver, step = self._solvers.at(logs), self._block(len(logs) + findings.width)
            for some in np.split(left, range(step, len(left), step)):
                result = solver.run(FACTOR_BELIEFS, Cases(findings[some].states()))
                totals[some] = result.totals
                entries += np.einsum("r,re->e", weights[some], result.values)
        return totals, entries

    def _block(self, entries: int) -> int:
        return self._options.forced.block_rows or max(8, costs.BLOCK_ENTRIES // entries)

    def _enumeration_at(self, logs: np.ndarray) -> Enumeration | None:
        if not may_enumerate(self._options, logs):
            return None
        if self._rows_asked * self._entries_per_row < costs.STARTING_ENUMERATION_ENTRIES:
            return None
        return self._enumeration

    @cached_property
    def _entries_per_row(self) -> float:
        """Of a greedy tree, and of the beliefs that it gives."""
        sizes, scopes = self._layout.sizes, self._layout.scopes
        try:
            tree = build_tree(sizes, scopes, find_order(sizes, scopes, effort=0))
        except TooLargeError:
            return np.inf
        return tree.table_entries + self._layout.entries

    @cached_property
    def _enumeration(self) -> Enumeration | None:
        """Of the rows that it counts sooner than the tree would."""
        try:
            load_numba()
        except ImportError:
            return None
        reading = costs.ENTRIES_PER_LINK * sum(map(len, self._layout.scopes))
        most = costs.MOST_ENUMERATED_TERMS * costs.ENTRIES_PER_TERM
        terms = int(min(self._entries_per_row - reading, most)) // costs.ENTRIES_PER_TERM
        return Enumeration.of(self._layout, terms) if terms > 0 else None
