"""Writing loops over whole tables. The last axis of a nest runs along the vector lanes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from jtree_plugins.native.arithmetic import Arithmetic
from jtree_plugins.native.llvm import LANES, Value, ir
from jtree_plugins.native.writing import Cursor, Variable, Wide, constant

_BLOCK = 8
"""Vectors that are added up side by side, to hide the latency of an addition."""

_MOST_SUMS = 16 if LANES == 8 else 12
"""Vectors of sums that the registers hold, beside the operands."""

_UNROLLED = 64
"""Products that are written out one by one, and not as a loop."""

Scope = Sequence[int]
Combine = Callable[[Value, Value], Value]
Term = Callable[[int, Value], Value]
"""What a reduction takes from a product, given the number of the result that it goes into."""


class View(NamedTuple):
    """A table in memory. It is constant along the variables that have no stride."""

    pointer: Value
    strides: Mapping[int, int]
    leap: int = 0
    """From one panel to the next, if the variable along the lanes is cut into panels."""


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


class NestWriter(Arithmetic):
    """A function body over tables whose variables have these `sizes`."""

    def __init__(self, function: ir.Function, algebra: int, sizes: Sequence[int]) -> None:
        super().__init__(function, algebra)
        self.sizes = sizes

    def axes(self, scope: Scope, views: Sequence[View]) -> list[Axis]:
        """A loop for each variable; or for several, if they lie together in every table."""
        axes: list[Axis] = []
        for variable in scope:
            extent = self.sizes[variable]
            strides = tuple(view.strides.get(variable, 0) for view in views)
            if axes and axes[-1].strides == tuple(extent * stride for stride in strides):
                extent *= axes.pop().extent
            axes.append(Axis(extent, strides))
        return axes

    def shifted(self, pieces: list[Piece], index: int | Value, axis: Axis) -> list[Piece]:
        return [
            Piece([self.moved(c, index, s) for c, s in zip(cursors, axis.strides, strict=True)], w)
            for cursors, w in pieces
        ]

    def turns(
        self, axes: Sequence[Axis], pieces: list[Piece], unrolled: bool = False
    ) -> Iterator[list[Piece]]:
        """The pieces at each turn of some loops. Unrolled, every turn is written out."""
        if not axes:
            yield pieces
            return
        for index in (range if unrolled else self.loop)(axes[0].extent):
            yield from self.turns(axes[1:], self.shifted(pieces, index, axes[0]), unrolled)

    def panel_width(self, extent: int) -> int:
        """How many of so many results are summed side by side. Equal shares hide most latency."""
        vectors = -(-extent // LANES)
        panels = -(-vectors // (_BLOCK if self.is_wide else _MOST_SUMS))
        return LANES * -(-vectors // panels)

    def panels(self, views: Sequence[View], run: Axis, width: int) -> tuple[list[Piece], Axis]:
        """Where a run starts, and the loop from each panel of it to the next."""
        each = list(zip(views, run.strides, strict=True))
        origin = Piece([Cursor(view.pointer, 0, stride) for view, stride in each], 1)
        leaps = tuple(view.leap or width * stride for view, stride in each)
        return [origin], Axis(run.extent // width, leaps)

    def blocks(
        self, scope: Scope, views: Sequence[View], is_dear: bool = False, in_panels: bool = False
    ) -> Iterator[list[Piece]]:
        """Loop over the entries of `scope`, a few vectors at a time. Wide arithmetic is dear."""
        is_dear |= self.is_wide
        *outer, run = self.axes(scope, views) or [Axis(1, (0,) * len(views))]
        width = self.panel_width(run.extent) if in_panels else _BLOCK * LANES
        full, rest = divmod(run.extent, width)
        origin, across = self.panels(views, run, width)
        is_small = math.prod(self.sizes[variable] for variable in scope) <= _UNROLLED // 4
        for start in self.turns(outer, origin, unrolled=is_small):
            for block in self.loop(full):
                yield self._cut(self.shifted(start, block, across), run, width, is_dear)
            if rest:
                yield self._cut(self.shifted(start, full, across), run, rest, is_dear)

    def _cut(self, origin: list[Piece], run: Axis, stop: int, is_dear: bool) -> list[Piece]:
        """Cover part of a run exactly, by vectors whose widths are powers of two.

        Dear arithmetic takes the rest as one vector instead, which LLVM pads.
        """
        pieces, start = [], 0
        while start < stop:
            width = min(LANES, stop - start)
            width = width if is_dear else 1 << width.bit_length() - 1
            pieces.append(self.shifted(origin, start, run)[0]._replace(width=width))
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

    def summed(self, reduced: Callable[[Term, float, Combine], list[Value]]) -> list[Value]:
        """The sums of the products that `reduced(term, start, combine)` visits.

        Wide ones take two visits, so that each is aligned only once, to the largest exponent.
        """
        if not self.is_wide:
            return reduced(lambda _, weight: weight, -math.inf if self.in_logs else 0.0, self.plus)
        tops = reduced(lambda _, weight: weight.exponent, -math.inf, self.larger)
        sums = reduced(lambda n, weight: self.plain(self.lowered(weight, tops[n])), 0.0, self.add)
        return list(map(Wide, sums, tops))

    def lowered(self, weight: Value, exponent: Value) -> Value:
        """A wide weight with so much taken from its exponent."""
        return Wide(weight.mantissa, self.subtract(weight.exponent, exponent))

    def _fold(
        self, scope: Scope, views: Sequence[View], term: Term, start: float, combine: Combine
    ) -> list[Value]:
        """Reduce the product of some tables over every entry of `scope`, to one result."""
        turns = (
            [self.collapse([term(0, self.product(*piece)) for piece in pieces], combine)]
            for pieces in self.blocks(scope, views)
        )
        size = math.prod(self.sizes[variable] for variable in scope)
        if size <= _BLOCK * LANES and len(self.axes(scope, views)) <= 1:
            return next(turns)  # One block, and so no loop.
        return self.accumulate(turns, [constant(start)], combine)

    def total(self, scope: Scope, *views: View) -> Value:
        return self.summed(partial(self._fold, scope, views))[0]

    def peak(self, scope: Scope, *logs: View) -> Value:
        return self._fold(scope, logs, lambda _, log: log, -math.inf, self.larger)[0]

    def least(self, scope: Scope, numbers: View) -> Value:
        return self._fold(scope, [numbers], lambda _, number: number, math.inf, self._smaller)[0]

    def map(
        self, scope: Scope, out: View, view: View, change: Callable[[Value], Value] | None = None
    ) -> None:
        """Write each entry of a table to `out`, which is laid out over `scope`."""
        for pieces in self.blocks(scope, [out, view]):
            for (target, source), width in pieces:
                value = self.load(source, width)
                self.store(target, change(value) if change else value)

    def exponentiate(self, scope: Scope, out: View, logs: View, shift: Value) -> None:
        """Write the weights for some logarithms, less a shift."""
        for pieces in self.blocks(scope, [out, logs], is_dear=True):
            for (target, source), width in pieces:
                # Lanes that LLVM padded could raise a flag, so they repeat the last entry.
                lanes = [min(lane, width - 1) for lane in range(1 << (width - 1).bit_length())]
                given = self.load(source, width)
                weights = self.from_logs(self.subtract(self.shuffle(given, given, lanes), shift))
                self.store(target, self.shuffle(weights, weights, range(width)))

    def contract(self, kept: Scope, reduced: Scope, out: View, left: View, right: View) -> None:
        """Multiply and reduce. `out` is laid out over `kept`."""
        if not kept:
            self.store(Cursor(out.pointer), self.total(reduced, left, right))
            return
        terms = self.axes(reduced, [out, left, right])
        for pieces in self.blocks(kept, [out, left, right], in_panels=bool(terms)):
            if terms:
                sums = self.summed(partial(self._sums, terms, pieces))
            else:
                sums = [self.product(cursors[1:], width) for cursors, width in pieces]
            for piece, value in zip(pieces, sums, strict=True):
                self.store(piece.cursors[0], value)

    def _sums(
        self, terms: list[Axis], pieces: list[Piece], term: Term, start: float, combine: Combine
    ) -> list[Value]:
        def products(at: list[Piece]) -> list[Value]:
            return [term(n, self.product(own[1:], width)) for n, (own, width) in enumerate(at)]

        count = math.prod(axis.extent for axis in terms)
        if count * len(pieces) > (_UNROLLED // 4 if self.is_wide else _UNROLLED):
            turns = map(products, self.turns(terms, pieces))
            return self.accumulate(turns, [constant(start, width) for _, width in pieces], combine)
        # Each sum is split into chains that do not wait for each other.
        chains: dict[int, list[Value]] = {}
        chain_count = max(1, min(_BLOCK // len(pieces), count // 2, 4))
        for turn, at in enumerate(self.turns(terms, pieces, unrolled=True)):
            values, earlier = products(at), chains.get(turn % chain_count)
            chains[turn % chain_count] = list(map(combine, values, earlier)) if earlier else values
        return [reduce(combine, sums) for sums in zip(*chains.values(), strict=True)]
