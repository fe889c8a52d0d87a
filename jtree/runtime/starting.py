"""Answering on a stand-in until a faster backend is worth the time that it takes to start.

The time that stand-ins take is added up over the whole process. Once it would pass the cost of
starting, the faster backend takes over, so a process never spends much more than twice the least.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import BaseBackend, Semiring, Sequences
from jtree.contract.registry import backends
from jtree.domain.cases import Cases
from jtree.factors import Factor
from jtree.jit import interpreter
from jtree.program import Program
from jtree.program.looping import Loop
from jtree.runtime import costs
from jtree.runtime.options import Options
from jtree.runtime.planning import Plan
from jtree.runtime.selection import DeclinedError, attempt, choose_backend, is_broken


class StandIn(NamedTuple):
    """A backend that is ready now, and its estimate for the argument of a runner's `run`."""

    backend: BaseBackend
    seconds: Callable[[Any], float]


class _Account:
    """What this process has spent, in seconds, for want of one backend."""

    lost = 0.0
    expected = 0.0
    """The same, with each repeated run counted many times."""
    retry_at = 0.0
    """The reading of the clock before which a backend that was not ready is left alone."""

    def start(
        self, backend: BaseBackend, prepare: Callable[[], Any], seconds: float = 0, weight: int = 1
    ) -> Any:
        """The backend's runner, or None if a run of so many seconds is better made without it."""
        if self.expected + weight * seconds < backend.startup_seconds:
            return None
        if perf_counter() + seconds < self.retry_at:
            return None
        if (runner := backend.start(prepare, self.lost + seconds)) is None:
            self.retry_at = perf_counter() + costs.RETRY_SECONDS
        return runner


_accounts: dict[str, _Account] = defaultdict(_Account)


def without_stand_ins() -> None:
    """From now on, `auto` waits for each registered backend that it chooses, and for numba."""
    interpreter.stop()
    for name in backends():
        account = _accounts[name] = _Account()
        account.lost = account.expected = inf


def warm_up() -> None:
    """Load the native backend now, and compile its kernels if they are not cached on disk.

    No program needs this: `auto` answers with numpy until that pays. It suits a server before its
    first request, a benchmark, or the build of a container image, which then ships the cache.

    >>> warm_up()
    """
    without_stand_ins()
    for backend in backends().values():
        attempt("auto", backend, backend.warm_up)


def stand_in_for(
    plan: Plan, factors: Sequence[Factor], options: Options, held_bytes: float
) -> StandIn | None:
    """One that keeps to the limits. Under `max_memory` it gets what the plan's runner is given."""
    program = plan.program
    ready = _ready(plan.backend, program, plan.semiring)
    if ready is None or (one_row := ready.seconds(program)) > options.time_limit:
        return None
    peak = ready.peak_bytes(program, factors)
    if peak > (options.memory_limit(peak) if options.max_memory is None else held_bytes):
        return None

    def seconds(cases: Cases) -> float:
        rows, lines = len(cases.states), 0 if cases.draws is None else cases.draws.size
        further = max(rows - 1, 0) * program.operations * costs.STAND_IN_SECONDS_PER_OPERATION
        return one_row + further + rows * lines * costs.STAND_IN_SECONDS_PER_CHOICE

    return StandIn(ready, seconds)


def stand_in_for_loop(
    backend: BaseBackend, loop: Loop, semiring: Semiring, options: Options
) -> StandIn | None:
    """It runs one program a step and keeps every message, so it is not for a budget of memory."""
    program = loop.slices[-1].program
    ready = _ready(backend, program, semiring)
    if ready is None or options.max_memory is not None or options.max_seconds is not None:
        return None
    if (peak := ready.peak_bytes(program, ())) > options.memory_limit(peak):
        return None
    one_step, each_row = ready.loop_seconds(loop), costs.STAND_IN_SECONDS_PER_OPERATION

    def seconds(work: Sequences | Cases) -> float:
        lengths = np.diff(work.starts) if isinstance(work, Sequences) else np.ones(len(work.states))
        return lengths.max(initial=0) * one_step + lengths.sum() * program.operations * each_row

    return StandIn(ready, seconds)


def _ready(backend: BaseBackend, program: Program, semiring: Semiring) -> BaseBackend | None:
    """The fastest other backend that needs no time to start. Sparse arrays need a compiler."""
    if program.sparse:
        return None

    def objection(other: BaseBackend) -> str | None:
        is_slow = other is backend or other.startup_seconds or other.seconds(program) == inf
        return "it is not ready" if is_slow else other.supports(program, semiring)

    with suppress(DeclinedError):
        return choose_backend("auto", lambda other: other.seconds(program), objection)
    return None


def start_runner(
    options: Options,
    backend: BaseBackend,
    prepare: Callable[[BaseBackend], Any],
    find_stand_in: Callable[[], StandIn | None],
) -> Any:
    """`prepare(backend)`, or under "auto" a runner that begins on a stand-in, if there is one."""
    if options.backend == "auto":
        runner = _accounts[backend.name].start(backend, partial(prepare, backend))
        if runner is not None:
            return runner
        if stand_in := find_stand_in():
            return Handover(backend, stand_in, prepare, options.once)
    return prepare(backend)


class Handover:
    """The stand-in's runner, and later the backend's own. Threads may share it."""

    def __init__(
        self,
        backend: BaseBackend,
        stand_in: StandIn,
        prepare: Callable[[BaseBackend], Any],
        once: bool,
    ) -> None:
        self._backend, self._prepare = backend, partial(prepare, backend)
        self._runner, self._seconds = prepare(stand_in.backend), stand_in.seconds
        self._single_runs = inf if once else costs.SINGLE_RUNS

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_runner"), name)

    def with_factors(self, factors: Sequence[Factor]) -> Any:
        """A runner for other numbers, once the backend has started and if it can make one."""
        if "run" not in vars(self):
            self._hand_over()
        with_factors = getattr(self._runner, "with_factors", None)
        return with_factors and with_factors(factors)

    def _hand_over(self, seconds: float = 0, weight: int = 1) -> bool:
        """Change to the backend, if it is worth starting before a run of so many seconds."""
        backend = self._backend
        start = partial(_accounts[backend.name].start, backend, self._prepare, seconds, weight)
        if is_broken(backend) or not (runner := attempt("auto", backend, start)):
            return False
        # The instance's attribute hides the method, so later runs pay nothing for it.
        self._runner, vars(self)["run"] = runner, runner.run
        return True

    def run(self, work: Any) -> Any:
        account = _accounts[self._backend.name]
        self._single_runs -= 1
        weight = costs.REPEATS if self._single_runs < 0 else 1
        if self._hand_over(self._seconds(work), weight):
            return self._runner.run(work)
        before = perf_counter()
        result = self._runner.run(work)
        spent = perf_counter() - before
        account.lost += spent
        account.expected += weight * spent
        return result
