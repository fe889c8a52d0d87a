"""What is settled before any evidence is known: the order of axes, and each table's place.

All tables order their axes by one ranking of the variables. So in any step the innermost
variable has stride one or zero in each table, and can run across vector lanes.
"""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jtree.plugin import Program
from jtree_plugins.native.code import Code, entries
from jtree_plugins.native.compiling import entry, inlined
from jtree_plugins.native.tiled.placing import place
from jtree_plugins.native.tiled.ranking import rank_variables

SLOT = np.dtype([("variable", np.int64), ("given", np.int64), ("stored", np.int64)])
"""One axis of one table: its stride as the contract gives it, and as it is stored here."""

AXIS = np.dtype([(name, np.int32) for name in ("variable", "left", "right", "out")])
"""One variable of a step, and its slot in each table. Slot -1 stands for none."""


class Layout(NamedTuple):
    """The axes of every table and step, and where the tables lie."""

    slots: np.ndarray
    """Parallel to `Code.scopes`, but each table lists its innermost axis first."""
    axis_starts: np.ndarray
    """(steps + outputs + 1,). An output is treated as a step that copies its table."""
    axes: np.ndarray
    cpts: np.ndarray
    """As in `Program`."""
    directed: bool
    """Whether every variable has a CPT. Then any that is reduced is in an operand, or barren."""
    places: np.ndarray
    homes: np.ndarray
    first_result: int
    first_partial: int
    entries: int
    """As in `Places`."""


_layouts: WeakKeyDictionary[Program, Layout] = WeakKeyDictionary()


def lay_out(program: Program, code: Code) -> Layout:
    if (layout := _layouts.get(program)) is None:
        layout = _layouts[program] = _lay_out(program, code)
    return layout


def _lay_out(program: Program, code: Code) -> Layout:
    widths = np.diff(code.scope_starts)
    ranks = rank_variables(program)
    order = np.lexsort((ranks[code.scopes], np.arange(len(widths)).repeat(widths)))
    slots = np.zeros(len(order), SLOT)
    _find_strides(code, order, slots)

    operands = (code.steps["left"], code.steps["right"], code.outputs)
    most = sum(widths[tables].sum() for tables in operands) + widths[code.first_output :].sum()
    axes = np.empty(most, AXIS)
    axis_starts = np.zeros(len(code.steps) + len(code.outputs) + 1, np.int64)
    _find_axes(code, slots, ranks, axes, axis_starts)

    used, cpts = axes[: axis_starts[-1]].copy(), np.array(program.cpts, np.int64)
    return Layout(
        slots, axis_starts, used, cpts, min(program.cpts, default=-1) >= 0, *place(program)
    )


@entry
def _find_strides(code: Code, order: np.ndarray, slots: np.ndarray) -> None:
    for table in range(len(code.scope_starts) - 1):
        first, last = code.scope_starts[table], code.scope_starts[table + 1]
        stored = 1
        for index in range(first, last):
            slot = slots[index]
            slot.variable, slot.stored, slot.given = (
                code.scopes[order[index]],
                stored,
                entries(code, table),
            )
            stored *= code.sizes[slot.variable]
            for slower in range(first, order[index] + 1):
                slot.given //= code.sizes[code.scopes[slower]]


@entry
def _find_axes(
    code: Code, slots: np.ndarray, ranks: np.ndarray, axes: np.ndarray, axis_starts: np.ndarray
) -> None:
    """Merge the sorted scopes of each step's three tables."""
    steps, starts, count = code.steps, code.scope_starts, 0
    for index in range(len(axis_starts) - 1):
        if index < len(steps):
            tables: Any = (
                np.int64(steps[index].left),
                np.int64(steps[index].right),
                np.int64(steps[index].out),
            )
        else:
            output = index - len(steps)
            tables = code.outputs[output], code.one, code.first_output + output
        left, right, out = starts[tables[0]], starts[tables[1]], starts[tables[2]]
        while True:
            in_left = _rank_at(slots, ranks, left, starts[tables[0] + 1])
            in_right = _rank_at(slots, ranks, right, starts[tables[1] + 1])
            in_out = _rank_at(slots, ranks, out, starts[tables[2] + 1])
            rank = min(in_left, in_right, in_out)
            if rank == len(ranks):
                break
            axis = axes[count]
            axis.left = left if in_left == rank else -1
            axis.right = right if in_right == rank else -1
            axis.out = out if in_out == rank else -1
            axis.variable = slots[max(axis.left, axis.right, axis.out)].variable
            left, right, out = (
                left + (axis.left >= 0),
                right + (axis.right >= 0),
                out + (axis.out >= 0),
            )
            count += 1
        axis_starts[index + 1] = count


@inlined
def _rank_at(slots: np.ndarray, ranks: np.ndarray, slot: int, end: int) -> int:
    return ranks[slots[slot].variable] if slot < end else len(ranks)
