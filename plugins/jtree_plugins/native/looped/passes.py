"""The functions of a slice: forward, and then either backward or trace.

Each takes the list of addresses, scratch memory, the step and the incoming message, and then:

    forward(outgoing) -> the log weight taken out of it
    backward(outgoing, closing, complement)
    trace(the best entry of the outgoing message) -> the best entry of the incoming one
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from jtree.plugin import Kind, Loop, Output, Slice, Step, strides
from jtree_plugins.native.llvm import FLOAT, INTEGER, MachineCode, Value, ir
from jtree_plugins.native.looped.driving import SLICE
from jtree_plugins.native.looped.nests import Piece, Scope, View
from jtree_plugins.native.looped.slots import Role, Slot, padded
from jtree_plugins.native.looped.tables import Shared, Tables
from jtree_plugins.native.writing import Cursor, constant, width_of

_TABLE = FLOAT.as_pointer()


class Passes(NamedTuple):
    """The machine code of a loop in one algebra."""

    slices: np.ndarray
    """(slices,) of SLICE, whose scales are left for the runner to set."""
    slots: tuple[Slot, ...]
    scratch_entries: int
    kept_entries: int
    """What the way forward keeps of each step."""
    code: MachineCode


@lru_cache(maxsize=64)
def compile_passes(
    loop: Loop, algebra: int, listed: frozenset[int], plain: frozenset[int]
) -> Passes:
    shared = Shared(ir.Module(), algebra, listed, plain, {})
    back = {Kind.TOTAL: [], Kind.BEST: [_Trace]}.get(loop.kind, [_Backward])
    written = [[kind(shared, piece) for kind in (_Forward, *back)] for piece in loop.slices]
    code, slices = MachineCode(shared.module), np.zeros(len(written), SLICE)
    for record, passes in zip(slices, written, strict=True):
        record["entries"] = passes[0].template.size(passes[0].template.following)
        record["plane"] = padded(record["entries"]) if passes[0].is_wide else 0
        for field, one in zip(("forward", "backward"), passes, strict=False):
            record[field] = code.address(one.code.function)
    scratch = max(one.scratch_entries for passes in written for one in passes)
    kept = max(forward.kept_entries for forward, *_ in written)
    return Passes(slices, tuple(shared.slots), scratch, kept, code)


class _Pass(Tables):
    def __init__(self, shared: Shared, piece: Slice, result: ir.Type, *more: ir.Type) -> None:
        arguments = [INTEGER.as_pointer(), _TABLE, INTEGER, _TABLE, *more]
        name = shared.module.get_unique_name(type(self).__name__)
        function = ir.Function(shared.module, ir.FunctionType(result, arguments), name)
        function.args[1].add_attribute("noalias")
        super().__init__(function, shared, piece)
        incoming, *self.arguments = function.args[3:]
        self.views[piece.incoming] = self.weights(incoming, self.program.scopes[piece.incoming])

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


class _Forward(_Pass):
    def __init__(self, shared: Shared, piece: Slice) -> None:
        super().__init__(shared, piece, FLOAT, _TABLE)
        (outgoing,), scale = self.arguments, constant(0.0)
        for table, weights in self.converted_feeds(outgoing).items():
            scale = self.add(scale, self._convert(table, weights))
        self.copy(piece.outgoing, outgoing)
        self.code.ret(self.scalar(scale))

    def _convert(self, table: int, weights: View) -> Value:
        """Write a feed's weights, the largest being one, and return their scale."""
        self.compute([table])
        scope, logs = self.program.scopes[table], self.views[table]
        shift = self.finite(self.peak(scope, logs))
        self.map(scope, weights, logs, lambda log: self.from_logs(self.subtract(log, shift)))
        self.views[table] = weights
        return shift


class _Backward(_Pass):
    """The messages come rescaled, so every belief is divided by a total of its own."""

    def __init__(self, shared: Shared, piece: Slice) -> None:
        super().__init__(shared, piece, FLOAT, _TABLE, _TABLE, _TABLE)
        outgoing, closing, complement = self.arguments
        assert piece.complement is not None
        self.views |= self.converted_feeds(outgoing)
        for table, pointer in (piece.outgoing.table, outgoing), (piece.closing, closing):
            self.views.setdefault(self.resolve(table), self.weights(pointer, piece.outgoing.scope))
        self.copy(piece.complement, complement)
        for (number, _), belief in zip(self.template.watches, piece.beliefs, strict=True):
            self._report(number, belief)
        if piece.gradients:
            scope = piece.complement.scope
            total = self.total(scope, self.views[piece.incoming], self.weights(complement, scope))
            share = self.inverse(total)
            for factor, gradient in enumerate(piece.gradients):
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
        """Tables whose product is the gradient. An outer product is never stored."""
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


class _Trace(_Pass):
    def __init__(self, shared: Shared, piece: Slice) -> None:
        super().__init__(shared, piece, INTEGER, INTEGER)
        self._states: dict[int, Value] = {}
        self._unravel(piece.outgoing.scope, self.arguments[0])
        program = self.program
        choices = [step for step in program.steps if step.is_choice and step.out != program.total]
        self.compute(table for step in choices for table in (step.left, step.right))
        for step in choices:
            self._unravel(program.reduced(step), self._choose(step))
        for number, scope in self.template.watches:
            states = self.array(Slot(Role.WATCH, number), INTEGER)
            entry = self._ravel(strides(scope, self.sizes))
            self.code.store(entry, self.code.gep(states, [self.step]))
        self.code.ret(self._ravel(self.views[piece.incoming].strides))

    def _unravel(self, scope: Scope, entry: Value) -> None:
        for variable, stride in strides(tuple(scope), self.sizes).items():
            state = self.code.udiv(entry, INTEGER(stride))
            size = INTEGER(self.sizes[variable])
            self._states[variable] = state if variable == scope[0] else self.code.urem(state, size)

    def _ravel(self, layout: Mapping[int, int]) -> Value:
        """The position of the states chosen so far, with state 0 for the other variables."""
        entry = INTEGER(0)
        for variable in sorted(layout.keys() & self._states.keys()):
            distance = self.code.mul(self._states[variable], INTEGER(layout[variable]))
            entry = self.code.add(entry, distance)
        return entry

    def _choose(self, step: Step) -> Value:
        given, reduced = self.program.scopes[step.out], self.program.reduced(step)
        numbering = strides(reduced, self.sizes)
        if pair := self.listed_operand(step):
            (factor, other), groups = pair, strides(given, self.sizes)
            entry = self.best(
                (entry, self.product(self.listed_cursors(factor, groups, entry, [other])))
                for entry in self.entries(factor, groups, self._ravel(groups))
            )
            return self.position(factor, groups, entry, numbering)
        left, right = (
            View(pointer and self.code.gep(pointer, [self._ravel(layout)]), layout)
            for pointer, layout in (self.view(t, given + reduced) for t in self.operands(step))
        )
        return self.best(self.options(reduced, numbering, left, right))
