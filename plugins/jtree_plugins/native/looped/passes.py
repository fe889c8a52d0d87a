"""The functions of a slice: forward, and then either backward or trace.

Each takes some steps in a row. Its arguments are the list of addresses, scratch memory, the step to
begin with and its incoming message, the entries from one message to the next, and the count of
steps. Then:

    forward() -> the log weight taken out of the messages
    backward(closing), which it replaces by the complement of the last incoming message
    trace(the best entry of the outgoing message, or else -1) -> that of the last incoming one
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from math import exp

from jtree.plugin import Output, Slice
from jtree_plugins.native import costs
from jtree_plugins.native.llvm import FLOAT, INTEGER, LANE, Value, call, ir
from jtree_plugins.native.looped.aligning import AligningWriter
from jtree_plugins.native.looped.nests import Piece, Scope, View
from jtree_plugins.native.looped.slots import Role, Slot
from jtree_plugins.native.looped.tables import Shared
from jtree_plugins.native.writing import Cursor, Variable, constant, width_of

_TABLE = FLOAT.as_pointer()

_STEPS_AHEAD = 8

_PROBE_LOGS, _PEAK_LOG = (92.0, 200.0), 28.0
"""The sizes of a moderate log weight: among a few plain weights or logarithms, and at the peak."""


class Pass(AligningWriter):
    def __init__(self, shared: Shared, time_slice: Slice, result: ir.Type, *more: ir.Type) -> None:
        arguments = [INTEGER.as_pointer(), _TABLE, INTEGER, _TABLE, INTEGER, INTEGER, *more]
        name = shared.module.get_unique_name(type(self).__name__)
        function = ir.Function(shared.module, ir.FunctionType(result, arguments), name)
        function.args[1].add_attribute("noalias")
        super().__init__(function, shared, time_slice)
        self._incoming, self.arguments = time_slice.incoming, function.args[6:]

    def steps(self, direction: int) -> Iterator[Value]:
        """Loop over the steps, forward (1) or back (-1). Gives the outgoing message of each."""
        code, (first, start, row, count) = self.code, self.code.function.args[2:6]
        scope = self.program.scopes[self._incoming]
        self.kept_entries = self.room(self.template.following)
        """A step's outgoing message, and its converted feeds."""
        self.kept_entries += sum(map(self.room, self._logged_feeds().values()))
        repeats = self.program is self.shared.repeated.program
        for turn in self.loop(count) if repeats else [INTEGER(0)]:
            offset = code.mul(turn, INTEGER(direction))
            self.step, incoming = (
                code.add(first, offset),
                self.further(start, code.mul(offset, row)),
            )
            self.views[self._incoming] = self.weights(incoming, scope)
            self.prefetch(
                incoming, code.mul(row, INTEGER(direction * _STEPS_AHEAD)), self.kept_entries
            )
            yield self.further(incoming, row)

    def prefetch(self, pointer: Value, distance: int | Value, entries: int) -> None:
        """Bring a table that lies so far on into the second-level cache, if that pays."""
        start = self.further(pointer, distance)
        for first in range(0, entries if entries in costs.PREFETCHED_ENTRIES else 0, 8):
            hints = map(LANE, (0, 2, 1))  # To read, in that cache, data.
            call(self.code, "llvm.prefetch.p0", ir.VoidType(), self.further(start, first), *hints)

    def keep_in_range(self, pointer: Value, scope: Scope, scale: Variable | None = None) -> None:
        """Rescale a message unless a few entries look moderate. The flags catch any loss."""
        if self.is_wide:
            return
        view, last = self.laid_out(pointer, scope), self.program.size(scope) - 1
        probe = reduce(self.larger, [self.load(Cursor(pointer, at)) for at in (0, last // 2, last)])
        with self.code.if_then(self._is_beyond(probe, _PROBE_LOGS[self.in_logs]), likely=False):
            peak = self.peak(scope, view)
            with self.code.if_then(self._is_beyond(peak, _PEAK_LOG)):
                inverse, log = self._rescaling(peak)
                self.map(
                    scope, view, view, lambda w: self.times(w, self.spread(inverse, width_of(w)))
                )
                if scale:
                    scale.set(self.add(scale.get(), log))

    def _is_beyond(self, weight: Value, log: float) -> Value:
        low, high = (FLOAT(bound if self.in_logs else exp(bound)) for bound in (-log, log))
        code, weight = self.code, self.scalar(weight)
        return code.or_(
            code.fcmp_unordered("<", weight, low), code.fcmp_unordered(">", weight, high)
        )

    def _rescaling(self, peak: Value) -> tuple[Value, Value]:
        """The weight that brings a peak near one, and the log weight that it takes out."""
        if self.in_logs:
            return self.code.fneg(log := self.finite(peak)), log
        divisor = self.larger(peak, constant(1e-300))  # An impossible message is all zeros.
        return self.inverse(divisor), call(self.code, "llvm.log.v1f64", peak.type, divisor)

    def copy(self, output: Output, pointer: Value) -> None:
        self.compute([output.table])
        target = self.weights(pointer, output.scope)
        self.map(output.scope, target, self.view(output.table, output.scope), self.normalised)

    def _logged_feeds(self) -> dict[int, Scope]:
        """Feeds of logarithms are converted once, and kept after the outgoing message."""
        feeds = enumerate(self.template.feeds, len(self.template.factors))
        tables = (table for table, (number, _) in feeds if number not in self.shared.plain)
        return {} if self.in_logs else {table: self.program.scopes[table] for table in tables}

    def converted_feeds(self, outgoing: Value) -> dict[int, View]:
        views, offset = {}, self.room(self.template.following)
        for table, scope in self._logged_feeds().items():
            views[table] = self.weights(self.further(outgoing, offset), scope)
            offset += self.room(scope)
        return views


class Forward(Pass):
    def __init__(self, shared: Shared, time_slice: Slice) -> None:
        super().__init__(shared, time_slice, FLOAT)
        scale = Variable(self.code, constant(0.0))
        for outgoing in self.steps(1):
            for table, weights in self.converted_feeds(outgoing).items():
                scale.set(self.add(scale.get(), self._convert(table, weights)))
            self.copy(time_slice.outgoing, outgoing)
            self.keep_in_range(outgoing, time_slice.outgoing.scope, scale)
        self.code.ret(self.scalar(scale.get()))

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
        super().__init__(shared, time_slice, FLOAT, _TABLE)
        (carried,), complement = self.arguments, time_slice.complement
        carried.add_attribute("noalias")  # A small table can then stay in registers.
        assert complement is not None
        for outgoing in self.steps(-1):
            self.views |= self.converted_feeds(outgoing)
            given = {time_slice.closing: carried, self.resolve(time_slice.outgoing.table): outgoing}
            for table, pointer in given.items():
                self.views.setdefault(table, self.weights(pointer, time_slice.outgoing.scope))
            self.compute([complement.table])
            self._record(time_slice, complement)
            if self.resolve(complement.table) == time_slice.closing:  # Its axes may change places.
                closing, scope = self.views[time_slice.closing], time_slice.outgoing.scope
                self.views[time_slice.closing] = self.allocate(scope)
                self.map(scope, self.views[time_slice.closing], closing)
            self.copy(complement, carried)
            self.keep_in_range(carried, complement.scope)
        self.code.ret(FLOAT(0.0))

    def _record(self, time_slice: Slice, complement: Output) -> None:
        for (number, _), belief in zip(self.template.watches, time_slice.beliefs, strict=True):
            self._report(number, belief)
        if time_slice.gradients:
            both = self.views[time_slice.incoming], self.view(complement.table, complement.scope)
            share = self.inverse(self.total(complement.scope, *both))
            for factor, gradient in enumerate(time_slice.gradients):
                self._count(factor, self._parts(gradient), share)

    def _report(self, number: int, belief: Output) -> None:
        self.compute([belief.table])
        view = self.view(belief.table, belief.scope)
        share = self.inverse(self.total(belief.scope, view))
        row = self.row(Slot(Role.WATCH, number), self.step, belief.scope)
        entries = self.program.size(belief.scope)
        self.prefetch(row.pointer, -_STEPS_AHEAD * entries, entries)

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
