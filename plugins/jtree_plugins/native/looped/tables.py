"""The tables of a time slice within one function, and where each lies."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from jtree.plugin import Slice, Step, strides
from jtree_plugins.native import costs
from jtree_plugins.native.algebra import PLAIN
from jtree_plugins.native.llvm import FLOAT, INTEGER, LANES, Value, internal_function, ir
from jtree_plugins.native.looped.nests import ONE, NestWriter, Scope, View
from jtree_plugins.native.looped.slots import Role, Slot, padded
from jtree_plugins.native.writing import Cursor, Wide


class Shared(NamedTuple):
    """What all the functions of a loop have in common."""

    module: ir.Module
    repeated: Slice
    """The last time slice. The others are called for one step at a time."""
    algebra: int
    listed: frozenset[int]
    """The factors that are run as lists of their non-zero entries."""
    plain: frozenset[int]
    """The feeds that come as plain weights."""
    margin: float
    """See `tie_margin`."""
    slots: dict[Slot, int]
    contractions: dict[Hashable, ir.Function]
    """The functions that steps of one shape share, in a large time slice."""


class TableWriter(NestWriter):
    """A function whose arguments start with the addresses and the scratch memory."""

    def __init__(self, function: ir.Function, shared: Shared, time_slice: Slice) -> None:
        super().__init__(function, shared.algebra, time_slice.program.sizes)
        self.shared, self.program, self.template = shared, time_slice.program, time_slice.template
        self._addresses, self._scratch = function.args[:2]
        self.step: Value = None
        self.scratch_entries = 0
        self.views = {self.program.one: ONE}
        self._same = dict.fromkeys(self.program.likelihoods, self.program.one)
        self.makers: dict[int, Step] = {}
        """The steps that do any work, given that a loop has no likelihoods."""
        for step in (step for step in self.program.steps if not step.is_choice):
            left, right = self.operands(step)
            if self.program.one in (left, right) and not self.program.reduced(step):
                self._same[step.out] = left if right == self.program.one else right
            else:
                self.makers[step.out] = step

    def contract(self, kept: Scope, reduced: Scope, out: View, left: View, right: View) -> None:
        """In a large time slice, by a call: writing out every step would take seconds."""
        views = out, left, right
        if len(self.makers) <= costs.INLINED_STEPS:
            super().contract(kept, reduced, *views)
            return
        loops = (tuple(self.axes(scope, views)) for scope in (kept, reduced))
        shape = *loops, *((view is ONE, view.leap) for view in views), self.is_wide
        given = [view for view in views if view is not ONE]
        pointers = [p for view in given for p in (view.pointer if self.is_wide else [view.pointer])]
        if shape not in self.shared.contractions:
            function = internal_function(self.shared.module, [p.type for p in pointers])
            function.attributes.add("noinline")
            function.args[0].add_attribute("noalias")
            algebra = PLAIN if self.is_plain else self.shared.algebra
            writer, each = NestWriter(function, algebra, self.sizes), iter(function.args)
            own = map(Wide, each, each) if self.is_wide else each
            moved = (view if view is ONE else view._replace(pointer=next(own)) for view in views)
            writer.contract(kept, reduced, *moved)
            writer.code.ret(INTEGER(0))
            self.shared.contractions[shape] = function
        self.code.call(self.shared.contractions[shape], pointers)

    def resolve(self, table: int) -> int:
        """The first table that has the same values."""
        return self._same.get(table, table)

    def operands(self, step: Step) -> tuple[int, int]:
        return self.resolve(step.left), self.resolve(step.right)

    def laid_out(self, pointer: Value, scope: Scope) -> View:
        return View(pointer, strides(tuple(scope), self.sizes))

    def weights(self, pointer: Value, scope: Scope) -> View:
        """A table of the algebra's own values, which takes `room(scope)` entries."""
        return self.laid_out(self.weights_at(pointer, padded(self.program.size(scope))), scope)

    def room(self, scope: Scope) -> int:
        return padded(self.program.size(scope)) * (2 if self.is_wide else 1)

    def array(self, slot: Slot, kind: ir.Type = FLOAT) -> Value:
        number = self.shared.slots.setdefault(slot, len(self.shared.slots))
        with self.code.goto_entry_block():
            address = self.item(self._addresses, INTEGER(number))
            return self.code.inttoptr(address, kind.as_pointer())

    def factor_array(self, slot: Slot) -> Value:
        """The pointer to an array that is made from a factor. Counts are never wide."""
        if self.is_wide and slot.role is not Role.COUNTS:
            return Wide(self.array(slot), self.array(slot._replace(exponents=True)))
        return self.array(slot)

    def row(self, slot: Slot, index: Value, scope: Scope) -> View:
        """One of the tables that lie end to end in an array."""
        start = self.code.mul(index, INTEGER(self.program.size(scope)))
        return self.laid_out(self.code.gep(self.array(slot), [start]), scope)

    def allocate(self, scope: Scope) -> View:
        start, size = self.scratch_entries, self.program.size(scope)
        plane = size + -size % LANES
        self.scratch_entries += plane * (2 if self.is_wide else 1)
        return self.laid_out(self.weights_at(self.further(self._scratch, start), plane), scope)

    def view(self, table: int, order: Scope, panel: int = 0) -> View:
        """A computed table; or a factor, of which a copy is laid out to suit loops in `order`."""
        table = self.resolve(table)
        if table in self.views:
            return self.views[table]
        return self.of_factor(Role.TABLE, table, order, panel)

    def of_factor(self, role: Role, factor: int, order: Scope, panel: int = 0) -> View:
        """An array over a factor's variables, whose axes follow `order`.

        With the width of a `panel`, each panel of the last variable lies by itself. Read in one
        sweep, a table comes from the outer caches twice as fast.
        """
        scope, sizes = tuple(v for v in order if v in self.program.scopes[factor]), list(self.sizes)
        for variable in scope[-1:]:
            sizes[variable] = padded(sizes[variable])
        slot = self.slot(role, factor, layout := strides(scope, sizes))
        if not (panel and order[-1] in scope and panel < sizes[order[-1]]):
            return View(self.factor_array(slot), layout)
        sizes[order[-1]], leap = panel, panel * self.program.size(scope[:-1])
        return View(self.factor_array(slot._replace(panel=panel)), strides(scope, sizes), leap)

    def is_listed(self, table: int) -> bool:
        factors = self.template.factors
        return table < len(factors) and factors[table][0] in self.shared.listed

    def listed_operand(self, step: Step) -> tuple[int, View] | None:
        """A listed factor that spans all of a step's variables, and the other operand."""
        scopes, (left, right) = self.program.scopes, self.operands(step)
        variables = {*scopes[step.left], *scopes[step.right]}
        for factor, other in (left, right), (right, left):
            if self.is_listed(factor) and variables == set(scopes[factor]):
                return factor, self.view(other, scopes[factor])
        return None

    def slot(
        self,
        role: Role,
        factor: int,
        layout: Mapping[int, int],
        groups: Mapping[int, int] | None = None,
        lanes: int = 1,
    ) -> Slot:
        number, scope = self.template.factors[factor][0], self.program.scopes[factor]
        groups = groups or {}
        by_axis = [tuple(by.get(variable, 0) for variable in scope) for by in (layout, groups)]
        return Slot(role, number, by_axis[0], by_axis[1], self.program.size(groups), lanes)

    def entries(
        self, factor: int, groups: Mapping[int, int], group: int | Value, lanes: int = 1
    ) -> Iterator[Value]:
        """Loop over the listed entries of a factor whose position under `groups` is `group`."""
        starts = self.array(self.slot(Role.STARTS, factor, {}, groups, lanes), INTEGER)
        group = INTEGER(group) if isinstance(group, int) else group
        stop = self.item(starts, self.code.add(group, INTEGER(1)))
        return self.loop(stop, self.item(starts, group))

    def position(
        self, factor: int, groups: Mapping[int, int], entry: Value, layout: Mapping[int, int]
    ) -> Value:
        positions = self.array(self.slot(Role.POSITIONS, factor, layout, groups), INTEGER)
        return self.item(positions, entry)

    def listed_cursors(
        self, factor: int, groups: Mapping[int, int], entry: Value, others: Iterable[View]
    ) -> list[Cursor]:
        """A listed entry of a factor, and the entries of other tables that agree with it."""
        values = self.factor_array(self.slot(Role.VALUES, factor, {}, groups))
        cursors = [
            self.moved(Cursor(view.pointer), self.position(factor, groups, entry, view.strides))
            for view in others
            if view is not ONE
        ]
        return [self.moved(Cursor(values), entry), *cursors]
