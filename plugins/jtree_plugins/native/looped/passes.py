"""The functions of a slice: forward, and then either backward or trace.

Each takes the list of addresses, scratch memory, the step and the incoming message, and then:

    forward(outgoing) -> the log weight taken out of it
    backward(outgoing, closing, complement)
    trace(outgoing, its best entry or else -1) -> the best entry of the incoming message
"""

from __future__ import annotations

from functools import reduce

from jtree.plugin import Output, Slice
from jtree_plugins.native.llvm import FLOAT, INTEGER, Value, ir
from jtree_plugins.native.looped.aligning import AligningWriter
from jtree_plugins.native.looped.nests import Piece, View
from jtree_plugins.native.looped.slots import Role, Slot
from jtree_plugins.native.looped.tables import Shared
from jtree_plugins.native.writing import Cursor, constant, width_of

_TABLE = FLOAT.as_pointer()


class Pass(AligningWriter):
    def __init__(self, shared: Shared, time_slice: Slice, result: ir.Type, *more: ir.Type) -> None:
        arguments = [INTEGER.as_pointer(), _TABLE, INTEGER, _TABLE, *more]
        name = shared.module.get_unique_name(type(self).__name__)
        function = ir.Function(shared.module, ir.FunctionType(result, arguments), name)
        function.args[1].add_attribute("noalias")
        super().__init__(function, shared, time_slice)
        incoming, *self.arguments = function.args[3:]
        self.views[time_slice.incoming] = self.weights(
            incoming, self.program.scopes[time_slice.incoming]
        )

    def copy(self, output: Output, pointer: Value) -> None:
        self.compute([output.table])
        target = self.weights(pointer, output.scope)
        self.map(output.scope, target, self.view(output.table, output.scope), self.normalised)

    def converted_feeds(self, outgoing: Value) -> dict[int, View]:
        """Feeds of logarithms are converted once, and kept after the outgoing message."""
        views, self.kept_entries = {}, self.room(self.template.following)
        for table, (number, _) in enumerate(self.template.feeds, len(self.template.factors)):
            if not (self.in_logs or number in self.shared.plain):
                pointer = self.code.gep(outgoing, [INTEGER(self.kept_entries)])
                views[table] = self.weights(pointer, self.program.scopes[table])
                self.kept_entries += self.room(self.program.scopes[table])
        return views


class Forward(Pass):
    def __init__(self, shared: Shared, time_slice: Slice) -> None:
        super().__init__(shared, time_slice, FLOAT, _TABLE)
        (outgoing,), scale = self.arguments, constant(0.0)
        for table, weights in self.converted_feeds(outgoing).items():
            scale = self.add(scale, self._convert(table, weights))
        self.copy(time_slice.outgoing, outgoing)
        self.code.ret(self.scalar(scale))

    def _convert(self, table: int, weights: View) -> Value:
        """Write a feed's weights, the largest being one, and return their scale."""
        self.compute([table])
        scope, logs = self.program.scopes[table], self.views[table]
        shift = self.finite(self.peak(scope, logs))
        self.exponentiate(scope, weights, logs, shift)
        self.views[table] = weights
        return shift


class Backward(Pass):
    """The messages come rescaled, so every belief is divided by a total of its own."""

    def __init__(self, shared: Shared, time_slice: Slice) -> None:
        super().__init__(shared, time_slice, FLOAT, _TABLE, _TABLE, _TABLE)
        outgoing, closing, complement = self.arguments
        assert time_slice.complement is not None
        self.views |= self.converted_feeds(outgoing)
        for table, pointer in (time_slice.outgoing.table, outgoing), (time_slice.closing, closing):
            self.views.setdefault(
                self.resolve(table), self.weights(pointer, time_slice.outgoing.scope)
            )
        self.copy(time_slice.complement, complement)
        for (number, _), belief in zip(self.template.watches, time_slice.beliefs, strict=True):
            self._report(number, belief)
        if time_slice.gradients:
            scope = time_slice.complement.scope
            total = self.total(
                scope, self.views[time_slice.incoming], self.weights(complement, scope)
            )
            share = self.inverse(total)
            for factor, gradient in enumerate(time_slice.gradients):
                self._count(factor, self._parts(gradient), share)
        self.code.ret(FLOAT(0.0))

    def _report(self, number: int, belief: Output) -> None:
        self.compute([belief.table])
        view = self.view(belief.table, belief.scope)
        share = self.inverse(self.total(belief.scope, view))
        row = self.row(Slot(Role.WATCH, number), self.step, belief.scope)

        def probability(weight: Value) -> Value:
            return self.plain(self.times(weight, self.spread(share, width_of(weight))))

        self.map(belief.scope, row, view, probability)

    def _parts(self, gradient: Output) -> list[View]:
        """TableWriter whose product is the gradient. An outer product is never stored."""
        step = self.makers.get(self.resolve(gradient.table))
        tables = (
            self.operands(step) if step and not self.program.reduced(step) else [gradient.table]
        )
        self.compute(tables)
        return [self.view(table, gradient.scope) for table in tables]

    def _count(self, factor: int, parts: list[View], share: Value) -> None:
        scope = self.program.scopes[factor]
        if self.is_listed(factor):
            counts = Cursor(self.array(Slot(Role.COUNTS, self.template.factors[factor][0])))
            for entry in self.entries(factor, {}, 0):
                cursors = [
                    self.moved(counts, entry),
                    *self.listed_cursors(factor, {}, entry, parts),
                ]
                self._tally([Piece(cursors, 1)], share)
            return
        views = [self.of_factor(role, factor, scope) for role in (Role.COUNTS, Role.TABLE)]
        for pieces in self.blocks(scope, views + parts):
            self._tally(pieces, share)

    def _tally(self, pieces: list[Piece], share: Value) -> None:
        """Each piece has its place in the counts, in the factor, and in the gradient's parts."""
        sums = []
        for (place, own, *parts), width in pieces:
            # What is alike in all lanes comes first, to be computed once for all the pieces.
            cursors = sorted(parts if self.is_plain else [*parts, own], key=lambda c: c.stride)
            weights = [self.load(cursor, width) for cursor in cursors]
            belief = self.plain(reduce(self.times, weights, self.spread(share, width)))
            sums.append(self.add(belief, self.load(place, width)))
        for piece, total in zip(pieces, sums, strict=True):
            self.store(piece.cursors[0], total)
