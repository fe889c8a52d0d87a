"""Checks on the numbers that public calls take."""

from __future__ import annotations

from math import inf
from numbers import Integral, Real

from jtree.errors import Error, ModelError


def check_count(value: object, name: str, least: int = 0, error: type[Error] = ModelError) -> int:
    """The argument `name` as an int, if it is a whole number of at least `least`."""
    if not (isinstance(value, Integral) and int(value) >= least):
        raise error(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def check_amount(value: object, name: str) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < inf):
        raise ModelError(f"{name} must be a finite number, 0 or more, not {value!r}")
