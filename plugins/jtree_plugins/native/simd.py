"""A vector of eight float64 lanes for kernels, with masked loads and stores.

Most tables have short inner axes, which an auto-vectoriser leaves scalar. Masks let a run of any
length use whole instructions. LLVM maps the type onto whatever the processor has.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from jtree_plugins.native.llvm import (
    FLOAT,
    INTEGER,
    LANE,
    LANES,
    VECTOR,
    Array,
    Value,
    call,
    instruction,
    ir,
    vector_operator,
)

ALL_LANES = 2**LANES - 1
"""A mask has one bit a lane."""

_MASK = ir.VectorType(ir.IntType(1), LANES)
_ALIGNMENT = LANE(8)


def shuffle(builder: ir.IRBuilder, first: Value, second: Value, lanes: Sequence[int]) -> Value:
    """Write the code that picks some lanes from two vectors laid end to end."""
    numbers = ir.Constant(ir.VectorType(LANE, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, numbers)


def _spread(builder: ir.IRBuilder, value: Value) -> Value:
    if value.type == VECTOR:
        return value
    first = builder.insert_element(ir.Constant(VECTOR, ir.Undefined), value, LANE(0))
    return shuffle(builder, first, first, [0] * LANES)


def _arithmetic(name: str, builder: ir.IRBuilder, a: Value, b: Value) -> Value:
    return getattr(builder, name)(_spread(builder, a), _spread(builder, b), flags=["contract"])


vector_operator(operator.add, partial(_arithmetic, "fadd"))
vector_operator(operator.sub, partial(_arithmetic, "fsub"))
vector_operator(operator.mul, partial(_arithmetic, "fmul"))
vector_operator(operator.truediv, partial(_arithmetic, "fdiv"))


def _selector(comparison: str) -> Any:
    @instruction(0, ..., ...)
    def select(builder: ir.IRBuilder, a: Value, b: Value) -> Value:
        b = _spread(builder, b) if a.type == VECTOR else b
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    return select


larger, smaller = _selector(">"), _selector("<")
"""Lane by lane, for floats or vectors. Where the first is NaN they give the second."""


@instruction(VECTOR, FLOAT)
def splat(builder: ir.IRBuilder, value: Value) -> Value:
    """The same number in every lane."""
    return _spread(builder, value)


@instruction(FLOAT, VECTOR)
def first_lane(builder: ir.IRBuilder, value: Value) -> Value:
    return builder.extract_element(value, LANE(0))


def _swapper(distance: int) -> Any:
    @instruction(VECTOR, VECTOR)
    def swap(builder: ir.IRBuilder, value: Value) -> Value:
        return shuffle(builder, value, value, [lane ^ distance for lane in range(LANES)])

    return swap


swap_halves, swap_pairs, swap_neighbours = map(_swapper, (4, 2, 1))


def _lanes_at(builder: ir.IRBuilder, array: Array, index: Value, mask: Value) -> list[Value]:
    """The address of `array[index]`, its alignment, and the mask's bits."""

    def last() -> Value:
        return builder.add(index, builder.sub(INTEGER(63), builder.ctlz(mask, ir.IntType(1)(0))))

    bits = builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), _MASK)
    return [array.address(index, VECTOR, last), _ALIGNMENT, bits]


@instruction(VECTOR, ..., INTEGER, INTEGER, FLOAT)
def load(builder: ir.IRBuilder, array: Array, index: Value, mask: Value, fill: Value) -> Value:
    """The lanes of `mask` from `array[index:]`, and `fill` in the others."""
    lanes = _lanes_at(builder, array, index, mask)
    return call(builder, "llvm.masked.load.v8f64.p0", VECTOR, *lanes, _spread(builder, fill))


@instruction(None, ..., INTEGER, INTEGER, VECTOR)
def store(builder: ir.IRBuilder, array: Array, index: Value, mask: Value, value: Value) -> None:
    """Write the lanes of `mask` to `array[index:]`."""
    lanes = _lanes_at(builder, array, index, mask)
    call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), value, *lanes)


def _item(builder: ir.IRBuilder, array: Array, index: Value, kind: ir.Type) -> Value:
    """The address of item `index` of an array that is read as floats, or as vectors."""
    width = LANES if kind == VECTOR else 1
    first = builder.mul(index, INTEGER(width))
    return array.address(first, kind, lambda: builder.add(first, INTEGER(width - 1)))


@instruction(2, ..., INTEGER, ...)
def get(builder: ir.IRBuilder, array: Array, index: Value, like: Value) -> Value:
    """Float or vector number `index` of the array, whichever `like` is."""
    return builder.load(_item(builder, array, index, like.type), align=8)


@instruction(None, ..., INTEGER, ...)
def put(builder: ir.IRBuilder, array: Array, index: Value, value: Value) -> None:
    """The inverse of `get`."""
    builder.store(value, _item(builder, array, index, value.type), align=8)
