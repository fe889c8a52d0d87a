"""Sorting the loops of one step into the groups of a job."""

from __future__ import annotations

import numpy as np

from jtree_plugins.native.compiling import Record, inlined
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.tiled.loops import set_loop, turns
from jtree_plugins.native.tiled.tiles import (
    ACROSS,
    ALL_LANES,
    BLOCKED,
    BLOCKED_ALGEBRAS,
    SPREAD,
)

MAX_RUN, MAX_ROWS, MAX_TERMS, MAX_SIDE = 512, 128, 32, 32
"""The size of a tile, chosen so that it stays in cache. A side is a blocked tile's rows or columns,
and the run is the entries along the vector lanes."""

FEW_POINTS = 8
"""A group with fewer turns takes its next loop, however long that is."""

_LEAST_SIDE, _LEAST_TERMS = 3, 3
"""With fewer rows, columns or terms, blocking saves no loads worth the saving."""

_REDUCED, _LEFT, _RIGHT, _BOTH = 1, 2, 4, 8
_KEPT = _LEFT | _RIGHT | _BOTH
"""The parts that a loop can play: reduced, or kept and moving one operand or both."""


@inlined
def group_loops(nest: np.ndarray, algebra: int, job: Record, loops: np.ndarray, end: int) -> None:
    """Move a nest to `loops[end:]`, and set the job's groups and variant."""
    run, variant = _find_run(nest, job, loops[job.strips : end])
    vectors = -(-run // LANES)
    part = _REDUCED if variant & ACROSS else _LEFT if variant & SPREAD else _BOTH
    lefts, rights = _count(nest, _LEFT), _count(nest, _RIGHT)
    lefts *= vectors if part == _LEFT else 1
    terms = _count(nest, _REDUCED) * (run if variant & ACROSS else 1)
    blocked = min(lefts, rights) >= _LEAST_SIDE and terms >= _LEAST_TERMS
    blocked &= BLOCKED_ALGEBRAS >> algebra & 1 > 0
    job.variant = variant | algebra | (BLOCKED if blocked else 0)
    job.mask, job.lanes, job.batches = ALL_LANES >> (vectors * LANES - run), -1, end

    lanes = part, vectors, 0 if variant & SPREAD else LANES, 0 if variant & ACROSS else LANES
    if blocked:
        job.rows = _group(nest, lanes, job, loops, end, _BOTH, FEW_POINTS)
        job.columns = _group(nest, lanes, job, loops, job.rows, _LEFT, MAX_SIDE)
        end = _group(nest, lanes, job, loops, job.columns, _RIGHT, MAX_SIDE)
    else:
        job.rows = end
        job.columns = end = _group(nest, lanes, job, loops, end, _KEPT, MAX_ROWS)
    job.terms = end
    job.reduced = end = _group(nest, lanes, job, loops, end, _REDUCED, MAX_TERMS)
    job.kept = end = _take(nest, _REDUCED, loops, end, end, 0)
    if blocked:  # The larger operand is read from memory once, and the smaller one repeatedly.
        end = _take(nest, _RIGHT if lefts > rights else _LEFT, loops, end, end, 0)
    job.end = _take(nest, _KEPT, loops, end, end, 0)


@inlined
def _find_run(nest: np.ndarray, job: Record, strips: np.ndarray) -> tuple[int, int]:
    """Join the innermost loops that are contiguous in all three tables, and use them up.

    Returns their entries, and whether they are ACROSS and SPREAD. A used loop has extent 0.
    """
    first = 0
    while first < len(nest) and nest[first].left + nest[first].right == 0:
        first += 1
    if first == len(nest):
        return 1, SPREAD
    if nest[first].left == 0:
        job.left, job.right = job.right, job.left
        for loops in nest, strips:
            for loop in loops:
                loop.left, loop.right = loop.right, loop.left
    run, right, out = 1, min(nest[first].right, 1), min(nest[first].out, 1)
    for loop in nest[first:]:
        joins = (loop.left, loop.right, loop.out) == (run, right * run, out * run)
        if not joins or (run >= FEW_POINTS and run * loop.extent > MAX_RUN):
            break
        run, loop.extent = run * loop.extent, 0
    return run, (0 if out else ACROSS) | (0 if right else SPREAD)


@inlined
def _part(loop: Record) -> int:
    if not loop.extent:
        return 0
    return _REDUCED if not loop.out else _LEFT if not loop.right else _BOTH if loop.left else _RIGHT


@inlined
def _count(nest: np.ndarray, part: int) -> int:
    count = 1
    for loop in nest:
        count *= loop.extent if _part(loop) == part else 1
    return count


@inlined
def _group(
    nest: np.ndarray,
    lanes: tuple[int, int, int, int],
    job: Record,
    loops: np.ndarray,
    start: int,
    parts: int,
    most: int,
) -> int:
    """Write a group of a tile's loops, and return its end.

    `lanes` describes the loop over the run: its part, its turns, and its right and out strides.
    """
    part, vectors, right, out = lanes
    end = start
    if part & parts:
        set_loop(loops[start], vectors, LANES, right, out)
        job.lanes, end = start, start + 1
    return _take(nest, parts, loops, start, end, most)


@inlined
def _take(nest: np.ndarray, parts: int, loops: np.ndarray, start: int, end: int, most: int) -> int:
    """Move loops that play some `parts` to the group `loops[start:end]`, and return its new end.

    The group grows to about `most` turns, or without limit if that is 0.
    """
    count = turns(loops[start:end])
    for loop in nest:
        if _part(loop) & parts:
            if most and count >= FEW_POINTS and count * loop.extent > most:
                break
            set_loop(loops[end], loop.extent, loop.left, loop.right, loop.out)
            count, end, loop.extent = count * loop.extent, end + 1, 0
    return end
