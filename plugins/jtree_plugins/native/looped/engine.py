"""The machine code of a loop in one algebra, with the memory that it runs in."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import isqrt
from typing import Any

import numpy as np

from jtree.plugin import Kind, Loop, LoopResult, Sequences
from jtree_plugins.native.algebra import PLAIN
from jtree_plugins.native.costs import KEPT_ENTRIES, SPAN_ENTRIES
from jtree_plugins.native.llvm import MachineCode, ir
from jtree_plugins.native.looped.assembling import compile_passes
from jtree_plugins.native.looped.driving import TIME_SLICE, address_of, run
from jtree_plugins.native.looped.slots import Constant, Role, Slot
from jtree_plugins.native.processor import range_flags
from jtree_plugins.native.weights import widen

_CACHE_LINE = 8
"""In entries."""

_SHORT_STEPS = 256
_LINES, _FIRST = np.arange(_SHORT_STEPS), np.arange(1)

_spare_memory: list[np.ndarray] = []
"""Left by earlier runs of any engine. Fresh pages can take longer to map than a run does."""

NEVER = np.zeros(1, np.int64)
"""The signal to stop, for a run that is too short to need one."""

Counts = list[tuple[int, np.ndarray | None, np.ndarray]]
"""The numbers of some factors, each with the entries that its `Constant` lists and their counts."""

_FEED_FIELDS = Role.LOG_WEIGHTS, Role.LINES, Role.WEIGHTS
"""In the order of a `Feed`."""


@cache
def load_kernels() -> tuple[Callable[..., int], dict[int, Callable[..., int]]]:
    """The kernel that drives every loop, and those that find an array of one or two axes.

    If LLVM cannot compile, it shows here, not in a run.
    """
    MachineCode(ir.Module())
    integers, floats = np.empty(0, np.int64), np.empty(0)
    widen(floats, floats)
    code = np.empty(0, TIME_SLICE), 0, 0, 0, 0
    return (
        run.machine_code(code, integers, floats, 0, integers, integers, integers, floats),
        {axes: address_of.machine_code(np.empty((0,) * axes)) for axes in (1, 2)},
    )


def _borrow(entries: int) -> np.ndarray:
    """At least so many entries, which no other thread has."""
    try:
        memory = _spare_memory.pop()
    except IndexError:
        return np.empty(entries)
    return memory if len(memory) >= entries else np.empty(entries)


class LoopEngine:
    """It holds the factors, laid out as the code reads them. Threads may share it."""

    def __init__(
        self,
        loop: Loop,
        constants: list[Constant],
        algebra: int,
        plain: frozenset[int],
        margin: float,
        span: int | None,
    ) -> None:
        """`plain` numbers the feeds whose plain weights are to be read. See `tie_margin`."""
        listed = frozenset(n for n, constant in enumerate(constants) if constant.listed is not None)
        self._passes = compile_passes(loop, algebra, listed, plain, margin)
        self._loop, self._constants = loop, constants
        (self._kernel, self._address_of), self._fixed_span = load_kernels(), span
        time_slices = self._passes.time_slices.copy()
        time_slices["scale"] = [
            sum(constants[number].scale for number, _ in time_slice.template.factors)
            for time_slice in loop.slices
        ]
        self._scratch, self._entries = self._passes.scratch_entries, self._passes.kept_entries
        flags = range_flags() if algebra == PLAIN else 0
        self._code = time_slices, self._scratch, self._entries, algebra, flags
        self._arrays = {
            place: constants[slot.number].array(slot)
            for place, slot in enumerate(self._passes.slots)
            if slot.role not in (*_FEED_FIELDS, Role.WATCH, Role.COUNTS)
        }
        self._addresses = np.zeros(len(self._passes.slots), np.int64)
        self._addresses[list(self._arrays)] = [array.ctypes.data for array in self._arrays.values()]
        slots = list(enumerate(self._passes.slots))
        self._feeds = [
            (place, slot.number, _FEED_FIELDS.index(slot.role))
            for place, slot in slots
            if slot.role in _FEED_FIELDS
        ]
        self._watches = [(place, slot.number) for place, slot in slots if slot.role is Role.WATCH]
        self._counts = [(place, slot) for place, slot in slots if slot.role is Role.COUNTS]
        self.short_steps = 0 if span else min(_SHORT_STEPS, SPAN_ENTRIES // self._entries)
        self._spare: list[tuple[np.ndarray, ...]] = []

    def run_short(self, log_weights: np.ndarray, watch: np.ndarray) -> float:
        """Fill in the one watch of one sequence, whose step t takes row t of the one feed.

        Returns the total. The arrays of an earlier run are used again, unless a thread has them.
        """
        try:
            arrays = self._spare.pop()
        except IndexError:
            memory = np.empty(self._room(self.short_steps, self.short_steps))
            arrays = self._addresses.copy(), memory, np.zeros(2, np.int64), np.zeros(1)
        addresses, memory, starts, totals = arrays
        starts[1] = steps = len(log_weights)
        for place, _, field in self._feeds:
            array = _LINES if field else log_weights
            addresses[place] = self._address_of[array.ndim](array)
        for place, _ in self._watches:
            addresses[place] = self._address_of[watch.ndim](watch)
        self._kernel(self._code, addresses, memory, steps, NEVER, starts, _FIRST, totals)
        total: float = totals.item()
        self._spare.append(arrays)
        return total

    def _room(self, length: int, span: int) -> int:
        rows = span + 2 + -(-length // span)
        return _CACHE_LINE + self._scratch + rows * self._entries

    def run(
        self, sequences: Sequences, which: np.ndarray, result: LoopResult, stop: np.ndarray
    ) -> tuple[Counts, int]:
        """Fill in the totals and watches of some sequences. Returns their counts, and how many
        left the range; if any did, the counts mean nothing. Setting `stop[0]` abandons the run.
        """
        (starts, feeds), address_of = sequences, self._address_of
        addresses, tallies = self._addresses.copy(), []
        for place, number, field in self._feeds:
            array: Any = feeds[number][field]
            addresses[place] = address_of[array.ndim](array)
        for place, number in self._watches:
            array = result.watches[number]
            addresses[place] = address_of[array.ndim](array)
        for place, slot in self._counts:
            tallies.append((slot, tally := self._constants[slot.number].tally(slot)))
            addresses[place] = address_of[1](tally)
        span = length = starts.item(-1) or 1
        if length * self._entries > SPAN_ENTRIES or self._fixed_span:
            length = int((starts[1:][which] - starts[which]).max(initial=1))
            span = self._span(length)
        memory = _borrow(self._room(length, span))
        lost = self._kernel(self._code, addresses, memory, span, stop, starts, which, result.totals)
        if len(memory) <= KEPT_ENTRIES:
            _spare_memory.append(memory)
        return self._counted(tallies) if tallies else [], lost

    def _counted(self, tallies: list[tuple[Slot, np.ndarray]]) -> Counts:
        each = ((self._constants[slot.number], slot, tally) for slot, tally in tallies)
        return [(slot.number, own.listed, own.counted(slot, tally)) for own, slot, tally in each]

    def _span(self, length: int) -> int:
        if self._fixed_span:
            return min(length, self._fixed_span)
        if self._loop.kind is not Kind.TOTAL and length * self._entries <= KEPT_ENTRIES:
            return length
        return min(length, max(isqrt(length), SPAN_ENTRIES // self._entries))
