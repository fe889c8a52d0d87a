"""What the reader of each format takes, and what it yields."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jtree.errors import FormatError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class CaseOptions:
    """The options of `read_cases`. None leaves the choice to the reader."""

    encoding: str | None = None
    separator: str | None = None
    header: int | None = None
    decimal: str | None = None
    sheet: str | None = None
    block_size: int = 2**22
    """The characters of text that are parsed at a time."""
    weights: str | None = None
    """The column that weighs the rows, if it is not `NumCases`."""

    def __post_init__(self) -> None:
        if self.header is not None and not (isinstance(self.header, Integral) and self.header > 0):
            raise FormatError(f"header is a line's number, counted from 1, not {self.header!r}")
        if self.decimal not in (None, ".", ","):
            raise FormatError(f"the decimal mark is '.' or ',', not {self.decimal!r}")
        if self.separator is not None:
            mark = self.separator = _SEPARATOR_NAMES.get(str(self.separator), str(self.separator))
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
                raise FormatError(
                    f"the separator must be one ASCII character, 'tab' or 'space', not {mark!r}"
                )


class RowBatch(NamedTuple):
    """Consecutive rows of a file. A reader yields at least one batch, which may be empty."""

    cells: pa.Table
    places: np.ndarray
    """Each row's line or row number in the file, from 1."""
