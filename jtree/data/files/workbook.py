"""Reading a sheet of an Excel workbook, as the text that a CSV file would hold."""

from __future__ import annotations

import fnmatch
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa

from jtree.data.files.base import CaseOptions, RowBatch
from jtree.data.files.header import HEAD_LINES, TopRows, find_header, no_header
from jtree.data.matching import count_column
from jtree.data.numerals import IN_DOUBT
from jtree.domain.labels import LabelIndex, nearest
from jtree.domain.variables import Domain
from jtree.errors import FormatError

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How the files of spreadsheet programs start."""

_BATCH_CELLS = 2**20
_XML_BYTES = 2**22


class WorkbookReader:
    """The rows below the header of the chosen sheet, or else of the first that has a header."""

    unit = "row"
    decimal = IN_DOUBT

    def __init__(self, file: IO[bytes], domain: Domain, options: CaseOptions) -> None:
        sheets = _load(file, options.sheet)
        if _awaits_calculation(file):
            warnings.warn(
                "the workbook's formulas have not been calculated, so their cells may read as "
                "empty or 0; open it in a spreadsheet program and save it",
                stacklevel=2,
            )
        heads = {name: _head(sheet, options.header) for name, sheet in sheets.items()}
        is_first = options.header is not None
        found = {name: find_header(domain, {"": head}, is_first) for name, head in heads.items()}
        headers = {name: header for name, header in found.items() if header}
        if not headers:
            raise no_header(domain, next(filter(None, heads.values()), {}), options.header)
        name, *others = [name for name, header in headers.items() if header.has_case] or headers
        if others:
            warnings.warn(
                f"the cases are read from the sheet {name!r}, and not from {others[0]!r}; "
                "choose one as sheet= or --sheet",
                stacklevel=2,
            )
        self._sheet, self._header = sheets[name], headers[name]
        names, variables = self._header.names, self._header.variables
        blank = {column for column, name in enumerate(names) if not name}
        for row in islice(_rows(self._sheet), self._header.line, None) if blank else ():
            blank = {column for column in blank if row[column] == ""}
        weights = options.weights or count_column(domain, names)
        numeric = {column for column, v in variables.items() if v in domain.scales}
        numeric |= {names.index(weights)} if weights in names else set()
        self._spellings = {
            column: _measure if column in numeric else _text
            for column in range(len(names))
            if column not in blank
        }
        self.names = [names[column] for column in self._spellings]

    def __iter__(self) -> Iterator[RowBatch]:
        done, size = self._header.line, max(1, _BATCH_CELLS // len(self.names))
        rows = islice(_rows(self._sheet), done, None)
        while (block := list(islice(rows, size))) or done == self._header.line:
            texts = [
                pa.array([spell(row[column]) for row in block], pa.string())
                for column, spell in self._spellings.items()
            ]
            yield RowBatch(pa.table(texts, names=self.names), np.arange(len(block)) + done + 1)
            done += size


def _load(file: IO[bytes], chosen: str | None) -> dict[str, Any]:
    """The chosen sheet, or else all that are visible, by name."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise FormatError('to read a workbook, run: pip install "jtree-pgm[excel]"') from None
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
        if chosen is not None:
            names = [sheet.name for sheet in sheets]
            if (position := LabelIndex(names).find(chosen)) is None:
                raise FormatError(f"there is no sheet {chosen!r}; {nearest(chosen, names)}")
            names = [names[position]]
        return {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except calamine.CalamineError as error:
        raise FormatError(f"this workbook or archive cannot be read: {error}") from None


def _awaits_calculation(file: IO[bytes]) -> bool:
    """Whether it has formulas, and was written by a library that leaves them to Excel."""
    with suppress(BadZipFile, KeyError), ZipFile(file) as book:
        if b'fullCalcOnLoad="1"' not in book.open("xl/workbook.xml").read(_XML_BYTES):
            return False
        for name in fnmatch.filter(book.namelist(), "xl/worksheets/*.xml"):
            blocks = iter(partial(book.open(name).read, _XML_BYTES), b"")
            if any(b"</f>" in block for block in blocks):
                return True
    return False


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Every row from the first, less the empty columns on the left."""
    return sheet.iter_rows(preserve_errors=True) if sheet.height else iter(())


def _head(sheet: Any, header: int | None) -> TopRows:
    above = (header or 1) - 1
    rows = islice(enumerate(_rows(sheet), 1), above, above + HEAD_LINES)
    return {number: texts for number, row in rows if any(texts := list(map(_text, row)))}


def _text(cell: Any) -> str:
    """A formula's error, such as #DIV/0!, keeps its name, so that it is not taken for a blank."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell)).strip()


def _measure(cell: Any) -> str:
    """A true number gets a fourth decimal, so that its point is not taken for thousands."""
    text = _text(cell)
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." else text
