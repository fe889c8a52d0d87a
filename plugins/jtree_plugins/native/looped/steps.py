"""The code that computes the tables of a time slice."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf

from jtree.plugin import Step
from jtree_plugins.native.llvm import INTEGER, LANES, Value
from jtree_plugins.native.looped.nests import ONE, Scope, View
from jtree_plugins.native.looped.slots import Role, Slot
from jtree_plugins.native.looped.tables import TableWriter
from jtree_plugins.native.writing import Cursor, Wide, constant, width_of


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
                    self.normalise(table)
            elif table >= first_feed:
                self.views[table] = self._feed(self.template.feeds[table - first_feed][0], table)

    def normalise(self, table: int) -> None:
        view = self.views[table]
        self.map(self.program.scopes[table], view, view, self.normalised)

    def _feed(self, number: int, table: int) -> View:
        scope = self.program.scopes[table]
        role = Role.WEIGHTS if number in self.shared.plain else Role.LOG_WEIGHTS
        line = self.item(self.array(Slot(Role.LINES, number), INTEGER), self.step)
        given = self.row(Slot(role, number), line, scope)
        if not (self.is_wide and role is Role.WEIGHTS):
            return given
        self.map(scope, wide := self.allocate(scope), given, self._widened)
        return wide

    def _widened(self, weight: Value) -> Value:
        zero, none = (constant(number, width_of(weight)) for number in (0.0, -inf))
        exponent = self.code.select(self.code.fcmp_ordered(">", weight, zero), zero, none)
        return self.normalised(Wide(weight, exponent))

    def _result(self, step: Step) -> View:
        kept = self.program.scopes[step.out]
        out = self.allocate(kept)
        if pair := self.listed_operand(step):
            self._contract_listed(kept, out, *pair)
        else:
            self.write_step(step, out)
        return out

    def order(self, step: Step) -> Scope:
        """The order of a step's loops."""
        kept = self.program.scopes[step.out]
        return (*kept[:-1], *self.program.reduced(step), *kept[-1:])

    def write_step(self, step: Step, out: View) -> None:
        left, right = (self._along(table, step) for table in self.operands(step))
        self.contract(self.program.scopes[step.out], self.program.reduced(step), out, left, right)

    def panel_of(self, step: Step) -> int:
        """The width of the panels in which a step reads a factor; 0 if it reads it in order."""
        kept = self.program.scopes[step.out]
        return (
            self.panel_width(self.sizes[kept[0]])
            if len(kept) == 1 and self.program.reduced(step)
            else 0
        )

    def _along(self, table: int, step: Step) -> View:
        """A view to vectorise a step's last loop along. If that pays, it is a transposed copy."""
        view = self.view(table, order := self.order(step), self.panel_of(step))
        scope = [variable for variable in order if variable in view.strides]
        if len(scope) == len(order) or view.strides.get(order[-1], 0) <= 1:
            return view
        copy = self.allocate(scope)
        self.map(scope, copy, view)
        return copy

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
