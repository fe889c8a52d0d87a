"""Numbers from text, with none lost to the range of float64.

A table that has a literal such as 1e-400 is kept as its words, in an array of objects that
readers reshape like any other, until `as_weights` turns it into logarithms.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from math import inf, log, prod
from typing import Any

import numpy as np

from jtree.errors import ModelError
from jtree.factors.checks import distributions
from jtree.factors.factor import LOG_RANGE
from jtree.limits import MAX_AXES

_LOWER, _UPPER = re.compile(r"e[-+]?\d{3}"), re.compile(r"E[-+]?\d{3}")


class NoNumberError(Exception):
    """Holds the word."""


def may_pass_range(text: str) -> bool:
    """False if no number in `text` is near the ends of float64's range."""
    # Two searches that start with a literal are much quicker than one with a choice.
    exponent = ("e" in text and _LOWER.search(text)) or ("E" in text and _UPPER.search(text))
    return bool(exponent) or "0" * 50 in text


def parse_numbers(words: list[str], wide: bool) -> np.ndarray:
    """`words` as float64, or as they are if that would lose one. `wide` is `may_pass_range`."""
    try:
        values = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        raise NoNumberError(next(filterfalse(is_number, words))) from None
    return np.array(words, object) if wide and _lost(words, values) else values


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def as_weights(table: np.ndarray, owner: str) -> tuple[np.ndarray, bool]:
    """A table from `parse_numbers` as float64, and whether it then holds logarithms."""
    if table.dtype != object:
        return table, False
    values = table.astype(np.float64)
    if np.signbit(values).any():
        for word in table[np.signbit(values)]:
            if _logarithm(str(word)) != -inf:
                raise ModelError(f"{owner} holds {word}; weights must be finite and >= 0")
    with np.errstate(divide="ignore"):
        logs = np.log(values)
    for index, logarithm in _lost(table.ravel(), values.ravel()).items():
        logs.flat[index] = logarithm
    return logs, True


def _lost(words: Any, values: np.ndarray) -> dict[int, float]:
    """The logarithm of each word that its float64 in `values` misstates, by position."""
    sizes = np.abs(values)
    lost = {}
    for index in np.flatnonzero((sizes < np.exp(-LOG_RANGE)) | (sizes == inf)).tolist():
        exact = _logarithm(str(words[index]))
        if exact > -inf and not (sizes[index] and abs(log(sizes[index]) - exact) < 1e-12):
            lost[index] = exact
    return lost


def _logarithm(word: str) -> float:
    """The logarithm of a decimal literal's size, whatever its exponent."""
    mantissa, _, exponent = word.lower().replace("_", "").lstrip("+-").partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    if not digits.isdecimal():  # Zero, or a word such as "inf".
        return inf if digits else -inf
    places = len(digits) - len(fraction) + float(exponent or 0)
    if abs(places) > 1e15:
        raise ModelError(f"the exponent of {word[:40]} passes the limit of 1e15")
    return log(float(f"0.{digits}")) + places * log(10)


def probabilities(words: list[str], width: int) -> np.ndarray | None:
    """The numbers, if each row of `width` is a distribution that float64 can hold."""
    try:
        numbers = np.fromiter(map(float, words), float, len(words))
    except ValueError:
        return None
    if numbers[numbers.argmin()] < 1e-300 and may_pass_range(" ".join(words)):
        return None
    return distributions(numbers, width)


def without_nan_rows(table: np.ndarray) -> np.ndarray:
    """A fit to no cases leaves a row of 0/0, which is undefined, as a row of zeros is."""
    if table.dtype == object:
        return table
    return np.where(np.isnan(table).all(axis=-1, keepdims=True), 0.0, table)


def amount(shape: Sequence[int]) -> str:
    """The number of entries in a table of this shape, for a message."""
    return f"{prod(shape):,}" if prod(shape) < 10**18 else "more than 1e18"


def to_shape(values: np.ndarray, shape: Sequence[int], owner: str) -> np.ndarray:
    """`values` in this shape, less its one-state axes if numpy cannot hold them all."""
    if values.size != prod(shape):
        raise ModelError(f"{owner} lists {values.size:,} numbers, but needs {amount(shape)}")
    return values.reshape(shape if len(shape) <= MAX_AXES else [n for n in shape if n > 1])


def optional_numbers(words: Iterable[str]) -> list[float]:
    """The numbers of a field that no answer depends on, or none if one word is no number."""
    try:
        return list(map(float, words))
    except ValueError:
        return []
