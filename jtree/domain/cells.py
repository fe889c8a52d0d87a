"""From a value that a user gives to the number of a state, with one meaning of "missing".

Calls, tables, sequences and the command line all read their findings here.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import repeat
from numbers import Number
from typing import Any

import numpy as np

from jtree.domain.labels import LabelIndex
from jtree.errors import Error

UNOBSERVED, UNKNOWN = -1, -2

_NULL_TYPES = frozenset(["NoneType", "NAType", "NaTType", "MaskedConstant"])
"""By name, so that neither pandas nor `numpy.ma` is imported."""

_MISSING_TEXTS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?", "*"])
"""How tools write an empty cell, in lower case."""

_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(?!\d{3}$)\d+)([eE][-+]?\d+)?")
"""A number whose comma cannot be a mark of thousands."""

_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
"""A number whose point may be a mark of thousands."""


def is_null(value: object) -> bool:
    """Whether a value is None, NaN, NA, NaT or a masked entry, none of which can be a label."""
    if type(value).__name__ in _NULL_TYPES:
        return True
    return isinstance(value, float | np.generic | Number) and bool(value != value)


def is_missing(value: object) -> bool:
    """Whether a value that spells no label stands for "not observed"."""
    return value.strip().lower() in _MISSING_TEXTS if isinstance(value, str) else is_null(value)


def state_of(index: LabelIndex, value: object) -> int:
    """The number of the state that a value spells, or else UNOBSERVED or UNKNOWN."""
    if is_null(value):
        return UNOBSERVED
    if (state := find_label(index, value)) is not None:
        return state
    if isinstance(value, np.float32) and (state := index.find_label(float(value))) is not None:
        return state
    return UNOBSERVED if is_missing(value) else UNKNOWN


def states_of(index: LabelIndex, values: Any, refuse: Callable[[int, Any], Error]) -> np.ndarray:
    """int64: the state of each item of a list, text, array or column, or UNOBSERVED.

    `refuse` words the error for the first unknown item, given its position and the item.
    """
    items = as_list(values)
    try:
        states = np.fromiter(map(index.exact.get, items, repeat(UNKNOWN)), np.int64, len(items))
    except TypeError:
        states = np.full(len(items), UNKNOWN)
    spellings: dict[Any, int] = {}
    for position in np.flatnonzero(states == UNKNOWN).tolist():
        item = items[position]
        if not isinstance(item, str | np.float32):
            state = state_of(index, item)
        elif (state := spellings.get(item, UNKNOWN)) == UNKNOWN:
            state = spellings[item] = state_of(index, item)
        if state == UNKNOWN:
            raise refuse(position, item)
        states[position] = state
    return states


def as_list(values: Any) -> list[Any]:
    """The items of a list, text, array or column as scalars. A masked one is null."""
    if isinstance(values, list):
        return values
    kind = str(getattr(values, "dtype", None) or getattr(values, "type", None))
    if kind.lower() in ("float32", "float") and np.ndim(values) == 1:  # Arrow says "float".
        # As a Python float, 0.1 would turn into 0.10000000149.
        return list(np.asanyarray(values, np.float32))
    convert = getattr(values, "tolist", None) or getattr(values, "to_pylist", None)
    return convert() if convert else list(values)


def find_label(index: LabelIndex, value: object) -> int | None:
    """As `index.find`, but also for a label as a spreadsheet writes it."""
    found = index.find(value)
    if not isinstance(value, str) or (text := value.strip()) in index.exact:
        return found
    if found is None:
        return index.find(text[1:] if text.startswith("'") else with_decimal_point(text))
    is_ambiguous = (
        _THOUSANDS_POINT.fullmatch(text) and index.find_label(text.replace(".", "")) is not None
    )
    return None if is_ambiguous else found


def with_decimal_point(text: str) -> str:
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
