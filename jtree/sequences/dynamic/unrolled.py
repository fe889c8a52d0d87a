"""Sequences as ordinary graphs, for a net whose message from step to step would be huge.

That message is one table over every variable that is hidden at any step. The graph of a sequence
has only the cells that are hidden, so it is narrow if the gaps are few or the chains are apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf, prod
from typing import NamedTuple

import numpy as np

from jtree.contract import LoopResult, Result
from jtree.domain.cases import Cases
from jtree.errors import ImpossibleEvidenceError, TooLargeError
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.cache import RunnerCache
from jtree.runtime.engine import Engine
from jtree.runtime.looped import first_impossible, semiring_for
from jtree.runtime.options import Options
from jtree.sequences.dynamic.cells import Copies, HiddenCells
from jtree.sequences.dynamic.observations import Series
from jtree.sequences.dynamic.time_slices import Structure
from jtree.structure import best_tree
from jtree.structure.tree import check_ceiling


class Unrolled:
    """The graphs of some sequences. The weights are the CPTs and then the findings, end to end."""

    def __init__(
        self, kind: Kind, structure: Structure, series: Series, options: Options, per_step: float
    ) -> None:
        """Raises `TooLargeError` if a tree has more entries `per_step`, or passes a limit."""
        self._kind, self._structure, self._series = kind, structure, series
        self._options, self._cache = options, RunnerCache(options)
        self._feeds = {variable: series.feed(variable) for variable in series.pattern()[1]}
        self._limit = room = min(costs.UNROLLED_BYTES, options.max_memory or inf)
        self._kept: dict[tuple[int, int], _Graph] = {}
        """By first step and stop, while there is room. The others are made again for each run."""
        for first, stop in pairwise(series.packing.starts.tolist()):
            entries = 1 + per_step * (stop - first)
            if stop - first > 8 * costs.PROBED_STEPS:
                self._graph(kind, first, first + costs.PROBED_STEPS, entries)
            graph = self._graph(kind, first, stop, entries)
            if (room := room - graph.bytes) >= 0:
                self._kept[first, stop] = graph

    def run(self, tables: Sequence[np.ndarray], watched: Sequence[int] = ()) -> LoopResult:
        """The totals, and the answers for some variables or the counts of all the CPTs."""
        logs, totals, answers = self._logs(tables), [], []
        counts = np.zeros(len(logs) if self._kind is Kind.FACTOR_BELIEFS else 0)
        for steps in pairwise(self._series.packing.starts.tolist()):
            graph = self._kept.get(steps) or self._graph(self._kind, *steps)
            totals.append((own := graph.run(logs)).totals.item())
            answers.append([graph.watch(variable, own) for variable in watched])
            if len(counts):
                np.add.at(counts, graph.observed, 1)
                np.add.at(counts, graph.entries, own.values[0])
        watches = list(map(np.concatenate, zip(*answers, strict=True)))
        return LoopResult(np.array(totals), watches, [counts[: sum(t.size for t in tables)]])

    def impossible(self, tables: Sequence[np.ndarray]) -> ImpossibleEvidenceError:
        logs, totals = self._logs(tables), self.run(tables).totals

        def total(first: int, stop: int) -> float:
            return self._graph(Kind.TOTAL, first, stop).run(logs).totals.item()

        return first_impossible(self._series.packing.starts, totals, total)

    def _logs(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([*tables, *(f.log_weights for f in self._feeds.values())], axis=None)

    def _graph(self, kind: Kind, first: int, stop: int, entries: float = inf) -> _Graph:
        numbers, sizes = self._series.numbers[:, first:stop], np.array(self._structure.sizes)
        cells = HiddenCells(self._structure, np.where(numbers < sizes[:, None], numbers, -1))
        copies = [*self._copies(cells, first, stop)]
        hidden = [each for each in copies if each.scopes.size]
        if (size := sum(map(_bytes, hidden))) > self._limit:
            raise TooLargeError(f"it needs {size:,} bytes, and the limit is {int(self._limit):,}")
        graph = cells.graph(hidden)
        tree = best_tree(graph.sizes, graph.scopes, 0, (), entries)
        check_ceiling(tree.table_entries, entries)
        engine = Engine(graph, self._options, tree, self._cache)
        choices = engine.plan(Goal(kind), semiring_for(kind)).program.choices
        observed = _entries([each for each in copies if not each.scopes.size])
        return _Graph(kind, cells, engine, choices, _entries(hidden), observed, size)

    def _copies(self, cells: HiddenCells, first: int, stop: int) -> Iterator[Copies]:
        (sizes, families, _), series, start = self._structure, self._series, 0
        for scope, when in families:
            steps = np.arange(stop - first)[0 not in when : None if 1 in when else 1]
            lagged = [divmod(variable, len(sizes)) for variable in scope]
            yield from cells.copies([(v, steps - lag) for lag, v in lagged], 0 * steps + start)
            start += prod([sizes[v] for _, v in lagged])
        for v, (logs, lines, _) in self._feeds.items():
            is_noted = (series.numbers[v, first:stop] != sizes[v]) | (v in series.likelihoods)
            steps = np.flatnonzero(is_noted)
            yield from cells.copies([(v, steps)], start + sizes[v] * lines[first + steps])
            start += logs.size


def _entries(copies: list[Copies]) -> np.ndarray:
    each = (np.add.outer(starts, offsets) for _, starts, offsets in copies)
    return np.concatenate([np.empty(0, np.intp), *each], axis=None)


def _bytes(copies: Copies) -> int:
    each = costs.BYTES_PER_UNROLLED_TABLE + costs.BYTES_PER_INPUT * len(copies.offsets)
    return len(copies.starts) * each


class _Graph(NamedTuple):
    """That of one sequence."""

    kind: Kind
    cells: HiddenCells
    engine: Engine
    choices: int
    entries: np.ndarray
    observed: np.ndarray
    """The entries of its tables, and those of the copies that have no hidden cell."""
    bytes: int

    def run(self, logs: np.ndarray) -> Result:
        sizes = self.engine.graph.sizes
        inputs = np.append(logs[self.entries], np.zeros(sum(sizes)))
        ranks = np.zeros((1, self.choices)) if self.kind is Kind.BEST else None
        case = Cases(np.full((1, len(sizes)), -1, np.int32), inputs[None], None, ranks)
        result = self.engine.run(Goal(self.kind), case, semiring_for(self.kind))
        result.totals += logs[self.observed].sum()
        return result

    def watch(self, variable: int, result: Result) -> np.ndarray:
        if result.states is None:
            return self.cells.posteriors(variable, result.values[0])
        return self.cells.best_states(variable, result.states[0, 0])
