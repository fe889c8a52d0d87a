"""Expected counts: how often each table entry is used, given the cases."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jtree.data.encoding import Findings
from jtree.learn import costs
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.gaps import RowsWithGaps
from jtree.learn.fitting.layout import TableLayout
from jtree.runtime.engine import Engine
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.solvers.whole import WholeTree
from jtree.runtime.workers import capacity, spread


class Counts(NamedTuple):
    log_weight: float
    """The weighted sum of the cases' log weights. If it is -inf, `entries` mean nothing."""
    entries: np.ndarray
    posteriors: Any = None
    """Of an HMM's states at each step, to which an emission that is no table is fitted."""


class CaseCounter:
    """Counts once what is observed, and infers the rest at any log weights."""

    def __init__(self, layout: TableLayout, cases: TrainingCases, options: Options) -> None:
        self._layout, self._cases, self._executor = layout, cases, options.executor
        self._complete = {v for v, codes in cases.columns.items() if codes.min() >= 0}
        self._open = [i for i, s in enumerate(layout.scopes) if not self._complete.issuperset(s)]
        self._open_entries = layout.mask(self._open)
        self._has_gap = np.zeros(len(cases.weights), bool)
        for variable in {v for i in self._open for v in layout.scopes[i]} - self._complete:
            self._has_gap |= cases.columns.get(variable, -1) < 0

        self._observed = np.zeros(layout.entries)
        for table, rows, places in self._observations():
            counts = self._observed[layout.spans[table]]
            counts += np.bincount(places, cases.weights[rows], len(counts))
        self._seen = np.flatnonzero(self._observed)
        self.is_complete = not self._open
        """Whether the counts are the same at any log weights."""
        if self._open:
            self._prepare(for_workers(options))

    def entries_left(self, most: float) -> np.ndarray:
        """What each row's findings leave of a greedy tree; infinite if that has over `most`."""
        entries = np.where(self._has_gap, np.inf, 0)
        if self._open and (engine := Engine(self._graph, Options(effort=0))).order_within(most):
            left = np.concatenate(
                [*map(WholeTree(engine, most).entries_left, blocks(self._findings))]
            )
            entries[self._has_gap] = left[self._positions]
        return entries

    def _observations(self) -> Iterator[tuple[int, np.ndarray | slice, np.ndarray]]:
        """For each table, the rows that are counted directly, and the entry that each uses."""
        whole, open_tables = np.flatnonzero(~self._has_gap), set(self._open)
        for table, scope in enumerate(self._layout.scopes):
            rows = whole if table in open_tables else slice(None)
            places = np.zeros(len(self._has_gap[rows]), np.intp)
            for variable in scope if len(places) else ():
                places *= self._layout.sizes[variable]
                places += self._cases.columns[variable][rows]
            yield table, rows, places

    def _prepare(self, options: Options) -> None:
        """Each table gets its own copy of a variable that every row observes, cutting its loops."""
        layout, columns = self._layout, self._cases.columns
        numbers: dict[tuple[int, int], int] = {}
        scopes = [
            [
                numbers.setdefault((v, table if v in self._complete else -1), len(numbers))
                for v in layout.scopes[table]
            ]
            for table in self._open
        ]
        originals = [variable for variable, _ in numbers]
        observed = [number for number, v in enumerate(originals) if v in columns]
        codes = np.array([columns[originals[number]][self._has_gap] for number in observed])
        findings = Findings(observed, codes.reshape(-1, self._has_gap.sum()), len(originals))
        findings, self._positions = findings.distinct()
        self._weights = np.bincount(self._positions, self._cases.weights[self._has_gap])
        names = [layout.names[v] for v in originals]
        tables = TableLayout([layout.sizes[v] for v in originals], scopes, names)
        self._graph, self._findings = NumberedGraph(tuple(tables.sizes), tables.scopes), findings
        self._gaps = RowsWithGaps(tables, findings, self._weights, options)

    def count(self, logs: np.ndarray) -> Counts:
        log_weight = float(self._observed[self._seen] @ logs[self._seen])
        entries = self._observed.copy()
        if self._open:
            totals, expected = self._infer(logs)
            log_weight += float(totals @ self._weights)
            entries[self._open_entries] += expected
        return Counts(log_weight, entries)

    def _infer(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return inferred(self._executor, self._gaps, len(self._weights), logs[self._open_entries])

    def log_weights(self, logs: np.ndarray) -> np.ndarray:
        """Of each row."""
        totals = np.zeros(len(self._has_gap))
        for table, rows, places in self._observations():
            totals[rows] += logs[self._layout.spans[table]][places]
        if self._open:
            totals[self._has_gap] += self._infer(logs)[0][self._positions]
        return totals


def blocks(findings: Findings) -> Iterator[np.ndarray]:
    """The states of the rows, some at a time."""
    step = max(8, costs.BLOCK_ENTRIES // findings.width)
    return (findings[first : first + step].states() for first in range(0, len(findings), step))


def for_workers(options: Options) -> Options:
    """Those of whatever runs a share of the rows. On a cluster, each share gets one thread."""
    threads = options.threads if options.executor is None else options.threads or 1
    return replace(options, executor=None, threads=threads)


def inferred(
    executor: Any, rows: Any, count: int, logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`rows.infer` on all `count` of them, with a share for each thread of any cluster."""
    threads = 1 if executor is None else capacity(executor)[0]
    cuts = np.linspace(0, count, min(count, threads) + 1).astype(int).tolist()
    parts = [(logs, start, stop) for start, stop in pairwise(cuts)]
    totals, entries = zip(*spread(executor, type(rows).infer, rows, parts), strict=True)
    return np.concatenate(totals), np.sum(entries, axis=0)
