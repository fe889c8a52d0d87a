"""Writing loops over whole tables. The last axis of a nest runs along the vector lanes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from jtree_plugins.native.arithmetic import Arithmetic
from jtree_plugins.native.llvm import INTEGER, LANES, Value, ir
from jtree_plugins.native.writing import Cursor, Variable, constant

_BLOCK = 8
"""Vectors that are added up side by side, to hide the latency of an addition."""

_UNROLLED = 64
"""Products that are written out one by one, and not as a loop."""

Scope = Sequence[int]
Combine = Callable[[Value, Value], Value]


class View(NamedTuple):
    """A table in memory. It is constant along the variables that have no stride."""

    pointer: Value
    strides: Mapping[int, int]


ONE = View(None, {})
"""The scalar one has no pointer."""


class Axis(NamedTuple):
    """One loop, with its stride in each of the nest's tables."""

    extent: int
    strides: tuple[int, ...]


class Piece(NamedTuple):
    """One vector's place in each of the nest's tables."""

    cursors: list[Cursor]
    width: int


class Nests(Arithmetic):
    """A function body over tables whose variables have these `sizes`."""

    def __init__(self, function: ir.Function, algebra: int, sizes: Sequence[int]) -> None:
        super().__init__(function, algebra)
        self.sizes = sizes

    def _axes(self, scope: Scope, views: Sequence[View]) -> list[Axis]:
        """A loop for each variable; or for several, if they lie together in every table."""
        axes: list[Axis] = []
        for variable in scope:
            extent = self.sizes[variable]
            strides = tuple(view.strides.get(variable, 0) for view in views)
            if axes and axes[-1].strides == tuple(extent * stride for stride in strides):
                extent *= axes.pop().extent
            axes.append(Axis(extent, strides))
        return axes

    def _shifted(self, pieces: list[Piece], index: int | Value, axis: Axis) -> list[Piece]:
        return [
            Piece([self.moved(c, index, s) for c, s in zip(cursors, axis.strides, strict=True)], w)
            for cursors, w in pieces
        ]

    def _turns(self, axes: Sequence[Axis], pieces: list[Piece]) -> Iterator[list[Piece]]:
        if not axes:
            yield pieces
            return
        for index in self.loop(axes[0].extent):
            yield from self._turns(axes[1:], self._shifted(pieces, index, axes[0]))

    def blocks(self, scope: Scope, views: Sequence[View]) -> Iterator[list[Piece]]:
        """Loop over the entries of `scope`, a few vectors at a time."""
        *outer, run = self._axes(scope, views) or [Axis(1, (0,) * len(views))]
        cursors = [Cursor(v.pointer, 0, s) for v, s in zip(views, run.strides, strict=True)]
        full, rest = divmod(run.extent, _BLOCK * LANES)
        for start in self._turns(outer, [Piece(cursors, 1)]):
            for block in self.loop(full):
                leap = Axis(full, tuple(_BLOCK * LANES * stride for stride in run.strides))
                yield self._cut(self._shifted(start, block, leap), run, 0, _BLOCK * LANES)
            if rest:
                yield self._cut(start, run, run.extent - rest, run.extent)

    def _cut(self, origin: list[Piece], run: Axis, start: int, stop: int) -> list[Piece]:
        """Cover part of a run exactly, by vectors whose widths are powers of two.

        Wide arithmetic is dear enough to take the rest as one vector, which LLVM pads. On plain
        weights the padding could raise a flag.
        """
        pieces = []
        while start < stop:
            width = min(LANES, stop - start)
            width = width if self.is_wide else 1 << width.bit_length() - 1
            pieces.append(self._shifted(origin, start, run)[0]._replace(width=width))
            start += width
        return pieces

    def load(self, cursor: Cursor, width: int = 1) -> Value:
        return self.one(width) if cursor.pointer is None else super().load(cursor, width)

    def product(self, cursors: Sequence[Cursor], width: int = 1) -> Value:
        present = [cursor for cursor in cursors if cursor.pointer is not None] or cursors[:1]
        return reduce(self.times, [self.load(cursor, width) for cursor in present])

    def accumulate(
        self, turns: Iterator[list[Value]], starts: Sequence[Value], combine: Combine
    ) -> list[Value]:
        """Reduce the terms that each turn of some loops gives, one for each sum."""
        sums = [Variable(self.code, start) for start in starts]
        for terms in turns:
            for total, term in zip(sums, terms, strict=True):
                total.set(combine(term, total.get()))
        return [total.get() for total in sums]

    def _fold(self, scope: Scope, views: Sequence[View], start: Value, combine: Combine) -> Value:
        """Reduce the product of some tables over every entry of `scope`."""
        turns = (
            [self.collapse([self.product(*piece) for piece in pieces], combine)]
            for pieces in self.blocks(scope, views)
        )
        return self.accumulate(turns, [start], combine)[0]

    def total(self, scope: Scope, *views: View) -> Value:
        return self._fold(scope, views, self.zero(1), self.plus)

    def peak(self, scope: Scope, logs: View) -> Value:
        return self._fold(scope, [logs], constant(-math.inf), self.larger)

    def map(
        self, scope: Scope, out: View, view: View, change: Callable[[Value], Value] | None = None
    ) -> None:
        """Write each entry of a table to `out`, which is laid out over `scope`."""
        for pieces in self.blocks(scope, [out, view]):
            for (target, source), width in pieces:
                value = self.load(source, width)
                self.store(target, change(value) if change else value)

    def contract(self, kept: Scope, reduced: Scope, out: View, left: View, right: View) -> None:
        """Multiply and reduce. `out` is laid out over `kept`."""
        if not kept:
            self.store(Cursor(out.pointer), self.total(reduced, left, right))
            return
        terms = self._axes(reduced, [out, left, right])
        for pieces in self.blocks(kept, [out, left, right]):
            if terms:
                sums = self._sums(terms, pieces)
            else:
                sums = [self.product(cursors[1:], width) for cursors, width in pieces]
            for piece, value in zip(pieces, sums, strict=True):
                self.store(piece.cursors[0], value)

    def _sums(self, terms: list[Axis], pieces: list[Piece]) -> list[Value]:
        def products(at: list[Piece]) -> list[Value]:
            return [self.product(cursors[1:], width) for cursors, width in at]

        count = math.prod(axis.extent for axis in terms)
        if count * len(pieces) > (_UNROLLED // 4 if self.is_wide else _UNROLLED):
            turns = (products(at) for at in self._turns(terms, pieces))
            return self.accumulate(turns, [self.zero(piece.width) for piece in pieces], self.plus)
        rows = []
        for indexes in product(*[range(axis.extent) for axis in terms]):
            at = pieces
            for index, axis in zip(indexes, terms, strict=True):
                at = self._shifted(at, index, axis)
            rows.append(products(at))
        # Each sum is split into chains that do not wait for each other. A wide one aligns once.
        chains = 1 if self.is_wide else max(1, min(_BLOCK // len(pieces), count // 2, 4))
        return [
            reduce(self.plus, [self.plus(*column[first::chains]) for first in range(chains)])
            for column in zip(*rows, strict=True)
        ]

    def best(self, options: Iterator[tuple[Value, Value]]) -> Value:
        """Among (number, log weight) pairs, the number of the heaviest; of equals, the first."""
        code = self.code
        taken, heaviest = Variable(code, INTEGER(0)), Variable(code, constant(-math.inf))
        for number, weight in options:
            earlier = heaviest.get()
            better = code.fcmp_ordered(">", self.scalar(weight), self.scalar(earlier))
            taken.set(code.select(better, number, taken.get()))
            heaviest.set(self.larger(weight, earlier))
        return taken.get()

    def options(
        self, scope: Scope, numbering: Mapping[int, int], left: View, right: View
    ) -> Iterator[tuple[Value, Value]]:
        """Each entry of `scope`: its position under `numbering`, and its weight."""
        axes = self._axes(scope, [View(None, numbering), left, right])

        def visit(depth: int, number: Value, at: list[Cursor]) -> Iterator[tuple[Value, Value]]:
            if depth == len(axes):
                yield number, self.product(at)
                return
            extent, (step, *strides) = axes[depth]
            for index in range(extent) if len(axes) == 1 and extent <= 16 else self.loop(extent):
                turn = INTEGER(index) if isinstance(index, int) else index
                further = self.code.add(number, self.code.mul(turn, INTEGER(step)))
                moved = [self.moved(c, index, s) for c, s in zip(at, strides, strict=True)]
                yield from visit(depth + 1, further, moved)

        return visit(0, INTEGER(0), [Cursor(left.pointer), Cursor(right.pointer)])
