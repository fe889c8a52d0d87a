"""Writing LLVM code: loops, and loads and stores of vectors of float64.

Every number is a vector, if only of one lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from jtree_plugins.native.llvm import FLOAT, INTEGER, LANE, Value, counted_loop, ir, stack_slot


class Wide(NamedTuple):
    """Weights of `mantissa * 4**exponent`, or the pointers to them. Zero's exponent is -inf."""

    mantissa: Value
    exponent: Value


def each(function: Callable[..., Value], *values: Value) -> Value:
    """Apply a function to some values; if they are wide, to each of their two parts."""
    return Wide(*map(function, *values)) if isinstance(values[0], Wide) else function(*values)


def width_of(value: Value) -> int:
    return (value.mantissa if isinstance(value, Wide) else value).type.count


def constant(number: float, width: int = 1, kind: ir.Type = FLOAT) -> Value:
    return ir.Constant(ir.VectorType(kind, width), [kind(number)] * width)


class Cursor(NamedTuple):
    """A place in a table, and the stride between lanes."""

    pointer: Value
    offset: int = 0
    stride: int = 0


class Variable:
    """A value that a loop changes. It ends up in a register."""

    def __init__(self, code: ir.IRBuilder, value: Value) -> None:
        self._code, self._place = code, each(lambda part: stack_slot(code, part.type), value)
        self.set(value)

    def get(self) -> Value:
        return each(self._code.load, self._place)

    def set(self, value: Value) -> None:
        each(self._code.store, value, self._place)


class Writer:
    """The body of one function."""

    def __init__(self, function: ir.Function) -> None:
        self.code = ir.IRBuilder(function.append_basic_block())

    def loop(self, stop: int | Value, start: Value = None) -> Iterator[Any]:
        """Write a loop around the body of a Python `for`, which runs once."""
        if isinstance(stop, int) and stop <= 1:
            yield from range(stop)
            return
        count = INTEGER(stop) if isinstance(stop, int) else stop
        with counted_loop(self.code, count, start) as loop:
            yield loop.index

    def item(self, array: Value, index: Value) -> Value:
        return self.code.load(self.code.gep(array, [index]))

    def further(self, pointer: Value, entries: int | Value) -> Value:
        distance = INTEGER(entries) if isinstance(entries, int) else entries
        return each(lambda part: self.code.gep(part, [distance]), pointer)

    def moved(self, cursor: Cursor, index: int | Value, stride: int = 1) -> Cursor:
        if not stride:
            return cursor
        if isinstance(index, int):
            return cursor._replace(offset=cursor.offset + index * stride)
        distance = index if stride == 1 else self.code.mul(index, INTEGER(stride))
        return cursor._replace(pointer=self.further(cursor.pointer, distance))

    def address(self, cursor: Cursor, width: int) -> Value:
        place = self.further(cursor.pointer, cursor.offset) if cursor.offset else cursor.pointer
        kind = ir.VectorType(FLOAT, width).as_pointer()
        return each(lambda part: self.code.bitcast(part, kind), place)

    def load(self, cursor: Cursor, width: int = 1) -> Value:
        if cursor.stride == 1 or width == 1:
            return each(partial(self.code.load, align=8), self.address(cursor, width))
        if cursor.stride == 0:
            return self.spread(self.load(cursor), width)
        half = -(-width // 2)  # The halves of an odd width share a lane.
        ends = (self.moved(cursor, at, cursor.stride) for at in (0, width - half))
        low, high = (self.load(end, half) for end in ends)
        return self.shuffle(low, high, [*range(half), *range(3 * half - width, 2 * half)])

    def store(self, cursor: Cursor, value: Value) -> None:
        """Write consecutive entries."""
        each(partial(self.code.store, align=8), value, self.address(cursor, width_of(value)))

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        """Some lanes of two vectors, which are numbered end to end."""
        numbers = ir.Constant(ir.VectorType(LANE, len(lanes)), list(lanes))
        return each(lambda a, b: self.code.shuffle_vector(a, b, numbers), first, second)

    def spread(self, value: Value, width: int) -> Value:
        """A value of one lane, in every lane."""
        return value if width_of(value) == width else self.shuffle(value, value, [0] * width)

    def scalar(self, value: Value) -> Value:
        return self.code.extract_element(value, LANE(0))

    def collapse(self, vectors: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
        """Reduce all the lanes of some vectors to one."""
        waiting = list(vectors)
        while len(waiting) > 1 or width_of(waiting[0]) > 1:
            waiting.sort(key=width_of, reverse=True)
            first = waiting.pop(0)
            width = width_of(first)
            if waiting and width_of(waiting[0]) == width:
                waiting.append(combine(first, waiting.pop(0)))
            else:
                cut = 1 << (width - 1).bit_length() - 1
                waiting += [self.shuffle(first, first, s) for s in (range(cut), range(cut, width))]
        return waiting[0]
