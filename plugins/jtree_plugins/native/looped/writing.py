"""Writing LLVM code: vectors of float64, loops, and arithmetic in an algebra.

Every weight is a vector, if only of one lane.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jtree_plugins.native.algebra import LOG, MAX
from jtree_plugins.native.llvm import (
    FLOAT,
    INTEGER,
    LANE,
    Value,
    call,
    counted_loop,
    ir,
    stack_slot,
)
from jtree_plugins.native.simd import shuffle

_EXP_SERIES = [1 / math.factorial(power) for power in range(12, -1, -1)]
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52
"""Adding this rounds a number to a whole one, which is left in the low bits of the sum."""


class Cursor(NamedTuple):
    """A place in a table, and the stride between lanes. The table `one` has no pointer."""

    pointer: Value
    offset: int = 0
    stride: int = 0


class Operation(NamedTuple):
    """A way to reduce, and the value that it starts from."""

    combine: Callable[[Value, Value], Value]
    identity: float


def constant(number: float, width: int = 1) -> Value:
    return ir.Constant(ir.VectorType(FLOAT, width), [FLOAT(number)] * width)


class Writer:
    """The body of one function."""

    def __init__(self, function: ir.Function, algebra: int) -> None:
        self.code = ir.IRBuilder(function.append_basic_block())
        self.in_logs, self.maximises = bool(algebra & LOG), bool(algebra & MAX)
        self.sum, self.maximum = Operation(self.add, 0.0), Operation(self.larger, -math.inf)

    def loop(self, stop: int | Value, start: Value = None) -> Iterator[int | Value]:
        """Write a loop around the body of a Python `for`, which runs once."""
        if isinstance(stop, int) and stop <= 1:
            yield from range(stop)
            return
        count = INTEGER(stop) if isinstance(stop, int) else stop
        with counted_loop(self.code, count, start) as loop:
            yield loop.index

    def variable(self, value: Value) -> Value:
        """A place for a value that a loop changes. It ends up in a register."""
        place = stack_slot(self.code, value.type)
        self.code.store(value, place)
        return place

    def moved(self, cursor: Cursor, index: int | Value, stride: int = 1) -> Cursor:
        if not stride:
            return cursor
        if isinstance(index, int):
            return cursor._replace(offset=cursor.offset + index * stride)
        distance = index if stride == 1 else self.code.mul(index, INTEGER(stride))
        return cursor._replace(pointer=self.code.gep(cursor.pointer, [distance]))

    def _address(self, cursor: Cursor, width: int) -> Value:
        place = cursor.pointer
        if cursor.offset:
            place = self.code.gep(place, [INTEGER(cursor.offset)])
        return self.code.bitcast(place, ir.VectorType(FLOAT, width).as_pointer())

    def load(self, cursor: Cursor, width: int = 1) -> Value:
        if cursor.pointer is None:
            return constant(0.0 if self.in_logs else 1.0, width)
        if cursor.stride == 1 or width == 1:
            return self.code.load(self._address(cursor, width), align=8)
        if cursor.stride == 0:
            return self.spread(self.load(cursor), width)
        half = width // 2
        low, high = (self.load(self.moved(cursor, at, cursor.stride), half) for at in (0, half))
        return shuffle(self.code, low, high, range(width))

    def store(self, cursor: Cursor, value: Value) -> None:
        """Write consecutive entries."""
        self.code.store(value, self._address(cursor, value.type.count), align=8)

    def spread(self, value: Value, width: int) -> Value:
        """A value of one lane, in every lane."""
        return value if value.type.count == width else shuffle(self.code, value, value, [0] * width)

    def scalar(self, value: Value) -> Value:
        return self.code.extract_element(value, LANE(0))

    def collapse(self, vectors: Sequence[Value], operation: Operation) -> Value:
        """Reduce all the lanes of some vectors, whose widths are powers of two, to one."""
        waiting = list(vectors)
        while len(waiting) > 1 or waiting[0].type.count > 1:
            waiting.sort(key=lambda vector: -vector.type.count)
            first = waiting.pop(0)
            width = first.type.count
            if waiting and waiting[0].type.count == width:
                pair = [first, waiting.pop(0)]
            else:
                halves = range(width // 2), range(width // 2, width)
                pair = [shuffle(self.code, first, first, half) for half in halves]
            waiting.append(operation.combine(*pair))
        return waiting[0]

    def add(self, a: Value, b: Value) -> Value:
        return self.code.fadd(a, b, flags=["contract"])

    def subtract(self, a: Value, b: Value) -> Value:
        """The second may have one lane, for all of the first."""
        return self.code.fsub(a, self.spread(b, a.type.count))

    def multiply(self, a: Value, b: Value) -> Value:
        return self.code.fmul(a, b, flags=["contract"])

    def larger(self, a: Value, b: Value) -> Value:
        return self.code.select(self.code.fcmp_ordered(">", a, b), a, b)

    def times(self, a: Value, b: Value) -> Value:
        return self.add(a, b) if self.in_logs else self.multiply(a, b)

    def inverse(self, weight: Value) -> Value:
        """What a weight must be multiplied by to make it one."""
        return self.code.fneg(weight) if self.in_logs else self.code.fdiv(constant(1.0), weight)

    def plain(self, weight: Value) -> Value:
        return self.exp(weight) if self.in_logs else weight

    def finite(self, logs: Value) -> Value:
        """Zero in place of -inf."""
        width = logs.type.count
        possible = self.code.fcmp_ordered(">", logs, constant(-math.inf, width))
        return self.code.select(possible, logs, constant(0.0, width))

    def log(self, weights: Value) -> Value:
        return call(self.code, f"llvm.log.v{weights.type.count}f64", weights.type, weights)

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        value, *rest = (constant(coefficient, x.type.count) for coefficient in coefficients)
        for coefficient in rest:
            value = self.add(self.multiply(value, x), coefficient)
        return value

    def exp(self, logs: Value) -> Value:
        """e to powers below 709. -inf gives zero and no flag, and any other underflow is flagged.

        In logarithms, no flag is looked at, so a result near underflow is zero at once.
        """
        code, width = self.code, logs.type.count

        def number(value: float) -> Value:
            return constant(value, width)

        def whole(value: int) -> Value:
            return ir.Constant(ir.VectorType(INTEGER, width), [value] * width)

        positive = code.fcmp_ordered(">", logs, number(-700.0 if self.in_logs else -math.inf))
        power = self.larger(code.select(positive, logs, number(0.0)), number(-1400.0))
        rounded = self.add(self.multiply(power, number(1 / math.log(2))), number(_ROUNDER))
        twos = code.fsub(rounded, number(_ROUNDER))
        for part in _LN2_HIGH, _LN2_LOW:
            power = self.add(self.multiply(twos, number(-part)), power)
        # The even and the odd terms are two series that do not wait for each other.
        square = self.multiply(power, power)
        even, odd = (self._polynomial(square, _EXP_SERIES[first::2]) for first in (0, 1))
        result = self.add(self.multiply(odd, power), even)
        # 2**twos may be out of range, but its two halves are not.
        exponent = code.and_(
            code.add(code.bitcast(rounded, whole(0).type), whole(2046)), whole(4095)
        )
        half = code.lshr(exponent, whole(1))
        for part in half, code.sub(exponent, half):
            result = code.fmul(result, code.bitcast(code.shl(part, whole(52)), logs.type))
        return code.select(positive, result, number(0.0))
