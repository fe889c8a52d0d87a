"""Giving each result a place in memory, which is used again after the result's last use.

This is plain Python, so that planning can count the memory without loading numba.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Sequence
from math import prod
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jtree.plugin import Op, Program

MAX_PARTIAL_ENTRIES = 2**16

_LINE = 8
"""The entries of a cache line, which holds whole vectors."""

_SMALL = 32
"""Tables up to this size are not worth a hole."""


class Group(NamedTuple):
    """Fused steps. A case cuts them along `variables`, until a strip has `strip` entries."""

    steps: range
    variables: list[int]
    strip: int
    feeders: list[int]
    """Earlier steps whose results it reads. Since it rescales nothing, those peak at one."""


class Places(NamedTuple):
    """Memory holds the scalar one, the constants, their observed parts, inputs, then results."""

    places: np.ndarray
    """(tables,): where each is written. For a constant, its entries that agree with the case."""
    homes: np.ndarray
    """(constants,): where each lies whole."""
    first_result: int
    """Memory before this does not change while steps run, so a result may be a view of it."""
    first_partial: int
    """Memory from here on holds the partial sums of one step."""
    first_strip: int
    """Memory from here on holds one thread's strips. Those of other threads follow the end."""
    entries: int


_placed: WeakKeyDictionary[Program, Places] = WeakKeyDictionary()


def place(program: Program) -> Places:
    """Start every table on a cache line."""
    if (places := _placed.get(program)) is None:
        places = _placed[program] = place_fused(program, [])
    return places


def place_fused(program: Program, groups: list[Group]) -> Places:
    """Strips interleave a group's steps, so none of its tables is free before all are done."""
    sizes, first_input, one = np.array(program.entries), program.inputs.start, program.one
    if program.fixed:
        sizes[:one] = [prod(program.shape(scope)) for scope in program.scopes[:one]]
    rooms = -(-sizes // _LINE) * _LINE
    halves = -(-sizes[:first_input] // (2 * _LINE)) * _LINE
    strips, ends = np.zeros_like(rooms), list(range(len(program.steps)))
    for steps, _, strip, _ in groups:
        ends[steps.start : steps.stop] = [steps[-1]] * len(steps)
        for out, *_ in program.steps[steps.start : steps.stop]:
            if program.last_use[out] in steps:
                strips[out], rooms[out] = max(strip + -strip % _LINE, 2 * _SMALL), 0
    small = np.flatnonzero(rooms[one + 1 :] <= _SMALL) + one + 1
    constants, inputs = rooms[:first_input], rooms[first_input:one]
    starts = np.concatenate([[_LINE], constants, halves, inputs, rooms[small]]).cumsum()
    homes, sources, results = np.split(starts, [first_input, first_input + one])
    places = np.zeros(len(sizes), np.int64)
    places[:one], places[small] = sources, results[:-1]
    end = int(results[-1])
    if one + 1 + len(small) < len(sizes):
        end = _place_large(program, rooms.tolist(), end, ends, places)
    partials = min(MAX_PARTIAL_ENTRIES, max(program.products, default=0) // 16)
    first_strip = entries = end + partials + -partials % _LINE
    if groups:
        entries = _place_large(program, strips.tolist(), entries, range(len(ends)), places)
    return Places(places, homes, int(results[0]), end, first_strip, entries)


def _place_large(
    program: Program, room: list[int], start: int, ends: Sequence[int], places: np.ndarray
) -> int:
    """Returns where they end. What step i uses up is free after step `ends[i]`."""
    last_use, choice, heap = program.last_use, int(Op.DRAW), _Heap(start)
    taken, spent = dict[int, int](), list[tuple[int, int]]()
    for index, (out, left, right, op, _) in enumerate(program.plain[0]):
        if room[out] > _SMALL and op < choice:
            places[out] = taken[out] = heap.take(room[out])
        for table in (left, right):
            if table in taken and last_use[table] == index:
                spent.append((taken.pop(table), room[table]))
        while spent and ends[index] == index:
            heap.give(*spent.pop())
    return heap.end


class _Heap:
    """Memory up to `end`, with the holes in it."""

    def __init__(self, end: int) -> None:
        self.end = end
        self._holes: list[tuple[int, int]] = []
        """(room, start), in order."""
        self._stop_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, room: int) -> int:
        """The start of the tightest hole that fits, or else of the last, which then grows."""
        index = bisect_left(self._holes, (room, 0))
        fits = index < len(self._holes)
        start = self._holes[index][1] if fits else self._start_of.get(self.end, self.end)
        if (stop := self._close(start)) > start + room:
            self._open(start + room, stop)
        self.end = max(self.end, start + room)
        return start

    def give(self, start: int, room: int) -> None:
        """Open a hole, joined with its neighbours."""
        stop, start = self._close(start + room), self._start_of.get(start, start)
        self._close(start)
        self._open(start, stop)

    def _open(self, start: int, stop: int) -> None:
        self._stop_of[start], self._start_of[stop] = stop, start
        insort(self._holes, (stop - start, start))

    def _close(self, start: int) -> int:
        """Remove the hole that begins here, if one does. Returns where it stopped."""
        stop = self._stop_of.pop(start, start)
        if stop > start:
            del self._start_of[stop], self._holes[bisect_left(self._holes, (stop - start, start))]
        return stop
