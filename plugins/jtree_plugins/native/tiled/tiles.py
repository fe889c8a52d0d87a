"""The innermost loops of the tiled engine, written once for every algebra and shape.

A tile is given by lists of *points*, which are positions in the three tables. Each *row* is a
vector of the result, or one entry of it, and adds up one product for each *term*.

A step that is like a product of matrices gets a *blocked* tile. There rows move the left operand
only and *columns* the right one only, so each number that is loaded serves several products
(Goto and van de Geijn 2008). *Batches* move both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from jtree_plugins.native.algebra import LOG, LOG_MAX, MAX, PLAIN, WIDE_SUM
from jtree_plugins.native.arithmetic import Arithmetic
from jtree_plugins.native.compiling import entry
from jtree_plugins.native.llvm import (
    FLOAT,
    INTEGER,
    LANE,
    LANES,
    Value,
    call,
    function_table,
    internal_function,
    ir,
)
from jtree_plugins.native.writing import Cursor, Variable, Wide, constant, each

POINT = np.dtype([(name, np.int64) for name in ("left", "right", "out", "mask")])
"""A position in each table, and one bit for each lane that is used there; -1 for all."""

BLOCKED, LONG, ACROSS, SPREAD, UNMASKED = 8, 16, 32, 64, 128
"""With an algebra, these bits make the number of a tile's function. LONG: a point stands for
several vectors. ACROSS: the variables along the lanes are reduced. SPREAD: the right operand lacks
them. The left one always has them. UNMASKED, for plain sums only: every lane is used."""

LONG_LANES = 32 if LANES == 8 else 8

_AHEAD = 64
"""Entries by which prefetching leads. A tile reads more streams than the processor can follow."""

_QUICK_BLOCKS = (
    {0: (4, 1), BLOCKED: (4, 4), LONG: (1, 1)}
    if LANES == 8
    else {0: (4, 1), BLOCKED: (2, 4), LONG: (2, 1), BLOCKED | LONG: (2, 3)}
)
_BLOCKS = {
    **{kind | bits: block for kind in (PLAIN, LOG_MAX) for bits, block in _QUICK_BLOCKS.items()},
    **dict.fromkeys([MAX, LOG, WIDE_SUM, WIDE_SUM | MAX], (2, 1)),
    WIDE_SUM | BLOCKED: (2, 2),
    WIDE_SUM | LONG: (1, 1),
}
"""The rows and columns that are added up side by side, in registers, in each shape of tile."""

SHAPES = sum(1 << shape for shape in _BLOCKS)
"""A set, as bits."""


class _Point(NamedTuple):
    left: Value
    right: Value
    out: Value
    mask: Value


class _Points(NamedTuple):
    start: Value
    length: Value


class _Tile(Arithmetic):
    """tile(left, right, out, plane, accumulate, batches, rows, columns, terms, end)

    The lists lie end to end. Loads may pass the end of a table by less than `LONG_LANES`.
    """

    def __init__(self, module: ir.Module, variant: int) -> None:
        table, points = FLOAT.as_pointer(), INTEGER.as_pointer()
        function = internal_function(module, 3 * [table] + 2 * [INTEGER] + 5 * [points])
        super().__init__(function, variant % BLOCKED)
        self._unmasked = variant & UNMASKED
        self._lanes = LONG_LANES if variant & LONG else LANES
        self._across, self._spread, self._blocked = (variant & b for b in (ACROSS, SPREAD, BLOCKED))
        left, right, out, plane, self._accumulate, *bounds = function.args
        batches, rows, columns, self._terms = map(self._points, bounds, bounds[1:])
        left, right, out = (self.weights_at(start, plane) for start in (left, right, out))
        origin = _Point(left, right, out, INTEGER(-1))
        # If LLVM knew the plain filler, it would multiply first and mask afterwards.
        unknown = self.code.bitcast(self.code.sitofp(plane, FLOAT), ir.VectorType(FLOAT, 1))
        self._filler = self.spread(unknown, LANES) if self.is_plain else self.one(LANES)
        tall, wide = _BLOCKS[variant % ACROSS]
        if self._blocked:
            self._write_blocked(origin, batches, rows, columns, tall, wide)
        else:
            for block in self._blocks(rows, tall):
                self._write_sums([self._at(origin, row) for row in block])
        self.code.ret(INTEGER(0))

    def _write_blocked(
        self,
        origin: _Point,
        batches: _Points,
        rows: _Points,
        columns: _Points,
        tall: int,
        wide: int,
    ) -> None:
        for (batch,) in self._blocks(batches, 1):
            corner = self._at(origin, batch)
            for some_rows in self._blocks(rows, tall):
                lefts = [self._at(corner, row) for row in some_rows]
                for some_columns in self._blocks(columns, wide):
                    rights = [self.further(corner.right, column.right) for column in some_columns]
                    self._write_sums(
                        [
                            _Point(row.left, right, self.further(row.out, column.out), row.mask)
                            for right, column in zip(rights, some_columns, strict=True)
                            for row in lefts
                        ]
                    )

    def _points(self, start: Value, stop: Value) -> _Points:
        size = self.code.sub(*(self.code.ptrtoint(end, INTEGER) for end in (stop, start)))
        return _Points(start, self.code.udiv(size, INTEGER(POINT.itemsize)))

    def _point(self, points: _Points, index: Value) -> _Point:
        fields = len(_Point._fields)
        record = self.further(points.start, self.code.mul(index, INTEGER(fields)))
        point = _Point(*(self.item(record, INTEGER(field)) for field in range(fields)))
        return point._replace(mask=INTEGER(-1)) if self._unmasked else point

    def _blocks(self, points: _Points, size: int) -> Iterator[list[_Point]]:
        """Loop over a list, `size` points at a time, and then over half a block if that will do.

        A short block repeats its last point.
        """
        code, half = self.code, size // 2
        last = code.sub(points.length, INTEGER(1))

        def block(first: Value, count: int, sure: int) -> list[_Point]:
            at = [code.add(first, INTEGER(later)) for later in range(count)]
            at[sure:] = [code.select(code.icmp_signed("<", i, last), i, last) for i in at[sure:]]
            return [self._point(points, index) for index in at]

        whole = code.udiv(code.add(last, INTEGER(size - half)), INTEGER(size))
        for number in self.loop(whole):
            yield block(code.mul(number, INTEGER(size)), size, half + 1)
        if half:
            rest = code.mul(whole, INTEGER(size))
            with code.if_then(code.icmp_signed("<=", rest, last)):
                yield block(rest, half, 1)

    def _at(self, pointers: _Point, point: _Point) -> _Point:
        left, right, out = map(self.further, pointers[:3], point[:3])
        return _Point(left, right, out, self.code.and_(pointers.mask, point.mask))

    def _write_sums(self, places: list[_Point]) -> None:
        """All are read before any is written, so a place that repeats does no harm."""
        products, zero = partial(self._products, places), self.zero(self._lanes)
        if not self._blocked:
            first = products(self._point(self._terms, INTEGER(0)))
            values = self._fold(products, self.plus, first, skip=1)
        elif self.is_wide:
            values = self._wide_sums(places)
        else:
            values = self._fold(products, self.plus, [zero] * len(places))
        width = 1 if self._across else self._lanes
        values = self._lane_sums(values) if self._across else values
        sums = [Variable(self.code, value) for value in values]
        with self.code.if_then(self.code.icmp_signed("!=", self._accumulate, INTEGER(0))):
            for total, place in zip(sums, places, strict=True):
                earlier = self.load(Cursor(place.out, 0, 1), width)
                total.set(self.plus(earlier, total.get()))
        for total, place in zip(sums, places, strict=True):
            self._put(place, self.normalised(total.get()))

    def _fold(
        self,
        values: Callable[[_Point], list[Value]],
        combine: Callable[[Value, Value], Value],
        first: list[Value],
        skip: int = 0,
    ) -> list[Value]:
        """Combine the `values` of every term but the first few."""
        totals = [Variable(self.code, value) for value in first]
        for term in self.loop(self._terms.length, INTEGER(skip)):
            for total, value in zip(totals, values(self._point(self._terms, term)), strict=True):
                total.set(combine(value, total.get()))
        return [total.get() for total in totals]

    def _wide_sums(self, places: list[_Point]) -> list[Value]:
        """Finding the largest exponent first spares aligning each sum again at every term."""

        def exponents(term: _Point) -> list[Value]:
            return [product.exponent for product in self._products(places, term)]

        def aligned(term: _Point) -> list[Value]:
            return list(map(self.aligned, self._products(places, term, prefetch=False), tops))

        tops = self._fold(exponents, self.larger, [constant(-inf, LANES)] * len(places))
        mantissas = self._fold(aligned, self.add, [constant(0.0, LANES)] * len(places))
        return list(map(Wide, mantissas, tops))

    def _products(self, places: list[_Point], term: _Point, prefetch: bool = True) -> list[Value]:
        """LLVM merges the loads that places have in common."""
        lefts = {id(place.left): self.further(place.left, term.left) for place in places}
        rights = {id(place.right): self.further(place.right, term.right) for place in places}
        streams = [*lefts.values(), *([] if self._spread else rights.values())]
        for pointer in streams if prefetch else ():
            self._prefetch(pointer, writes=False)
        products = []
        for place in places:
            left = self.load(Cursor(lefts[id(place.left)], 0, 1), self._lanes)
            stride = 0 if self._spread else 1
            right = self.load(Cursor(rights[id(place.right)], 0, stride), self._lanes)
            if self._across:
                left = self._masked(left, term.mask, self.zero(LANES))
                right = right if self._spread else self._masked(right, term.mask, self._filler)
            elif self.is_plain:  # An unused lane must raise no flag.
                left = self._masked(left, place.mask, self.zero(self._lanes))
            products.append(self.times(left, right))
        return products

    def _prefetch(self, pointer: Value, writes: bool) -> None:
        hints = LANE(int(writes)), LANE(3), LANE(1)  # Data, to be kept in every cache.
        for line in range(0, self._lanes, 8):
            each(
                lambda part: call(self.code, "llvm.prefetch.p0", ir.VoidType(), part, *hints),
                self.further(pointer, _AHEAD + line),
            )

    def _flags(self, mask: Value) -> Value:
        bits = self.code.trunc(mask, ir.IntType(self._lanes))
        return self.code.bitcast(bits, ir.VectorType(ir.IntType(1), self._lanes))

    def _masked(self, value: Value, mask: Value, fill: Value) -> Value:
        return each(lambda *parts: self.code.select(self._flags(mask), *parts), value, fill)

    def _lane_sums(self, vectors: list[Value]) -> list[Value]:
        """The sum of each vector's lanes. Merging them in pairs shares most of the work."""
        count, distance = len(vectors), 1
        while distance < LANES:
            near = [lane + LANES if lane & distance else lane for lane in range(LANES)]
            far = [lane ^ distance for lane in near]
            pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
            vectors = [self.plus(self.shuffle(*p, near), self.shuffle(*p, far)) for p in pairs]
            distance *= 2
        lanes = [(vector, lane) for vector in vectors for lane in range(LANES)]
        return [self.shuffle(vector, vector, [lane]) for vector, lane in lanes[:count]]

    def _put(self, place: _Point, value: Value) -> None:
        def masked(part: Value, address: Value) -> None:
            name, flags = f"llvm.masked.store.v{self._lanes}f64.p0", self._flags(place.mask)
            call(self.code, name, ir.VoidType(), part, address, LANE(8), flags)

        cursor = Cursor(place.out)
        if self._across:
            self.store(cursor, value)
            return
        self._prefetch(place.out, writes=True)
        if LANES == 8:
            each(masked, value, self.address(cursor, self._lanes))
        else:  # Only with AVX-512 is a masked store as quick as a whole one.
            is_whole = self.code.icmp_signed("==", place.mask, INTEGER(-1))
            with self.code.if_else(is_whole, likely=True) as (whole, partial):
                with whole:
                    self.store(cursor, value)
                with partial:
                    each(masked, value, self.address(cursor, self._lanes))


def _write_tiles(module: ir.Module) -> dict[int, ir.Function]:
    every = map(sum, product(_BLOCKS, (0, ACROSS), (0, SPREAD)))
    variants = [variant for variant in every if not (variant & LONG and variant & ACROSS)]
    variants += [variant | UNMASKED for variant in variants if variant % BLOCKED == PLAIN]
    return {variant: _Tile(module, variant).code.function for variant in variants}


_list_tiles = function_table(_write_tiles)


@entry
def _find_tiles(addresses: np.ndarray) -> None:
    _list_tiles(addresses)


@cache
def tile_functions() -> np.ndarray:
    """The address of each function, by its number."""
    addresses = np.zeros(2 * UNMASKED, np.int64)
    _find_tiles(addresses)
    return addresses
