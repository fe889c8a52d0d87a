"""One column of a table, turned into state numbers. Each distinct value is looked up once."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np

from jtree.domain.cells import UNKNOWN, UNOBSERVED, find_states, is_null, state_of
from jtree.domain.frames import distinct, to_arrow
from jtree.domain.labels import LabelIndex


class ColumnReader:
    """Reads one variable's column, whole or in consecutive parts.

    `decimal` is the decimal mark of numbers that are written as text, as in `NumeralReader`.
    """

    def __init__(self, index: LabelIndex, decimal: str | None = None) -> None:
        self.index, self._numerals = index, None
        if index.scale is not None and index.scale.bins is not None:
            from jtree.data.numerals import NumeralReader

            self._numerals = NumeralReader(index, decimal)

    def read(self, column: nw.Series[Any], out: np.ndarray) -> None:
        """Write each cell's state into `out`, or UNOBSERVED or UNKNOWN."""
        if self.index.scale is not None and column.dtype.is_numeric():
            numbers = column.cast(nw.Float64) if column.dtype == nw.Decimal else column
            out[:] = find_states(self.index, numbers.to_numpy())
        elif self._numerals and _is_arrow_text(column):
            out[:] = self._numerals.states(to_arrow(column))
        else:
            positions, values = distinct(column)
            if self._numerals and all(isinstance(value, str) for value in values):
                found = self._numerals.states(values)
            else:
                found = find_states(self.index, values)
            states = np.concatenate([[UNOBSERVED], found]).astype(out.dtype)
            states.take(np.add(positions, 1, dtype=np.intp), out=out, mode="clip")


def plain_states(index: LabelIndex, cells: list[Any]) -> list[int] | None:
    """The states of some cells, unless one is unknown or needs its column's type to be read."""
    states = []
    for cell in cells:
        if type(cell) is str and index.scale is None:
            state = state_of(index, cell)
        elif is_null(cell):
            state = UNOBSERVED
        elif type(cell) in (str, int) or (type(cell) is float and abs(cell) < 2**53):
            # pandas gives whole categories beside a gap as floats, which round a larger one.
            state = index.exact.get(cell, UNKNOWN)
        else:
            state = UNKNOWN
        if state == UNKNOWN:
            return None
        states.append(state)
    return states


def _is_arrow_text(column: nw.Series[Any]) -> bool:
    """pandas may keep text as Python objects, with others among them."""
    is_objects = column.implementation.is_pandas() and column.to_native().dtype == object
    return column.dtype == nw.String and not is_objects
