"""Machine code for the core's `compilable` functions, which order graphs and lower programs.

numba's own lists and sets count references and call the allocator, which leaves such code only
about twice as fast as Python. So a function is first rewritten to use those of `containers`.

It may use integers, tuples of them, lists, sets, and classes that annotate their fields; and call
other such functions by position. The rules are few, and numba refuses most code that breaks one:

- A list holds integers, unless it is assigned or returned under another annotation.
- A comprehension has one `for`, and is the whole value of an assignment or a `return`.
- The methods are those of `containers.List` and `containers.Set`.
- There is no `:=`, which numba mistranslates.
- No result may depend on the order of a set.
- An item has 32 bits. For a larger one, the call starts again in Python.
- Nothing is freed until the call ends, so an inner loop should make no containers.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import nullcontext
from threading import Lock
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from jtree.jit import call_for_arrays
from jtree.rows import Rows
from jtree_plugins.native.compiling import allocating
from jtree_plugins.native.llvm import routines
from jtree_plugins.native.translated.containers import list_of, rows_of, use_memory
from jtree_plugins.native.translated.rewriting import callable_form

_MEMORY = np.empty(2**18, np.int64)
"""Small calls share it. They leave nothing in it."""

_ONE_AT_A_TIME = nullcontext() if getattr(sys, "_is_gil_enabled", lambda: True)() else Lock()
"""All calls take memory through one pair of words. They hold the GIL, if there is one."""

_WORDS_PER_ITEM, _GROWTH = 32, 16
"""The memory that a call is given for each integer of its arguments, and by what factor that
grows if the call has to start again. Pages that it does not reach cost nothing."""

_LOADS = ("a{}", "list_of(a{})", "rows_of(*a{})")
_STORES = ("results[{}]", "to_array(results[{}])", "to_rows(results[{}])")
"""By depth, what a kernel does with an argument and with a result."""

_READERS: dict[int, Any] = {1: np.ndarray.tolist, 2: lambda arrays: Rows(*arrays)}

routine = routines()


def translate(function: Callable[..., Any]) -> Callable[..., Any]:
    """Load or compile a function. A call raises `OverflowError` if only Python can make it."""
    *parameters, result = get_type_hints(function).values()
    is_single = get_origin(result) is not tuple
    given = [_depth(hint) for hint in parameters]
    returned = [_depth(hint) for hint in ([result] if is_single else get_args(result))]
    readers = [(place, _READERS[depth]) for place, depth in enumerate(returned) if depth]
    samples, _ = _arrays(given, [() if depth else 0 for depth in given])
    machine_code = _kernel(function, given, returned, is_single).machine_code(_MEMORY, *samples)

    def run(*arguments: Any) -> Any:
        arrays, items = _arrays(given, arguments)
        words = _WORDS_PER_ITEM * items
        while True:
            memory = _MEMORY if words <= len(_MEMORY) else _reserve(words)
            try:
                with _ONE_AT_A_TIME:
                    results = [*call_for_arrays(machine_code, memory, *arrays)]
                break
            except MemoryError:
                words = _GROWTH * len(memory)
        del memory, arrays
        for place, read in readers:
            results[place] = read(results[place])
        return results[0] if is_single else tuple(results)

    return run


def _depth(hint: Any) -> int:
    """0 for an integer, 1 for a sequence of them, and 2 for a sequence of those."""
    return 1 + _depth(get_args(hint)[0]) if get_args(hint) else 0


def _arrays(depths: list[int], arguments: Any) -> tuple[list[Any], int]:
    """The arguments as a kernel takes them, and the number of integers in them."""
    arrays, items = [*arguments], 0
    for place, depth in enumerate(depths):
        if depth == 2:
            rows = Rows.of(arrays[place])
            arrays[place], items = (rows.starts, rows.values), items + len(rows.values)
        elif depth:
            arrays[place] = np.fromiter(arrays[place], np.int64, len(arrays[place]))
            items += len(arrays[place])
    return arrays, items


def _reserve(words: int) -> np.ndarray:
    try:
        return np.empty(words, np.int64)
    except MemoryError:
        raise OverflowError from None


def _kernel(function: Any, given: list[int], returned: list[int], is_single: bool) -> Any:
    """A kernel from arrays to arrays. As a closure, it would miss numba's cache."""
    parameters = ", ".join(f"a{place}" for place in range(len(given)))
    loads = ", ".join(_LOADS[depth].format(place) for place, depth in enumerate(given))
    stores = ", ".join(_STORES[depth].format(place) for place, depth in enumerate(returned))
    source = f"""def {function.__name__}(memory, {parameters}):
        use_memory(memory)
        results = function({loads}){"," * is_single}
        return {stores},"""
    names = globals() | {f.__name__: callable_form(f) for f in (use_memory, list_of, rows_of)}
    names["function"] = callable_form(function)
    exec(compile(source, __file__, "exec"), names)
    return allocating(names[function.__name__], function.__module__, nogil=False)


@routine
def to_array(items: Any) -> Any:
    values = np.empty(len(items), np.int32)
    for place, value in enumerate(items):
        values[place] = value
    return values


@routine
def to_rows(rows: Any) -> Any:
    starts = np.zeros(len(rows) + 1, np.int32)
    for place, row in enumerate(rows):
        starts[place + 1] = starts[place] + len(row)
    values, place = np.empty(starts[-1], np.int32), 0
    for row in rows:
        for value in row:
            values[place] = value
            place += 1
    return starts, values
