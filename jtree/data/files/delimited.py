"""Reading CSV. Arrow parses blocks of one plain row a line, and the `csv` module the others."""

from __future__ import annotations

import csv
import logging
from collections.abc import Iterable, Iterator
from io import StringIO, TextIOWrapper
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jtree.data.files.batch import Batch
from jtree.data.files.header import HEAD_LINES, Header, find_header, records, used_width
from jtree.domain.variables import Domain
from jtree.errors import FormatError

BLOCK_LETTERS = 2**22
MAX_LINE_LETTERS = 2**24

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
_SAMPLE_BYTES = 2**16
_LABELS = pa.dictionary(pa.int32(), pa.string())


def detect_encoding(file: IO[bytes]) -> str:
    """The encoding of a file, judged by its first block that is not plain ASCII."""
    blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
    sample = next((block for block in blocks if not block.isascii()), None)
    if sample is None:
        return "utf-8"
    import chardet

    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf"):
        logging.getLogger("jtree").info("Reading the cases as %s text.", encoding)
    return encoding


class DelimitedReader:
    """The rows below the header, as text. Blank lines are left out.

    In a file of one column, though, a blank line above another row is an empty cell.
    """

    unit = "line"

    def __init__(self, file: IO[bytes], encoding: str, domain: Domain) -> None:
        try:
            self._text = TextIOWrapper(file, encoding)
        except LookupError:
            raise FormatError(f"there is no text encoding {encoding!r}") from None
        head = list(islice(self._lines(), HEAD_LINES))
        head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
        header = find_header(head, domain)
        self._separator, self._line = header.separator, header.last_line
        width = _width(header, chain(head[header.last_line :], self._lines()))
        self.names = header.names[:width]
        self._types = [_LABELS if c in header.variables else pa.string() for c in range(width)]
        self._blank_lines: list[int] = []
        self._text.seek(0)
        for _ in range(header.last_line):
            self._text.readline()

    def _lines(self) -> Iterator[str]:
        while line := self._text.readline(MAX_LINE_LETTERS):
            if len(line) == MAX_LINE_LETTERS:
                raise FormatError(f"a line passes the limit of {MAX_LINE_LETTERS:,} characters")
            yield line

    def __iter__(self) -> Iterator[Batch]:
        """At least one batch."""
        block = self._next_block()
        while True:
            yield self._parse_plain(block) or self._parse(block)
            if not (block := self._next_block()):
                return

    def _next_block(self) -> str:
        return self._text.read(BLOCK_LETTERS) + next(self._lines(), "")

    def _parse_plain(self, block: str) -> Batch | None:
        """The block's rows, if each is one full line."""
        if self._blank_lines or ('"' in block and (' "' in block or block.count('"') % 2)):
            return None
        keys = [str(column) for column in range(len(self.names))]
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(block.encode()),
                pyarrow.csv.ReadOptions(column_names=keys),
                pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict(zip(keys, self._types, strict=True))),
            )
        except pa.ArrowInvalid:
            return None
        if len(cells) != block.count("\n") + (not block.endswith("\n")):
            return None
        self._line += len(cells)
        return self._batch(cells.columns, np.arange(self._line - len(cells), self._line) + 1)

    def _parse(self, block: str) -> Batch:
        """The block's rows, with further lines if it ends within quotes."""
        lines, width, above = StringIO(block).readlines(), len(self.names), self._line
        reader = csv.reader(
            chain(lines, self._lines()),
            delimiter=self._separator,
            skipinitialspace=True,
            strict=True,
        )
        rows, places = [], []
        while reader.line_num < len(lines):
            line = above + reader.line_num + 1
            try:
                cells = next(reader)
            except csv.Error as error:
                cause = f"a quote is not closed properly, or a cell is too long: {error}"
                raise FormatError(cause, line=line) from None
            if len(cells) == width or (len(cells) > width and _is_blank(cells[width:])):
                if self._blank_lines:
                    rows += [[""]] * len(self._blank_lines)
                    places += self._blank_lines
                    self._blank_lines = []
                rows.append(cells)
                places.append(line)
            elif width == 1 and not cells:
                self._blank_lines.append(line)
            elif not _is_blank(cells):
                raise FormatError(
                    f"the header has {width} columns and this row has {len(cells)}: "
                    f"{self._separator.join(cells)[:60]!r}",
                    line=line,
                )
        self._line += reader.line_num
        columns = islice(zip(*rows, strict=False), width) if rows else [()] * width
        texts = [pa.array(column, pa.string()) for column in columns]
        return self._batch(texts, np.array(places, int))

    def _batch(self, columns: list[pa.Array], places: np.ndarray) -> Batch:
        trimmed = [
            pc.utf8_trim_whitespace(column) if kind == pa.string() else column
            for column, kind in zip(columns, self._types, strict=True)
        ]
        return Batch(pa.table(trimmed, names=self.names), places)


def _width(header: Header, below: Iterable[str]) -> int:
    """Separators at the ends of lines make no columns, unless some row has a value there."""
    width, rows = used_width(header.names), records(below, header.separator)
    while width < len(header.names) and (row := next(rows, None)):
        if any(row[0][width:]):
            width = used_width(row[0])
    return min(width, len(header.names))


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()
