"""How this package's functions are compiled."""

from __future__ import annotations

import re
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numba
import numpy as np

from jtree.jit import kernel
from jtree_plugins.native.llvm import routines

Record: TypeAlias = Any
"""An element of a structured array. In a kernel, its fields are attributes."""

# Kernels work in arrays that their caller owns, so counting references would only cost time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_IMPORT = re.compile(r"^from (jtree(?:_plugins\.native|\.structure|\.program)\S*) import", re.M)


def entry(function: Callable[..., Any], *modules: str, **options: Any) -> Any:
    """A kernel that Python calls. It is cached on disk with all that it calls.

    numba notices changes to one file only. So the name under which it is cached carries a checksum
    of every source that it may depend on, and neither an edit nor an upgrade leaves stale code.
    Those are its own module, any other `modules`, and what they import.
    """
    sources = "".join(sorted(_sources(function.__module__).union(*map(_sources, modules))))
    function.__qualname__ += f"_{zlib.crc32(sources.encode()):08x}"
    return kernel(function, **_OPTIONS | options)


allocating = partial(entry, _nrt=True)
"""An entry that makes arrays. That is quicker than in Python, which a tiny model notices."""


@cache
def _sources(module: str) -> frozenset[str]:
    """The text of a module, and of those with compiled code that it imports, directly or not."""
    loader: Any = sys.modules[module].__loader__
    source = loader.get_source(module) or ""
    return frozenset([source]).union(*map(_sources, _IMPORT.findall(source)))


routine = routines(**_OPTIONS)
"""A function that only kernels call."""

inlined = routines(forceinline=True, **_OPTIONS)
"""A routine that is too small, or has too many arguments, to be worth a call."""

viewing: Callable[..., Any] = numba.njit(inline="always", **_OPTIONS)
"""A routine that returns a view. Without reference counts, numba must inline it before typing."""


_machine_code: dict[Any, Callable[..., Any]] = {}


def direct(function: Any, *arguments: Any) -> Callable[..., Any]:
    """The machine code of a kernel that always takes arguments of exactly these types.

    numba's dispatch on tuples of arrays takes longer than a small query does.
    """
    if function not in _machine_code:
        _machine_code[function] = function.machine_code(*arguments)
    return _machine_code[function]


_CLEARED_ENTRIES = 2**20


def aligned(entries: int) -> np.ndarray:
    """Float64 memory that starts on a cache line, and has a spare one after its end.

    Unused lanes read past a table's end, and stray bits there could be slow subnormal numbers. So
    the first part, where the small tables lie, is cleared.
    """
    memory = np.empty(entries + 16)
    memory[:_CLEARED_ENTRIES] = 0
    start = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[start : start + entries]
