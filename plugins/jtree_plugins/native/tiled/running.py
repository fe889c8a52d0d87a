"""Running the plan of a case, alone or with other threads, and reading its answers."""

from __future__ import annotations

import numpy as np

from jtree_plugins.native.algebra import one, times, zero
from jtree_plugins.native.code import Batch, Code, carry_scales, entries
from jtree_plugins.native.compiling import Record, entry, inlined
from jtree_plugins.native.costs import CACHED_ENTRIES, SPINS
from jtree_plugins.native.processor import fetch, fetch_add, take_flags, yield_thread
from jtree_plugins.native.tiled.binding import bind, is_certain
from jtree_plugins.native.tiled.contracting import Worker, contract
from jtree_plugins.native.tiled.layout import Layout
from jtree_plugins.native.tiled.loops import advance, copy, seek, set_loop, turns
from jtree_plugins.native.tiled.planning import plan
from jtree_plugins.native.tiled.space import (
    CHOOSE,
    CONTRACT,
    FUSED,
    NEXT_TASK,
    ONE,
    RESCALE,
    STOP,
    STRIPS,
    TASKS_DONE,
    TiledSpace,
)
from jtree_plugins.native.weights import (
    DRAW,
    finish,
    locate,
    narrow,
    pick,
    rescale,
    rescale_fully,
    to_log,
    to_log_at,
)

PLAN, WORK, READ = 1, 2, 4
"""The stages of a case. Any number of threads may be in WORK on one space."""


@entry
def run(
    code: Code,
    layout: Layout,
    space: TiledSpace,
    worker: Worker,
    batch: Batch,
    stages: int,
    ceiling: float,
) -> float:
    """Take each row through some stages, and return 0.

    If a plan would take more than `ceiling` nanoseconds, stop there and return that time.
    """
    for row in range(len(batch.states)):
        take_flags(space.flags)
        if stages & PLAN:
            bind(code, layout, space, batch, row, worker.indices)
            plan(code, layout, space, len(batch.draws))
            _start(space, batch, row)
            if space.tally[0].nanoseconds > ceiling:
                return space.tally[0].nanoseconds
        if stages & WORK:
            _work(code, layout, space, worker, batch, row)
        if stages & READ:
            _read_outputs(code, layout, space, worker, batch, row)
            if space.counters[STOP] or take_flags(space.flags):
                batch.totals[row] = np.nan
    return 0.0


@inlined
def _start(space: TiledSpace, batch: Batch, row: int) -> None:
    space.counters[NEXT_TASK] = space.counters[TASKS_DONE] = 0
    space.counters[STOP] = take_flags(space.flags)
    for index in range(space.tally[0].jobs):
        space.taken[index, 0] = space.taken[index, 1] = 0
    for draw in range(len(batch.draws)):
        for variable in range(batch.states.shape[1]):
            batch.chosen[row, draw, variable] = max(batch.states[row, variable], 0)


@inlined
def _work(
    code: Code, layout: Layout, space: TiledSpace, worker: Worker, batch: Batch, row: int
) -> None:
    """Take tasks in order until none is left. A task waits for those of all earlier jobs."""
    jobs, counters, tally = space.jobs, space.counters, space.tally[0]
    first, task = 0, fetch_add(counters, NEXT_TASK, 1)
    while task < tally.tasks:
        while jobs[first].first_task + jobs[first].tasks <= task:
            first += 1
        _wait(counters, jobs[first].first_task)
        for index in range(first, tally.jobs):
            job = jobs[index]
            if fetch(counters, STOP) or (index > first and job.tasks):
                break
            if job.kind == CONTRACT:
                part = _take_part(space, index, worker.side)
                at = job.left, job.right, job.out
                contract(space.memory, space.plane, job, space.loops, worker, at, part)
            elif job.kind == STRIPS:
                _run_strips(layout, space, worker, index)
            elif job.kind == RESCALE:
                _rescale(code, layout, space, job.step)
            elif job.kind == CHOOSE:
                _choose(code, layout, space, worker, batch, row, job)
        if take_flags(space.flags):
            fetch_add(counters, STOP, 1)
        fetch_add(counters, TASKS_DONE, 1)
        task = fetch_add(counters, NEXT_TASK, 1)


@inlined
def _rescale(code: Code, layout: Layout, space: TiledSpace, index: int) -> None:
    out = code.steps[index].out
    view, group = space.views[out], layout.groups[index]
    table = space.memory[view.start : view.start + view.entries]
    if group.feeds and view.entries < CACHED_ENTRIES:
        space.shifts[out] = rescale_fully(table, space.algebra)
    else:
        space.shifts[out] = rescale(table, space.algebra)


@inlined
def _run_strips(layout: Layout, space: TiledSpace, worker: Worker, index: int) -> None:
    """Take one part's strips through the fused jobs that follow a job."""
    jobs, loops, end = space.jobs, space.loops, index + 1
    while end < space.tally[0].jobs and jobs[end].kind == FUSED:
        end += 1
    if end == index + 1:
        return
    part, parts = _take_part(space, index, worker.side), jobs[index].tasks
    strips = turns(loops[jobs[end - 1].strips : jobs[end - 1].batches])
    for strip in range(strips * part // parts, strips * (part + 1) // parts):
        for job in jobs[index + 1 : end]:
            left, right, out = seek(loops[job.strips : job.batches], worker.indices, strip)
            left += job.left + worker.shift * (job.left >= layout.first_strip)
            right += job.right + worker.shift * (job.right >= layout.first_strip)
            out += job.out + worker.shift * (job.out >= layout.first_strip)
            contract(space.memory, space.plane, job, loops, worker, (left, right, out), 0)


@inlined
def _wait(counters: np.ndarray, tasks: int) -> None:
    """Most waits are shorter than a call to the system. A long one gives the core to others."""
    spins = 0
    while fetch(counters, TASKS_DONE) < tasks and not fetch(counters, STOP):
        spins += 1
        if spins > SPINS:
            yield_thread()


@inlined
def _take_part(space: TiledSpace, index: int, side: int) -> int:
    """A job has as many tasks as parts, so the two sides never cross."""
    parts = space.jobs[index].tasks
    if parts <= 1:
        return 0
    taken = fetch_add(space.taken[index], side, 1)
    return parts - 1 - taken if side else taken


@inlined
def _stride(space: TiledSpace, table: int, slot: int) -> int:
    return space.strides[slot] if space.views[table].start != ONE else 0


@inlined
def _choose(
    code: Code,
    layout: Layout,
    space: TiledSpace,
    worker: Worker,
    batch: Batch,
    row: int,
    job: Record,
) -> None:
    """Make one choice in every draw. Samples from the same options share their running sums."""
    step, listed = code.steps[job.step], (-1, -1)
    axes = layout.axes[layout.axis_starts[job.step] : layout.axis_starts[job.step + 1]]
    loops = space.nest[: _choice_loops(space, step, axes)]
    options = space.options[: turns(loops)]
    for draw in range(len(batch.draws)):
        states, number = batch.chosen[row, draw], batch.draws[draw, job.choice]
        left, right = space.views[step.left].start, space.views[step.right].start
        for axis in axes:
            first = space.firsts[axis.variable]
            if axis.out < 0:
                states[axis.variable] = first
            left += (states[axis.variable] - first) * _stride(space, step.left, axis.left)
            right += (states[axis.variable] - first) * _stride(space, step.right, axis.right)
        if step.op == DRAW and (left, right) == listed:
            option, gap = locate(options, number), np.inf
        elif fetch(space.counters, STOP):
            return
        else:
            _list_options(space, loops, worker.indices, left, right, options)
            option, gap = pick(options, space.algebra, step.op, number, space.tie_margin)
            listed = left, right
        batch.gaps[row, draw, job.choice] = gap
        for loop in loops:
            option, state = divmod(option, loop.extent)
            states[loop.out] += state


@inlined
def _choice_loops(space: TiledSpace, step: Record, axes: np.ndarray) -> int:
    """Write a loop for each variable to choose, the highest innermost, and count them.

    A loop's `out` holds its variable.
    """
    nest, depth = space.nest, 0
    for axis in axes:
        variable = np.int64(axis.variable)
        if axis.out < 0 and space.extents[variable] > 1:
            left = _stride(space, step.left, axis.left)
            right = _stride(space, step.right, axis.right)
            at = depth
            while at and nest[at - 1].out < variable:
                nest[at], at = nest[at - 1], at - 1
            set_loop(nest[at], space.extents[variable], left, right, variable)
            depth += 1
    return depth


@inlined
def _list_options(
    space: TiledSpace,
    loops: np.ndarray,
    indices: np.ndarray,
    left: int,
    right: int,
    options: np.ndarray,
) -> None:
    memory = space.memory
    seek(loops, indices, 0)
    for option in range(len(options)):
        options[option] = times(space.algebra, memory[np.uint64(left)], memory[np.uint64(right)])
        if space.plane:
            space.exponents[option] = memory[space.plane + left] + memory[space.plane + right]
        left, right, _ = advance(loops, indices, left, right, 0)
    if space.plane:
        narrow(options, space.exponents[: len(options)])


@inlined
def _read_outputs(
    code: Code, layout: Layout, space: TiledSpace, worker: Worker, batch: Batch, row: int
) -> None:
    belief, at = space.tally[0].belief, 0
    whole = code.total if belief < 0 else code.outputs[belief]
    carry_scales(code, space.shifts, space.scales, whole)
    if belief < 0:
        total = to_log_at(space.memory, space.views[whole].start, space.plane, space.algebra)
        batch.totals[row] = total + space.scales[whole]
    for output in batch.wanted:
        values = batch.values[row, at : at + entries(code, code.first_output + output)]
        scale = _copy_output(code, layout, space, worker, output, values)
        weight = finish(values, space.algebra, code.normalise, scale)
        if output == belief:
            batch.totals[row] = to_log(weight, space.algebra) + scale
        at += len(values)


@inlined
def _copy_output(
    code: Code, layout: Layout, space: TiledSpace, worker: Worker, output: int, values: np.ndarray
) -> float:
    """Lay an output over its whole scope, and return its scale. Wide weights become logarithms."""
    table, index = code.outputs[output], len(code.steps) + output
    for position in range(len(values)):
        values[position] = zero(space.algebra)
    start, depth = 0, 0
    for axis in layout.axes[layout.axis_starts[index] : layout.axis_starts[index + 1]]:
        if axis.out < 0:
            continue
        extent, given = space.extents[axis.variable], layout.slots[axis.out].given
        start += space.firsts[axis.variable] * given
        if extent > 1:
            stride = _stride(space, table, axis.left)
            set_loop(space.nest[depth], extent, stride, 0, given)
            depth += 1
    if is_certain(code, space, output):
        values[start] = one(space.algebra)
        return 0.0
    source, nest = space.memory[space.views[table].start :], space.nest[:depth]
    copy(source, values[start:], nest, worker.indices)
    if not space.plane:
        return space.scales[table]
    exponents = space.exponents[: len(values)]
    for position in range(len(values)):
        exponents[position] = -np.inf
    copy(source[space.plane :], exponents[start:], nest, worker.indices)
    return space.scales[table] + narrow(values, exponents)
