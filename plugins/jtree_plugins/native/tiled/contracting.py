"""Multiply and reduce: the inner loops of the tiled engine.

A job's nest has four groups of loops. *Rows* and *terms* make a tile, whose positions are listed
once: each row is an entry, or a vector of entries, of the result, and adds up one product for
each term. Around the tile turn the remaining reduced loops, and around those the remaining kept
ones. The run along the vector lanes is the first loop of the rows; or of the terms, if the
innermost variable is reduced.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_plugins.native.algebra import LOG, LOG_MAX, MAX, PLAIN, plus, plus_lanes, times, zero
from jtree_plugins.native.compiling import Record, inlined, routine
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.simd import ALL_LANES, load, splat, store
from jtree_plugins.native.tiled.loops import advance, seek, turns

JOB = np.dtype(
    [
        (name, np.int64)
        for name in (
            "step",  # Its index in the program.
            "kind",
            "choice",  # For a choice, how many came before it.
            "algebra",
            "left",  # Where the three tables start in memory.
            "right",
            "out",
            "rows",  # Where each group of loops starts, and where the last one ends.
            "terms",
            "reduced",
            "kept",
            "end",
            "run",  # The entries along the vector lanes. The left table is contiguous there.
            "across",  # Whether the run is reduced.
            "spread",  # Whether the right table is constant along the run.
            "first_task",
            "tasks",  # 0 if it belongs to the task of the job before it.
        )
    ]
)

POINT = np.dtype([(name, np.int64) for name in ("left", "right", "out", "mask")])
"""A row or a term: its position in each table, and the lanes that it uses."""

BLOCK = 4
"""Rows that are added up side by side, to hide the latency of an addition."""


class Tile(NamedTuple):
    """One thread's scratch."""

    rows: np.ndarray
    terms: np.ndarray
    indices: np.ndarray
    side: int
    """0 to take a job's parts from its start, 1 from its end. Successive jobs mostly split their
    tables alike, so a thread then finds its half in its own cache."""


@routine
def contract(memory: np.ndarray, job: Record, loops: np.ndarray, tile: Tile, part: int) -> None:
    """Do one of a job's equal parts, which write to separate entries."""
    along, across = (0, job.run) if job.across else (job.run, 0)
    rows = tile.rows[: _list_points(loops[job.rows : job.terms], along, tile.rows)]
    terms = tile.terms[: _list_points(loops[job.terms : job.reduced], across, tile.terms)]
    outer, parts = loops[job.reduced : job.end], max(job.tasks, 1)
    rounds, blocks = turns(loops[job.reduced : job.kept]), turns(loops[job.kept : job.end])
    first, last = (
        (blocks * part // parts, blocks * (part + 1) // parts) if parts > 1 else (0, blocks)
    )
    left, right, out = seek(outer, tile.indices, first * rounds)
    for _ in range(first, last):
        for turn in range(rounds):
            at = job.left + left, job.right + right, job.out + out
            if job.algebra == PLAIN:
                _tile(np.int64(PLAIN), memory, job, at, rows, terms, turn > 0)
            elif job.algebra == LOG_MAX:
                _tile(np.int64(LOG_MAX), memory, job, at, rows, terms, turn > 0)
            elif job.algebra == MAX:
                _tile(np.int64(MAX), memory, job, at, rows, terms, turn > 0)
            else:
                _tile(np.int64(LOG), memory, job, at, rows, terms, turn > 0)
            left, right, out = advance(outer, tile.indices, left, right, out)


@inlined
def _list_points(loops: np.ndarray, run: int, points: np.ndarray) -> int:
    """List and count the turns of a nest. With `run`, the first loop covers it by vectors."""
    start = points[0]
    start.left = start.right = start.out = 0
    start.mask, count = ALL_LANES, 1
    for index in range(len(loops)):
        loop = loops[index]
        for at in range(np.uint64(count * (loop.extent - 1))):
            point, earlier = points[at + np.uint64(count)], points[at]
            point.left, point.right = earlier.left + loop.left, earlier.right + loop.right
            point.out, point.mask = earlier.out + loop.out, earlier.mask
        count *= loop.extent
        if index == 0 and run:
            points[count - 1].mask = ALL_LANES >> (count * LANES - run)
    return count


@inlined
def _tile(
    algebra: int,
    memory: np.ndarray,
    job: Record,
    at: tuple[int, int, int],
    rows: np.ndarray,
    terms: np.ndarray,
    accumulate: bool,
) -> None:
    """Branching here gives each kind of tile a loop with no tests in it."""
    yes, no = np.bool_(True), np.bool_(False)
    if job.across:
        _add_up(algebra, yes, job.spread != 0, memory, at, rows, terms, accumulate)
    elif job.spread:
        _add_up(algebra, no, yes, memory, at, rows, terms, accumulate)
    else:
        _add_up(algebra, no, no, memory, at, rows, terms, accumulate)


@inlined
def _add_up(
    algebra: int,
    across: bool,
    spread: bool,
    memory: np.ndarray,
    at: tuple[int, int, int],
    rows: np.ndarray,
    terms: np.ndarray,
    accumulate: bool,
) -> None:
    """Compute a tile, BLOCK rows at a time. A short last block repeats its last row, unwritten."""
    last = len(rows) - 1
    for first in range(0, len(rows), BLOCK):
        row0, row1 = rows[np.uint64(first)], rows[np.uint64(min(first + 1, last))]
        row2, row3 = rows[np.uint64(min(first + 2, last))], rows[np.uint64(min(first + 3, last))]
        sum0 = sum1 = sum2 = sum3 = splat(zero(algebra))
        for term in terms:
            sum0 = plus(algebra, sum0, _product(algebra, across, spread, memory, at, row0, term))
            sum1 = plus(algebra, sum1, _product(algebra, across, spread, memory, at, row1, term))
            sum2 = plus(algebra, sum2, _product(algebra, across, spread, memory, at, row2, term))
            sum3 = plus(algebra, sum3, _product(algebra, across, spread, memory, at, row3, term))
        _write(algebra, across, memory, at[2], row0, sum0, accumulate)
        if first + 1 <= last:
            _write(algebra, across, memory, at[2], row1, sum1, accumulate)
        if first + 2 <= last:
            _write(algebra, across, memory, at[2], row2, sum2, accumulate)
        if first + 3 <= last:
            _write(algebra, across, memory, at[2], row3, sum3, accumulate)


@inlined
def _product(
    algebra: int,
    across: bool,
    spread: bool,
    memory: np.ndarray,
    at: tuple[int, int, int],
    row: Record,
    term: Record,
) -> Any:
    mask = term.mask if across else row.mask
    left = load(memory, at[0] + row.left + term.left, mask, zero(algebra))
    where = at[1] + row.right + term.right
    right = splat(memory[np.uint64(where)]) if spread else load(memory, where, mask, 0.0)
    return times(algebra, left, right)


@inlined
def _write(
    algebra: int,
    across: bool,
    memory: np.ndarray,
    out: int,
    row: Record,
    sums: Any,
    accumulate: bool,
) -> None:
    if across:
        total, where = plus_lanes(algebra, sums), np.uint64(out + row.out)
        memory[where] = plus(algebra, memory[where], total) if accumulate else total
    else:
        if accumulate:
            sums = plus(algebra, load(memory, out + row.out, row.mask, 0.0), sums)
        store(memory, out + row.out, row.mask, sums)
