"""Writing a stream of tables as one CSV or Parquet file."""

from __future__ import annotations

import csv
import gzip
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from io import StringIO
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jtree.domain.labels import repeated
from jtree.errors import FormatError
from jtree.files import atomic_write
from jtree.formats.source import FilePath

_PARQUET_SUFFIXES = (".parquet", ".pq")
_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}

_FORMULA = r"^\s*[-+=@]"
_NUMBER = r"^[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"

_MAX_THREADS = 8
"""Each holds the text of one table."""


def write_tables(tables: Iterable[pa.Table], path: FilePath | None, threads: int = 1) -> None:
    """Write one or more tables with the same columns, in the format that the suffix names.

    A file appears only once it is complete. With no path, or `-`, CSV goes to standard output.
    """
    name = "-" if path is None else os.fspath(path).lower()
    stem = name.removesuffix(".gz")
    suffix = os.path.splitext(stem)[1]
    if suffix not in (*_SEPARATORS, *_PARQUET_SUFFIXES):
        raise FormatError("tables are written as .csv, .tsv or .parquet", os.fspath(path or ""))
    if path is None or name in ("-", "/dev/stdout"):
        _write_csv(iter(tables), sys.stdout.buffer, ",", threads)
        return
    with atomic_write(path) as temporary, open(temporary, "wb") as stored:
        file: Any = stored if stem == name else gzip.GzipFile("", "wb", 1, stored, mtime=0)
        with file:
            if suffix in _PARQUET_SUFFIXES:
                _write_parquet(iter(tables), file)
            else:
                _write_csv(iter(tables), file, _SEPARATORS[suffix], threads)


def _write_parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    names = first.column_names
    if len(set(names)) < len(names):
        raise FormatError(f"Parquet cannot hold two columns named {repeated(names)!r}; rename one")
    repetitive = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    writer = pq.ParquetWriter(
        file, first.schema, use_dictionary=repetitive, write_statistics=repetitive
    )
    with writer:
        for _ in _in_background(writer.write_table, chain([first], tables), threads=1):
            pass


def _write_csv(tables: Iterator[pa.Table], file: IO[bytes], separator: str, threads: int) -> None:
    first, header = next(tables), StringIO()
    names = _as_text(pa.array(first.column_names, pa.string())).to_pylist()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    file.write(header.getvalue().encode())
    rows = partial(_csv_rows, separator=separator)
    for text in _in_background(rows, chain([first], tables), min(threads, _MAX_THREADS)):
        file.write(text)
    file.flush()


def _in_background(
    function: Callable[[pa.Table], Any], tables: Iterable[pa.Table], threads: int
) -> Iterator[Any]:
    """`map`, on other threads while the next table is made. Few tables wait at any time."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Any]] = deque()
        for table in tables:
            pending.append(pool.submit(function, table))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _csv_rows(table: pa.Table, separator: str) -> pa.Buffer:
    columns = list(map(_csv_column, table.column_names, table.columns))
    quoted = any(
        pc.any(pc.match_substring_regex(column, f'["\r\n{separator}]')).as_py()
        for column in columns
        if column.type == pa.string()
    )
    style = "needed" if quoted else "none"  # To Arrow, every text needs quotes.
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=style
    )
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), text, options)
    return text.getvalue()


def _csv_column(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return column
    if getattr(kind, "extension_name", "").startswith("pandas."):  # Periods or intervals.
        column = pa.chunked_array([pa.array(column.to_pandas().astype("string"), pa.string())])
    try:
        if pa.types.is_dictionary(kind):
            chunks = [
                _as_text(c.dictionary.cast(pa.string())).take(c.indices) for c in column.chunks
            ]
            return pa.chunked_array(chunks, pa.string())
        return _as_text(column.cast(pa.string()))
    except pa.ArrowException:
        raise FormatError(
            f"CSV cannot hold the column {name!r} of {kind}; write .parquet"
        ) from None


def _as_text(cells: Any) -> Any:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
