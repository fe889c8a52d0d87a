"""Sorting the loops of one step into the groups of a job."""

from __future__ import annotations

import numpy as np

from jtree_plugins.native.algebra import PLAIN
from jtree_plugins.native.compiling import Record, inlined
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.tiled.loops import set_loop, turns
from jtree_plugins.native.tiled.tiles import (
    ACROSS,
    BLOCKED,
    LONG,
    LONG_LANES,
    SHAPES,
    SPREAD,
    UNMASKED,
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
    run, variant, joined = _find_run(nest, job, loops[job.strips : end])
    nest, vectors = nest[np.uint64(joined) :], -(-run // LANES)
    part = _REDUCED if variant & ACROSS else _LEFT if variant & SPREAD else _BOTH
    lefts, rights, terms = vectors if part == _LEFT else 1, 1, run if variant & ACROSS else 1
    for loop in nest:
        lefts *= loop.extent if _part(loop) == _LEFT else 1
        rights *= loop.extent if _part(loop) == _RIGHT else 1
        terms *= loop.extent if _part(loop) == _REDUCED else 1
    blocked = min(lefts, rights) >= _LEAST_SIDE and terms >= _LEAST_TERMS
    blocked &= SHAPES >> (algebra | BLOCKED) & 1 > 0
    variant, width = variant | algebra | (BLOCKED if blocked else 0), LANES
    fills_long = 4 * -(-run // LONG_LANES) * LONG_LANES <= 5 * vectors * LANES
    if fills_long and not variant & ACROSS and SHAPES >> (variant % ACROSS | LONG) & 1:
        variant, width, vectors = variant | LONG, LONG_LANES, -(-run // LONG_LANES)
    unused = vectors * width - run
    variant |= UNMASKED if algebra == PLAIN and not unused else 0
    job.variant, job.mask = variant, (1 << width - unused) - 1 if unused else -1
    job.lanes, job.batches = -1, end

    lanes = part, vectors, width, 0 if variant & SPREAD else width, 0 if variant & ACROSS else width
    if blocked:
        job.rows = _group(nest, lanes, job, loops, end, _BOTH, FEW_POINTS)
        job.columns = _group(nest, lanes, job, loops, job.rows, _LEFT, MAX_SIDE)
        end = _group(nest, lanes, job, loops, job.columns, _RIGHT, MAX_SIDE)
    else:
        job.rows = end
        job.columns = end = _group(nest, lanes, job, loops, end, _KEPT, MAX_ROWS)
    job.terms = end
    job.reduced = end = _group(nest, lanes, job, loops, end, _REDUCED, MAX_TERMS)
    if end - job.batches > len(nest):  # The tile has every loop, as in most steps.
        job.kept = job.end = end
        return
    job.kept = end = _take(nest, _REDUCED, loops, end, end, 0)
    if blocked:  # The larger operand is read from memory once, and the smaller one repeatedly.
        end = _take(nest, _RIGHT if lefts > rights else _LEFT, loops, end, end, 0)
    job.end = _take(nest, _KEPT, loops, end, end, 0)


@inlined
def _find_run(nest: np.ndarray, job: Record, strips: np.ndarray) -> tuple[int, int, int]:
    """Join the innermost loops that are contiguous in all three tables.

    Returns their entries, whether they are ACROSS and SPREAD, and how many they are.
    """
    if not len(nest):
        return 1, SPREAD, 0
    if nest[0].left == 0:
        job.left, job.right = job.right, job.left
        for loops in nest, strips:
            for loop in loops:
                loop.left, loop.right = loop.right, loop.left
    run, joined, right, out = 1, 0, min(nest[0].right, 1), min(nest[0].out, 1)
    for loop in nest:
        joins = (loop.left, loop.right, loop.out) == (run, right * run, out * run)
        if not joins or (run >= FEW_POINTS and run * loop.extent > MAX_RUN):
            break
        run, joined = run * loop.extent, joined + 1
    return run, (0 if out else ACROSS) | (0 if right else SPREAD), joined


@inlined
def _part(loop: Record) -> int:
    """A loop that has been moved to a group is left with extent 0, and plays none."""
    if not loop.extent:
        return 0
    return _REDUCED if not loop.out else _LEFT if not loop.right else _BOTH if loop.left else _RIGHT


@inlined
def _group(
    nest: np.ndarray,
    lanes: tuple[int, int, int, int, int],
    job: Record,
    loops: np.ndarray,
    start: int,
    parts: int,
    most: int,
) -> int:
    """Write a group of a tile's loops, and return its end.

    `lanes` describes the loop over the run: its part, its turns, and its three strides.
    """
    part, vectors, left, right, out = lanes
    end = start
    if part & parts:
        set_loop(loops[start], vectors, left, right, out)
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
