"""When a circuit is worth building, and the memory that runs it."""

from __future__ import annotations

import numpy as np

from jtree.plugin import Program
from jtree_plugins.native.algebra import LOG
from jtree_plugins.native.circuit.building import Circuit, build
from jtree_plugins.native.circuit.support import supported
from jtree_plugins.native.circuit.sweeping import CircuitSpace, run
from jtree_plugins.native.code import EMPTY_BATCH, Batch, Code, Constants
from jtree_plugins.native.compiling import aligned, direct
from jtree_plugins.native.costs import LANES_SPEEDUP, LOG_SUM_SLOWDOWN, NODE_NS, PRODUCT_NS
from jtree_plugins.native.llvm import LANES

_MAX_COLLECT_PRODUCTS = 150_000
"""A circuit with more products than this, and a few for each step, would leave the cache."""

_DRAFT_PER_COLLECT = 6
"""The products that may be listed in all, for each of collect's. Many are dropped afterwards."""

_PRODUCTS_PER_STEP = 200
"""A circuit runs about this many products in the time that planning one tiled step takes."""

_BUILD_BYTES_PER_PRODUCT = 56
_MAX_LANE_BYTES = 2**24


def _budget(program: Program, code: Code, has_zeros: bool, forced: bool) -> int:
    """The most products of the collect pass that are worth listing; 0 if a circuit cannot serve."""
    ops, outs = code.steps["op"], code.steps["out"]
    body = len(ops) - program.choices
    # Tracing needs every reduction undone by one choice, after all the other steps.
    if program.fixed or ops[:body].any() or (program.choices and outs[body - 1] != program.total):
        return 0
    steps = int(outs[:body].searchsorted(program.total, "right"))
    products, cheap = sum(program.products[:steps]), _PRODUCTS_PER_STEP * (steps + 1)
    if forced:
        return products + 1
    most = min(cheap + has_zeros * products // 3, _MAX_COLLECT_PRODUCTS + cheap // 4)
    return most if has_zeros or products <= most else 0


class CircuitEngine:
    """A circuit with its constants. Each concurrent run borrows a space of its own."""

    def __init__(
        self,
        code: Code,
        circuit: Circuit,
        constants: Constants,
        algebra: int,
        flags: int,
        spare_bytes: float,
    ) -> None:
        """`constants` holds the stored values only."""
        self._code, self._circuit, self._constants = code, circuit, constants
        self._algebra, self._flags = algebra, flags
        self._idle: dict[int, list[CircuitSpace]] = {1: [self._new_space(1)], LANES: []}
        self._kernel = direct(run, code, circuit, self._idle[1][0], EMPTY_BATCH)
        nodes, products = len(circuit.first_product), len(circuit.products)
        self.plain_nanoseconds = PRODUCT_NS * products + NODE_NS * nodes
        self.nanoseconds = self.plain_nanoseconds * (LOG_SUM_SLOWDOWN if algebra == LOG else 1)
        """The time for one row alone."""
        self._lanes = LANES if 8 * LANES * nodes <= min(_MAX_LANE_BYTES, spare_bytes) else 1

    @classmethod
    def attempt(
        cls,
        program: Program,
        code: Code,
        constants: Constants,
        algebra: int,
        flags: int,
        spare_bytes: float,
        forced: bool,
    ) -> CircuitEngine | None:
        """The engine, if the circuit is worth having, or is `forced` and fits in memory."""
        stored = np.flatnonzero(constants.values > (-np.inf if algebra & LOG else 0))
        has_zeros = len(stored) < len(constants.values)
        collect = _budget(program, code, has_zeros, forced)
        if collect and has_zeros and program.normalise:
            stored = supported(code, stored)
        most = int(min(_DRAFT_PER_COLLECT * collect, spare_bytes // _BUILD_BYTES_PER_PRODUCT))
        if not most or (circuit := build(code, stored, min(collect, most), most)) is None:
            return None
        kept = constants._replace(values=constants.values[stored])
        return cls(code, circuit, kept, algebra, flags, spare_bytes)

    def nanoseconds_per_row(self, rows: int) -> float:
        return self.nanoseconds / (LANES_SPEEDUP if rows >= LANES == self._lanes else 1)

    def run(self, batch: Batch) -> None:
        lanes = self._lanes if len(batch.states) > 2 else 1
        idle = self._idle[lanes]
        try:
            space = idle.pop()
        except IndexError:
            space = self._new_space(lanes)
        self._kernel(self._code, self._circuit, space, batch)
        idle.append(space)

    def _new_space(self, lanes: int) -> CircuitSpace:
        code, circuit, (values, scales, margin) = self._code, self._circuit, self._constants
        nodes = aligned((len(circuit.first_product) - 1) * lanes)
        by_lane = nodes.reshape(-1, lanes)
        by_lane[: len(values)] = values[:, None]
        one, zero = (0, -np.inf) if self._algebra & LOG else (1, 0)
        by_lane[circuit.first_node[code.one]], by_lane[-1] = one, zero
        all_scales = np.zeros((lanes, code.first_output))
        all_scales[:, : len(scales)] = scales
        return CircuitSpace(
            nodes,
            all_scales,
            shifts=np.zeros_like(all_scales),
            rescaled=code.steps["out"][code.steps["rescale"] > 0],
            taken=np.zeros(code.first_output, np.int64),
            options=np.empty(np.diff(circuit.first_product).max()),
            algebra=self._algebra,
            flags=self._flags,
            tie_margin=margin,
        )
