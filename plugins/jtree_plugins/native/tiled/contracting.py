"""Multiply and reduce: one job of the tiled engine.

A job's nest has six groups of loops. The batches, rows, columns and terms make a tile, whose points
are listed once. Around the tile turn the remaining reduced loops, and around those the remaining
kept ones. A fused job has a seventh group, outermost, which goes from strip to strip.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_plugins.native.compiling import Record, inlined, routine
from jtree_plugins.native.processor import address_at, call_for_integer
from jtree_plugins.native.tiled.loops import advance, seek, turns
from jtree_plugins.native.tiled.tiles import BLOCKED

JOB = np.dtype(
    [
        (name, np.int64)
        for name in (
            "step",  # Its index in the program.
            "kind",
            "choice",  # For a choice, how many came before it.
            "variant",  # The number of its tile's function.
            "left",  # Where the three tables start in memory.
            "right",
            "out",
            "strips",  # Where each group of loops starts, and where the last one ends.
            "batches",
            "rows",
            "columns",
            "terms",
            "reduced",
            "kept",
            "end",
            "lanes",  # The loop that goes by whole vectors. It is the first of its group.
            "mask",  # The lanes that its last turn uses.
            "first_task",
            "tasks",  # 0 if it belongs to the task of the job before it.
        )
    ]
)


class Worker(NamedTuple):
    """What each thread has for itself."""

    functions: np.ndarray
    points: np.ndarray
    indices: np.ndarray
    shift: int
    """How far its strips lie after those of the first thread."""
    side: int
    """0 to take a job's parts from its start, 1 from its end. Successive jobs mostly split their
    tables alike, so a thread then finds its half in its own cache."""


@routine
def contract(
    memory: np.ndarray,
    plane: int,
    job: Record,
    loops: np.ndarray,
    worker: Worker,
    at: tuple[int, int, int],
    part: int,
) -> None:
    """Do one of a job's equal parts, which write to separate entries. Its tables start `at`."""
    points, rows, columns, terms = worker.points, 0, 0, 0
    if job.variant & BLOCKED:
        rows = _list_points(job, loops, job.batches, job.rows, points, rows)
    columns = terms = _list_points(job, loops, job.rows, job.columns, points, rows)
    if job.variant & BLOCKED:
        terms = _list_points(job, loops, job.columns, job.terms, points, columns)
    end = _list_points(job, loops, job.terms, job.reduced, points, terms)
    lists = (
        address_at(points, 0),
        address_at(points, rows),
        address_at(points, columns),
        address_at(points, terms),
        address_at(points, end),
    )
    outer, parts = loops[job.reduced : job.end], max(job.tasks, 1)
    rounds, blocks = turns(loops[job.reduced : job.kept]), turns(loops[job.kept : job.end])
    first, last = (
        (blocks * part // parts, blocks * (part + 1) // parts) if parts > 1 else (0, blocks)
    )
    left, right, out = seek(outer, worker.indices, first * rounds)
    left, right, out = at[0] + left, at[1] + right, at[2] + out
    for _ in range(first, last):
        for turn in range(rounds):
            tables = address_at(memory, left), address_at(memory, right), address_at(memory, out)
            call_for_integer(worker.functions[job.variant], tables + (plane, turn) + lists)  # noqa: RUF005
            left, right, out = advance(outer, worker.indices, left, right, out)


@inlined
def _list_points(
    job: Record, loops: np.ndarray, first: int, last: int, all_points: np.ndarray, at: int
) -> int:
    """List the turns of `loops[first:last]` from point `at` on, and return where they end."""
    points, count = all_points[np.uint64(at) :], 1
    start = points[0]
    start.left = start.right = start.out = 0
    start.mask = -1
    for index in range(first, last):
        loop = loops[np.uint64(index)]
        for place in range(np.uint64(count * (loop.extent - 1))):
            point, earlier = points[place + np.uint64(count)], points[place]
            point.left, point.right = earlier.left + loop.left, earlier.right + loop.right
            point.out, point.mask = earlier.out + loop.out, earlier.mask
        count *= loop.extent
        if index == job.lanes:
            points[np.uint64(count - 1)].mask = job.mask
    return at + count
