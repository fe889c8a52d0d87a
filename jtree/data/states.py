"""One column of a table, turned into state numbers. Each distinct value is looked up once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from jtree.domain.cells import UNOBSERVED, as_list, find_states, is_null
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
            out[:] = self._numerals.states(_to_arrow(column))
        else:
            positions, values = _distinct(column)
            if self._numerals and all(isinstance(value, str) for value in values):
                found = self._numerals.states(values)
            else:
                found = find_states(self.index, values)
            states = np.concatenate([[UNOBSERVED], found]).astype(out.dtype)
            states.take(np.add(positions, 1, dtype=np.intp), out=out, mode="clip")


def _is_arrow_text(column: nw.Series[Any]) -> bool:
    """pandas may keep text as Python objects, with others among them."""
    is_objects = column.implementation.is_pandas() and column.to_native().dtype == object
    return column.dtype == nw.String and not is_objects


def _to_arrow(column: nw.Series[Any]) -> Any:
    return column.to_native() if column.implementation.is_pyarrow() else column.to_arrow()


def _distinct(column: nw.Series[Any]) -> tuple[np.ndarray, Sequence[Any]]:
    """Each cell's position among the distinct values, -1 for a null; and those values."""
    if column.implementation.is_pandas():
        cells = column.to_native().values
        if hasattr(cells, "categories"):
            return cells.codes, list(cells.categories.to_numpy())
        if cells.dtype == object:
            return _factorize_objects(cells)
        if not getattr(cells.dtype, "isnative", True):
            return _factorize(cells.astype(cells.dtype.newbyteorder()))
        if getattr(cells.dtype, "storage", None) != "pyarrow":
            return _factorize(cells)
    elif column.dtype == nw.Object:
        return _factorize(column.to_numpy())
    return _dictionary(_to_arrow(column))


def _factorize_objects(cells: np.ndarray) -> tuple[np.ndarray, Sequence[Any]]:
    """Equal cells are mostly one object, and its address is far quicker to hash than its text."""
    import pandas as pd

    objects, addresses = pd.factorize(np.frombuffer(cells.tobytes(), np.uintp))
    holders = np.empty(len(addresses), np.intp)
    holders[objects] = np.arange(len(cells))
    positions, values = _factorize(cells[holders])
    return positions[objects], values


def _factorize(cells: Any) -> tuple[np.ndarray, Sequence[Any]]:
    import pandas as pd

    try:
        positions, values = pd.factorize(cells)
    except TypeError:  # A cell holds a list or the like. As text, it is an unknown state.
        texts = [None if is_null(cell) else str(cell) for cell in cells]
        positions, values = pd.factorize(np.array(texts, object))
    return positions, list(np.asarray(values))


def _dictionary(cells: Any) -> tuple[np.ndarray, Sequence[Any]]:
    import pyarrow as pa

    if pa.types.is_nested(cells.type):
        return _factorize(cells.to_numpy(zero_copy_only=False))
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode("encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    positions = encoded.indices
    if positions.null_count:
        positions = positions.cast(pa.int32()).fill_null(-1)
    return positions.to_numpy(), as_list(encoded.dictionary)
