"""The way back of a maximum: the choices that undo the steps of a time slice."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from math import inf

from jtree.floats import TIE_SHARE
from jtree.plugin import Slice, Step, strides
from jtree_plugins.native import costs
from jtree_plugins.native.llvm import INTEGER, Value, call, ir
from jtree_plugins.native.looped.nests import Piece, Scope, View
from jtree_plugins.native.looped.passes import Pass
from jtree_plugins.native.looped.slots import Role, Slot
from jtree_plugins.native.looped.tables import Shared
from jtree_plugins.native.writing import Variable, constant, width_of


class Trace(Pass):
    def __init__(self, shared: Shared, time_slice: Slice) -> None:
        super().__init__(shared, time_slice, INTEGER, INTEGER)
        self._states: dict[int, Value] = {}
        best = Variable(self.code, *self.arguments)
        for outgoing in self.steps(-1):
            self._choose_outgoing(time_slice.outgoing.scope, outgoing, best)
            self._choose_all()
            best.set(self._ravel(self.views[time_slice.incoming].strides))
        self.code.ret(best.get())

    def _choose_all(self) -> None:
        program = self.program
        choices = [step for step in program.steps if step.is_choice and step.out != program.total]
        self.compute(table for step in choices for table in (step.left, step.right))
        for step in choices:
            self._unravel(program.reduced(step), self._choose(step))
        for number, scope in self.template.watches:
            states = self.array(Slot(Role.WATCH, number), INTEGER)
            entry = self._ravel(strides(scope, self.sizes))
            self.code.store(entry, self.code.gep(states, [self.step]))

    def _choose_outgoing(self, scope: Scope, outgoing: Value, best: Variable) -> None:
        """Take the entry that the later step chose. The last step is given none, and chooses."""
        message = self.laid_out(outgoing, scope)
        with self.code.if_then(self.code.icmp_signed("<", best.get(), INTEGER(0)), likely=False):
            self._unravel(sorted(scope), self._best(lambda: self._options(sorted(scope), message)))
            best.set(self._ravel(message.strides))
        self._unravel(scope, best.get())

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
            group = self._ravel(groups)

            def weight(entry: Value) -> Value:
                return self.product(self.listed_cursors(factor, groups, entry, [other]))

            entry = self._best(
                lambda: ((e, [weight(e)]) for e in self.entries(factor, groups, group))
            )
            return self.position(factor, groups, entry, numbering)
        if given and self.program.size(given + reduced) <= costs.FEW_OPTION_PRODUCTS:
            choices = self._choose_for_all(step)
            return self.item(choices, self._ravel(strides(given, self.sizes)))
        left, right = (
            View(pointer and self.code.gep(pointer, [self._ravel(layout)]), layout)
            for pointer, layout, _ in (self.view(t, given + reduced) for t in self.operands(step))
        )
        return self._best(lambda: self._options(reduced, left, right))

    def _least_tied(self, peaks: Value) -> Value:
        width = width_of(peaks)
        sizes = call(self.code, f"llvm.fabs.v{width}f64", peaks.type, peaks)
        below = self.subtract(peaks, constant(self.shared.margin))
        return self.add(self.multiply(sizes, constant(-TIE_SHARE, width)), below)

    def _choose_for_all(self, step: Step) -> Value:
        """An array of the choice for each entry of a step's result.

        It does not wait for the later step's choice, so the processor works on several at once.
        """
        given, reduced = self.program.scopes[step.out], self.program.reduced(step)
        out = self.allocate(given)
        views = [out, *(self.view(table, self.order(step)) for table in self.operands(step))]
        for pieces in self.blocks(given, views):
            for (target, *cursors), width in pieces:
                options = self.turns(self.axes(reduced, views[1:]), [Piece(cursors, width)], True)
                weights = [self.product(*piece) for (piece,) in options]
                tied = self._least_tied(reduce(self.larger, weights))
                taken = constant(len(weights) - 1, width, INTEGER)
                for number in reversed(range(len(weights) - 1)):
                    is_tied = self.code.fcmp_ordered(">=", weights[number], tied)
                    taken = self.code.select(is_tied, constant(number, width, INTEGER), taken)
                self.store(target, self.code.bitcast(taken, tied.type))
        return self.code.bitcast(out.pointer, INTEGER.as_pointer())

    def _options(self, scope: Scope, *views: View) -> Iterator[tuple[Value, list[Value]]]:
        count = Variable(self.code, INTEGER(0))
        for pieces in self.blocks(scope, views):
            yield (first := count.get()), [self.product(*piece) for piece in pieces]
            count.set(self.code.add(first, INTEGER(sum(piece.width for piece in pieces))))

    def _best(self, options: Callable[[], Iterator[tuple[Value, list[Value]]]]) -> Value:
        """The number of the first option that is tied with the heaviest.

        `options` loops over runs of up to 64: the number of the first, and their log weights.
        """
        code = self.code
        peaks = ([self.collapse(weights, self.larger)] for _, weights in options())
        (peak,) = self.accumulate(peaks, [constant(-inf)], self.larger)
        tied = self._least_tied(peak)
        taken = Variable(code, INTEGER(-1))  # Unsigned, it is above every number.
        for first, weights in options():
            marks, lane = INTEGER(0), 0
            for weight in weights:
                width = width_of(weight)
                is_tied = code.fcmp_unordered(">=", weight, self.spread(tied, width))
                bits = code.zext(code.bitcast(is_tied, ir.IntType(width)), INTEGER)
                marks, lane = code.or_(marks, code.shl(bits, INTEGER(lane))), lane + width
            number = code.add(first, code.cttz(marks, ir.IntType(1)(0)))
            number = code.select(code.icmp_unsigned("!=", marks, INTEGER(0)), number, INTEGER(-1))
            taken.set(call(code, "llvm.umin.i64", INTEGER, number, taken.get()))
        return taken.get()
