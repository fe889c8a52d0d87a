"""When a circuit is worth building, and the memory that runs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from jtree.plugin import Program
from jtree_plugins.native.algebra import LOG, WIDE
from jtree_plugins.native.circuit.building import Circuit, build
from jtree_plugins.native.circuit.sums import ROWS, sweep_functions
from jtree_plugins.native.circuit.sweeping import CircuitSpace, run
from jtree_plugins.native.code import EMPTY_BATCH, Batch, Code, encode
from jtree_plugins.native.compiling import aligned, direct
from jtree_plugins.native.constants import Constants
from jtree_plugins.native.copying import shallow_copy
from jtree_plugins.native.costs import LANES_SPEEDUP, NODE_NS, PRODUCT_NS, WIDE_SLOWDOWN
from jtree_plugins.native.support import supported
from jtree_plugins.native.weights import widen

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
    is_traceable = not program.choices or outs[body - 1] == program.total
    if program.fixed or np.count_nonzero(ops[:body]) or not is_traceable:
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
        self, code: Code, circuit: Circuit, stored: np.ndarray, constants: Constants, spare: float
    ) -> None:
        """`stored` gives the constants that are the first nodes, and `spare` is in bytes."""
        self._code, self._circuit, self._stored, self._constants = code, circuit, stored, constants
        self._planes = 2 if constants.algebra & WIDE else 1
        space = self._new_space(1)
        self._idle: dict[int, list[tuple[CircuitSpace, Constants | None]]]
        self._idle = {1: [(space, None)], ROWS: []}
        """By number of lanes: spaces, each with the constants that it holds."""
        self._kernel = direct(run, code, circuit, space, EMPTY_BATCH)
        nodes, products = len(circuit.first_product), len(circuit.products)
        self.plain_nanoseconds = PRODUCT_NS * products + NODE_NS * nodes
        self.nanoseconds = self.plain_nanoseconds * (WIDE_SLOWDOWN if self._planes > 1 else 1)
        """The time for one row alone."""
        self._lanes = ROWS if 8 * ROWS * self._planes * nodes <= min(_MAX_LANE_BYTES, spare) else 1

    @classmethod
    def attempt(
        cls,
        program: Program,
        constants: Constants,
        stored: np.ndarray,
        spare_bytes: float,
        forced: bool,
    ) -> CircuitEngine | None:
        """The engine, if the circuit is worth having, or is `forced` and fits in memory.

        `stored` gives the positions of the constants that may be non-zero.
        """
        code = encode(program)
        has_zeros = len(stored) < len(constants.values)
        collect = _budget(program, code, has_zeros, forced)
        if collect and has_zeros and program.normalise:
            stored = supported(code, stored)
        most = int(min(_DRAFT_PER_COLLECT * collect, spare_bytes // _BUILD_BYTES_PER_PRODUCT))
        if not most or (circuit := build(code, stored, min(collect, most), most)) is None:
            return None
        return cls(code, circuit, stored, constants, spare_bytes)

    def with_constants(self, constants: Constants) -> CircuitEngine:
        twin = shallow_copy(self)
        twin._constants = constants
        return twin

    def nanoseconds_per_row(self, rows: int) -> float:
        return self.nanoseconds / (LANES_SPEEDUP if rows >= ROWS == self._lanes else 1)

    def run(self, batch: Batch) -> None:
        lanes = self._lanes if len(batch.states) > 2 else 1
        idle = self._idle[lanes]
        try:
            space, held = idle.pop()
        except IndexError:
            space, held = self._new_space(lanes), None
        if held is not self._constants:
            space = self._filled(space)
        self._kernel(self._code, self._circuit, space, batch)
        idle.append((space, self._constants))

    def bound(self, batch: Batch) -> Callable[[], object]:
        """A call that runs this one row, in a space of its own."""
        return partial(
            self._kernel, self._code, self._circuit, self._filled(self._new_space(1)), batch
        )

    def _new_space(self, lanes: int) -> CircuitSpace:
        code, circuit, constants = self._code, self._circuit, self._constants
        entries, is_wide = (len(circuit.first_product) - 1) * lanes, self._planes > 1
        nodes = aligned(self._planes * entries)
        planes = nodes.reshape(self._planes, -1, lanes)
        one, zero = (0, -np.inf) if constants.algebra & LOG else (1, 0)
        planes[-1, circuit.first_node[code.one]], planes[-1, -1] = one, zero
        if is_wide:
            planes[0, circuit.first_node[code.one]] = planes[0, -1] = 1
        options = int((circuit.first_product[1:] - circuit.first_product[:-1]).max())
        return CircuitSpace(
            nodes,
            plane=is_wide * entries,
            sweep=sweep_functions()[constants.algebra, lanes],
            scales=np.zeros((lanes, code.first_output)),
            shifts=np.zeros((lanes, code.first_output)),
            rescaled=code.steps["out"][(code.steps["rescale"] > 0) & (not is_wide)],
            taken=np.zeros(code.first_output, np.int64),
            options=np.empty(options),
            exponents=np.empty(is_wide * max(options, len(circuit.results))),
            algebra=constants.algebra,
            flags=constants.flags,
            tie_margin=constants.tie_margin,
        )

    def _filled(self, space: CircuitSpace) -> CircuitSpace:
        """The space, with this engine's constants in it."""
        constants, lanes = self._constants, len(space.scales)
        count = len(self._stored) * lanes
        stored = constants.values[self._stored]
        space.nodes[:count] = stored.repeat(lanes) if lanes > 1 else stored
        if space.plane:
            widen(space.nodes[:count], space.nodes[space.plane :])
        space.scales[:, : len(constants.scales)] = constants.scales
        same = space.tie_margin == constants.tie_margin
        return space if same else space._replace(tie_margin=constants.tie_margin)
