"""A table of labels, turned into state numbers. Each distinct value is looked up once."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import narwhals as nw
import numpy as np

from jtree.domain.cells import UNKNOWN, UNOBSERVED, find_label, is_null, state_of
from jtree.domain.cells import with_decimal_point as with_decimal_point
from jtree.domain.labels import nearest
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError

_BLOCK_CELLS = 2**16
_ROWS_WORTH_THREADS = 20_000
_MAX_COMPARISONS = 10**6
"""Of names, in the search for misspelt columns."""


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
    return read_findings(domain, frame, match_columns(domain, frame.columns)).states()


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


def match_columns(domain: Domain, names: Iterable[Any]) -> dict[int, Any]:
    """The name of each variable's column. Warns of other columns that look misspelt."""
    index = domain.shown
    columns: dict[int, Any] = {}
    others = []
    for name in names:
        variable = find_label(index, name)
        if variable is None:
            others.append(name)
        elif variable in columns:
            raise EvidenceError(
                f"the columns {columns[variable]!r} and {name!r} are both the variable "
                f"{domain.names[variable]!r}; remove or rename one"
            )
        else:
            columns[variable] = name
    absent = {str(n).casefold(): n for v, n in enumerate(index.labels) if v not in columns}
    for name in others[: _MAX_COMPARISONS // max(1, len(absent))]:
        for close in get_close_matches(str(name).strip().casefold(), absent, n=1, cutoff=0.75):
            _warn(f"the column {name!r} is not a variable; did you mean {absent[close]!r}?")
    if others and not columns:
        _warn(
            f"no column is a variable, so nothing is observed; {nearest(others[0], index.labels)}"
        )
    return columns


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)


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
                f"{nearest(str(value)[:100], index.labels)}"
            )

    jobs = codes, columns, map(frame.get_column, columns.values())
    if threads > 1 and len(frame) >= _ROWS_WORTH_THREADS:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(read, *jobs))
    else:
        list(map(read, *jobs))
    return Findings(list(columns), codes, len(domain.names))


def row_name(frame: nw.DataFrame[Any], row: int) -> str:
    """A row as a message names it: by its pandas label, or else by its position."""
    index = nw.maybe_get_index(frame)
    if index is None:
        return f"row {row}"
    return f"{'line' if index.name == 'line' else 'row'} {index[row : row + 1].tolist()[0]!r}"


def _distinct(column: nw.Series[Any]) -> tuple[np.ndarray, Sequence[Any]]:
    """Each cell's position among the distinct values, -1 for a null; and those values."""
    if column.implementation.is_pandas():
        cells = column.to_native().array
        if hasattr(cells, "categories"):
            return cells.codes, list(cells.categories.to_numpy())
        if column.to_native().dtype == object:
            return _factorize_objects(np.asarray(cells))
        if not getattr(dtype := column.to_native().dtype, "isnative", True):
            return _factorize(np.asarray(cells, dtype.newbyteorder()))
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
    if pa.types.is_float32(cells.type):
        cells = cells.cast(pa.string())  # 0.1 is then the state 0.1, not 0.10000000149.
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode("encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    positions = encoded.indices
    if positions.null_count:
        positions = positions.cast(pa.int32()).fill_null(-1)
    return positions.to_numpy(), encoded.dictionary.to_pylist()
