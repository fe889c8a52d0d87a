"""Turning the needed steps of one case into jobs: loop nests, cut into tasks for threads."""

from __future__ import annotations

import numpy as np

from jtree.plugin import Op
from jtree_plugins.native.algebra import LOG, MAX, WIDE
from jtree_plugins.native.code import Code
from jtree_plugins.native.compiling import Record, inlined, routine
from jtree_plugins.native.costs import (
    BLOCKED_SPEEDUP,
    FEW_TASKS,
    JOB_NS,
    LOG_SUM_SLOWDOWN,
    MAX_TASKS,
    OPTION_NS,
    TASK_NS,
    VECTOR_NS,
    WIDE_SLOWDOWN,
)
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.tiled.layout import Layout
from jtree_plugins.native.tiled.loops import set_loop, turns
from jtree_plugins.native.tiled.space import (
    CHOOSE,
    CONTRACT,
    FUSED,
    ONE,
    RESCALE,
    STRIPS,
    TiledSpace,
)
from jtree_plugins.native.tiled.tiles import BLOCKED, LONG, LONG_LANES
from jtree_plugins.native.tiled.tiling import group_loops
from jtree_plugins.native.weights import DRAW

_MAXIMISE = int(Op.MAX)


@inlined
def plan(code: Code, layout: Layout, space: TiledSpace, draws: int) -> None:
    """Write the jobs of the case that `bind` applied. They do not depend on the thread count."""
    tally, views = space.tally[0], space.views
    tally.jobs = tally.loops = tally.tasks = tally.last_tasks = 0
    tally.nanoseconds, tally.shareable, choice = 0.0, 0.0, 0
    for index in range(len(code.steps)):
        step = code.steps[index]
        if layout.groups[index].end:
            _cut_group(code, layout, space, index)
        if step.op >= DRAW:
            space.jobs[tally.jobs].choice, choice = choice, choice + 1
            _add_job(space.jobs, tally, index, CHOOSE, 1)
            tally.nanoseconds += OPTION_NS * draws * _options(layout, space, index)
        elif not space.needed[step.out]:
            continue
        elif layout.directed and views[step.left].start == views[step.right].start == ONE:
            views[step.out].start, views[step.out].entries, space.shifts[step.out] = ONE, 1, 0.0
        else:
            _plan_step(code, layout, space, index)


@inlined
def _options(layout: Layout, space: TiledSpace, index: int) -> int:
    count = 1
    for axis in layout.axes[layout.axis_starts[index] : layout.axis_starts[index + 1]]:
        count *= space.extents[axis.variable] if axis.out < 0 else 1
    return count


@inlined
def _cut_group(code: Code, layout: Layout, space: TiledSpace, first: int) -> None:
    """Cut fused steps along as few variables as will do for this case."""
    tally, group, starts = space.tally[0], layout.groups[first], layout.axis_starts
    most, strips = 0, 1
    for index in range(first, group.end):
        products = int(space.needed[code.steps[index].out])
        for axis in layout.axes[starts[index] : starts[index + 1]]:
            products *= max(space.extents[axis.variable], 1)
        most = max(most, products)
    tally.cuts = 0
    while tally.cuts < group.cuts and most > strips * group.strip:
        tally.cuts += 1
        for axis in layout.axes[starts[first] : starts[first + 1]]:
            strips *= max(space.extents[axis.variable], 1) if axis.cut == tally.cuts else 1
    tally.cuts *= strips > 1
    if strips > 1:
        _add_job(space.jobs, tally, first, STRIPS, min(strips, MAX_TASKS))


@inlined
def _plan_step(code: Code, layout: Layout, space: TiledSpace, index: int) -> None:
    """A variable whose other holders are barren is reduced here, sooner than the program says."""
    step, nest, strides, tally = code.steps[index], space.nest, space.strides, space.tally[0]
    left, right, view = space.views[step.left], space.views[step.right], space.views[step.out]
    size, depth, moves, place = 1, 0, False, layout.places[step.out]
    space.jobs[tally.jobs].strips = first_loop = tally.loops
    for axis in layout.axes[layout.axis_starts[index] : layout.axis_starts[index + 1]]:
        extent = space.extents[axis.variable]
        in_left, left_held = _along(space, left, axis.left)
        in_right, right_held = _along(space, right, axis.right)
        held, stride = left_held + right_held, 0
        is_last = axis.out < 0 or (layout.directed and held == space.holders[axis.variable])
        if 0 < axis.cut <= tally.cuts:
            stride, moves = size if extent > 1 and place < layout.first_strip else 0, True
            loop = space.loops[first_loop + tally.cuts - axis.cut]
            set_loop(loop, max(extent, 1), in_left, in_right, stride)
            tally.loops += 1
        elif held > 0 or (is_last and extent > 1 and not layout.directed):
            stride, held = (0, 0) if is_last else (size, held)
            set_loop(nest[depth], extent, in_left, in_right, stride)
            moves, depth = moves | is_last | (in_left + in_right != size), depth + 1
        if axis.out >= 0:
            strides[axis.out], space.held[axis.out] = stride, held
        size *= extent if stride else 1
    view.entries, space.shifts[step.out] = size, 0.0
    other = left.start + right.start - ONE
    if not moves and ONE in (left.start, right.start) and other < layout.first_result:
        view.start = other
        return

    view.start = place
    algebra = space.algebra | MAX if step.op == _MAXIMISE else space.algebra
    spare = layout.first_partial, layout.first_strip - layout.first_partial, size
    at = left.start, right.start, view.start
    parts = _add_contraction(space.jobs, space.loops, tally, nest[:depth], at, algebra, spare)
    if parts > 1:
        space.jobs[tally.jobs].strips = tally.loops
        set_loop(nest[0], size, 1, 0, 1)
        set_loop(nest[1], parts, size, 0, 0)
        at, spare = (layout.first_partial, ONE, view.start), (spare[0], 0, size)
        _add_contraction(space.jobs, space.loops, tally, nest[:2], at, algebra, spare)
    if step.rescale and not space.plane:
        _add_job(space.jobs, tally, index, RESCALE, 1)


@inlined
def _along(space: TiledSpace, view: Record, slot: int) -> tuple[int, int]:
    """A table's stride along an axis, and how many of the axis's holders it has absorbed."""
    return (space.strides[slot], space.held[slot]) if view.start != ONE else (0, 0)


@inlined
def _add_job(jobs: np.ndarray, tally: Record, step: int, kind: int, tasks: int) -> None:
    """Enter the next job. Consecutive jobs that are too small to share make one task."""
    job: Record = jobs[tally.jobs]
    joins = tasks == tally.last_tasks == 1
    job.step, job.kind, job.first_task, job.tasks = step, kind, tally.tasks, 0 if joins else tasks
    tally.jobs, tally.last_tasks = tally.jobs + 1, tasks or tally.last_tasks
    tally.tasks += job.tasks
    tally.nanoseconds += JOB_NS


@routine
def _add_contraction(
    jobs: np.ndarray,
    loops: np.ndarray,
    tally: Record,
    nest: np.ndarray,
    at: tuple[int, int, int],
    algebra: int,
    spare: tuple[int, int, int],
) -> int:
    """Make a job of a nest.

    A large job with a small result is split along reduced loops. `spare` is where its partial
    results may go, the room there, and the size of one. Returns how many it writes; 1 for none.
    """
    job: Record = jobs[tally.jobs]
    job.left, job.right, job.out = at
    group_loops(nest, algebra, job, loops, tally.loops)
    tally.loops = job.end

    nanoseconds = VECTOR_NS * turns(loops[job.batches : job.end])
    nanoseconds *= LONG_LANES / LANES if job.variant & LONG else 1
    nanoseconds *= WIDE_SLOWDOWN if algebra & WIDE else LOG_SUM_SLOWDOWN if algebra == LOG else 1
    nanoseconds *= 1 / BLOCKED_SPEEDUP if job.variant & BLOCKED else 1
    if job.strips < job.batches:
        nanoseconds = (nanoseconds + JOB_NS) * turns(loops[job.strips : job.batches])
        tally.nanoseconds += nanoseconds
        tally.shareable += nanoseconds
        _add_job(jobs, tally, -1, FUSED, 0)
        return 1
    tasks = int(min(nanoseconds * (1 / TASK_NS), MAX_TASKS))
    blocks, parts = turns(loops[job.kept : job.end]), 1
    while blocks * parts < min(tasks, FEW_TASKS) and job.kept > job.reduced:
        loop: Record = loops[job.kept - 1]
        if parts * loop.extent * spare[2] > spare[1]:
            break
        loop.out, job.out = parts * spare[2], spare[0]
        job.kept, parts = job.kept - 1, parts * loop.extent
    tally.nanoseconds += nanoseconds
    tally.shareable += nanoseconds if tasks >= FEW_TASKS else 0.0
    _add_job(jobs, tally, -1, CONTRACT, max(1, min(tasks, blocks * parts)))
    return parts
