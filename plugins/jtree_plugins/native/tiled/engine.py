"""The tiled engine as Python sees it: its memory, and its threads."""

from __future__ import annotations

import sys
from math import inf
from typing import cast

import numpy as np

from jtree.plugin import Program, Resources
from jtree_plugins.native.algebra import LOG, WIDE
from jtree_plugins.native.code import EMPTY_BATCH, Batch
from jtree_plugins.native.compiling import aligned, direct
from jtree_plugins.native.constants import Constants
from jtree_plugins.native.copying import shallow_copy
from jtree_plugins.native.costs import LEAST_SHAREABLE, WORTH_THREADS_NS
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.support import NO_SUPPORT
from jtree_plugins.native.threads import together
from jtree_plugins.native.tiled.binding import store_constants
from jtree_plugins.native.tiled.contracting import JOB, Worker
from jtree_plugins.native.tiled.layout import lay_out
from jtree_plugins.native.tiled.loops import LOOP, MAX_LOOPS
from jtree_plugins.native.tiled.placing import MAX_PARTIAL_ENTRIES, place
from jtree_plugins.native.tiled.running import PLAN, READ, WORK, run
from jtree_plugins.native.tiled.space import ONE, STOP, TALLY, TASKS_DONE, VIEW, TiledSpace
from jtree_plugins.native.tiled.tiles import LONG_LANES, POINT, tile_functions
from jtree_plugins.native.tiled.tiling import FEW_POINTS
from jtree_plugins.native.weights import widen

_PAGE_ENTRIES = 512
"""The two planes lie half a page out of step, so that they do not compete for the cache's sets."""


class TiledEngine:
    """A program with its constants. Each concurrent run borrows a space of its own."""

    def __init__(
        self, program: Program, constants: Constants, resources: Resources, cached: int
    ) -> None:
        """Steps on tables of `cached` entries are fused, unless that takes too much memory."""
        self._program, self._constants = program, constants
        self._threads, self._planned_bytes = resources.threads, 8 * place(program).entries
        self._planes = 1
        for least in cached, sys.maxsize:
            self._code, self._layout = lay_out(program, least)
            self._strip_entries = self._layout.entries - self._layout.first_strip
            self.plane_bytes = 8 * (self._layout.first_strip + self._threads * self._strip_entries)
            if self.fits(1, resources.spare_bytes):
                break
        self.support = NO_SUPPORT
        """It may be set before the first run."""
        # Without room for a plane of exponents, sums run on logarithms, which is slower.
        self._algebra = constants.algebra & ~(0 if self.fits(2, resources.spare_bytes) else WIDE)
        self._planes = 2 if self._algebra & WIDE else 1
        space, workers = self._new_space(), [self._new_worker(0)]
        self._idle = [(space, workers, cast("Constants | None", None))]
        """Spaces, each with the constants that it holds."""
        self._kernel = direct(
            run, self._code, self._layout, space, *workers, EMPTY_BATCH, PLAN, inf
        )

    def with_constants(self, constants: Constants) -> TiledEngine:
        twin = shallow_copy(self)
        twin._constants = constants
        return twin

    def fits(self, spaces: int, spare_bytes: float) -> bool:
        """Whether there is room for so many runs at once."""
        return spaces * self._planes * self.plane_bytes <= self._planned_bytes + spare_bytes

    def release(self) -> None:
        self._idle.clear()

    def run(self, batch: Batch, threads: int = 1, ceiling: float = inf) -> float:
        """Answer the batch, and return 0; several threads can share a batch of one row.

        If the first row would take more than `ceiling` nanoseconds, return that time instead.
        """
        try:
            space, workers, held = self._idle.pop()
        except IndexError:
            space, workers, held = self._new_space(), [self._new_worker(0)], None
        if held is not self._constants:
            space = self._filled(space, workers[0])
        given = self._code, self._layout, space
        kernel, alone = self._kernel, WORTH_THREADS_NS if len(batch.states) == 1 else inf
        nanoseconds = kernel(*given, workers[0], batch, PLAN | WORK | READ, min(alone, ceiling))
        if 0 < nanoseconds <= ceiling:
            is_shareable = space.tally["shareable"][0] >= LEAST_SHAREABLE * nanoseconds
            threads = min(threads, self._threads) if is_shareable else 1
            workers += [self._new_worker(thread) for thread in range(len(workers), threads)]
            together(
                lambda thread: kernel(*given, workers[thread], batch, WORK, inf),
                threads,
                nanoseconds,
                progress=lambda: space.counters[TASKS_DONE] / space.tally["tasks"][0],
                stop=lambda: space.counters.put(STOP, 1),
            )
            nanoseconds = kernel(*given, workers[0], batch, READ, inf)
        self._idle.append((space, workers, self._constants))
        return nanoseconds

    def _new_worker(self, thread: int) -> Worker:
        most_states = max(self._program.sizes, default=1)
        longest = max(FEW_POINTS * most_states, MAX_PARTIAL_ENTRIES // LANES)
        points, indices = np.empty(4 * longest, POINT), np.empty(MAX_LOOPS, np.int64)
        return Worker(tile_functions(), points, indices, thread * self._strip_entries, thread % 2)

    def _new_space(self) -> TiledSpace:
        program, code, layout, is_wide = self._program, self._code, self._layout, self._planes > 1
        entries = self.plane_bytes // 8
        pages = -(-entries // _PAGE_ENTRIES)
        plane = pages * _PAGE_ENTRIES + _PAGE_ENTRIES // 2 if is_wide else 0
        output = np.diff(code.starts[code.first_output :]).max(initial=0) if is_wide else 0
        tables, steps = code.first_output, len(code.steps)
        options = program.most_options
        return TiledSpace(
            memory=aligned(plane + entries + LONG_LANES),
            plane=plane,
            extents=np.empty(len(code.sizes), np.int64),
            firsts=np.empty(len(code.sizes), np.int64),
            possible=np.empty(len(code.sizes), np.int64),
            unions=np.empty(code.first_input, np.int64),
            pending=np.empty(len(code.sizes), np.int64),
            strides=np.zeros(len(layout.slots) + 1, np.int64),
            holders=np.zeros(len(code.sizes), np.int64),
            held=np.zeros(len(layout.slots) + 1, np.int64),
            views=np.zeros(tables, VIEW),
            needed=np.zeros(tables, np.bool_),
            scales=np.zeros(tables),
            shifts=np.zeros(tables),
            nest=np.empty(MAX_LOOPS, LOOP),
            loops=np.empty(len(layout.axes) + 3 * steps, LOOP),
            jobs=np.empty(3 * steps, JOB),
            tally=np.zeros(1, TALLY),
            counters=np.zeros(STOP + 1, np.int64),
            taken=np.zeros((3 * steps, 2), np.int64),
            options=np.empty(options),
            exponents=np.empty(is_wide * max(options, output)),
            support=self.support,
            constant_scales=self._constants.scales,
            algebra=self._algebra,
            flags=self._constants.flags,
            tie_margin=self._constants.tie_margin,
        )

    def _filled(self, space: TiledSpace, worker: Worker) -> TiledSpace:
        """The space, with this engine's constants in it."""
        code, layout, constants, memory = self._code, self._layout, self._constants, space.memory
        memory[ONE] = 0.0 if self._algebra & LOG else 1.0
        store_constants(code, layout, constants.values, memory, space.nest, worker.indices)
        if space.plane:
            widen(memory[: layout.places[0] or 1], memory[space.plane :])
        return space._replace(
            support=self.support, constant_scales=constants.scales, tie_margin=constants.tie_margin
        )
