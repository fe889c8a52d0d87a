"""What is settled before any evidence is known: the order of axes, and each table's place.

All tables order their axes by one ranking of the variables. So in any step the innermost
variable has stride one or zero in each table, and can run across vector lanes.
"""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jtree.plugin import Program
from jtree_plugins.native.code import Code, encode, entries
from jtree_plugins.native.compiling import entry, inlined
from jtree_plugins.native.tiled.fusing import fuse
from jtree_plugins.native.tiled.placing import Group, place, place_fused
from jtree_plugins.native.tiled.ranking import rank_variables

SLOT = np.dtype([("variable", np.int64), ("given", np.int64), ("stored", np.int64)])
"""One axis of one table: its stride as the contract gives it, and as it is stored here."""

AXIS = np.dtype([(name, np.int32) for name in ("variable", "left", "right", "out", "cut")])
"""One variable of a step, and its slot in each table. Slot -1 stands for none.

`cut` numbers the variables of a fused step's strips from 1, the outermost first. Others have 0.
"""

GROUP = np.dtype([(name, np.int64) for name in ("end", "cuts", "strip", "feeds")])
"""At the first step of a `Group`: its end, the count of its variables, and its strip. Else 0.

`feeds` is 1 at the feeders of a group.
"""


class Layout(NamedTuple):
    """The axes of every table and step, and where the tables lie."""

    slots: np.ndarray
    """Parallel to `Code.scopes`, but each table lists its innermost axis first."""
    axis_starts: np.ndarray
    """(steps + outputs + 1,). An output is treated as a step that copies its table."""
    axes: np.ndarray
    groups: np.ndarray
    """(steps,) of GROUP"""
    cpts: np.ndarray
    """As in `Program`."""
    directed: bool
    """Whether every variable has a CPT. Then any that is reduced is in an operand, or barren."""
    places: np.ndarray
    homes: np.ndarray
    first_result: int
    first_partial: int
    first_strip: int
    entries: int
    """As in `Places`."""


_layouts: WeakKeyDictionary[Program, dict[int, tuple[Code, Layout]]] = WeakKeyDictionary()


def lay_out(program: Program, cached: int) -> tuple[Code, Layout]:
    """The code to run, in which steps on tables of `cached` entries or more may be fused."""
    known = _layouts.setdefault(program, {})
    if cached not in known:
        ranks = rank_variables(program)
        fused, groups = fuse(program, ranks.tolist(), cached)
        known[cached] = encode(fused), _lay_out(fused, groups, ranks)
    return known[cached]


def _lay_out(program: Program, groups: list[Group], ranks: np.ndarray) -> Layout:
    code = encode(program)
    widths = np.diff(code.scope_starts)
    order = np.lexsort((ranks[code.scopes], np.arange(len(widths)).repeat(widths)))
    slots = np.zeros(len(order), SLOT)
    _find_strides(code, order, slots)

    steps = [code.steps[side] for side in ("left", "right", "out")]
    shapes = np.arange(code.first_output, len(widths))
    tables = np.hstack([steps, [code.outputs, np.full_like(shapes, code.one), shapes]]).T.copy()
    axes, axis_starts = np.zeros(widths[tables].sum(), AXIS), np.zeros(len(tables) + 1, np.int64)
    bounds = code.scope_starts[tables], code.scope_starts[tables + 1]
    _find_axes(*bounds, slots, ranks, axes, axis_starts)

    starting = np.zeros(len(code.steps), GROUP)
    for group, variables, strip, feeders in groups:
        starting[group.start] = group.stop, len(variables), strip, 0
        starting["feeds"][feeders] = 1
        own = axes[axis_starts[group.start] : axis_starts[group.stop]]
        for cut, variable in enumerate(variables, 1):
            own["cut"][own["variable"] == variable] = cut

    used, cpts = axes[: axis_starts[-1]].copy(), np.array(program.cpts, np.int64)
    directed = min(program.cpts, default=-1) >= 0
    places = place_fused(program, groups) if groups else place(program)
    return Layout(slots, axis_starts, used, starting, cpts, directed, *places)


@entry
def _find_strides(code: Code, order: np.ndarray, slots: np.ndarray) -> None:
    for table in range(len(code.scope_starts) - 1):
        first, last = code.scope_starts[table], code.scope_starts[table + 1]
        stored = 1
        for index in range(first, last):
            slot = slots[index]
            slot.variable = code.scopes[order[index]]
            slot.stored, slot.given = stored, entries(code, table)
            stored *= code.sizes[slot.variable]
            for slower in range(first, order[index] + 1):
                slot.given //= code.sizes[code.scopes[slower]]


@entry
def _find_axes(
    cursors: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    ranks: np.ndarray,
    axes: np.ndarray,
    axis_starts: np.ndarray,
) -> None:
    """Merge the sorted scopes of each step's tables. `cursors` and `ends` (steps, 3) bound them."""
    count = 0
    for index in range(len(cursors)):
        at, end = cursors[index], ends[index]
        while at[0] < end[0] or at[1] < end[1] or at[2] < end[2]:
            axis, least = axes[count], len(ranks)
            for side in range(3):
                if at[side] < end[side] and ranks[slots[at[side]].variable] < least:
                    axis.variable = slots[at[side]].variable
                    least = ranks[axis.variable]
            axis.left = _take(at, end, 0, slots, axis.variable)
            axis.right = _take(at, end, 1, slots, axis.variable)
            axis.out = _take(at, end, 2, slots, axis.variable)
            count += 1
        axis_starts[index + 1] = count


@inlined
def _take(at: np.ndarray, end: np.ndarray, side: int, slots: np.ndarray, variable: int) -> int:
    """A table's next slot if that holds the variable, or else -1."""
    if at[side] == end[side] or slots[at[side]].variable != variable:
        return -1
    at[side] += 1
    return at[side] - 1
