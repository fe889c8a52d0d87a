"""A table of labels, turned into state numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np

from jtree.data.states import ColumnReader, plain_states
from jtree.domain.cells import UNKNOWN, UNOBSERVED, advice
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError

_BLOCK_CELLS = 2**16
_ROWS_WORTH_THREADS = 20_000
_FEW_ROWS = 64
"""So many cells are looked up one by one in the time that it takes to open a column."""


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
        if not (wanted := set(variables).intersection(self.variables)):
            return wanted
        return wanted.intersection(compress(self.variables, self.codes.min(axis=1, initial=0) >= 0))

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


def read_findings(
    domain: Domain,
    frame: nw.DataFrame[Any],
    columns: dict[int, Any],
    place: Callable[[int], str] | None = None,
    threads: int = 1,
    readers: Iterable[ColumnReader] | None = None,
) -> Findings:
    """The states in `columns`. `place` words a row's position for an error.

    A table that comes in parts keeps its `readers`, one a column, from part to part.
    """
    largest = max((domain.sizes[variable] for variable in columns), default=1)
    codes = np.empty((len(columns), len(frame)), np.min_scalar_type(-largest - 1))

    readers = readers or [ColumnReader(domain.state_indexes[variable]) for variable in columns]
    jobs = list(zip(codes, readers, columns.values(), strict=True))

    def read(job: tuple[np.ndarray, ColumnReader, Any], cells: list[Any] | None = None) -> None:
        out, reader, name = job
        if cells and (states := plain_states(reader.index, cells)):
            out[:] = states
            return
        reader.read(column := frame.get_column(name), out)
        if out.min(initial=0) == UNKNOWN:
            row = int(out.argmin())
            (value,) = column[row : row + 1].to_list()
            raise EvidenceError(
                f"{place(row) if place else row_name(frame, row)}, column {column.name!r}: "
                f"there is no state {value!r:.100}; {advice(reader.index, value)}"
            )

    if len(frame) <= _FEW_ROWS:
        list(map(read, jobs, _cells(frame, columns.values())))
    elif threads > 1 and len(frame) >= _ROWS_WORTH_THREADS:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(read, jobs))
    else:
        list(map(read, jobs))
    return Findings(list(columns), codes, len(domain.names))


def _cells(frame: nw.DataFrame[Any], names: Iterable[Any]) -> Iterator[list[Any]]:
    """The columns of these names, as lists."""
    table = frame.to_native()
    if frame.implementation.is_pyarrow():
        return (table[name].to_pylist() for name in names)
    if not frame.implementation.is_pandas():
        return (table[name].to_list() for name in names)
    try:
        cells = dict(zip(frame.columns, table.to_numpy(object).T.tolist(), strict=True))
    except OverflowError:  # Some column, perhaps of no variable, has a date that Python lacks.
        return (table[name].to_list() for name in names)
    return map(cells.__getitem__, names)


def row_name(frame: nw.DataFrame[Any], row: int) -> str:
    """A row as a message names it: by its pandas index, or else by its position."""
    index = nw.maybe_get_index(frame)
    if index is None:
        return f"row {row}"
    return f"{index.name or 'row'} {index[row : row + 1].tolist()[0]!r}"
