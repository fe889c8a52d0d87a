"""Named features on their way from Python to a kernel: a string of codes, and one of numbers.

A code holds a feature's column, and says whether its value is zero, one, or the next number. Codes
are bytes, which Python joins faster than it converts integers.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from struct import Struct
from typing import Any

import numpy as np

from jtree.jit import interpreter, kernel
from jtree.learn.crf.rows import SparseRows
from jtree.limits import MAX_COUNT

CODE, code_of = np.dtype([("column", "i4"), ("value", "i4")]), Struct("=ii").pack

ZERO, ONE, NEXT_NUMBER = range(3)

UNKNOWN, NO_FEATURE = -1, -2
"""In place of a column."""

END_OF_TOKEN = code_of(NO_FEATURE, ZERO)


def to_rows(codes: bytes, numbers: bytes, tokens: int, width: int) -> SparseRows | None:
    """The matrix of features, or None if a number is out of range."""
    room = len(codes) // CODE.itemsize
    rows = SparseRows(
        np.zeros(tokens + 1, np.uint64), np.empty(room, np.uint32), np.empty(room), width
    )
    if (filled := _fill_rows(codes, numbers, *rows[:3])) < 0:
        return None
    return rows._replace(columns=rows.columns[:filled], values=rows.values[:filled])


def to_scores(codes: bytes, numbers: bytes, tokens: int, weights: SparseRows) -> np.ndarray | None:
    """That matrix times the weights. On one sentence, this saves a tenth of the time."""
    scores = np.zeros((tokens, weights.width))
    add_scores = _add_scores if interpreter.seconds_left > 0 else _scorer()
    return scores if add_scores(codes, numbers, weights, scores) else None


@cache
def _scorer() -> Callable[..., bool]:
    """numba takes longer to find the code for a tuple than this kernel takes on a sentence."""
    return _add_scores.machine_code(b"", b"", SparseRows.of([], [], [], 0), np.empty((0, 0)))


@kernel(inline="always")
def _value(code: Any, numbers: np.ndarray, taken: int) -> tuple[float, int]:
    """A code's value, and how many numbers are taken after it."""
    kind = code["value"]
    return (numbers[taken], taken + 1) if kind == NEXT_NUMBER else (1.0 * kind, taken)


@kernel(steps=lambda codes, *_: len(codes) // 2)
def _fill_rows(
    codes: bytes, numbers: bytes, starts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> int:
    given, row, taken, filled = np.frombuffer(numbers, np.float64), 0, 0, 0
    for code in np.frombuffer(codes, CODE):
        column, (value, taken) = code["column"], _value(code, given, taken)
        if not abs(value) <= MAX_COUNT:
            return -1
        columns[filled], values[filled] = np.uint32(column), value
        filled += column >= 0
        if column == NO_FEATURE:
            row += 1
            starts[row] = filled
    return filled


@kernel(steps=lambda codes, *_: len(codes))
def _add_scores(codes: bytes, numbers: bytes, weights: SparseRows, scores: np.ndarray) -> bool:
    given, row, taken = np.frombuffer(numbers, np.float64), 0, 0
    for code in np.frombuffer(codes, CODE):
        column, (value, taken) = code["column"], _value(code, given, taken)
        if not abs(value) <= MAX_COUNT:
            return False
        row += column == NO_FEATURE
        if column >= 0 and value:
            for entry in range(weights.starts[column], weights.starts[column + 1]):
                scores[row, weights.columns[entry]] += value * weights.values[entry]
    return True
