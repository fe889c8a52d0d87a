"""Small operations on tables that many packages need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def dense(values: Any) -> Any:
    """A sparse array written out, and anything else as it is. The caller answers for its size."""
    return np.asarray(values.todense()) if hasattr(values, "todense") else values


def finite(log_weights: Any, xp: Any = np) -> Any:
    """Zero in place of -inf, so that it can be subtracted. `xp` is the array library."""
    return xp.where(log_weights > -np.inf, log_weights, 0.0)


def states_at(position: int, axes: Sequence[Sequence[T]]) -> list[T]:
    """The item of each axis at a flat position, the last axis changing fastest.

    Unlike `np.unravel_index`, it takes any number of axes and a table of any size.
    """
    items = []
    for axis in reversed(axes):
        position, index = divmod(position, len(axis))
        items.append(axis[index])
    return items[::-1]
