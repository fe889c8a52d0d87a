"""Finding a text table's separator and header, by the model's variables and their states."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from jtree.domain.cells import find_label, state_of
from jtree.domain.labels import nearest
from jtree.domain.variables import Domain
from jtree.errors import FormatError

SEPARATORS = ",;\t|"

HEAD_LINES = 100
"""The header must be among this many lines at the top."""

_Rows = dict[int, list[str]]
"""The cells of each row that is not blank, by its last line."""


class Header:
    """A row that may be the header, with the rows that its separator makes."""

    def __init__(self, separator: str, rows: _Rows, last_line: int, domain: Domain) -> None:
        self.separator, self.last_line, self.names = separator, last_line, rows[last_line]
        self._rows, self._indexes = rows, domain.state_indexes
        found = enumerate(find_label(domain.shown, name) for name in self.names)
        self.variables = {column: variable for column, variable in found if variable is not None}
        self.rank = len(set(self.variables.values())), sum(map(bool, self.names))

    def _has_finding(self, cells: list[str]) -> bool:
        return any(
            column < len(cells) and state_of(self._indexes[variable], cells[column]) >= 0
            for column, variable in self.variables.items()
        )

    @cached_property
    def first_finding(self) -> int:
        """The first line below that holds a state of its column's variable; 0 if none does."""
        rows = self._rows.items()
        return next((n for n, row in rows if n > self.last_line and self._has_finding(row)), 0)

    def is_title_of(self, lower: Header) -> bool:
        """Whether this is only a note above the true header. In doubt it is not: no row is lost.

        A note is narrower than the header, or repeats some of its names just above them. Numbers
        that name variables may as well be the ids and states of a case.
        """
        above = [row for n, row in lower._rows.items() if self.last_line <= n < lower.last_line]
        is_next, is_alike = len(above) == 1, lower.separator == self.separator
        is_lone, names_more = self.rank[1] == 1, is_alike and lower.rank[0] > self.rank[0]
        is_narrower = max(map(used_width, above), default=0) < used_width(lower.names)
        may_be_case = len(self._rows.get(lower.last_line, ())) == len(self.names) > 1
        if may_be_case and not is_alike:
            return False
        if all(lower.names[column].isdecimal() for column in lower.variables):
            if may_be_case and is_narrower and names_more:
                raise FormatError(
                    f"cannot tell whether this line or line {lower.last_line} is the header; "
                    "remove what stands above the header, and name every column",
                    line=self.last_line,
                )
            if may_be_case or not is_narrower:
                return False
        if is_next and self.variables.items() <= lower.variables.items():
            return lower.rank[1] > self.rank[1] or self.first_finding != lower.last_line
        if lower.first_finding:
            return is_narrower and (is_lone or names_more or not self.first_finding)
        return is_narrower and (is_lone or names_more) and is_next and not self.first_finding


def find_header(head: Sequence[str], domain: Domain) -> Header:
    """The first row that names variables and is no title. The search ends at its first finding."""
    best: Header | None = None
    for header in _candidates(head, domain):
        if best is not None and 0 < best.first_finding < header.last_line:
            break
        if best is None or best.is_title_of(header):
            best = header
    if best is not None:
        return best
    first = next((line.strip() for line in head if line.strip()), None)
    if first is None:
        raise FormatError("the file is empty; it needs a header that names variables")
    name = min((first.split(separator)[0] for separator in SEPARATORS), key=len)[:100]
    raise FormatError(
        f"no header names a variable of the model; the file starts with {first[:60]!r}, and "
        f"its cells must be set apart by commas, semicolons, tabs or bars; "
        f"{nearest(name, domain.shown.labels)}"
    )


def _candidates(head: Sequence[str], domain: Domain) -> Iterator[Header]:
    """Each line that names a variable, under the separator that suits it best."""
    tables = {
        separator: {line: cells for cells, line in records(head, separator) if any(cells)}
        for separator in SEPARATORS
    }
    for line in range(1, len(head) + 1):
        readings = (Header(s, r, line, domain) for s, r in tables.items() if line in r)
        headers = [header for header in readings if header.variables]
        if len(headers) > 1:
            headers.sort(key=lambda header: (header.first_finding > 0, header.rank), reverse=True)
        yield from headers[:1]


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """The trimmed cells of each row that can be read, with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in reader:
            yield [cell.strip() for cell in cells], reader.line_num


def used_width(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return max((count for count, cell in enumerate(cells, 1) if cell), default=0)
