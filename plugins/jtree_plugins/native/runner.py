"""Choosing an engine for each run, and starting again in logarithms when the range is left."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf

import numpy as np

from jtree import Factor
from jtree.floats import flushing, standard_arithmetic
from jtree.plugin import Cases, Program, Resources, Result, Semiring
from jtree_plugins.native.algebra import LOG, LOG_MAX, PLAIN
from jtree_plugins.native.circuit.engine import CircuitEngine
from jtree_plugins.native.code import (
    NO_GAPS,
    NO_ROWS,
    NO_STATES,
    Batch,
    Constants,
    constants,
    encode,
)
from jtree_plugins.native.costs import (
    ANSWER_NS,
    NEEDED_STEP_NS,
    PLANNED_STEP_NS,
    ROW_BLOCK_NS,
    WORTH_THREADS_NS,
)
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.processor import range_flags
from jtree_plugins.native.strategy import Strategy
from jtree_plugins.native.threads import share
from jtree_plugins.native.tiled.engine import TiledEngine

_new = tuple.__new__
"""Makes a named tuple in a third of the time, which a query of microseconds notices."""


class NativeRunner:
    """Sums run on plain weights, and rows that leave their range run again on logarithms."""

    def __init__(
        self,
        program: Program,
        semiring: Semiring,
        factors: Sequence[Factor],
        resources: Resources,
        strategy: Strategy,
    ) -> None:
        self._program, self._factors, self._resources = program, factors, resources
        self._code, self._strategy = encode(program), strategy
        self._widths = np.diff(self._code.starts[self._code.first_output :]).tolist()
        self._outputs, self._width = np.arange(len(self._widths)), sum(self._widths)
        self._variables, starts = len(program.sizes), self._code.starts
        self._input_entries = int(starts[program.one] - starts[program.inputs.start])
        if semiring.reduction == "max":
            first = self._engines(LOG_MAX, 0)
        else:
            first = (
                self._engines(PLAIN, range_flags()) if strategy.plain and range_flags() else None
            )
        self._first = first or self._logarithmic
        self._run_row = self._first.quick.run if self._first.quick else self._first.run_row

    @cached_property
    def _logarithmic(self) -> _Engines:
        engines = self._engines(LOG, 0)
        assert engines is not None
        return engines

    def _engines(self, algebra: int, flags: int) -> _Engines | None:
        values = constants(self._code, self._factors, algebra, flags)
        return values and _Engines(
            self._program, values, algebra, flags, self._resources, self._strategy
        )

    def run(self, cases: Cases) -> Result:
        if flushing():
            return standard_arithmetic()(self.run)(cases)
        states, weights = np.ascontiguousarray(cases.states, np.int32), NO_ROWS
        rows, variables = states.shape
        wanted, width = self._outputs, self._width
        if cases.wanted is not None:
            wanted = np.ascontiguousarray(cases.wanted, np.int64)
            width = 0
            for output in wanted.tolist():
                width += self._widths[output]
        if cases.log_weights is not None:
            weights = _shaped(cases.log_weights, rows, self._input_entries)
        if variables != self._variables:
            raise ValueError(f"states need {self._variables} columns, not {variables}")
        totals, values = np.empty(rows), np.empty((rows, width))
        result = Result(totals, values)
        draws, chosen, gaps = NO_ROWS, NO_STATES, NO_GAPS
        if cases.draws is not None:
            draws = _shaped(cases.draws, len(cases.draws), self._program.choices)
            result.states = chosen = np.zeros((rows, len(draws), variables), np.int32)
            result.gaps = gaps = np.empty((rows, *draws.shape))
        batch = _new(Batch, (states, weights, wanted, draws, totals, values, chosen, gaps))
        if rows == 1:
            self._run_row(batch)
            total = totals.item()
        else:
            self._first.run_rows(batch)
            total = totals.sum()
        if total != total:
            self._run_again(batch)
        return result

    def _run_again(self, batch: Batch) -> None:
        self._first.release()
        lost = np.flatnonzero(np.isnan(batch.totals))
        again = batch.rows(lost)
        (self._logarithmic.run_rows if len(lost) > 1 else self._logarithmic.run_row)(again)
        self._logarithmic.release()
        for name in ("totals", "values", "chosen", "gaps"):
            if len(answers := getattr(again, name)):
                getattr(batch, name)[lost] = answers


def _shaped(array: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Kernels check no bounds, so they get exactly the array that they expect."""
    if array.shape != (rows, columns):
        raise ValueError(f"expected an array of shape {rows, columns}, not {array.shape}")
    return np.ascontiguousarray(array, np.float64)


class _Engines:
    """Both engines in one algebra. Which runs depends on the cases alone, never on the past."""

    def __init__(
        self,
        program: Program,
        values: Constants,
        algebra: int,
        flags: int,
        resources: Resources,
        strategy: Strategy,
    ) -> None:
        self._given = program, encode(program), values, algebra, flags
        self._threads, self._spare_bytes = resources
        self._steps, forced = len(program.steps), strategy.engine == "circuit"
        self._planning = PLANNED_STEP_NS * self._steps
        self._circuit = circuit = (
            None
            if strategy.engine == "tiled"
            else CircuitEngine.attempt(*self._given, resources.spare_bytes, forced)
        )
        is_quick = circuit and (forced or circuit.plain_nanoseconds < self._planning)
        self.quick = circuit if is_quick else None
        """The circuit, if it takes less time than planning alone would. It then runs every case."""
        if not is_quick:  # Any failure to compile must show now, when another backend can step in.
            self._tiled = TiledEngine(*self._given)

    @cached_property
    def _tiled(self) -> TiledEngine:
        return TiledEngine(*self._given)

    def release(self) -> None:
        """Free the tiled engine's tables, unless there is room for those of two algebras."""
        if "_tiled" in vars(self) and self._tiled.space_bytes > self._spare_bytes:
            vars(self).pop("_tiled", None)

    def run_row(self, batch: Batch) -> None:
        circuit = self._circuit
        if circuit is None:
            self._tiled.run(batch, self._threads)
        elif circuit.nanoseconds < self._least_tiled(batch) or self._tiled.run(
            batch, self._threads, ceiling=circuit.nanoseconds
        ):
            circuit.run(batch)

    def _least_tiled(self, batch: Batch) -> float:
        """The least time that the tiled engine could take. One output may need very few steps."""
        if self.quick:
            return inf
        return self._planning if len(batch.wanted) < 2 else NEEDED_STEP_NS * self._steps

    def run_rows(self, batch: Batch) -> None:
        """Give blocks of rows to threads; or, if tables are large, all threads to each row."""
        rows, threads, circuit = len(batch.states), self._threads, self._circuit
        each = circuit.nanoseconds_per_row(rows) if circuit else inf
        engine: CircuitEngine | TiledEngine | None = circuit
        if rows and each >= self._least_tiled(batch):
            probes = [batch.rows(slice(row, row + 1)) for row in {0, rows // 2, rows - 1}]
            tiled = self._planning + np.mean([self._tiled.run(p, ceiling=0.0) for p in probes])
            if tiled < each:
                engine, each = self._tiled, float(tiled)
        if engine is None or not rows:
            return
        each += ANSWER_NS * (batch.values.size + batch.chosen.size) / rows
        if isinstance(engine, TiledEngine) and (
            each > ROW_BLOCK_NS or (threads - 1) * engine.space_bytes > self._spare_bytes
        ):
            for row in range(rows):
                engine.run(batch.rows(slice(row, row + 1)), threads)
        elif rows * each < WORTH_THREADS_NS:
            engine.run(batch)
        else:
            _share_rows(engine, batch, threads, each)


def _share_rows(
    engine: CircuitEngine | TiledEngine, batch: Batch, threads: int, nanoseconds_per_row: float
) -> None:
    rows = len(batch.states)
    block = min(int(ROW_BLOCK_NS / nanoseconds_per_row) + 1, -(-rows // threads))
    block += -block % LANES if block > LANES else 0

    def answer(number: int) -> None:
        engine.run(batch.rows(slice(number * block, (number + 1) * block)))

    share(answer, -(-rows // block), threads, rows * nanoseconds_per_row)
