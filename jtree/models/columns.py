"""Variables from the columns of a table: states for labels, and bins for measured numbers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from math import floor, inf, log10
from numbers import Integral, Real
from typing import Any
from unicodedata import normalize

import narwhals as nw
import numpy as np

from jtree.domain.cells import is_missing, is_null, readings
from jtree.domain.frames import COUNT, as_frame, distinct
from jtree.domain.labels import Label, nearest
from jtree.errors import EvidenceError, ModelError
from jtree.factors.base import Model, as_label
from jtree.limits import MAX_COLUMN_STATES

DEFAULT_BINS = 5
FEW_VALUES = 20
"""Up to so many whole numbers are states, and up to so many different cells are no ids."""

_ID = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key|idnum)|id[\W_].*|index|row|#|unnamed: 0|)|.*[a-z]I[dD]"
)
_USER_FRAME = 4


def add_columns(model: Model, table: Any, bins: Any) -> None:
    """Declare a variable for each column. `bins` is as in `BayesNet.from_data`."""
    frame = as_frame(table)
    names = [name for name in frame.columns if str(name).strip().casefold() != COUNT.casefold()]
    bins = "auto" if bins is None else bins
    by_column = dict(bins.items()) if hasattr(bins, "items") else {...: bins}
    usual = by_column.pop(..., "auto")
    for name in by_column:
        if name not in names:
            raise ModelError(f"bins names {name!r}, which is no column; {nearest(name, names)}")
    if not (names and len(frame)):
        raise EvidenceError("the table has no cases")
    for name in names:
        rule = by_column.get(name, usual)
        _add_column(model, as_label(name), frame.get_column(name), rule, name in by_column)
    if not model.variables:
        raise EvidenceError("every cell of the table is empty")


def checked_arcs(model: Model, arcs: Any, argument: str) -> list[tuple[Label, Label]]:
    """The distinct pairs (parent, child) in a list or a networkx graph."""
    given = arcs.edges() if hasattr(arcs, "edges") else () if arcs is None else arcs
    pairs = []
    for arc in given if isinstance(given, Iterable) else [given]:
        if isinstance(arc, str) or not isinstance(arc, Sequence | np.ndarray) or len(arc) != 2:
            raise ModelError(f"{argument} must list pairs (parent, child), and holds {arc!r}")
        pairs.append((as_label(arc[0]), as_label(arc[1])))
        model.shape(pairs[-1], f"the arc {pairs[-1]} in {argument}")
    return list(dict.fromkeys(pairs))


def _add_column(model: Model, name: Label, column: nw.Series[Any], rule: Any, own: bool) -> None:
    """`own` says whether the rule for bins was given for this very column."""
    is_auto = isinstance(rule, str) and rule == "auto"
    if isinstance(rule, str | Real) and not is_auto and not _is_count(rule):
        raise ModelError(
            f"bins must be a count from 1 to {MAX_COLUMN_STATES:,}, or edges, not {rule!r}"
        )
    is_categorical = column.dtype in (nw.Categorical, nw.Enum)
    values, counts = _tally(column, is_categorical)
    if not len(values):
        warnings.warn(f"the column {name!r} is empty, and is left out", stacklevel=_USER_FRAME)
        return
    is_binned = own and rule is not None
    numbers = _numbers(values, spelt=is_binned or len(values) > FEW_VALUES)
    if numbers is None and is_binned:
        text = next(value for value in values if _number(value, spelt=True) is None)
        raise EvidenceError(f"the column {name!r} cannot have bins: {text!r:.100} is no number")
    if is_categorical and not is_binned:
        numbers = None
    elif numbers is None and len(values) > FEW_VALUES:
        _check_not_mostly_numbers(name, values)
    is_whole = numbers is not None and bool(
        (np.isfinite(numbers) & (numbers == numbers.round())).all()
    )
    if not own and len(values) > FEW_VALUES and counts.max() == 1:
        _check_not_id(name, numbers, is_whole)
    is_few = is_whole and len(values) <= (rule if _is_count(rule) else FEW_VALUES)
    if numbers is None or rule is None or (is_few and (is_auto or not own)):
        model.add_variable(name, _states(name, values, is_sorted=is_categorical))
    elif is_auto or _is_count(rule):
        model.add_variable(name, bins=_edges(numbers, counts, DEFAULT_BINS if is_auto else rule))
    else:
        model.add_variable(name, bins=rule)


def _is_count(rule: Any) -> bool:
    return isinstance(rule, Integral) and 0 < int(rule) <= MAX_COLUMN_STATES


def _tally(column: nw.Series[Any], is_categorical: bool) -> tuple[Any, np.ndarray]:
    """The distinct values that are not missing, and how often each occurs."""
    if column.dtype.is_numeric() and column.dtype != nw.Decimal:
        cells = column.drop_nulls().to_numpy()
        if cells.dtype.kind in "iuf":
            return np.unique(cells[cells == cells], return_counts=True)
    positions, values = distinct(column)
    counts = np.bincount(np.add(positions, 1, dtype=np.intp), minlength=len(values) + 1)[1:]
    is_absent = is_null if is_categorical else _is_empty
    kept = [position for position, value in enumerate(values) if not is_absent(value)]
    return [values[position] for position in kept], counts[kept]


def _is_empty(value: Any) -> bool:
    """Readers of files have already emptied the cells in which "NA" meant that."""
    return is_missing(value) and not (isinstance(value, str) and value == "NA")


def _numbers(values: Any, spelt: bool) -> np.ndarray | None:
    """The values as floats, if all are numbers. With `spelt`, a text may spell one."""
    if isinstance(values, np.ndarray):
        return values if values.dtype.kind == "f" else values.astype(np.float64)
    numbers = []
    for value in values:
        if (number := _number(value, spelt)) is None:
            return None
        numbers.append(number)
    return np.array(numbers)


def _number(value: Any, spelt: bool) -> float | None:
    if isinstance(value, bool | np.bool_ | np.datetime64 | np.timedelta64):
        return None
    if isinstance(value, str) and not spelt:
        return None
    try:
        return None if "_" in str(value) else float(value)
    except (TypeError, ValueError, OverflowError):
        return max(readings(str(value)), default=None, key=lambda number: -abs(number))


def _check_not_id(name: Label, numbers: np.ndarray | None, is_whole: bool) -> None:
    """For a column in which no value repeats."""
    cause = f"the column {name!r} looks like an id, since no value repeats; leave it out"
    if numbers is None or (is_whole and _ID.fullmatch(str(name))):
        raise EvidenceError(cause)
    if is_whole and np.ptp(numbers) < 2 * len(numbers):
        warnings.warn(f"{cause}, or give it bins of its own", stacklevel=_USER_FRAME + 1)


def _check_not_mostly_numbers(name: Label, values: Any) -> None:
    texts = [value for value in values if _number(value, spelt=True) is None]
    if len(texts) < len(values) / 10:
        raise EvidenceError(
            f"the column {name!r} holds numbers, and also {texts[0]!r:.100}; correct or empty "
            "that cell, or make the column categorical"
        )


def _states(name: Label, values: Any, is_sorted: bool) -> list[Label]:
    if len(values) > MAX_COLUMN_STATES:
        raise EvidenceError(
            f"the column {name!r} has {len(values):,} different values, and the limit is "
            f"{MAX_COLUMN_STATES:,}; leave it out, or group its values"
        )
    labels = dict.fromkeys(map(state_label, values))
    return list(labels) if is_sorted else sorted(labels, key=_sort_key)


def state_label(value: Any) -> Label:
    """A whole number as an int, and anything else but a bool as text."""
    if isinstance(value, Integral | np.bool_) and not isinstance(value, np.timedelta64):
        return as_label(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value)
    return normalize("NFC", str(value).strip())


def _sort_key(label: Label) -> tuple[bool, float, str]:
    number = _number(label, spelt=True)
    return number is None, number or 0.0, str(label)


def _edges(numbers: np.ndarray, counts: np.ndarray, bins: int) -> list[float]:
    """Bins that are about equally full, and together hold every number.

    Each takes its share of what is left, so a value that fills many rows does not use up the bins.
    """
    numbers, positions = np.unique(numbers, return_inverse=True)
    below, edges, start = np.bincount(positions, counts).cumsum(), [-inf], 0
    for left in range(bins, 1, -1):
        if start == len(numbers) - 1:
            break
        done = below[start - 1] if start else 0
        candidates = below[start : max(start + 1, len(numbers) - left + 1)]
        start += int(np.abs(candidates - done - (below[-1] - done) / left).argmin()) + 1
        edges.append(_roundest(numbers[start - 1], numbers[start]))
    return [*edges, inf]


def _roundest(low: Any, high: Any) -> float:
    """The number of fewest digits above `low` and up to `high`, in their own precision."""
    gap = float(high) - float(low)
    if 1e-290 < gap < 1e290:
        coarsest = floor(log10(max(abs(float(low)), abs(float(high)))))
        for digits in range(-coarsest - 1, 2 - floor(log10(gap))):
            edge = round(floor(float(high) * 10.0**digits) / 10.0**digits, digits)
            if low < type(high)(edge) <= high:
                return edge
    return float(high)
