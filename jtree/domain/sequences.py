"""Reading what users give to models of sequences, and saying where it is wrong."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from itertools import accumulate, pairwise
from typing import Any

import numpy as np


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


def is_series(value: object) -> bool:
    """Whether a value holds items in order, as a list, an array or a column does."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | Set)
