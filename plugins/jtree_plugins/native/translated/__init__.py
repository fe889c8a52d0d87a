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
- Nothing is freed until the call ends, so an inner loop should make no containers.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import nullcontext
from threading import Lock
from typing import Any, get_args, get_type_hints

import numpy as np

from jtree.rows import Rows
from jtree_plugins.native.compiling import allocating
from jtree_plugins.native.llvm import routines
from jtree_plugins.native.translated.containers import list_of, rows_of, use_memory
from jtree_plugins.native.translated.rewriting import callable_form

_MEMORY = np.empty(2**18, np.int64)
"""Small calls share it. They leave nothing in it."""

_ONE_AT_A_TIME = nullcontext() if getattr(sys, "_is_gil_enabled", lambda: True)() else Lock()
"""All calls take memory through one pair of words. They hold the GIL, if there is one."""

_WORDS_PER_ITEM = 64
"""The memory that a call is given at first, for each item of its arguments."""

routine = routines()


def translate(function: Callable[..., Any]) -> Callable[..., Any]:
    """Load or compile a function. A call raises `OverflowError` if only Python can make it."""
    hints = get_type_hints(function)
    result = hints.pop("return")
    is_single = result.__origin__ is not tuple
    given, returned = (
        [*map(_depth, hints.values())],
        [*map(_depth, [result] if is_single else get_args(result))],
    )
    samples = _arrays(given, [0 if depth == 0 else () for depth in given])
    machine_code = _kernel(function, given, returned, is_single).machine_code(_MEMORY, *samples)
    nested = [place for place, depth in enumerate(returned) if depth == 2]

    def run(*arguments: Any) -> Any:
        arrays = _arrays(given, arguments)
        words = _WORDS_PER_ITEM * sum([len(a) for a in arguments if type(a) is not int])
        while True:
            memory = _MEMORY if words <= len(_MEMORY) else _reserve(words)
            try:
                with _ONE_AT_A_TIME:
                    results = [*machine_code(memory, *arrays)]
                break
            except MemoryError:
                words = 8 * len(memory)
        for place in nested:
            results[place] = Rows(*results[place])
        return results[0] if is_single else tuple(results)

    return run


def _depth(hint: Any) -> int:
    """0 for an integer, 1 for a sequence of them, and 2 for a sequence of those."""
    return 1 + _depth(get_args(hint)[0]) if get_args(hint) else 0


def _arrays(depths: list[int], arguments: Any) -> list[Any]:
    arrays: list[Any] = []
    for depth, given in zip(depths, arguments, strict=True):
        if depth == 2:
            given = Rows.of(given)
            arrays.append((given.starts, given.values))
        else:
            arrays.append(np.fromiter(given, np.int64, len(given)) if depth else given)
    return arrays


def _reserve(words: int) -> np.ndarray:
    try:
        return np.empty(words, np.int64)
    except MemoryError:
        raise OverflowError from None


def _kernel(function: Any, given: list[int], returned: list[int], is_single: bool) -> Any:
    """A kernel from arrays to lists and arrays. As a closure, it would miss numba's cache."""
    parameters = [f"a{place}" for place in range(len(given))]
    loads = [
        ("{}", "list_of({})", "rows_of(*{})")[d].format(p)
        for d, p in zip(given, parameters, strict=True)
    ]
    stores = [
        ("r[{}]", "to_list(r[{}])", "to_rows(r[{}])")[d].format(i) for i, d in enumerate(returned)
    ]
    source = f"""def {function.__name__}(memory, {", ".join(parameters)}):
        use_memory(memory)
        r = function({", ".join(loads)}){"," * is_single}
        return {", ".join(stores)},"""
    called = {
        "function": function,
        "use_memory": use_memory,
        "list_of": list_of,
        "rows_of": rows_of,
    }
    names = globals() | {name: callable_form(value) for name, value in called.items()}
    exec(compile(source, __file__, "exec"), names)
    return allocating(names[function.__name__], function.__module__, nogil=False)


@routine
def to_list(items: Any) -> Any:
    return list(items)


@routine
def to_rows(rows: Any) -> Any:
    starts = np.zeros(len(rows) + 1, np.int64)
    for place, row in enumerate(rows):
        starts[place + 1] = starts[place] + len(row)
    values, place = np.empty(starts[-1], np.int32), 0
    for row in rows:
        for value in row:
            values[place] = value
            place += 1
    return starts, values
