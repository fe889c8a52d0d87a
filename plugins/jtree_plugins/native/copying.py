"""Copies of runners and engines, which `with_tables` makes at every call."""

from typing import TypeVar

T = TypeVar("T")


def shallow_copy(original: T) -> T:
    """As `copy.copy` of a plain object, in a fifth of the time."""
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin
