"""Finding the header of a table of text, and its separator, by a model's variables and states.

The first case is the first row with states under the names of a row above it. Of the rows above
that case, the header is the one that names the most variables, or if several do, the widest.
Numbers are not counted as names, since they may as well be states. A tie is an error.

With no model, the first case is the first row that fills most columns and has mostly numbers, or a
value that recurs in its column. The header is the row above it that fills the most columns.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from jtree.domain.cells import UNKNOWN, UNOBSERVED, find_label, readings, state_of
from jtree.domain.labels import nearest
from jtree.domain.variables import Domain
from jtree.errors import FormatError

HEAD_LINES = 100
"""The header is looked for in this many lines at the top."""

SPACES = " "
"""The separator that stands for any run of spaces and tabs."""

TopRows = Mapping[int, list[str]]
"""The trimmed cells of each row that is not blank, by its last line."""


class HeaderRow:
    """A row read as the header."""

    def __init__(self, domain: Domain, rows: TopRows, line: int, separator: str) -> None:
        self.line, self.separator, self.names = line, separator, rows[line]
        self.below = [cells for number, cells in rows.items() if number > line]
        self._indexes = domain.state_indexes
        found = enumerate(find_label(domain.shown, name) for name in self.names)
        self.variables = {column: variable for column, variable in found if variable is not None}
        """The variable of each column that has one."""
        named = {v for column, v in self.variables.items() if not self.names[column].isdecimal()}
        self.rank = len(named), used_width(self.names)
        self.rival: int | None = None
        """Another line with as good a claim."""
        is_candidate = bool(self.variables) or not domain.names
        self._has_row_names = is_candidate and self._finds_row_names()
        if self._has_row_names:
            self.names = ["", *self.names]
            self.variables = {column + 1: v for column, v in self.variables.items()}

    def _finds_row_names(self) -> bool:
        """Whether each row starts with a name that has no heading, as R writes tables."""
        width = len(self.names) + 1
        return (
            all(len(cells) == width for cells in self.below)
            and any(cells[-1] for cells in self.below)
            and len({cells[0] for cells in self.below}) == len(self.below)
            and (not self.variables or any(UNKNOWN in self._states(row) for row in self.below))
        )

    def _states(self, cells: list[str]) -> set[int]:
        return {
            state_of(self._indexes[variable], cells[column])
            for column, variable in self.variables.items()
            if column < len(cells)
        }

    def is_case(self, cells: list[str]) -> bool:
        """Whether a row has a state under some variable, and nothing else under the others."""
        states = self._states(cells) - {UNOBSERVED}
        return bool(states) and UNKNOWN not in states

    @cached_property
    def has_case(self) -> bool:
        return any(map(self.is_case, self.below))

    @cached_property
    def merit(self) -> tuple[int, ...]:
        """How well the separator suits the table. Spaces must prove themselves by a case."""
        unnamed = [column for column, name in enumerate(self.names) if column and not name]
        is_regular = not self._has_row_names and all(
            used_width(cells) <= len(self.names) <= len(cells)
            and not any(cells[column] for column in unnamed)
            for cells in self.below
        )
        is_credible = self.has_case or self.separator != SPACES
        return self.has_case, is_credible, bool(self.below), len(self.variables), is_regular


def find_header(domain: Domain, tables: Mapping[str, TopRows], is_first: bool) -> HeaderRow | None:
    """The header, given the rows under each separator to try. None if no row names a variable.

    With `is_first`, the user has said that it is the first row.
    """
    if not domain.names:
        return _plain_header(domain, tables, is_first)
    found = (_best_row(domain, rows, separator, is_first) for separator, rows in tables.items())
    headers = [header for header in found if header is not None]
    if not headers:
        return None
    best = max(headers, key=lambda header: header.merit)
    for other in headers:
        if other.merit == best.merit and {*other.variables.values()} != {*best.variables.values()}:
            raise FormatError(
                f"cannot tell whether {best.separator!r} or {other.separator!r} sets the cells "
                "apart; give it as separator= or --separator",
                line=best.line,
            )
    if best.rival is not None:
        raise _tie(best.line, best.rival)
    return best


def _tie(line: int, rival: int) -> FormatError:
    return FormatError(
        f"cannot tell whether this line or line {rival} is the header; "
        "give its number as header= or --header",
        line=line,
    )


def _plain_header(
    domain: Domain, tables: Mapping[str, TopRows], is_first: bool
) -> HeaderRow | None:
    """The separator is the one that cuts the most rows into the same number of cells."""

    def regularity(separator: str) -> tuple[int, bool, int]:
        widths = Counter(len(cells) for cells in tables[separator].values() if len(cells) > 1)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        return count if 2 * count > len(tables[separator]) else 0, separator != SPACES, width

    separator = max(tables, key=regularity)
    if not (rows := tables[separator]):
        return None
    return HeaderRow(domain, rows, min(rows) if is_first else _line_of_names(rows), separator)


def _line_of_names(rows: TopRows) -> int:
    """The header's line, where no model says what to look for."""
    seen = Counter(cell for cells in rows.values() for cell in enumerate(cells))
    filled = {line: sum(map(bool, cells)) for line, cells in rows.items()}
    most = max(filled.values())
    full = [line for line in rows if 2 * filled[line] > most]

    def looks_like_a_case(line: int) -> bool:
        cells = rows[line]
        if line == full[0] and len(cells) > 2 and cells == list(map(str, range(len(cells)))):
            return False  # pandas numbers the columns that have no names.
        recurs = any(seen[column, cell] > 1 for column, cell in enumerate(cells) if cell)
        return recurs or 2 * sum(bool(readings(cell)) for cell in cells) >= filled[line]

    if (line := next(filter(looks_like_a_case, full), None)) is None:
        return max(filled, key=filled.__getitem__)
    if not (above := full[: full.index(line)]):
        raise FormatError(
            "this looks like a case, and no header above it names the columns; add one, or if "
            "this is the header, give its number as header= or --header",
            line=line,
        )
    best, *others = sorted(above, key=filled.__getitem__, reverse=True)
    # A header may leave the first column unnamed, so a fuller row below it is no proof.
    if rivals := [o for o in others if filled[o] + (not rows[o][0]) >= filled[best]]:
        raise _tie(*sorted([best, rivals[0]]))
    return best


def _best_row(domain: Domain, rows: TopRows, separator: str, is_first: bool) -> HeaderRow | None:
    candidates: list[HeaderRow] = []
    for line, cells in rows.items():
        row = HeaderRow(domain, rows, line, separator)
        if is_first:
            return row if row.variables else None
        if heading := [header for header in candidates if header.is_case(cells)]:
            best = _best_of(candidates)
            if best not in heading:
                best.rival = heading[-1].line
            elif row.variables and row.rank > best.rank:
                best.rival = line
            return best
        if row.variables:
            candidates.append(row)
    return _best_of(candidates) if candidates else None


def _best_of(candidates: list[HeaderRow]) -> HeaderRow:
    """The last line of a file may be a footnote, so it never wins a contest."""
    best, *others = sorted(candidates, key=lambda header: header.rank, reverse=True)
    if others and (others[0].rank == best.rank or not best.below):
        best.rival = others[0].line
    return best


def no_header(domain: Domain, rows: TopRows, line: int | None) -> FormatError:
    """The error for a table in which no row, or not the chosen `line`, names a variable."""
    first = next(iter(rows.values()), None)
    if first is None:
        return FormatError("the table is empty; it needs a header that names variables", line=line)
    return FormatError(
        f"no header names a variable of the model; the table starts with {first!r:.80}; "
        f"{nearest(first[0][:100], domain.shown.labels)}",
        line=line,
    )


def used_width(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)
