"""A pandas, polars or Arrow table behind one interface, and the distinct values of a column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from jtree.domain.cells import as_list, find_label, is_null
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError

COUNT = "NumCases"
"""Netica's name for the column that says how many cases a row stands for."""


def as_frame(table: Any, domain: Domain | None = None) -> nw.DataFrame[Any]:
    """The table, less any columns that share a name and are not variables of the `domain`."""
    table = _as_table(table)
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError:
        counts = Counter(getattr(table, "column_names", table.columns))
        for name, count in counts.items():
            if count > 1 and (domain is None or find_label(domain.shown, name) is not None):
                raise EvidenceError(f"two columns are named {name!r}") from None
        single = [name for name, count in counts.items() if count == 1]
        return as_frame(
            table.select(single) if hasattr(table, "column_names") else table[single], domain
        )
    if isinstance(frame, nw.LazyFrame):
        raise EvidenceError("this table of cases is lazy; collect it first")
    if not isinstance(frame, nw.DataFrame):
        raise EvidenceError(
            f"cases must be a pandas, polars or Arrow table, not a {type(table).__name__}"
        )
    return frame


def _as_table(table: Any) -> Any:
    """An Arrow record batch, or a stream of them, as a table. Anything else as it is."""
    arrow = nw.dependencies.get_pyarrow()
    is_batch = arrow is not None and isinstance(table, arrow.RecordBatch | arrow.RecordBatchReader)
    return arrow.table(table) if is_batch else table


def to_arrow(column: nw.Series[Any]) -> Any:
    return column.to_native() if column.implementation.is_pyarrow() else column.to_arrow()


def distinct(column: nw.Series[Any]) -> tuple[np.ndarray, Sequence[Any]]:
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
    return _dictionary(to_arrow(column))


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
