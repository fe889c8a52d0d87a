"""The native backend: numba kernels that run a whole program in one call.

It has two engines, and takes whichever its cost model finds cheaper for the evidence at hand.
`circuit` lists once every product that can be non-zero. `tiled` plans vectorised loops for each
case, over tables from which observed and barren variables are cut. A third, `looped`, runs
loops, on machine code written for each slice. None is imported until it is needed, since numba is
slow to load.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from jtree import Error, Factor, PluginError
from jtree.compilable import compiler
from jtree.factors import FactorList
from jtree.floats import standard_arithmetic
from jtree.plugin import Backend, Loop, LoopRunner, Program, Resources, Runner, Semiring, hookimpl
from jtree_plugins.native.costs import (
    LOADING_NS,
    LOOP_ENTRY_NS,
    LOOP_STEP_NS,
    OPERATION_NS,
    STEP_NS,
    TRANSLATED_LOADING_NS,
)
from jtree_plugins.native.overrides import Overrides

jtree_contract = 1

T = TypeVar("T")

_MOST_WRITTEN_STEPS = 1000
"""Machine code for a larger slice would take many seconds to compile, and gain little."""

_next_try: dict[Callable[..., object], float] = {}
"""For a function whose machine code was not to be had, the lost seconds at which to ask again."""


class NativeBackend(Backend):
    name = "native"
    startup_seconds = 1e-9 * LOADING_NS
    """Nothing, from the first time that any instance has loaded its kernels."""

    def __init__(self, overrides: Overrides | None = None) -> None:
        self._overrides = overrides or Overrides()

    def start(self, prepare: Callable[[], T], lost_seconds: float) -> T | None:
        from jtree_plugins.native.warming import when_worthwhile

        return when_worthwhile(prepare, lost_seconds)

    def warm_up(self) -> None:
        from jtree_plugins.native.exercises import exercise

        exercise(type(self))

    def supports(self, program: Program, semiring: Semiring) -> str | None:
        return _without_kernel(semiring) or super().supports(program, semiring)

    def seconds(self, program: Program) -> float:
        return 1e-9 * (
            STEP_NS * len(program.steps) + OPERATION_NS * min(program.operations, 2**200)
        )

    def peak_bytes(self, program: Program, factors: Sequence[Factor]) -> int:
        """The tables, two more copies of the factors, the options of a choice, and the plan."""
        constants = FactorList.of(factors).entry_count()
        tables = program.peak_entries + constants
        # The gaps between large tables matter too.
        if 2**17 < program.peak_entries < 2**40 and max(program.entries) > 16:
            from jtree_plugins.native.tiled.placing import place

            tables = place(program).entries
        return 8 * (tables + constants + program.most_options) + 400 * len(program.steps)

    def prepare(
        self, program: Program, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> Runner:
        with _compiling():
            from jtree_plugins.native.runner import NativeRunner

            return NativeRunner(program, semiring, factors, resources, self._overrides)

    def supports_loop(self, loop: Loop, semiring: Semiring) -> str | None:
        return _without_kernel(semiring)

    def loop_seconds(self, loop: Loop) -> float:
        return 1e-9 * (LOOP_STEP_NS + LOOP_ENTRY_NS * min(loop.entries, 2**200))

    def prepare_loop(
        self, loop: Loop, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> LoopRunner:
        program = loop.slices[-1].program
        if len(program.steps) > _MOST_WRITTEN_STEPS and not program.sparse:
            return super().prepare_loop(loop, semiring, factors, resources)
        with _compiling():
            from jtree_plugins.native.looped.runner import NativeLoopRunner

            return NativeLoopRunner(loop, semiring, factors, resources, self._overrides)


@contextmanager
def _compiling() -> Iterator[None]:
    """A broken numba or LLVM can raise anything. As a `PluginError`, it lets `auto` go on."""
    try:
        with standard_arithmetic():
            yield
    except (Error, MemoryError, TimeoutError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise PluginError(f"the native backend cannot load or compile ({cause})") from error
    NativeBackend.startup_seconds = 0.0


def _translate(function: Callable[..., T], lost_seconds: float) -> Callable[..., T] | None:
    """Machine code for ordering or lowering, if the time lost without it would pay for it."""
    if lost_seconds < max(
        _next_try.get(function, 0), NativeBackend.startup_seconds + 1e-9 * TRANSLATED_LOADING_NS
    ):
        return None
    _next_try[function] = 2 * lost_seconds
    with suppress(Exception), standard_arithmetic():  # Python serves if numba does not.
        from jtree_plugins.native.translated import translate
        from jtree_plugins.native.warming import when_worthwhile

        return when_worthwhile(partial(translate, function), lost_seconds)
    return None


def _without_kernel(semiring: Semiring) -> str | None:
    return None if semiring.reduction else f"it has no kernel for the {semiring.name} semiring"


@hookimpl
def jtree_backends() -> list[Backend]:
    compiler.translate = _translate
    return [NativeBackend()]
