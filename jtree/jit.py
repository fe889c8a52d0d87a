"""The decorator for every numba kernel. Importing this module imports numba, which is slow."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

try:
    import numba
except Exception as error:  # A missing library is an `OSError`, and a wrong numpy can be anything.
    raise ImportError(f"numba cannot be imported: {error}") from error


class Kernel:
    """A function that is compiled on first use, and whose machine code is kept on disk.

    The cache only saves time. A damaged one is emptied, and one that cannot be written is not used.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._jit = partial(numba.njit, function, **{"nogil": True, **options})
        self._uncached = self._jit()
        self.__doc__ = function.__doc__

    def __getattr__(self, name: str) -> Any:
        """Another kernel sees an ordinary numba function, and is cached with its code inside."""
        return getattr(self._uncached, name)

    @cached_property
    def _cached(self) -> Any:
        try:
            return self._jit(cache=True)
        except RuntimeError:  # How numba reports that it has nowhere to write.
            return self._uncached

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._cached(*arguments)
        except Exception as error:
            if _types(arguments) in self._cached.signatures and not isinstance(error, OSError):
                raise  # The kernel ran, and this is its own error.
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


def _types(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(numba.typeof, arguments))


def cache_folder() -> Path | None:
    """A folder of the cache, or None if there is nowhere to write."""
    try:
        return Path(numba.njit(_types, cache=True).stats.cache_path)
    except RuntimeError:
        return None


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Make `function` a `Kernel`, which runs without the GIL and takes its arguments by position.

    Write `@kernel` or `@kernel(inline="always")`; the options are those of `numba.njit`. The cache
    follows changes to the defining file only, so keep there all that the function calls.
    """
    return partial(kernel, **options) if function is None else Kernel(function, options)
