"""Applying one case's evidence: which variables and tables remain, and where the sources lie."""

from __future__ import annotations

import numpy as np

from jtree_plugins.native.algebra import MAX
from jtree_plugins.native.code import Batch, Code, entries, observed, scope
from jtree_plugins.native.compiling import entry, inlined
from jtree_plugins.native.support import MASK_BITS, all_states, rule_out
from jtree_plugins.native.tiled.layout import Layout
from jtree_plugins.native.tiled.loops import copy, set_loop
from jtree_plugins.native.tiled.space import ONE, TiledSpace
from jtree_plugins.native.weights import DRAW, from_logs, widen


@entry
def store_constants(
    code: Code,
    layout: Layout,
    values: np.ndarray,
    memory: np.ndarray,
    nest: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Copy the constants to their homes, in this engine's order of axes."""
    for table in range(code.first_input):
        slots = layout.slots[code.scope_starts[table] : code.scope_starts[table + 1]]
        for index, slot in enumerate(slots):
            set_loop(nest[index], code.sizes[slot.variable], slot.given, 0, slot.stored)
        source, home = values[code.starts[table] :], memory[layout.homes[table] :]
        copy(source, home, nest[: len(slots)], indices)


@inlined
def bind(
    code: Code, layout: Layout, space: TiledSpace, batch: Batch, row: int, indices: np.ndarray
) -> None:
    """Set the extents, the needed tables, and a view of each source."""
    states, needed = batch.states[row], space.needed
    for table in range(code.one):
        needed[table] = table < code.first_input or _has_weights(code, batch, row, table)
    for variable in range(len(states)):
        state = observed(code, batch, row, variable)
        space.extents[variable] = code.sizes[variable] if state < 0 else 1
        space.firsts[variable], space.holders[variable] = max(state, 0), 0
    for output in batch.wanted:
        for variable in scope(code, code.first_output + output):
            space.holders[variable] += 1
    if len(layout.cpts) and not space.algebra & MAX:
        _drop_barren(code, layout, space, batch, states)
    if len(space.support.tables):
        _drop_impossible(code, space, states)
    for table in range(code.one):
        space.views[table].start, space.views[table].entries, space.scales[table] = ONE, 1, 0.0
        if needed[table]:
            _bind_source(code, layout, space, batch, row, table, indices)
    _mark_needed(code, space, batch)


@inlined
def _has_weights(code: Code, batch: Batch, row: int, table: int) -> bool:
    """Whether an input differs from all ones."""
    if len(batch.log_weights):
        start = code.starts[table] - code.starts[code.first_input]
        for index in range(start, start + entries(code, table)):
            if batch.log_weights[row, index] != 0:
                return True
    return False


@inlined
def _drop_barren(
    code: Code, layout: Layout, space: TiledSpace, batch: Batch, states: np.ndarray
) -> None:
    """Keep only the ancestors of findings, wanted outputs, and factors that are not CPTs."""
    count = 0
    for variable in range(len(states)):
        space.extents[variable] = 0
        if layout.cpts[variable] >= 0:
            space.needed[layout.cpts[variable]] = False
    for variable in range(len(states)):
        weighted = space.needed[code.first_likelihood + variable]
        if states[variable] >= 0 or weighted or layout.cpts[variable] < 0:
            count = _keep(code, space, states, variable, count)
    for table in range(code.first_likelihood):
        if space.needed[table]:
            count = _keep_scope(code, space, states, table, count)
    for output in batch.wanted:
        count = _keep_scope(code, space, states, code.first_output + output, count)
    while count:
        count -= 1
        table = layout.cpts[space.pending[count]]
        if table >= 0:
            space.needed[table] = True
            count = _keep_scope(code, space, states, table, count)


@inlined
def _keep_scope(code: Code, space: TiledSpace, states: np.ndarray, table: int, count: int) -> int:
    for variable in scope(code, table):
        count = _keep(code, space, states, np.int64(variable), count)
    return count


@inlined
def _keep(code: Code, space: TiledSpace, states: np.ndarray, variable: int, count: int) -> int:
    if space.extents[variable]:
        return count
    space.extents[variable] = code.sizes[variable] if states[variable] < 0 else 1
    space.pending[count] = variable
    return count + 1


@inlined
def _drop_impossible(code: Code, space: TiledSpace, states: np.ndarray) -> None:
    """Cut from both ends of each variable the states that the evidence and the zeros rule out."""
    possible = space.possible
    for variable in range(len(states)):
        state = min(states[variable], MASK_BITS)
        possible[variable] = all_states(code, variable) if state < 0 else 1 << state
    rule_out(code, space.support, space.needed, possible, space.unions)
    for variable in range(len(states)):
        mask = possible[variable]
        if space.extents[variable] > 1 and mask != all_states(code, variable):
            first = extent = 0
            while not mask >> first & 1:
                first += 1
            while mask >> first + extent:
                extent += 1
            space.firsts[variable], space.extents[variable] = first, extent


@inlined
def _bind_source(
    code: Code,
    layout: Layout,
    space: TiledSpace,
    batch: Batch,
    row: int,
    table: int,
    indices: np.ndarray,
) -> None:
    """View the entries of a table whose states are left.

    A constant stays in place unless it has gaps and has lost an axis. A copy is then at most half
    its size. Inputs are always copied.
    """
    constant = table < code.first_input
    start, size, depth, contiguous = 0, 1, 0, True
    first, last = code.scope_starts[table], code.scope_starts[table + 1]
    for index in range(first, last):
        slot = layout.slots[index]
        stride, extent = slot.stored if constant else slot.given, space.extents[slot.variable]
        space.strides[index], space.held[index] = (size, 1) if extent > 1 else (0, 0)
        space.holders[slot.variable] += 1
        if extent > 1:
            set_loop(space.nest[depth], extent, stride, 0, size)
            contiguous &= stride == size
            size, depth = size * extent, depth + 1
        start += stride * space.firsts[slot.variable]
    in_place = constant and (contiguous or depth == last - first)
    for index in range(first, last if in_place and not contiguous else first):
        space.strides[index] = layout.slots[index].stored
    view, place, nest = space.views[table], layout.places[table], space.nest[:depth]
    view.start, view.entries = layout.homes[table] + start if in_place else place, size
    target = space.memory[place : place + size]
    if constant:
        space.scales[table] = space.constant_scales[table]
        if not in_place:
            copy(space.memory[layout.homes[table] + start :], target, nest, indices)
        if not in_place and space.plane:
            home = space.plane + layout.homes[table]
            copy(space.memory[home + start :], space.memory[space.plane + place :], nest, indices)
    else:
        start += code.starts[table] - code.starts[code.first_input]
        copy(batch.log_weights[row, start:], target, nest, indices)
        space.scales[table] = from_logs(target, space.algebra)
        if space.plane:
            widen(target, space.memory[space.plane + place :])


@inlined
def _mark_needed(code: Code, space: TiledSpace, batch: Batch) -> None:
    """Mark the results from which the total, a wanted output or a choice is made.

    Any belief sums to the total, which spares the messages from its clique up to the root.
    """
    needed, tally = space.needed, space.tally[0]
    for table in range(code.one + 1, code.first_output):
        needed[table] = False
    tally.belief = -1
    for output in batch.wanted:
        if not is_certain(code, space, output):
            needed[code.outputs[output]] = True
            if tally.belief < 0 and code.normalise and not space.algebra & MAX:
                tally.belief = output
    needed[code.total] |= tally.belief < 0
    for index in range(len(code.steps) - 1, -1, -1):
        step = code.steps[index]
        if step.op >= DRAW or needed[step.out]:
            needed[step.left] = needed[step.right] = True


@inlined
def is_certain(code: Code, space: TiledSpace, output: int) -> bool:
    """Whether an output is a distribution with one possible entry, and so needs no table."""
    for variable in scope(code, code.first_output + output):
        if space.extents[variable] > 1:
            return False
    return code.normalise
