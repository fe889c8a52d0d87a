"""The code that computes the tables of a time slice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from jtree.plugin import Step
from jtree_plugins.native import costs
from jtree_plugins.native.llvm import FLOAT, INTEGER, LANES, Value
from jtree_plugins.native.looped.nests import ONE, Scope, View
from jtree_plugins.native.looped.slots import FAINT_EXPONENT, Role, Slot
from jtree_plugins.native.looped.tables import TableWriter
from jtree_plugins.native.writing import Cursor, Wide, constant, width_of

_SOUND = 4.0 ** (FAINT_EXPONENT + 50)
"""A sum of at least this is right to rounding without its faint terms, however many there are."""


class StepWriter(TableWriter):
    """A function that computes each table at most once, and only if it is needed."""

    def compute(self, tables: Iterable[int]) -> None:
        """Write the code for these tables and all that they need, unless it is written."""
        needed = set(map(self.resolve, tables))
        for out, step in reversed(self.makers.items()):
            if out in needed and out not in self.views:
                needed.update(self.operands(step))
        first_feed = len(self.template.factors)
        for table in sorted(needed.difference(self.views)):
            if table in self.makers:
                self.views[table] = self._result(self.makers[table])
                if self.is_wide and self.makers[table].rescale:
                    self._normalise(table)
            elif table >= first_feed:
                self.views[table] = self._feed(self.template.feeds[table - first_feed][0], table)

    def _normalise(self, table: int) -> None:
        view = self.views[table]
        self.map(self.program.scopes[table], view, view, self.normalised)

    def _feed(self, number: int, table: int) -> View:
        scope = self.program.scopes[table]
        role = Role.WEIGHTS if number in self.shared.plain else Role.LOG_WEIGHTS
        line = self.item(self.array(Slot(Role.LINES, number), INTEGER), self.step)
        return self.row(Slot(role, number), line, scope)

    def _result(self, step: Step) -> View:
        kept = self.program.scopes[step.out]
        out = self.allocate(kept)
        if pair := self.listed_operand(step):
            self._contract_listed(kept, out, *pair)
        elif self.is_wide and self._is_worth_aligning(step):
            self._contract_aligned(step, out)
        else:
            self._contract(step, out)
        return out

    def order(self, step: Step) -> Scope:
        """The order of a step's loops."""
        kept = self.program.scopes[step.out]
        return (*kept[:-1], *self.program.reduced(step), *kept[-1:])

    def _contract(self, step: Step, out: View) -> None:
        left, right = (self._along(table, self.order(step)) for table in self.operands(step))
        self.contract(self.program.scopes[step.out], self.program.reduced(step), out, left, right)

    def _along(self, table: int, order: Scope) -> View:
        """A view to vectorise along the last of `order`. If that pays, it is a transposed copy."""
        view = self.view(table, order)
        scope = [variable for variable in order if variable in view.strides]
        if len(scope) == len(order) or view.strides.get(order[-1], 0) <= 1:
            return view
        copy = self.allocate(scope)
        self.map(scope, copy, view)
        return copy

    def _is_worth_aligning(self, step: Step) -> bool:
        program, factors = self.program, len(self.template.factors)
        if program.one in self.operands(step):
            return False
        moved = [table for table in (*self.operands(step), step.out) if table >= factors]
        entries = sum(program.size(program.scopes[table]) for table in moved)
        return program.size(self.order(step)) >= costs.ALIGNING_PRODUCTS * entries

    def _contract_aligned(self, step: Step, out: View) -> None:
        """Give each operand one exponent, and multiply plain weights, leaving out faint ones.

        The step is done again on wide weights if a sum is so small that those could matter.
        """
        kept, order = self.program.scopes[step.out], self.order(step)
        (left, left_top), (right, right_top) = (
            self._aligned(t, order) for t in self.operands(step)
        )
        with self._on_plain_weights():
            sums = self.allocate(kept)
            self.contract(kept, self.program.reduced(step), sums, left, right)
        top, least = self.add(left_top, right_top), self.scalar(self.least(kept, sums))

        def widened(total: Value) -> Value:
            return self.normalised(Wide(total, self.spread(top, width_of(total))))

        with self.code.if_else(self.code.fcmp_ordered(">", least, FLOAT(_SOUND))) as (sound, lossy):
            with sound:
                self.map(kept, out, sums, widened)
            with lossy:
                self._contract(step, out)

    def _aligned(self, table: int, order: Scope) -> tuple[View, Value]:
        """The plain weights of a table, with zero for faint ones, and the exponent taken out."""
        if table < len(self.template.factors):
            with self._on_plain_weights():
                return self.of_factor(Role.LEADING, table, order), constant(0.0)
        if table in self.makers:
            self._normalise(table)
        view = self.views[table]
        scope = [variable for variable in order if variable in view.strides]
        top = self.peak(scope, view._replace(pointer=view.pointer.exponent))

        def leading(weight: Value) -> Value:
            weight, width = self.lowered(weight, top), width_of(weight)
            counts = self.code.fcmp_ordered(">", weight.exponent, constant(FAINT_EXPONENT, width))
            return self.code.select(counts, self.plain(weight), constant(0.0, width))

        with self._on_plain_weights():
            copy = self.allocate(scope)
        self.map(scope, copy, view, leading)
        return copy, top

    @contextmanager
    def _on_plain_weights(self) -> Iterator[None]:
        self.is_plain, self.is_wide = True, False
        yield
        self.is_plain, self.is_wide = False, True

    def _contract_listed(self, kept: Scope, out: View, factor: int, other: View) -> None:
        """Wide sums are long to write, so several run side by side, each in a lane."""
        size, groups = self.program.size(kept), out.strides
        lanes = min(LANES, 1 << (size - 1).bit_length()) if self.is_wide else 1
        values = Cursor(self.factor_array(self.slot(Role.VALUES, factor, {}, groups, lanes)), 0, 1)

        def product(entry: Value) -> Value:
            weight = self.load(self.moved(values, entry, lanes), lanes)
            if other is ONE:
                return weight
            slot = self.slot(Role.POSITIONS, factor, other.strides, groups, lanes)
            places = self.moved(Cursor(self.array(slot, INTEGER)), entry, lanes).pointer
            return self.times(weight, self._gathered(other, places, range(lanes)))

        for group in self.loop(-(-size // lanes)):
            turns = ([product(entry)] for entry in self.entries(factor, groups, group, lanes))
            (total,) = self.accumulate(turns, [self.zero(lanes)], self.plus)
            self.store(self.moved(Cursor(out.pointer), group, lanes), total)

    def _gathered(self, view: View, positions: Value, lanes: range) -> Value:
        """A vector of the entries at some of the `positions`."""
        if len(lanes) == 1:
            position = self.item(positions, INTEGER(lanes[0]))
            return self.load(self.moved(Cursor(view.pointer), position))
        half = len(lanes) // 2
        low, high = (self._gathered(view, positions, part) for part in (lanes[:half], lanes[half:]))
        return self.shuffle(low, high, range(len(lanes)))
