"""A program and its cases as flat arrays, which is all that a kernel can read."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jtree.plugin import Program
from jtree.rows import Rows
from jtree_plugins.native.compiling import direct, entry, inlined, viewing
from jtree_plugins.native.weights import DRAW

STEP = np.dtype([(name, np.int32) for name in ("out", "left", "right", "op", "rescale")])


class Code(NamedTuple):
    """A `Program`. Its outputs are numbered as further tables, after the program's own."""

    sizes: np.ndarray
    """(variables,)"""
    steps: np.ndarray
    """(steps,) of STEP"""
    outputs: np.ndarray
    """(outputs,): the table that each one reads."""
    scope_starts: np.ndarray
    """(tables + outputs + 1,): where each scope starts in `scopes`."""
    scopes: np.ndarray
    starts: np.ndarray
    """(tables + outputs + 1,): where each would start if all lay end to end, whole."""
    first_input: int
    first_likelihood: int
    one: int
    first_output: int
    total: int
    normalise: bool
    chooses: bool


_codes: WeakKeyDictionary[Program, Code] = WeakKeyDictionary()


def encode(program: Program) -> Code:
    if (code := _codes.get(program)) is None:
        code = _codes[program] = _encode(program)
    return code


def _encode(program: Program) -> Code:
    steps, outputs, layouts = program.plain
    own, further = Rows.of(program.scopes), Rows.of(layouts)
    sizes = np.fromiter(program.sizes, np.int64)
    scope_starts = np.concatenate(
        [own.starts, further.starts[1:] + len(own.values)], dtype=np.int64
    )
    variables = np.concatenate([own.values, further.values])
    starts = np.zeros(len(scope_starts), np.int64)
    arguments = sizes, scope_starts, variables, starts
    direct(_lay_end_to_end, *arguments)(*arguments)
    return Code(
        sizes=sizes,
        steps=Rows.of(steps).values.view(STEP),
        outputs=np.fromiter(outputs, np.int64),
        scope_starts=scope_starts,
        scopes=variables,
        starts=starts,
        first_input=program.inputs.start,
        first_likelihood=program.one - len(sizes),
        one=program.one,
        first_output=len(program.scopes),
        total=program.total,
        normalise=program.normalise,
        chooses=program.choices > 0,
    )


@entry
def _lay_end_to_end(
    sizes: np.ndarray, scope_starts: np.ndarray, scopes: np.ndarray, starts: np.ndarray
) -> None:
    for table in range(len(starts) - 1):
        entries = 1
        for slot in range(scope_starts[table], scope_starts[table + 1]):
            entries *= sizes[scopes[slot]]
        starts[table + 1] = starts[table] + entries


@viewing
def scope(code: Code, table: int) -> np.ndarray:
    return code.scopes[code.scope_starts[table] : code.scope_starts[table + 1]]


@inlined
def entries(code: Code, table: int) -> int:
    return code.starts[table + 1] - code.starts[table]


@inlined
def carry_scales(code: Code, shifts: np.ndarray, scales: np.ndarray, total: int) -> None:
    """Give each result the scales of its operands, plus the shift that rescaling made in it.

    Probabilities need no scale, so for them it stops at the table that gives the `total`.
    """
    for step in code.steps:
        if step.op < DRAW:
            shift = shifts[step.out] if step.rescale else 0.0
            scales[step.out] = scales[step.left] + scales[step.right] + shift
            if step.out == total and code.normalise:
                break


class Batch(NamedTuple):
    """`Cases` with the `Result` to fill. What is absent is an empty array of the same type.

    A row that left the algebra's range gets a total of NaN.
    """

    states: np.ndarray
    log_weights: np.ndarray
    wanted: np.ndarray
    draws: np.ndarray
    totals: np.ndarray
    values: np.ndarray
    chosen: np.ndarray
    gaps: np.ndarray

    def rows(self, which: slice | np.ndarray) -> Batch:
        """Some of the rows: views for a slice, copies for an array of indexes."""
        shared = ("wanted", "draws")
        fields = self._asdict().items()
        return Batch(*[a if name in shared or not len(a) else a[which] for name, a in fields])


NO_ROWS, NO_STATES, NO_GAPS = np.empty((0, 0)), np.empty((0, 0, 0), np.int32), np.empty((0, 0, 0))
EMPTY_BATCH = Batch(
    NO_STATES.reshape(0, 0), NO_ROWS, np.empty(0, np.int64), NO_ROWS, np.empty(0), NO_ROWS,
    NO_STATES, NO_GAPS,
)  # fmt: skip


@inlined
def observed(code: Code, batch: Batch, row: int, variable: int) -> int:
    """A row's finding, or -1. Kernels index by it unchecked, so it is checked here."""
    state = batch.states[row, variable]
    if state >= code.sizes[variable]:
        raise IndexError("an observed state is out of range")
    return state
