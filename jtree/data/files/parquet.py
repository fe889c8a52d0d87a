"""Reading Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jtree.data.files.base import RowBatch

MAGIC = b"PAR1"

_BATCH_CELLS = 2**21
_BUFFER_BYTES = 2**16


class ParquetReader:
    """The rows of a file, in bounded memory however large its row groups are."""

    unit = "row"
    decimal = None

    def __init__(self, file: IO[bytes]) -> None:
        # This teaches Arrow pandas' periods and intervals, which it otherwise reads as numbers.
        pa.array(pd.PeriodIndex([], freq="D"))
        self._file = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        self._ids = _range_index(self._file)
        self.names: list[str] = [*self._file.schema_arrow.names, *self._ids]

    def __iter__(self) -> Iterator[RowBatch]:
        done = 0
        rows = max(1, _BATCH_CELLS // max(16, len(self.names)))
        for cells in self._file.iter_batches(rows, use_threads=False):
            yield self._batch(pa.table(cells), done)
            done += len(cells)
        if not done:
            yield self._batch(self._file.schema_arrow.empty_table(), 0)

    def _batch(self, cells: pa.Table, done: int) -> RowBatch:
        places = np.arange(done, done + len(cells)) + 1
        for name, ids in self._ids.items():
            cells = cells.append_column(name, pa.array(ids[done : done + len(cells)], pa.int64()))
        return RowBatch(cells, places)


def _range_index(file: pq.ParquetFile) -> dict[str, range]:
    """pandas saves an index of evenly spaced ids as a note in the file, and not as a column."""
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        (index,) = file.schema_arrow.pandas_metadata["index_columns"]
        name, ids = index["name"], range(index["start"], index["stop"], index["step"])
        fits = len(ids) == file.metadata.num_rows and max(abs(ids.start), abs(ids.stop)) < 2**63
        if fits and name not in (None, *file.schema_arrow.names):
            return {str(name): ids}
    return {}
