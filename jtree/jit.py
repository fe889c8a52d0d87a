"""The decorator for every numba kernel. numba is slow to import, so the first to run imports it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np

_INTERPRETED_SECONDS, _INTERPRETED_STEPS = 0.4, 50_000
"""How long a process runs kernels as Python, which is about the time that numba takes to start and
load them; and the largest call that it runs so."""


class Interpreter:
    """Runs small calls as Python until one is large or all have taken too long, and then none."""

    seconds_left = _INTERPRETED_SECONDS

    def stop(self) -> None:
        self.seconds_left = 0.0

    @np.errstate(all="ignore")
    def run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        began, result = perf_counter(), function(*arguments)
        self.seconds_left -= perf_counter() - began
        return result


interpreter = Interpreter()


class Kernel:
    """A function that is compiled on first use, and whose machine code is kept on disk.

    The cache only saves time. A damaged one is emptied, and one that cannot be written is not used.
    """

    def __init__(
        self, function: Callable[..., Any], steps: Callable[..., int] | None, options: Any
    ) -> None:
        self._function, self._steps, self._options = function, steps, {"nogil": True, **options}
        self.__doc__ = function.__doc__

    def __getattr__(self, name: str) -> Any:
        """Another kernel sees an ordinary numba function, and is cached with its code inside."""
        return getattr(self._uncached, name)

    @cached_property
    def _source(self) -> Callable[..., Any]:
        """The Python function, calling the Python functions of other kernels."""
        code, known = self._function.__code__, self._function.__globals__
        called = {n: k._source for n in code.co_names if isinstance(k := known.get(n), Kernel)}
        return FunctionType(code, known | called)

    @cached_property
    def _uncached(self) -> Any:
        return load_numba().njit(self._function, **self._options)

    @cached_property
    def _cached(self) -> Any:
        try:
            return load_numba().njit(self._function, cache=True, **self._options)
        except RuntimeError:  # How numba reports that it has nowhere to write.
            return self._uncached

    def __call__(self, *arguments: Any) -> Any:
        if self._steps and interpreter.seconds_left > 0:
            if self._steps(*arguments) <= _INTERPRETED_STEPS:
                return interpreter.run(self._source, arguments)
            interpreter.stop()
        cached = self._cached
        known = len(cached.overloads)
        try:
            return call_for_arrays(cached, *arguments)
        except TimeoutError:  # A signal's handler raised it, perhaps after the kernel had run.
            raise
        except Exception as error:
            is_unsaved = isinstance(error, OSError) and len(cached.overloads) > known
            if _types(arguments) in cached.signatures and not is_unsaved:
                raise  # The kernel ran, and must not change its arguments twice.
        return self.machine_code(*arguments)(*arguments)

    def machine_code(self, *arguments: Any) -> Callable[..., Any]:
        """The compiled function for arguments of exactly these types, which it does not check."""
        types, cached = _types(arguments), self._cached
        with suppress(Exception):
            return cached.compile(types)
        with suppress(Exception):
            if types not in cached.signatures:  # Loading failed, and not saving.
                cached.recompile()  # This empties the function's cache.
            return cached.compile(types)
        self._cached = self._uncached
        return self._uncached.compile(types)


def call_for_arrays(machine_code: Callable[..., Any], *arguments: Any) -> Any:
    """Call a kernel that may return arrays, so that Ctrl-C during it stays a `KeyboardInterrupt`.

    A signal's handler runs while numba makes those arrays, which wraps its exception in others.
    No kernel may return a named tuple, since numba then crashes instead.
    """
    try:
        return machine_code(*arguments)
    except SystemError as error:
        first: BaseException = error
        while isinstance(first, SystemError) and first.__cause__:
            first = first.__cause__
        raise first from None


def load_numba() -> Any:
    try:
        import numba
    except Exception as error:  # A missing library is an `OSError`; a wrong numpy can be anything.
        raise ImportError(f"numba cannot be imported: {error}") from error
    return numba


def _types(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(load_numba().typeof, arguments))


def cache_folder() -> Path | None:
    """A folder of the cache, or None if there is nowhere to write."""
    try:
        return Path(load_numba().njit(_types, cache=True).stats.cache_path)
    except RuntimeError:
        return None


def kernel(
    function: Callable[..., Any] | None = None,
    steps: Callable[..., int] | None = None,
    **options: Any,
) -> Any:
    """Make `function` a `Kernel`, which runs without the GIL and takes its arguments by position.

    Write `@kernel` or `@kernel(inline="always")`; the options are those of `numba.njit`. The cache
    follows changes to the defining file only, so keep there all that the function calls.

    `steps` takes the kernel's arguments, and estimates the rounds of its innermost loops. With it,
    a small first job runs as Python and waits for no compiler, so the source must be right as such.
    """
    if function is None:
        return partial(kernel, steps=steps, **options)
    return Kernel(function, steps, options)
