"""A file of cases, as findings on a model's variables and the columns that go with them."""

from __future__ import annotations

import gzip
import os
import re
import shutil
import sys
import warnings
import zlib
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jtree.data.columns import pandas_states
from jtree.data.encoding import Findings, read_findings
from jtree.data.files.base import CaseOptions, RowBatch
from jtree.data.files.decoding import ENCODING_ADVICE, open_text
from jtree.data.files.delimited import DelimitedReader
from jtree.data.files.parquet import MAGIC, ParquetReader
from jtree.data.files.plain import plain_table
from jtree.data.files.workbook import MAGICS, WorkbookReader
from jtree.data.matching import count_column, match_columns
from jtree.data.numerals import numbers_in
from jtree.data.states import ColumnReader
from jtree.domain.frames import as_frame
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, FormatError
from jtree.formats.evidence import Modelled, domain_of
from jtree.formats.source import FilePath, is_gzipped, naming

if TYPE_CHECKING:
    import pandas as pd

_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)


def read_cases(
    path: FilePath,
    model: Modelled | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a file of cases for `model`, keeping states such as None and NA.

    `path` is a table of text, a Parquet file or an Excel workbook. The columns that are not
    variables come first, unchanged; except from Parquet, they are text. A measured value is
    replaced by the state of its bin. With no model, the columns are numbers or labels, as
    `learn_structure` takes them.

    `encoding` names the text's encoding, if it is neither Unicode nor Windows-1252. `separator`
    is the character between cells, `header` the number of the header's line, from 1, `decimal`
    the decimal mark, and `sheet` the name of a workbook's sheet. These four are needed only
    where a message asks for them.

    >>> import jtree
    >>> model = jtree.load("docs/examples/espresso.bif")
    >>> jtree.read_cases("docs/examples/cases.csv", model)["taste"][0]
    'good'
    """
    options = CaseOptions(encoding, separator, header, decimal, sheet)
    with open_cases(path, Domain({}) if model is None else domain_of(model), options) as cases:
        return cases.to_pandas().reset_index(drop=True)


@contextmanager
def open_cases(
    path: FilePath, domain: Domain, options: CaseOptions, asked: Container[int] = ()
) -> Iterator[CaseFile]:
    """Open a file of cases. The path `-` is standard input; `asked` is as in `match_columns`."""
    with ExitStack() as stack:
        with _reading(path):
            stored = _seekable(os.fspath(path), stack)
            cases = CaseFile(os.fspath(path), stored, domain, options, asked)
        yield cases


class CaseBatch(NamedTuple):
    """Consecutive cases of a file."""

    findings: Findings
    others: pa.Table
    """The columns that are not variables."""
    places: np.ndarray


class CaseFile:
    """Yields its cases once, in one batch or more. An empty `domain` means no model."""

    def __init__(
        self, path: str, stored: Any, domain: Domain, options: CaseOptions, asked: Container[int]
    ) -> None:
        self._path, self._stored, self._domain = path, stored, domain
        self._bytes = os.fstat(stored.fileno()).st_size
        file: Any = gzip.open(stored) if is_gzipped(stored) else stored  # noqa: SIM115
        self._reader = _reader(path, file, domain, options)
        self._is_text = not isinstance(self._reader, ParquetReader)
        names, batches = self._reader.names, iter(self._reader)
        first = next(batches)
        self._batches = self._without_total(first, batches)
        frame = as_frame(first.cells, domain if domain.names else None)
        self._columns = match_columns(domain, names, frame, asked) if domain.names else {}
        if domain.names and not self._columns:
            raise FormatError("no column is a variable of the model")
        observed = set(self._columns.values())
        self._others = [column for column, name in enumerate(names) if name not in observed]
        self._decimal = decimal = options.decimal or self._reader.decimal
        self._readers = [ColumnReader(domain.state_indexes[v], decimal) for v in self._columns]
        self._weights, self._warned = options.weights, False

    def share_read(self) -> float:
        """How far the reading has come, from 0 to 1."""
        return self._stored.tell() / self._bytes

    def to_pandas(self) -> pd.DataFrame:
        """All the cases, indexed by their line or row in the file.

        The column of weights gets decimal points and no other marks.
        """
        import pandas as pd

        if not self._domain.names:
            with _reading(self._path):
                return plain_table(self._batches, self._reader.unit, self._is_text, self._decimal)
        findings, others, places = zip(*self, strict=True)
        codes = np.concatenate([part.codes for part in findings], axis=1)
        index = pd.Index(np.concatenate(places), name=self._reader.unit)
        frame = pandas_states(self._domain, findings[0].variables, codes, index)
        if not self._others:
            return frame
        rest = pa.concat_tables(others).to_pandas(ignore_metadata=True, integer_object_nulls=True)
        rest = rest.set_axis(index)
        weights = self._weights or count_column(self._domain, list(rest))
        if list(rest).count(weights) == 1 and self._is_text:
            rest[weights] = self._plain_numbers(rest[weights])
        return pd.concat([rest, frame], axis=1)

    def _plain_numbers(self, column: pd.Series) -> pd.Series:
        """Only the file shows whether 1.500 may be fifteen hundred."""
        marked = column.str.contains(r",|\.\d{3}(?!\d)").to_numpy(bool)
        if not marked.any():
            return column
        numbers, is_ambiguous = numbers_in(pa.array(column.tolist()), self._decimal)
        if is_ambiguous.any():
            row = is_ambiguous.argmax()
            raise EvidenceError(
                f"{self._path}: {self._reader.unit} {column.index[row]}, column {column.name!r}: "
                f"the mark in {column.iloc[row]!r} may be a decimal one or set thousands apart; "
                "give the file's decimal mark as decimal= or --decimal"
            )
        return column.mask(marked & ~np.isnan(numbers), numbers.astype(str))

    def __iter__(self) -> Iterator[CaseBatch]:
        with _reading(self._path):
            for batch in self._batches:
                frame = as_frame(batch.cells.select([*self._columns.values()]), self._domain)
                place = partial(self._place, batch)
                findings = read_findings(
                    self._domain, frame, self._columns, place, readers=self._readers
                )
                others = batch.cells.select(self._others).replace_schema_metadata()
                cases = CaseBatch(findings, others, batch.places)
                yield self._without_empty_rows(batch, cases) if self._is_text else cases

    def _place(self, batch: RowBatch, row: int) -> str:
        return f"{self._reader.unit} {batch.places[row]}"

    def _without_total(self, batch: RowBatch, later: Iterator[RowBatch]) -> Iterator[RowBatch]:
        """All the batches. A spreadsheet's closing sum may fall in some bin, but it is no case."""
        earlier = []
        for following in later:
            if len(following.places):
                yield batch
                earlier, batch = batch.cells[0].chunks, following
        has_ids = self._others[:1] == [0] and batch.cells[0].type == pa.string()
        ids = pa.chunked_array([*earlier, *batch.cells[0].chunks] if has_ids else [], pa.string())
        last = len(ids) - 1
        if last > 0 and _TOTAL.fullmatch(str(ids[-1])) and ids.index(ids[-1]).as_py() == last:
            place = f"{self._path}, {self._place(batch, -1)}"
            warnings.warn(
                f"{place}: the row {str(ids[-1])!r} is no case, and is left out", stacklevel=2
            )
            batch = RowBatch(batch.cells[:-1], batch.places[:-1])
        yield batch

    def _without_empty_rows(self, batch: RowBatch, cases: CaseBatch) -> CaseBatch:
        """Rows of bare separators are padding, unless position is all that identifies a case."""
        findings, others, places = cases
        rows = np.flatnonzero(findings.codes.max(axis=0) < 0)
        for column in batch.cells.columns:
            if not len(rows):
                break
            text = pc.utf8_trim_whitespace(column.take(rows).cast(pa.string()))
            rows = rows[pc.equal(text, "").to_numpy()]
        if len(rows) and others.num_columns:
            kept = np.delete(np.arange(len(findings)), rows)
            return CaseBatch(findings[kept], others.take(kept), places[kept])
        if len(rows) and not self._warned:
            self._warned = True
            warnings.warn(
                f"{self._path}, {self._place(batch, rows[0])}: with no column such as an id, a "
                "row of empty cells counts as a case in which nothing is observed",
                stacklevel=2,
            )
        return cases


def _reader(
    path: str, file: IO[bytes], domain: Domain, options: CaseOptions
) -> ParquetReader | WorkbookReader | DelimitedReader:
    start = file.read(len(MAGIC))
    file.seek(0)
    if start in MAGICS:
        return WorkbookReader(file, domain, options)
    if options.sheet is not None:
        raise FormatError("a sheet is named, but this file is no workbook")
    if start == MAGIC:
        return ParquetReader(file)
    return open_text(file, domain, options, os.path.splitext(path.lower().removesuffix(".gz"))[1])


def _seekable(path: str, stack: ExitStack) -> IO[bytes]:
    """The file, or a temporary copy of what a pipe holds."""
    file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    if path != "-" and file.seekable():
        return file
    copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


@contextmanager
def _reading(path: FilePath) -> Iterator[None]:
    with naming(path):
        try:
            yield
        except EvidenceError as error:
            raise EvidenceError(f"{os.fspath(path)}: {error}") from None
        except UnicodeError as error:
            raise FormatError(f"the text cannot be decoded ({error}); {ENCODING_ADVICE}") from None
        except (pa.ArrowException, EOFError, zlib.error) as error:
            raise FormatError(f"the file is damaged or cut off: {error}") from None
