"""The base classes of backends, and what they give for free."""

from __future__ import annotations

from collections.abc import Sequence

from jtree.contract import BaseBackend, LoopRunner, Resources, Runner, Semiring
from jtree.factors import Factor
from jtree.program import Program
from jtree.program.looping import Loop
from jtree.runtime.runners.stepping import SteppedRunner
from jtree.runtime.runners.tables import T, TableOperations, TableRunner


class Backend(BaseBackend):
    """A backend that needs only a `name` and `prepare`. It runs a loop as one program a step."""

    def prepare_loop(
        self, loop: Loop, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> LoopRunner:
        """Bind the factors of a loop. Override this to run whole sequences in one call."""
        return SteppedRunner(
            loop, factors, lambda program, own: self.prepare(program, semiring, own, resources)
        )


class TableBackend(TableOperations[T], Backend):
    """A backend that keeps tables of some type T. Evidence, batches and choices come for free.

    It runs in the log form of a semiring that has one, so its range needs no further care.
    """

    def prepare(
        self, program: Program, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> Runner:
        return TableRunner(self, program, semiring.log_form or semiring, factors)
