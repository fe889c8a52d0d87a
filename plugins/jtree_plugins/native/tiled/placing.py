"""Giving each result a place in memory, which is used again after the result's last use."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree.plugin import Program
from jtree_plugins.native.code import Code
from jtree_plugins.native.compiling import entry, inlined
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.weights import DRAW

MAX_PARTIAL_ENTRIES = 2**16

_HOLE = np.dtype([("start", np.int64), ("stop", np.int64)])

_MAX_HOLES = 256
"""A freed place is forgotten if this many holes are open, which keeps placing linear in time."""

_SMALL = 32
"""Tables up to this size are not worth a hole."""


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
    entries: int


def place(program: Program, code: Code) -> Places:
    """Start every table on a whole vector."""
    sizes = np.diff(code.starts[: code.first_output + 1])
    rooms = -(-sizes // LANES) * LANES
    halves = -(-sizes[: code.first_input] // (2 * LANES)) * LANES
    small = np.flatnonzero(rooms[code.one + 1 :] <= _SMALL) + code.one + 1
    constants, inputs = rooms[: code.first_input], rooms[code.first_input : code.one]
    starts = np.concatenate([[LANES], constants, halves, inputs, rooms[small]]).cumsum()
    homes, sources, results = np.split(starts, [code.first_input, code.first_input + code.one])
    places = np.zeros(code.first_output, np.int64)
    places[: code.one], places[small] = sources, results[:-1]
    last_use, holes = np.array(program.last_use), np.empty(_MAX_HOLES, _HOLE)
    end = _place(code, rooms, last_use, int(results[-1]), places, holes)
    partials = min(MAX_PARTIAL_ENTRIES, max(program.products, default=0) // 16)
    return Places(places, homes, int(results[0]), end, end + partials)


@entry
def _place(
    code: Code,
    rooms: np.ndarray,
    last_use: np.ndarray,
    end: int,
    places: np.ndarray,
    holes: np.ndarray,
) -> int:
    count = np.int64(0)
    for index in range(len(code.steps)):
        step = code.steps[index]
        if step.op < DRAW and rooms[step.out] > _SMALL:
            places[step.out], count, end = _take(holes, count, rooms[step.out], end)
        for table in (step.left, step.right):
            if last_use[table] == index and rooms[table] > _SMALL:
                count = _give(holes, count, places[table], places[table] + rooms[table])
    return end


@inlined
def _take(holes: np.ndarray, count: int, room: int, end: int) -> tuple[int, int, int]:
    """Use the tightest hole that fits, or else grow the end. Returns (place, holes, end)."""
    best, tightest = -1, np.iinfo(np.int64).max
    for index in range(count):
        spare = holes[index].stop - holes[index].start - room
        if 0 <= spare < tightest:
            best, tightest = index, spare
        elif best < 0 and holes[index].stop == end:
            best = index
    if best < 0:
        return end, count, end + room
    start = holes[best].start
    holes[best].start += room
    if holes[best].start >= holes[best].stop:
        count = _close(holes, count, best)
    return start, count, max(end, start + room)


@inlined
def _give(holes: np.ndarray, count: int, start: int, stop: int) -> int:
    """Open a hole, joined with its neighbours. If there are too many, the smallest is forgotten."""
    for index in range(count - 1, -1, -1):
        if holes[index].stop == start or holes[index].start == stop:
            start, stop = min(start, holes[index].start), max(stop, holes[index].stop)
            count = _close(holes, count, index)
    if count == len(holes):
        least = 0
        for index in range(count):
            if holes[index].stop - holes[index].start < holes[least].stop - holes[least].start:
                least = index
        count = _close(holes, count, least)
    holes[count].start, holes[count].stop = start, stop
    return count + 1


@inlined
def _close(holes: np.ndarray, count: int, index: int) -> int:
    holes[index].start, holes[index].stop = holes[count - 1].start, holes[count - 1].stop
    return count - 1
