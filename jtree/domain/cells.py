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

_NUMBERS = (float, np.generic, Number)
_NULL_TYPES = frozenset(["NoneType", "NAType", "NaTType", "MaskedConstant"])
"""By name, so that neither pandas nor `numpy.ma` is imported."""

MISSING_TEXTS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?", "*"])
"""How tools write an empty cell, in lower case."""

NUMERALS = {
    decimal: rf"^[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+)([{decimal}][0-9]*)?"
    rf"|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?$"
    for decimal, thousands in (".,", ",.")
}
"""The pattern of a number, by its decimal mark. The other mark may set its thousands apart."""

_POSITION = r"\s*#([0-9]{1,9})\s*"

_DECIMAL_COMMA = r"[-+]?(0,\d+|\d+,(?!\d{3}$)\d+)([eE][-+]?\d+)?"
"""A number whose comma cannot be a mark of thousands."""

_THOUSANDS_POINT = r"[-+]?[1-9]\d{0,2}\.\d{3}"
"""A number whose point may be a mark of thousands."""


def is_null(value: object) -> bool:
    """Whether a value is None, NaN, NA, NaT or a masked entry, none of which can be a label."""
    if isinstance(value, _NUMBERS):
        return bool(value != value)
    return type(value).__name__ in _NULL_TYPES


def is_missing(value: object) -> bool:
    """Whether a value that spells no label stands for "not observed"."""
    return value.strip().lower() in MISSING_TEXTS if isinstance(value, str) else is_null(value)


def state_of(index: LabelIndex, value: object) -> int:
    """The number of the state that a value stands for, or else UNOBSERVED or UNKNOWN.

    A label comes first, then a number's bin, then a state's title. Netica and Hugin write the
    first state as "#0".
    """
    if type(value) is str and value in index.exact:
        return index.exact[value]
    if is_null(value):
        return UNOBSERVED
    if (state := find_label(index, value)) is not None:
        return state
    if isinstance(value, np.float32) and (state := index.find_label(float(value))) is not None:
        return state
    if isinstance(value, str):
        numbers = readings(value) if index.scale and "," in value else ()
        if len(bins := {s for s in map(index.find, numbers) if s is not None}) == 1:
            return bins.pop()
        if index.titles and value.strip() and (state := index.titles.find(value)) is not None:
            titles = index.titles.labels
            return state if titles.count(titles[state]) == 1 else UNKNOWN
        if (position := re.fullmatch(_POSITION, value)) and int(position[1]) < len(index.labels):
            return int(position[1])
    return UNOBSERVED if is_missing(value) else UNKNOWN


def find_states(index: LabelIndex, values: Any) -> np.ndarray:
    """`state_of` each item of a list, text, array or column."""
    if index.scale is not None and type(values) is np.ndarray and values.dtype.kind in "iuf":
        states = index.find_numbers(values)
        states -= (states < 0) & (values == values)
        return states
    items = as_list(values)
    try:
        states = np.fromiter(map(index.exact.get, items, repeat(UNKNOWN)), np.int64, len(items))
    except TypeError:
        states = np.full(len(items), UNKNOWN)
    rest = np.flatnonzero(states == UNKNOWN).tolist()
    for kind in (float, np.float64, np.float32) if index.scale is not None else ():
        if numbers := [position for position in rest if type(items[position]) is kind]:
            states[numbers] = find_states(index, np.array([items[at] for at in numbers]))
            rest = [position for position in rest if type(items[position]) is not kind]
    known: dict[Any, int] = {}
    for position in rest:
        item = items[position]
        if not (item is None or isinstance(item, str | int | np.float32)):
            states[position] = state_of(index, item)
        elif item in known:
            states[position] = known[item]
        else:
            states[position] = known[item] = state_of(index, item)
    return states


def states_of(index: LabelIndex, values: Any, refuse: Callable[[int, Any], Error]) -> np.ndarray:
    """int64: the state of each item of a list, text, array or column, or UNOBSERVED.

    `refuse` words the error for the first unknown item, given its position and the item.
    """
    states = find_states(index, values)
    if states.min(initial=0) == UNKNOWN:
        position = int(states.argmin())
        raise refuse(position, as_list(values)[position])
    return states.astype(np.int64, copy=False)


def readings(text: str) -> set[float]:
    """The numbers that a text may spell, with a point or with a comma as its decimal mark."""
    return {
        float(text.replace(thousands, "").replace(decimal, "."))
        for decimal, thousands in (".,", ",.")
        if re.match(NUMERALS[decimal], text.strip())
    }


def advice(index: LabelIndex, value: object) -> str:
    """What would have been found, as a phrase for the error about an UNKNOWN value."""
    text = str(value)[:100]
    numbers = sorted(readings(text)) if index.scale and isinstance(value, str) else []
    if len(numbers) > 1 and None not in map(index.find, numbers):
        return (
            f"it may be {numbers[0]:g} or {numbers[1]:g}; write it so that its decimal mark is "
            "plain, or give a file's as decimal= or --decimal"
        )
    return index.advice(numbers[0] if numbers else text)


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
        re.fullmatch(_THOUSANDS_POINT, text) and index.find_label(text.replace(".", "")) is not None
    )
    return None if is_ambiguous else found


def with_decimal_point(text: str) -> str:
    return text.replace(",", ".") if re.fullmatch(_DECIMAL_COMMA, text) else text
