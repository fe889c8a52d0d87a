"""Tables and posteriors as sheets. The cost follows what is shown, not the size of the table."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import count, islice, product
from math import prod
from typing import Any, NamedTuple, Protocol

import numpy as np

from jtree.display.sheet import Row, Sheet
from jtree.display.text import probability
from jtree.domain.legend import Legend

MAX_ROWS = 200
MAX_COLUMNS = 16
MAX_SHOWN_STATES = 40
"""Of one variable among several. A longer posterior starts at its likeliest state."""
MAX_REPR_ENTRIES = 1000
"""The `repr` of a larger result gives only its size."""


class Labelled(Protocol):
    """What this package needs of a `Table`."""

    variables: tuple[Any, ...]
    states: tuple[Sequence[Any], ...]
    values: np.ndarray
    legend: Legend


class Titled(NamedTuple):
    """A table as people see it: with the text that stands for each variable and state."""

    variables: Sequence[str]
    states: Sequence[Sequence[Any]]
    values: Any

    @classmethod
    def of(cls, table: Labelled, brief: bool = False) -> Titled:
        legend, axes = table.legend, zip(table.variables, table.states, strict=True)
        names = [legend.name(name, brief) for name in table.variables]
        return cls(names, [legend.states(*axis, brief) for axis in axes], table.values)


def bars(marginals: Mapping[Any, Any], observed: Container[Any] = ()) -> str:
    """Posteriors as aligned bars, one line a state. The `observed` variables are marked.

    `marginals` maps each name to a `Table` or to a dictionary {state: probability}.

    >>> print(bars({"rain": {"no": 0.75, "yes": 0.25}}))
    rain  no   0.7500  ██████████████████
          yes  0.2500  ██████
    """
    rows: list[Row] = []
    for name, table in marginals.items():
        if isinstance(table, Mapping):
            title, entries = str(name), list(table.items())
        else:
            (title,), (states,), values = Titled.of(table)
            entries = _leading(states, values, len(states))
        for row, (_, value) in zip(_state_rows(title, entries, True), entries, strict=True):
            rows.append([*row, "observed" if name in observed and value > 0 else ""])
    return Sheet([], rows, numeric=[2]).text()


def is_distribution(values: np.ndarray) -> bool:
    """Whether the values are probabilities that sum to one along the last axis."""
    in_range = ((values >= 0) & (values <= 1 + 1e-9)).all()
    return bool(in_range and (abs(values.sum(axis=-1) - 1) < 1e-5).all())


def left_out(shown: int, total: int, what: str, which: str = "first") -> list[str]:
    """The note for a sheet that shows only some of many."""
    return [f"the {which} {shown:,} of {total:,} {what}"] if shown < total else []


def marginals_sheet(marginals: Mapping[Any, Labelled]) -> Sheet:
    """The leading variables, a row a state. They have bars if they are all distributions."""
    tables, lines = [], 0
    for table in marginals.values():
        if lines >= MAX_ROWS:
            break
        tables.append(table)
        lines += min(table.values.size, MAX_SHOWN_STATES)
    with_bars = all(is_distribution(table.values) for table in tables)
    rows: list[Row] = []
    notes = left_out(len(tables), len(marginals), "variables")
    for table in tables:
        (name,), (states,), values = Titled.of(table)
        rows += _state_rows(name, _leading(states, values, MAX_SHOWN_STATES), with_bars)
        notes += left_out(MAX_SHOWN_STATES, len(states), f"states of {name}", "likeliest")
    header = ["variable", "state", *(["probability", ""] if with_bars else ["value"])]
    return Sheet([header], rows, [2], notes)


def _state_rows(name: Any, entries: Iterable[tuple[Any, float]], with_bars: bool) -> list[Row]:
    return [
        ["" if index else str(name), str(state), *_value_cells(value, with_bars)]
        for index, (state, value) in enumerate(entries)
    ]


def _value_cells(value: float, with_bar: bool) -> Row:
    return [probability(value), float(value)] if with_bar else [f"{value:.6g}"]


def _leading(states: Sequence[Any], values: np.ndarray, most: int) -> list[tuple[Any, float]]:
    """Up to `most` states with their values. A long list starts at the likeliest."""
    if len(values) <= MAX_SHOWN_STATES:
        return list(zip(states, values, strict=True))
    least = np.partition(values, max(len(values) - most, 0))[max(len(values) - most, 0)]
    above, tied = np.flatnonzero(~(values <= least)), np.flatnonzero(values == least)
    order = [*above[np.argsort(-values[above], kind="stable")], *tied[:most]][:most]
    return [(states[state], values[state]) for state in order]


def table_sheet(labelled: Labelled) -> Sheet:
    """A row a state for one variable. With more, the states of the last run across."""
    table = Titled.of(labelled)
    if not isinstance(table.values, np.ndarray):
        return _sparse_sheet(table)
    if len(table.variables) > 1:
        return _grid_sheet(table)
    if not table.variables:
        return Sheet([["value"]], [_value_cells(table.values.item(), False)], [0])
    (name,), (states,), values = table
    with_bars = is_distribution(values := values.reshape(-1))
    entries = (
        _leading(states, values, MAX_ROWS)
        if with_bars
        else zip(states, values[:MAX_ROWS], strict=False)
    )
    rows = [[str(state), *_value_cells(value, with_bars)] for state, value in entries]
    header = [name, *(["probability", ""] if with_bars else ["value"])]
    notes = left_out(MAX_ROWS, len(values), "states", "likeliest" if with_bars else "first")
    return Sheet([header], rows, [1], notes)


def row_labels(states: Sequence[Sequence[Any]]) -> list[list[str]]:
    """The first combinations of some variables' states, the last variable changing fastest."""
    combinations = product(*(labels[:MAX_ROWS] for labels in states))
    return [list(map(str, labels)) for labels in islice(combinations, MAX_ROWS)]


def _grid_sheet(table: Titled) -> Sheet:
    *down, across = map(str, table.variables)
    width, height = len(table.states[-1]), prod(map(len, table.states[:-1]))
    shown = min(width, MAX_COLUMNS)
    header = [
        [*[""] * len(down), across, *[""] * (shown - 1)],
        [*down, *map(str, table.states[-1][:shown])],
    ]
    rows = [
        [*labels, *(f"{value:.6g}" for value in table.values.flat[start : start + shown])]
        for start, labels in zip(count(0, width), row_labels(table.states[:-1]))
    ]
    notes = left_out(MAX_ROWS, height, "rows") + left_out(shown, width, f"states of {across}")
    return Sheet(header, rows, range(len(down), len(down) + shown), notes)


def _sparse_sheet(table: Titled) -> Sheet:
    """The stored entries of a `sparse.COO`."""
    values = table.values
    rows = [
        [*map(str, _labels_at(table, index)), f"{value:.6g}"]
        for index, value in zip(values.coords.T[:MAX_ROWS], values.data, strict=False)
    ]
    notes = left_out(MAX_ROWS, values.nnz, "stored entries")
    notes.append(f"entries that are not stored are {values.fill_value:g}")
    return Sheet([[*map(str, table.variables), "value"]], rows, [len(table.variables)], notes)


def _labels_at(table: Titled, index: Iterable[int]) -> list[Any]:
    """The states at an index into the values, which may lack the axes of one-state variables."""
    places, complete = iter(index), table.values.ndim == len(table.states)
    return [s[next(places) if complete or len(s) > 1 else 0] for s in table.states]
