"""What a backend must do."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from jtree.contract.loops import LoopRunner
from jtree.contract.running import Resources, Runner
from jtree.contract.semiring import Semiring
from jtree.factors import Factor
from jtree.program import Program
from jtree.program.looping import Loop

T = TypeVar("T")


class BaseBackend(ABC):
    """Runs programs. No underflow or overflow may change its answers."""

    name: str

    startup_seconds = 0.0
    """The time that its first use in a process costs, as in loading a library.

    `auto` answers on a backend that has no such cost, until it has spent as long there.
    """

    keeps_spare_bytes = True
    """Whether a runner may hold on to its spare memory between runs."""

    def start(self, prepare: Callable[[], T], lost_seconds: float) -> T | None:
        """How `auto` calls `prepare` or `prepare_loop`, after losing so long on another backend.

        Return None if the wait would be far longer than that, and `auto` asks again later.
        """
        return prepare()

    def warm_up(self) -> None:  # noqa: B027 (it is optional)
        """Do now whatever would make a first query slow."""

    def supports(self, program: Program, semiring: Semiring) -> str | None:
        """The reason why it cannot run this, or None if it can."""
        return "it would make sparse factors dense" if program.sparse else None

    def seconds(self, program: Program) -> float:
        """A rough time for one case. `auto` takes the fastest backend that supports a query."""
        return math.inf

    def peak_bytes(self, program: Program, factors: Sequence[Factor]) -> int:
        """The memory that preparing the program and running one case take."""
        return 8 * program.peak_entries

    @abstractmethod
    def prepare(
        self, program: Program, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> Runner:
        """Bind the constant tables. The values of factor i reshape to the scope of table i."""

    def supports_loop(self, loop: Loop, semiring: Semiring) -> str | None:
        """As `supports`, for a loop."""
        reasons = (self.supports(piece.program, semiring) for piece in loop.slices)
        return next(filter(None, reasons), None)

    def loop_seconds(self, loop: Loop) -> float:
        """As `seconds`, for one step of a loop."""
        return 1e-4 + self.seconds(loop.slices[-1].program)

    @abstractmethod
    def prepare_loop(
        self, loop: Loop, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> LoopRunner:
        """Bind the factors of a loop."""
