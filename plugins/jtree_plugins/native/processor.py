"""What kernels need from the processor: its floating-point flags, atomic counters, and calls.

The processor sets a flag whenever a result underflows or overflows. If a whole run leaves both
clear, every number in it is right to rounding. That guard is exact, and costs nothing per product.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

import numpy as np
from numba import types

from jtree_plugins.native.compiling import entry, inlined
from jtree_plugins.native.llvm import FLOAT, INTEGER, Array, Value, instruction, ir

_test_flags = types.ExternalFunction("fetestexcept", types.intc(types.intc))
_clear_flags = types.ExternalFunction("feclearexcept", types.intc(types.intc))
yield_thread = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.intc()
)

_EVERY_FLAG = 0x3F


@inlined
def has_raised(flags: int) -> bool:
    return _test_flags(np.intc(flags)) != 0


@inlined
def take_flags(flags: int) -> int:
    """Which of `flags` this thread has raised. They are cleared."""
    raised = _test_flags(np.intc(flags))
    if raised:
        _clear_flags(np.intc(raised))
    return raised


@entry
def _flags_of_square(number: np.ndarray, flags: int) -> int:
    take_flags(flags)
    number[0] *= number[0]
    return take_flags(flags)


@cache
def range_flags() -> int:
    """The bits for underflow and overflow, which differ by platform; 0 if either is missing."""
    inexact, under, over = (
        _flags_of_square(np.array([number]), _EVERY_FLAG) for number in (0.1, 1e-200, 1e200)
    )
    under, over = under & ~inexact, over & ~inexact
    return under | over if under and over else 0


@instruction(INTEGER, ..., INTEGER, INTEGER)
def fetch_add(builder: ir.IRBuilder, counters: Array, index: Value, amount: Value) -> Value:
    """Add to `counters[index]` atomically, and return what it held."""
    return builder.atomic_rmw("add", counters.address(index), amount, "acq_rel")


@instruction(INTEGER, ..., INTEGER)
def fetch(builder: ir.IRBuilder, counters: Array, index: Value) -> Value:
    """Read `counters[index]`, seeing all that was written before it was."""
    return builder.load_atomic(counters.address(index), "acquire", 8)


@inlined
def address_at(array: np.ndarray, index: int) -> np.int64:
    """Where an item, or a row, lies in memory."""
    return np.int64(array.ctypes.data) + index * array.strides[0]


def _caller(result: ir.Type) -> Any:
    @instruction(result, INTEGER, ...)
    def call(builder: ir.IRBuilder, address: Value, arguments: Value) -> Value:
        """Call machine code with a tuple of integers and addresses."""
        given = [builder.extract_value(arguments, index) for index in range(len(arguments.type))]
        kind = ir.FunctionType(result, [item.type for item in given])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), given)

    return call


call_for_float, call_for_integer = _caller(FLOAT), _caller(INTEGER)
