"""What a runner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from jtree.domain.cases import Cases


@dataclass(slots=True)
class Result:
    """The answers of one run. In a row of no weight, probabilities and choices mean nothing.

    The caller keeps `values` and may write to it.
    """

    totals: np.ndarray
    """(rows,): log weights; or the semiring's own values, if it has no `to_log`."""
    values: np.ndarray
    """float64 (rows, entries): the wanted outputs end to end. If the program has sparse factors
    and a wanted output has several variables, this may be a `sparse.COO`."""
    states: np.ndarray | None = None
    """int32 (rows, draws, variables): observed and chosen states. The others are 0."""
    gaps: np.ndarray | None = None
    """float64 (rows, draws, choices): the log weight that the next rank would lose at each BEST
    step; inf if no option of positive weight is left."""

    @staticmethod
    def stacked(parts: Sequence[Result]) -> Result:
        """The rows of one result or more, in order."""
        if len(parts) == 1:
            return parts[0]
        fields = ([getattr(part, name) for part in parts] for name in Result.__slots__)
        joined: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
        return Result(*joined)


class Resources(NamedTuple):
    """What a runner may use."""

    threads: int = 1
    spare_bytes: float = 0
    """Memory beyond its `peak_bytes`, for anything that makes it faster."""


class Runner(Protocol):
    """A program with its numbers, ready to run. Several threads may call it at once.

    It may also have either of these, which only save time:

    - `with_factors(factors)` returns a runner of the same program for other numbers, and leaves
      this one as it is. `with_tables` and fitting then skip `prepare`.
    - `bind_case(case)` returns `(call, result)`, or None. Each `call()` answers the case as its
      arrays then are, into that same result. A total of NaN means that the case needs `run`.
    """

    def run(self, cases: Cases) -> Result: ...
