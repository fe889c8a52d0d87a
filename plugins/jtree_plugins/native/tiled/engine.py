"""The tiled engine as Python sees it: its memory, and its threads."""

from __future__ import annotations

from math import inf

import numpy as np

from jtree.plugin import Program
from jtree_plugins.native.algebra import LOG
from jtree_plugins.native.code import EMPTY_BATCH, Batch, Code, Constants
from jtree_plugins.native.compiling import aligned, direct
from jtree_plugins.native.costs import WORTH_THREADS_NS
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.threads import together
from jtree_plugins.native.tiled.binding import store_constants
from jtree_plugins.native.tiled.contracting import JOB, POINT, Tile
from jtree_plugins.native.tiled.layout import lay_out
from jtree_plugins.native.tiled.loops import LOOP, MAX_LOOPS
from jtree_plugins.native.tiled.placing import MAX_PARTIAL_ENTRIES
from jtree_plugins.native.tiled.planning import FEW_POINTS
from jtree_plugins.native.tiled.running import PLAN, READ, WORK, run
from jtree_plugins.native.tiled.space import ONE, STOP, TALLY, TASKS_DONE, VIEW, TiledSpace

_LEAST_SHAREABLE = 0.25
"""With less of its time in large jobs, a plan loses more by moving tables between cores."""


class TiledEngine:
    """A program with its constants. Each concurrent run borrows a space of its own."""

    def __init__(
        self, program: Program, code: Code, constants: Constants, algebra: int, flags: int
    ) -> None:
        self._program, self._code, self._constants = program, code, constants
        self._algebra, self._flags = algebra, flags
        self._layout = lay_out(program, code)
        space, tiles = self._new_space()
        self._idle = [(space, tiles)]
        self._kernel = direct(run, code, self._layout, space, tiles[0], EMPTY_BATCH, PLAN, inf)
        self.space_bytes = 8 * self._layout.entries

    def run(self, batch: Batch, threads: int = 1, ceiling: float = inf) -> float:
        """Answer the batch, and return 0; several threads can share a batch of one row.

        If the first row would take more than `ceiling` nanoseconds, return that time instead.
        """
        try:
            space, tiles = self._idle.pop()
        except IndexError:
            space, tiles = self._new_space()
        given = self._code, self._layout, space
        kernel, alone = self._kernel, WORTH_THREADS_NS if len(batch.states) == 1 else inf
        nanoseconds = kernel(*given, tiles[0], batch, PLAN | WORK | READ, min(alone, ceiling))
        if 0 < nanoseconds <= ceiling:
            if space.tally["shareable"][0] < _LEAST_SHAREABLE * nanoseconds:
                threads = 1
            tiles += [self._new_tile(thread) for thread in range(len(tiles), threads)]
            together(
                lambda thread: kernel(*given, tiles[thread], batch, WORK, inf),
                threads,
                nanoseconds,
                progress=lambda: space.counters[TASKS_DONE] / space.tally["tasks"][0],
                stop=lambda: space.counters.put(STOP, 1),
            )
            nanoseconds = kernel(*given, tiles[0], batch, READ, inf)
        self._idle.append((space, tiles))
        return nanoseconds

    def _new_tile(self, thread: int) -> Tile:
        points = max(FEW_POINTS * max(self._program.sizes, default=1), MAX_PARTIAL_ENTRIES // LANES)
        rows, terms = np.empty(points, POINT), np.empty(points, POINT)
        return Tile(rows, terms, np.empty(MAX_LOOPS, np.int64), side=thread % 2)

    def _new_space(self) -> tuple[TiledSpace, list[Tile]]:
        program, code, layout, tile = self._program, self._code, self._layout, self._new_tile(0)
        tables, steps = code.first_output, len(code.steps)
        choices = [step for step in program.steps if step.is_choice] if program.choices else []
        options = max((program.size(program.reduced(step)) for step in choices), default=0)
        space = TiledSpace(
            memory=aligned(layout.entries),
            extents=np.empty(len(code.sizes), np.int64),
            pending=np.empty(len(code.sizes), np.int64),
            strides=np.zeros(len(layout.slots) + 1, np.int64),
            holders=np.zeros(len(code.sizes), np.int64),
            held=np.zeros(len(layout.slots) + 1, np.int32),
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
            constant_scales=self._constants.scales,
            algebra=self._algebra,
            flags=self._flags,
            tie_margin=self._constants.tie_margin,
        )
        space.memory[ONE] = 0.0 if self._algebra & LOG else 1.0
        store_constants(
            code, layout, self._constants.values, space.memory, space.nest, tile.indices
        )
        return space, [tile]
