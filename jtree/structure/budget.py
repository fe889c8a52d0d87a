"""How long a search may run. Work is counted in moves: one move is one rotation tried."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from numbers import Real
from time import perf_counter
from typing import Any, Literal

from jtree.errors import ModelError
from jtree.progress import progress_bar

Effort = float | Literal["auto"]
"""The most seconds to search for; or "auto", which works in proportion to what it could save."""

MOVES_PER_SECOND = 15_000_000
"""A nominal rate. "auto" never reads the clock, so its result is the same on every run."""

PYTHON_PASS = 250
"""The cost of a greedy pass, or of the Python around a round of annealing, in moves per clique."""

SHORTEST_ROUND = PYTHON_PASS + 100
"""The cost of the shortest round of annealing that is of any use, in moves per clique."""

CHEAP_ENTRIES = 1_000_000
"""Below this, no smaller tree would repay the import of numba."""

DENSE_EDGES, DENSE_DEGREE = 20_000, 10
"""With more in all, and for each variable, a bound on the width may save a long greedy pass."""

HOPELESS_ENTRIES = 10**13
"""Hours for one query. Such a tree gets a short search, and more only if that brings it down."""

UNREACHABLE_ENTRIES = 10**24
"""No search brings such a tree within reach."""


class Moves(int):
    """An effort given as work, so that the speed of the machine plays no part."""


def check_effort(effort: object) -> None:
    """Refuse anything that is not an `Effort`."""
    if effort != "auto" and not (isinstance(effort, Real) and 0 <= float(effort) < inf):
        raise ModelError(f'effort must be "auto" or a number of seconds, 0 or more, not {effort!r}')


def worthwhile_seconds(entries: int) -> float:
    """The time that "auto" gives to a tree: 0.1 s at 1e7 entries, 3 s at 1e9, at most 90 s."""
    if entries >= UNREACHABLE_ENTRIES:
        return 0.0
    if entries >= HOPELESS_ENTRIES:
        return 1.0
    return min(0.1 * (entries / 1e7) ** 0.75, 90.0)


class Budget:
    """The moves left to one search, and its progress bar."""

    def __init__(self, effort: Effort, variables: int) -> None:
        self.seconds = None if effort == "auto" else float(effort)
        # A small graph has few good trees, and more moves would only find the same ones again.
        self.ceiling = (50 if self.seconds is None else 2000) * variables**3
        if isinstance(effort, Moves):
            self.seconds, self.ceiling = inf, effort
        self.spent = 0
        self.start = perf_counter()
        self.bar: Any = None

    def left(self, entries: int) -> float:
        """The moves still worth making, when the best tree so far has so many entries."""
        if self.seconds is None:
            total = worthwhile_seconds(entries) * MOVES_PER_SECOND
        elif self.spent:
            total = self.seconds * self.spent / (perf_counter() - self.start)
        else:
            total = self.seconds * MOVES_PER_SECOND
        return min(total, self.ceiling) - self.spent

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock, as for compiling kernels."""
        before = perf_counter()
        yield
        self.start += perf_counter() - before

    def spend(self, moves: int, entries: int) -> None:
        """Count moves made. After a second, show the progress on a terminal."""
        self.spent += moves
        if self.bar is None and perf_counter() - self.start > 1:
            layout = "Looking for a smaller tree {percentage:3.0f}%|{bar}| {desc}"
            self.bar = progress_bar("", delay=0, total=1, bar_format=layout)
        if self.bar is not None:
            self.bar.n = self.spent / (self.spent + max(self.left(entries), 0))
            self.bar.set_description_str(f"{entries:.3g} entries")

    def close(self) -> None:
        """Remove the progress bar."""
        if self.bar is not None:
            self.bar.close()
