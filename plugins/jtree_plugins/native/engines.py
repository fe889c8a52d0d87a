"""The choice between the circuit and the tiled engine, and of how threads share a batch."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from jtree.plugin import Program, Resources
from jtree_plugins.native import costs
from jtree_plugins.native.circuit.building import MAX_MAP_ENTRIES
from jtree_plugins.native.circuit.engine import CircuitEngine
from jtree_plugins.native.circuit.sums import ROWS
from jtree_plugins.native.code import Batch, encode
from jtree_plugins.native.constants import Constants
from jtree_plugins.native.copying import shallow_copy
from jtree_plugins.native.overrides import Overrides
from jtree_plugins.native.support import NO_SUPPORT, find_support
from jtree_plugins.native.threads import share
from jtree_plugins.native.tiled.engine import TiledEngine

_BYTES_PER_LISTED_CONSTANT, _MOST_LISTED = 16, MAX_MAP_ENTRIES
"""Both engines gain from a list of the constants that are not zero, if there is room for one."""


class Engines:
    """The engines that may run a program in one algebra.

    All their kernels are loaded here, so that a failure shows while another backend can step in.
    """

    def __init__(
        self, program: Program, constants: Constants, resources: Resources, overrides: Overrides
    ) -> None:
        self._program, self._overrides, self._steps = program, overrides, len(program.steps)
        self.constants, (self._threads, self._spare_bytes) = constants, resources
        self._circuit: CircuitEngine | None = None
        self._tiled: TiledEngine | None = None
        self._build(constants.are_positive(), with_circuit=overrides.engine != "tiled")

    def with_constants(self, constants: Constants) -> Engines:
        """Engines for other numbers, which share what they can with these."""
        twin = shallow_copy(self)
        twin.constants = constants
        twin._circuit = self._circuit and self._circuit.with_constants(constants)
        twin._tiled = self._tiled and self._tiled.with_constants(constants)
        if len(self._zeros) and np.count_nonzero(gained := constants.are_positive(self._zeros)):
            positive = np.ones(len(constants.values), np.bool_)
            positive[self._zeros] = gained
            twin._build(positive, with_circuit=self._circuit is not None)
        return twin

    def _build(self, positive: np.ndarray, with_circuit: bool) -> None:
        """Make engines that count on the constants being zero wherever they are not `positive`."""
        program, constants, spare = self._program, self.constants, self._spare_bytes
        if _BYTES_PER_LISTED_CONSTANT * len(positive) > spare or len(positive) > _MOST_LISTED:
            self._zeros, stored = np.empty(0, np.intp), None
        else:
            self._zeros, stored = (~positive).nonzero()[0], positive.nonzero()[0]
        forced = self._overrides.engine == "circuit"
        if with_circuit and stored is not None:
            self._circuit = CircuitEngine.attempt(program, constants, stored, spare, forced)
        planning = inf if forced else costs.PLANNED_STEP_NS * self._steps
        if self._tiled or not (self._circuit and self._circuit.plain_nanoseconds < planning):
            self._tiled = self._tiled or TiledEngine(
                program, constants, Resources(self._threads, spare), self._overrides.cached_entries
            )
            if stored is not None and program.normalise:
                code = encode(program)
                self._tiled.support = find_support(code, stored) if len(self._zeros) else NO_SUPPORT

    @property
    def row_runner(self) -> Callable[[Batch], None]:
        """The shortest way to `run` for one row, which a query of microseconds notices."""
        return self._circuit.run if self._circuit and not self._tiled else self.run

    def bound(self, batch: Batch) -> Callable[[], object] | None:
        """A call that runs one row, if that is so quick that the way to it matters."""
        circuit = self._circuit
        is_quick = circuit and not self._tiled and circuit.nanoseconds < costs.BOUND_NS
        return circuit.bound(batch) if circuit and is_quick else None

    def release(self) -> None:
        """Free the tiled engine's tables, unless there is room for plain and wide ones at once."""
        if self._tiled and 2 * self._tiled.plane_bytes > self._spare_bytes:
            self._tiled.release()

    def run(self, batch: Batch) -> None:
        circuit, tiled = self._circuit, self._tiled
        if len(batch.states) != 1:
            self._run_rows(batch)
        elif circuit is None:
            assert tiled is not None
            tiled.run(batch, self._threads)
        elif (
            tiled is None
            or circuit.nanoseconds < self._least_tiled(batch)
            or tiled.run(batch, self._threads, ceiling=circuit.nanoseconds)
        ):
            circuit.run(batch)

    def _least_tiled(self, batch: Batch) -> float:
        """The least time that the tiled engine could take. One output may need very few steps."""
        each = costs.PLANNED_STEP_NS if len(batch.wanted) < 2 else costs.NEEDED_STEP_NS
        return each * self._steps

    def _run_rows(self, batch: Batch) -> None:
        """Give blocks of rows to threads; or, if tables are large, all threads to each row."""
        rows, threads, circuit, tiled = len(batch.states), self._threads, self._circuit, self._tiled
        each = circuit.nanoseconds_per_row(rows) if circuit else inf
        engine: CircuitEngine | TiledEngine | None = circuit
        if rows and tiled and each >= self._least_tiled(batch):
            probes = [batch.rows(slice(row, row + 1)) for row in {0, rows // 2, rows - 1}]
            planned = float(np.mean([tiled.run(probe, ceiling=0.0) for probe in probes]))
            if (planned := planned + costs.PLANNED_STEP_NS * self._steps) < each:
                engine, each = tiled, planned
        if engine is None or not rows:
            return
        each += costs.ANSWER_NS * (batch.values.size + batch.chosen.size) / rows
        if isinstance(engine, TiledEngine) and (
            each > costs.ROW_BLOCK_NS or not engine.fits(threads, self._spare_bytes)
        ):
            for row in range(rows):
                engine.run(batch.rows(slice(row, row + 1)), threads)
        elif rows * each < costs.WORTH_THREADS_NS:
            engine.run(batch)
        else:
            _share_rows(engine, batch, threads, each)


def _share_rows(
    engine: CircuitEngine | TiledEngine, batch: Batch, threads: int, nanoseconds_per_row: float
) -> None:
    rows = len(batch.states)
    block = min(int(costs.ROW_BLOCK_NS / nanoseconds_per_row) + 1, -(-rows // threads))
    block += -block % ROWS if block > ROWS else 0

    def answer(number: int) -> None:
        engine.run(batch.rows(slice(number * block, (number + 1) * block)))

    share(answer, -(-rows // block), threads, rows * nanoseconds_per_row)
