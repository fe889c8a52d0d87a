"""Which column of a table is which variable, and which others seem meant as one."""

from __future__ import annotations

import re
import warnings
from collections.abc import Container, Iterable
from difflib import get_close_matches
from typing import Any

import narwhals as nw

from jtree.domain.cells import find_label, is_missing
from jtree.domain.frames import COUNT
from jtree.domain.labels import nearest
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError

_MAX_COMPARISONS = 10**6
"""Of a column with a variable, in the search for what the column was meant to be."""

_SAMPLE_ROWS = 100


def match_columns(
    domain: Domain,
    names: Iterable[Any],
    frame: nw.DataFrame[Any],
    asked: Container[int] = (),
) -> dict[int, Any]:
    """The name of each variable's column. Warns of other columns that seem meant as variables.

    They are judged by their `names`, and by their cells in `frame`. One that only resembles an
    `asked` variable, as "true y" does, is taken to be kept apart on purpose.
    """
    columns: dict[int, Any] = {}
    others = []
    for name in names:
        variable = find_label(domain.shown, name)
        if variable is None:
            others.append(name)
        elif variable in columns:
            raise EvidenceError(
                f"the columns {columns[variable]!r} and {name!r} are both the variable "
                f"{domain.names[variable]!r}; remove or rename one"
            )
        else:
            columns[variable] = name
    if not others:
        return columns
    absent = _absent(domain, columns)
    asks_all = all(variable in asked for variable in range(domain.visible))
    unasked = {text: v for text, v in absent.items() if asks_all or v not in asked}
    worded = [(_words(text), v) for text, v in unasked.items() if len(text) > 2]
    for name in others[: _MAX_COMPARISONS // len(absent)] if absent else ():
        text = str(name).strip().casefold()
        words = _words(text)
        alike = (
            [absent[close] for close in get_close_matches(text, absent, n=1, cutoff=0.75)]
            or [v for own, v in worded if own and own <= words]  # As "noise level" has "noise".
            or _with_states(domain, _first_texts(frame, name), unasked.values())
        )
        if alike and text != COUNT.casefold():
            meant = domain.names[alike[0]]
            _warn(f"the column {name!r} is not a variable; did you mean {meant!r}?")
    if not columns:
        advice = nearest(others[0], domain.shown.labels)
        _warn(f"no column is a variable, so nothing is observed; {advice}")
    return columns


def count_column(domain: Domain, names: Iterable[Any]) -> Any:
    """The name of the column that says how many cases each row stands for, or None."""
    counts = (name for name in names if re.fullmatch(r"(?i)\s*num[ _]?cases\s*", str(name)))
    return next((name for name in counts if find_label(domain.shown, name) is None), None)


def _absent(domain: Domain, columns: Container[int]) -> dict[str, int]:
    """The variables that have no column, by their names and titles in lower case."""
    titles = [(c.title, domain.numbers.get(name)) for name, c in domain.legend.items() if c.title]
    names = [(str(name), variable) for variable, name in enumerate(domain.shown.labels)]
    return {text.casefold(): v for text, v in titles + names if v is not None and v not in columns}


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text))


def _first_texts(frame: nw.DataFrame[Any], name: Any) -> set[str]:
    """Those at the top of a column. A frame lacks the columns whose name repeats."""
    try:
        cells = frame.get_column(name).head(_SAMPLE_ROWS).to_list()
    except (KeyError, TypeError, nw.exceptions.ColumnNotFoundError):
        return set()
    except OverflowError:  # A date that Python lacks, as a database's "infinity" is.
        return set()
    return {cell for cell in cells if isinstance(cell, str) and not is_missing(cell)}


def _with_states(domain: Domain, texts: set[str], variables: Iterable[int]) -> list[int]:
    """The variable that has all these states, if just one does. Numbers would fit any."""
    if all(text.isdecimal() for text in texts):
        return []
    fitting = {v for v in variables if texts <= domain.state_indexes[v].exact.keys()}
    return list(fitting) if len(fitting) == 1 else []


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=6)
