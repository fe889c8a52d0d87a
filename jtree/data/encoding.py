"""A table of labels, turned into state numbers. Each distinct value is looked up once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from jtree.data.matching import count_column as count_column
from jtree.data.matching import match_columns as match_columns
from jtree.domain.cells import UNKNOWN, UNOBSERVED, as_list, find_label, is_null, state_of
from jtree.domain.cells import with_decimal_point as with_decimal_point
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError

_BLOCK_CELLS = 2**16
_ROWS_WORTH_THREADS = 20_000


@dataclass(frozen=True)
class Findings:
    """The observed columns of a table, in the smallest integers that hold their states."""

    variables: list[int]
    codes: np.ndarray
    """(len(variables), rows): the state, or -1."""
    width: int
    """The number of variables in the domain."""

    def __len__(self) -> int:
        return self.codes.shape[1]

    def __getitem__(self, rows: slice | np.ndarray) -> Findings:
        return Findings(self.variables, self.codes[:, rows], self.width)

    def filled(self, variables: Iterable[int]) -> set[int]:
        """Those of some variables that every row observes."""
        wanted, columns = set(variables), zip(self.variables, self.codes, strict=True)
        return {v for v, codes in columns if v in wanted and codes.min(initial=0) >= 0}

    def distinct(self) -> tuple[Findings, np.ndarray]:
        """The different rows, and the position of each row among them."""
        if not self.variables:
            return self[:1], np.zeros(len(self), np.intp)
        rows = np.ascontiguousarray(self.codes.T)
        keys = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
        _, first, positions = np.unique(keys, return_index=True, return_inverse=True)
        return self[first], positions

    def states(self) -> np.ndarray:
        """int32 (rows, width), as `Cases.states`."""
        states = np.empty((len(self), self.width), np.int32)
        step = max(64, _BLOCK_CELLS // max(1, self.width))
        # Transposing a block at a time keeps both sides in the cache.
        block = np.full((self.width, min(step, len(self))), UNOBSERVED, self.codes.dtype)
        for start in range(0, len(self), step):
            codes = self.codes[:, start : start + step]
            block[self.variables, : codes.shape[1]] = codes
            states[start : start + step] = block[:, : codes.shape[1]].T
        return states


def encode(domain: Domain, table: Any) -> np.ndarray:
    """The states in a pandas, polars or Arrow table: int32 (rows, variables), -1 if unobserved."""
    frame = as_frame(table, domain)
    return read_findings(domain, frame, match_columns(domain, frame.columns, frame)).states()


def as_frame(table: Any, domain: Domain) -> nw.DataFrame[Any]:
    """The table, less any columns that share a name and are not variables."""
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError:
        counts = Counter(getattr(table, "column_names", table.columns))
        for name, count in counts.items():
            if count > 1 and find_label(domain.shown, name) is not None:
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


def read_findings(
    domain: Domain,
    frame: nw.DataFrame[Any],
    columns: dict[int, Any],
    place: Callable[[int], str] | None = None,
    threads: int = 1,
) -> Findings:
    """The states in `columns`. `place` words a row's position for an error."""
    largest = max((domain.sizes[variable] for variable in columns), default=1)
    codes = np.empty((len(columns), len(frame)), np.min_scalar_type(-largest - 1))

    def read(out: np.ndarray, variable: int, column: nw.Series[Any]) -> None:
        positions, values = _distinct(column)
        index = domain.state_indexes[variable]
        states = np.array([UNOBSERVED, *(state_of(index, value) for value in values)], codes.dtype)
        states.take(np.add(positions, 1, dtype=np.intp), out=out, mode="clip")
        if UNKNOWN in states and UNKNOWN in out:
            row = int(np.argmax(out == UNKNOWN))
            value = values[positions[row]]
            where = place(row) if place else row_name(frame, row)
            shown = value.item() if isinstance(value, np.generic) else value
            raise EvidenceError(
                f"{where}, column {column.name!r}: there is no state {shown!r:.100}; "
                f"{index.advice(str(value)[:100])}"
            )

    jobs = codes, columns, map(frame.get_column, columns.values())
    if threads > 1 and len(frame) >= _ROWS_WORTH_THREADS:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(read, *jobs))
    else:
        list(map(read, *jobs))
    return Findings(list(columns), codes, len(domain.names))


def row_name(frame: nw.DataFrame[Any], row: int) -> str:
    """A row as a message names it: by its pandas index, or else by its position."""
    index = nw.maybe_get_index(frame)
    if index is None:
        return f"row {row}"
    return f"{index.name or 'row'} {index[row : row + 1].tolist()[0]!r}"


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
    return _dictionary(
        column.to_native() if column.implementation.is_pyarrow() else column.to_arrow()
    )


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
