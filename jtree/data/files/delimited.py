"""Reading CSV. Arrow parses blocks of one plain row a line, and the `csv` module the others."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import StringIO, TextIOWrapper
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jtree.data.files.base import CaseOptions, RowBatch
from jtree.data.files.header import (
    HEAD_LINES,
    SPACES,
    HeaderRow,
    find_header,
    no_header,
    used_width,
)
from jtree.data.numerals import IN_DOUBT
from jtree.domain.frames import COUNT
from jtree.domain.variables import Domain
from jtree.errors import FormatError

MAX_LINE_CHARACTERS = 2**24

_SEPARATORS = ",;\t|" + SPACES
_LABELS = pa.dictionary(pa.int32(), pa.string())

_COMMENTS = {
    ".cas": (["//", "/*"], r"(?<!:)//.*|/\*(?s:(?!/\*).)*?\*/"),
    ".dat": (["%"], r"(?<![^\s,])%.*"),
}
"""How comments start in the files of Netica and of Hugin, and their pattern."""


class DelimitedReader:
    """The rows below the header, as text. Blank lines are left out.

    In a file of one column, though, a blank line above another row is an empty cell.
    """

    unit = "line"

    def __init__(self, file: IO[bytes], domain: Domain, options: CaseOptions, suffix: str) -> None:
        try:
            self._text = TextIOWrapper(file, options.encoding)
        except (LookupError, TypeError):
            raise FormatError(f"there is no text encoding {options.encoding!r}") from None
        self._block_size, self._comments = options.block_size, _COMMENTS.get(suffix)
        above = (options.header or 1) - 1
        top = "".join(islice(self._lines(), above, above + HEAD_LINES)).removeprefix("\ufeff")
        head = StringIO(self._uncommented(top)).readlines()
        header = _find_header(head, above, domain, options)
        self._separator, self._header_line, self._line = header.separator, header.line, header.line
        width = _width(header, chain(head[header.line - above :], self._lines()))
        self.names = header.names[:width]
        if suffix == ".dat" and self.names[0] == "#":  # Hugin's counts. Elsewhere it numbers rows.
            self.names[0] = COUNT
        self.decimal = IN_DOUBT if header.separator == ";" else None
        self._variables = header.variables
        labelled = {c for c, variable in header.variables.items() if variable not in domain.scales}
        self._types = [_LABELS if column in labelled else pa.string() for column in range(width)]
        self._blank_lines: list[int] = []
        self._text.seek(0)
        for _ in range(header.line):
            self._text.readline()

    def _lines(self) -> Iterator[str]:
        while line := self._text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise FormatError(f"a line passes the limit of {MAX_LINE_CHARACTERS:,} characters")
            yield line

    def __iter__(self) -> Iterator[RowBatch]:
        for block in chain([self._next_block()], iter(self._next_block, "")):
            yield self._parse_plain(block) or self._parse(block)

    def _next_block(self) -> str:
        """Whole lines. It is empty only at the end of the file."""
        block = self._uncommented(self._text.read(self._block_size) + next(self._lines(), ""))
        return _single_spaced(block) if self._separator == SPACES else block

    def _uncommented(self, text: str) -> str:
        """The same lines, less their comments. What is in quotes stays."""
        marks, pattern = self._comments or ((), "")
        if not any(mark in text for mark in marks):
            return text
        pattern = f'("[^"\n]*")|(?<! ) *+(?:{pattern})'
        return re.sub(pattern, lambda m: m[1] or "\n" * m[0].count("\n"), text)

    def _parse_plain(self, block: str) -> RowBatch | None:
        """The block's rows, if each is one full line."""
        if self._blank_lines or ('"' in block and self._has_odd_quotes(block)):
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

    def _has_odd_quotes(self, block: str) -> bool:
        """Whether a quote is left open, or stands among padding, which Arrow does not skip."""
        padding = "  " if self._separator == SPACES else ' "'
        return padding in block or block.count('"') % 2 == 1

    def _parse(self, block: str) -> RowBatch:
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
            elif width == 1 and not cells and not self._comments:
                self._blank_lines.append(line)
            elif not _is_blank(cells):
                raise FormatError(
                    f"the header on line {self._header_line} has {width} columns, and this row "
                    f"has {len(cells)}: {self._separator.join(cells)[:60]!r}",
                    line=line,
                )
        self._line += reader.line_num
        columns = islice(zip(*rows, strict=False), width) if rows else [()] * width
        texts = [pa.array(column, pa.string()) for column in columns]
        return self._batch(texts, np.array(places, int))

    def _batch(self, columns: list[pa.Array], places: np.ndarray) -> RowBatch:
        trimmed = [
            column if number in self._variables else pc.utf8_trim_whitespace(column)
            for number, column in enumerate(columns)
        ]
        return RowBatch(pa.table(trimmed, names=self.names), places)


def _find_header(head: list[str], above: int, domain: Domain, options: CaseOptions) -> HeaderRow:
    """The header among the lines of `head`, which has `above` lines before it."""
    readings = {
        separator: {above + line: cells for cells, line in _records(head, separator) if any(cells)}
        for separator in options.separator or _SEPARATORS
    }
    if options.separator is None:  # Spaces in a line with another separator are part of its cells.
        spaced = readings[SPACES].items()
        readings[SPACES] = {n: row for n, row in spaced if not _has_separator(row)}
    header = find_header(domain, readings, options.header is not None)
    if header is None:
        widest = max(readings.values(), key=lambda rows: sum(map(len, rows.values())))
        raise no_header(domain, widest, options.header)
    return header


def _has_separator(cells: list[str]) -> bool:
    """A comma between digits is a decimal one."""
    return re.search(r"[;|]|(?<!\d),|,(?!\d)", " ".join(cells)) is not None


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """The trimmed cells of each row that can be read, with the number of its last line."""
    lines = map(_single_spaced, lines) if separator == SPACES else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in reader:
            yield [cell.strip() for cell in cells], reader.line_num


def _single_spaced(text: str) -> str:
    """One space for each run of spaces and tabs, and none at the ends of lines."""
    text = text.replace("\t", " ")
    if '"' not in text:  # Spaces within quotes must stay, and the `csv` module skips the others.
        while "  " in text:
            text = text.replace("  ", " ")
    return "\n".join([line.strip(" ") for line in text.split("\n")])


def _width(header: HeaderRow, below: Iterable[str]) -> int:
    """Separators at the ends of lines make no columns, unless some row has a value there."""
    width, rows = used_width(header.names), _records(below, header.separator)
    while width < len(header.names) and (row := next(rows, None)):
        if any(row[0][width:]):
            width = used_width(row[0])
    return min(width, len(header.names))


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()
