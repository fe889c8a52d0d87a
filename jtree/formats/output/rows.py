"""What the writers share: names that a format can hold, and numbers at full precision."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jtree.arrays import dense
from jtree.domain.labels import repeated
from jtree.errors import FormatError, TooLargeError
from jtree.factors.factor import LOG_RANGE
from jtree.factors.noisy import Family
from jtree.limits import MAX_FILE_WORDS
from jtree.models import Factor, Gate

_NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff\ufffd-\uffff]")
_SINGLY_SPACED = re.compile(r"[-+.0-9eE]++(?: [-+.0-9eE]++)*+")
_BLOCK_ROWS = 4096
_IMPOSSIBLE, _UNFINISHED = -1.0, -2.0
"""Stand for the entries of an undefined row that cannot occur, and of one that may."""


class NameRule(NamedTuple):
    """The names that a format can hold, as a pattern and in words."""

    format: str
    pattern: str
    rule: str

    def allows(self, text: str) -> bool:
        return bool(re.fullmatch(self.pattern, text)) and not _NOT_TEXT.search(text)

    def check(self, text: str, place: str = "") -> str:
        """`text`, if the format can hold it."""
        if self.allows(text):
            return text
        control = "a name cannot hold control characters or invalid text"
        raise FormatError(
            f"{self.format} cannot hold the name {text!r}{place}: "
            f"{control if _NOT_TEXT.search(text) else self.rule}; rename it, or save as .jtree"
        )

    def check_all(self, texts: Sequence[str], known: Collection[str], place: str = "") -> None:
        """Check the texts of labels, apart from those that are `known` to be good."""
        for text in texts:
            if text not in known:
                self.check(text, place)
        if len(set(texts)) < len(texts):
            text = repeated(texts)
            raise FormatError(
                f"{self.format} cannot tell the number {text} from the text {text!r}{place}"
            )


class TableRows:
    """A CPT, or an array of utilities, as rows of `width` numbers. They are made on first use."""

    def __init__(
        self, table: Any, width: int, undefined: np.ndarray | None = None, may_occur: bool = False
    ) -> None:
        self.table, self.width, self.undefined = table, width, undefined
        self._mark = _UNFINISHED if may_occur else _IMPOSSIBLE

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TableRows):
            return False
        is_shared = self.table is other.table and self.undefined is None is other.undefined
        return is_shared or _same(self._content(), other._content())

    @cached_property
    def values(self) -> np.ndarray:
        table = self.table if isinstance(self.table, np.ndarray) else dense_weights(self.table)
        rows = table.reshape(-1, self.width)
        return (
            rows if self.undefined is None else np.where(self.undefined[:, None], self._mark, rows)
        )

    def outcomes(self, deterministic: bool) -> list[int] | None:
        """The state in each row, or -1, for a gate or a table that is still `deterministic`."""
        if not (deterministic or isinstance(self.table, Gate)):
            return None
        rows = self.values
        if (np.count_nonzero(rows > 0, axis=1) > 1).any():
            return None
        return np.where(rows[:, 0] < 0, -1, rows.argmax(axis=1)).tolist()

    def lines(self, separator: str, filler: str) -> Iterator[str]:
        """The text of each row. `filler` stands for the entries of an undefined one."""
        lines = rows_text(self.values, separator)
        if self.undefined is None:
            return lines
        return (line.replace(repr(self._mark), filler) for line in lines)

    def changes(self, old: TableRows, filler: str) -> Iterator[tuple[int, list[str]]]:
        """The number and the words of each row that differs from the `old` one."""
        before = old.values.tolist()
        for row, after in enumerate(self.values.tolist()):
            if after != before[row]:
                words = list(map(repr, after))
                if "e-3" in "".join(words):
                    words = list(map(_all_digits, after))
                is_undefined = self.undefined is not None and self.undefined[row]
                yield row, [filler] * self.width if is_undefined else words

    def renumbered(
        self, text: str, old: TableRows | None, filler: str, comment: str, transposed: bool = False
    ) -> str | None:
        """`text`, which lists the `old` rows or columns, with new numbers in the rows that differ.

        `comment` is the pattern of one. None if the text does not list each entry once.
        """
        if old is None or old.values.shape != self.values.shape:
            return None
        if len(pieces := text.split(" ")) == self.values.size and _SINGLY_SPACED.fullmatch(text):
            first, step, glue = 0, 1, " "  # GeNIe's own layout, which is quicker to take apart.
        else:
            gap = rf"((?:[\s(),;]++|{comment})++)" if comment[0] in text else r"([\s(),;]+)"
            pieces, first, step, glue = re.split(gap, f" {text} "), 2, 2, ""
            if len(pieces) != 2 * self.values.size + 3:
                return None
            pieces[1], pieces[-2] = pieces[1][1:], pieces[-2][:-1]
        down, across = (step, step * len(self.values)) if transposed else (step * self.width, step)
        for row, words in self.changes(old, filler):
            start = first + row * down
            pieces[start : start + across * self.width : across] = words
        return glue.join(pieces)

    def _content(self) -> tuple[Any, ...]:
        """All but the names."""
        table = self.table
        if isinstance(table, Factor):
            return table.values, table.log, self.undefined, int(self._mark)
        return (table,) if isinstance(table, np.ndarray) else table[2:]


def dense_weights(table: Family) -> np.ndarray:
    """Every weight of a table. Refuses one that would be lost or could not be read back."""
    entries = table.values.size if isinstance(table, Factor) else table.entries
    if entries > MAX_FILE_WORDS // 2:
        raise TooLargeError(
            f"the table over {len(table.variables)} variables that ends in "
            f"{table.variables[-1]!r} is too large to write out in full; save as .jtree"
        )
    factor = table if isinstance(table, Factor) else table.full_factor()
    values = dense(factor.values)
    if factor.log and (np.abs(values[values > -np.inf]) > LOG_RANGE).any():
        raise FormatError(
            f"the table over {list(factor.variables)} has log weights beyond the range of "
            "float64, which other tools would read as zero or infinite; save as .jtree"
        )
    return np.asarray(np.exp(values)) if factor.log else values


def rows_text(rows: np.ndarray, separator: str) -> Iterator[str]:
    """Each row of a matrix, in the fewest digits that read back as the same float64."""
    for start in range(0, len(rows), _BLOCK_ROWS):
        for row in rows[start : start + _BLOCK_ROWS].tolist():
            line = separator.join(map(repr, row))
            yield separator.join(map(_all_digits, row)) if "e-3" in line else line


def nested_field(
    start: str, items: Iterable[str], sizes: Sequence[int], separator: str = ""
) -> Iterator[str]:
    """A field of one item to a line, within a pair of brackets for each axis of these sizes."""
    opened = [0]
    for size in reversed(sizes):
        opened *= size
        opened[0] += 1
    depth = len(sizes)
    starts = [f"\n    {'(' * count:>{depth}}" for count in range(depth + 1)]
    ends = [")" * count + separator * (count < depth) for count in range(depth + 1)]
    yield f"{start} ="
    for item, before, after in zip(items, opened, reversed(opened), strict=True):
        yield starts[before] + item + ends[after]
    yield ";"


def _all_digits(weight: float) -> str:
    """The shortest text of a subnormal number can be 1% off, for a reader with a wider range."""
    return f"{weight:.16e}" if 0 < weight < sys.float_info.min else repr(weight)


def _same(one: Any, other: Any) -> bool:
    """Whether two arrays, or tuples of arrays and plain values, are equal."""
    if one is other:
        return True
    if isinstance(one, tuple):
        return isinstance(other, tuple) and len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return one.shape == other.shape and one.tobytes() == other.tobytes()
    return isinstance(one, int) and isinstance(other, int) and one == other
