"""Reading what users give to models of sequences, and saying where it is wrong."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from jtree.errors import ModelError


def starts_of(lengths: Iterable[int]) -> np.ndarray:
    return np.fromiter(accumulate(lengths, initial=0), np.int64)


def split(steps: Any, starts: np.ndarray) -> list[Any]:
    """Each sequence's part of something that has an item for every step."""
    return [steps[first:stop] for first, stop in pairwise(starts.tolist())]


def place(starts: np.ndarray, step: int) -> str:
    """Where a step is, as a phrase for an error message."""
    sequence = int(starts.searchsorted(step, side="right")) - 1
    within = f" of sequence {sequence}" if len(starts) > 2 else ""
    return f"position {step - starts[sequence]}{within}"


def check_count(value: object, name: str) -> None:
    if not (isinstance(value, Integral) and int(value) >= 0):
        raise ModelError(f"{name} must be a whole number, 0 or more, not {value!r}")


def check_amount(value: object, name: str) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise ModelError(f"{name} must be a finite number, 0 or more, not {value!r}")


def is_series(value: object) -> bool:
    """Whether a value holds items in order, as a list, an array or a column does."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | Set)
