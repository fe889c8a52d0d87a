"""Functions on lists of integers that run as Python at first, and as machine code once that pays.

Ordering and lowering are written once, in a plain part of Python that the native backend can
compile; `jtree_plugins.native.translated` says which. Both forms give the same result, except that
the compiled one returns a list of lists as `Rows`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from time import perf_counter
from typing import Any, TypeVar, cast

from jtree.collector import collector_paused

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

SECONDS_PER_ITEM = 5e-6
"""Python's time for each item of an argument, in the call and in those that follow from it."""


class Compiler:
    """The machine code of this process, and the time that it has lost for want of any."""

    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.machine_code: dict[Function, Function] = {}
        self.translate: Callable[[Function, float], Function | None] = lambda *_: None
        """Given the seconds lost: a function's machine code, or None if that is not worth a wait.
        A backend that has a compiler puts it here."""
        self._lost_seconds = 0.0

    def run(self, function: Function, arguments: Sequence[Any]) -> Any:
        if compiled := self.machine_code.get(function) or self._start(function, arguments):
            try:
                return compiled(*arguments)
            except OverflowError:  # Python's integers have no limit.
                pass
        before = perf_counter()
        try:
            return _interpret(function, arguments)
        finally:
            self._lost_seconds += perf_counter() - before

    def _start(self, function: Function, arguments: Sequence[Any]) -> Function | None:
        items = sum([len(given) for given in arguments if not isinstance(given, int)])
        if compiled := self.translate(function, self._lost_seconds + SECONDS_PER_ITEM * items):
            self.machine_code[function] = compiled
        return compiled


@collector_paused
def _interpret(function: Function, arguments: Sequence[Any]) -> Any:
    return function(*arguments)


compiler = Compiler()


def compilable(function: F) -> F:
    """Mark a function that may be compiled, with all that it calls.

    It takes integers, sequences of them and sequences of those, by position, and changes none.
    """
    compiler.functions.append(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        return compiler.run(function, arguments)

    return cast(F, run)
