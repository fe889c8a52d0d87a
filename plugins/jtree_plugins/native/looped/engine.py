"""The machine code of a loop in one algebra, with the memory that it runs in."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import isqrt
from typing import Any

import numpy as np

from jtree.plugin import Kind, Loop, LoopResult, Sequences
from jtree_plugins.native.algebra import LOG, PLAIN
from jtree_plugins.native.compiling import aligned
from jtree_plugins.native.llvm import MachineCode, ir
from jtree_plugins.native.looped.driving import SLICE, LoopSpace, run
from jtree_plugins.native.looped.passes import compile_passes
from jtree_plugins.native.looped.slots import Constant, Role, Slot
from jtree_plugins.native.processor import range_flags

SPAN_ENTRIES = 2**16
"""The messages of a span fit in a processor's cache."""

KEPT_ENTRIES = 2**23
"""All the messages of a sequence are kept if they are no more than this."""

Counts = list[tuple[int, np.ndarray]]
"""The numbers of some factors, each with counts for the entries of its `Constant`."""

_FEED_FIELDS = {Role.LOG_WEIGHTS: "log_weights", Role.WEIGHTS: "weights", Role.LINES: "lines"}


@cache
def load_kernel() -> Callable[..., Any]:
    """The kernel that drives every loop. If LLVM cannot compile, it shows here, not in a run."""
    MachineCode(ir.Module())
    integers, floats, rows = np.empty(0, np.int64), np.empty(0), np.empty((0, 0))
    space = LoopSpace(np.empty(0, SLICE), integers, floats, rows, rows, rows, integers, 0, 0)
    return run.machine_code(space, integers, integers, floats)


class LoopEngine:
    """It holds the factors, laid out as the code reads them. Each run has memory of its own."""

    def __init__(
        self,
        loop: Loop,
        constants: list[Constant],
        algebra: int,
        plain: frozenset[int],
        span: int | None,
    ) -> None:
        """`plain` numbers the feeds whose plain weights are to be read."""
        listed = frozenset(n for n, constant in enumerate(constants) if constant.listed is not None)
        self._passes = compile_passes(loop, algebra, listed, plain)
        self._loop, self._constants, self._algebra = loop, constants, algebra
        self._kernel, self._fixed_span = load_kernel(), span
        self._slices = self._passes.slices.copy()
        self._slices["scale"] = [
            sum(constants[number].scale for number, _ in piece.template.factors)
            for piece in loop.slices
        ]
        self._entries = self._passes.kept_entries
        self._arrays = {
            place: constants[slot.number].array(slot, bool(algebra & LOG))
            for place, slot in enumerate(self._passes.slots)
            if slot.role in (Role.TABLE, Role.VALUES, Role.STARTS, Role.POSITIONS)
        }
        self._addresses = np.zeros(len(self._passes.slots), np.int64)
        self._addresses[list(self._arrays)] = [array.ctypes.data for array in self._arrays.values()]
        self._open = [pair for pair in enumerate(self._passes.slots) if pair[0] not in self._arrays]

    def run(
        self, sequences: Sequences, which: np.ndarray, result: LoopResult, stop: np.ndarray
    ) -> Counts:
        """Fill in the totals and watches of some sequences, and return their counts.

        If any sequence left the range, the counts mean nothing. Setting `stop[0]` abandons the run.
        """
        addresses, tallies = self._addresses.copy(), dict[Slot, np.ndarray]()
        for place, slot in self._open:
            if slot.role is Role.COUNTS:
                array = tallies[slot] = self._constants[slot.number].tally(slot)
            elif slot.role is Role.WATCH:
                array = result.watches[slot.number]
            else:
                array = getattr(sequences.feeds[slot.number], _FEED_FIELDS[slot.role])
            addresses[place] = array.ctypes.data
        starts = sequences.starts
        space = self._space(
            addresses, stop, int((starts[1:][which] - starts[which]).max(initial=1))
        )
        self._kernel(space, starts, which, result.totals)
        in_logs = bool(self._algebra & LOG)
        return [
            (slot.number, self._constants[slot.number].counted(slot, tally, in_logs))
            for slot, tally in tallies.items()
        ]

    def _space(self, addresses: np.ndarray, stop: np.ndarray, length: int) -> LoopSpace:
        span, scratch, width = (
            self._span(length),
            self._passes.scratch_entries,
            self._entries,
        )
        spans = -(-length // span)
        memory = aligned(scratch + (span + 1 + spans + 2) * width)
        rows = memory[scratch:].reshape(-1, width)
        return LoopSpace(
            self._slices,
            addresses,
            scratch=memory[:scratch],
            messages=rows[: span + 1],
            checkpoints=rows[span + 1 : -2],
            complements=rows[-2:],
            stop=stop,
            algebra=self._algebra,
            flags=range_flags() if self._algebra == PLAIN else 0,
        )

    def _span(self, length: int) -> int:
        if self._fixed_span:
            return min(length, self._fixed_span)
        if self._loop.kind is not Kind.TOTAL and length * self._entries <= KEPT_ENTRIES:
            return length
        return min(length, max(isqrt(length), SPAN_ENTRIES // self._entries))
