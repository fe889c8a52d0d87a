"""Evidence as numbers: the form in which every backend takes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(slots=True)
class Cases:
    """The rows of one run. Every array is C-contiguous."""

    states: np.ndarray
    """int32 (rows, variables): the observed state, or -1."""
    log_weights: np.ndarray | None = None
    """float64 (rows, entries): the program's input tables end to end. None if all weigh one."""
    wanted: np.ndarray | None = None
    """int64: the outputs to return, in this order. None for all."""
    draws: np.ndarray | None = None
    """float64 (draws, choices): one assignment is made from each line, in every row.

    A DRAW step reads a uniform number from [0, 1), and a BEST step reads a rank.
    """

    def only(self, rows: np.ndarray | list[int]) -> Cases:
        """A copy of some rows, given by number or by a mask."""
        weights = None if self.log_weights is None else self.log_weights[rows]
        return Cases(self.states[rows], weights, self.wanted, self.draws)

    def blocks(self, rows: int) -> Iterator[Cases]:
        """Views of so many rows at a time."""
        for start in range(0, len(self.states), rows):
            weights = None if self.log_weights is None else self.log_weights[start : start + rows]
            yield Cases(self.states[start : start + rows], weights, self.wanted, self.draws)


def fingerprint(case: Cases) -> bytes:
    """Equal for equal evidence."""
    return case.states.tobytes() + (b"" if case.log_weights is None else case.log_weights.tobytes())
