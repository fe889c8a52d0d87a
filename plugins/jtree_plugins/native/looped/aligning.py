"""Large sums of wide weights, at nearly the speed of plain ones.

Each operand is brought to one exponent, and its *faint* entries, those far below that, are left
out. The rest are multiplied as plain weights. A sum so small that the faint terms could matter is
*lossy*, and is done again on wide weights.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from jtree.plugin import Step, strides
from jtree_plugins.native import costs
from jtree_plugins.native.llvm import FLOAT, INTEGER, LANES, Value, ir
from jtree_plugins.native.looped.nests import ONE, Axis, Combine, Piece, Term, View
from jtree_plugins.native.looped.slots import BUNDLE, FAINT_EXPONENT, Role
from jtree_plugins.native.looped.steps import StepWriter
from jtree_plugins.native.writing import Cursor, Wide, constant, width_of

_SOUND = 4.0 ** (FAINT_EXPONENT + 50)
"""A sum of at least this is right to rounding without its faint terms, however many there are."""


class AligningWriter(StepWriter):
    def write_step(self, step: Step, out: View) -> None:
        if not (self.is_wide and self._is_worth_aligning(step)):
            super().write_step(step, out)
            return
        kept, reduced = self.program.scopes[step.out], self.program.reduced(step)
        (left, left_top), (right, right_top) = (
            self._aligned(t, step) for t in sorted(self.operands(step))
        )
        top = self.add(left_top, right_top)
        with self._on_plain_weights():
            sums, last = self.allocate(kept), (self.program.size(kept) - 1) // LANES * LANES
            self.store(Cursor(sums.pointer, last), self.one(LANES))  # Spare lanes are not lossy.

        def widened(total: Value) -> Value:
            return self.normalised(Wide(total, self.spread(top, width_of(total))))

        bands = self._bands(step)
        with self.code.if_else(self._is_hopeless(bands, right)) as (hopeless, hopeful):
            with hopeless, self._on_plain_weights():
                self.map(kept, sums, ONE, lambda one: self.zero(width_of(one)))
            with hopeful:
                with self._on_plain_weights():
                    self.contract(kept, reduced, sums, left, right)
                self.map(kept, out, sums, widened)
        with self.code.if_then(self._is_lossy(self.least(kept, sums))):
            if bands is None:
                super().write_step(step, out)
            else:
                self._mend(step, out, sums, bands)

    def _is_worth_aligning(self, step: Step) -> bool:
        program, factors = self.program, len(self.template.factors)
        if program.one in self.operands(step):
            return False
        moved = [table for table in (*self.operands(step), step.out) if table >= factors]
        entries = sum(program.size(program.scopes[table]) for table in moved)
        return program.size(self.order(step)) >= costs.ALIGNING_PRODUCTS * entries

    def _aligned(self, table: int, step: Step) -> tuple[View, Value]:
        """The plain weights of a table, with zero for faint ones, and the exponent taken out."""
        order = self.order(step)
        if table < len(self.template.factors):
            with self._on_plain_weights():
                leading_part = self.of_factor(Role.LEADING, table, order, self.panel_of(step))
            return leading_part, constant(0.0)
        if table in self.makers:
            self.normalise(table)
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

    def _is_lossy(self, least: Value) -> Value:
        return self.code.fcmp_unordered("<=", self.scalar(least), FLOAT(_SOUND))

    def _bands(self, step: Step) -> Value | None:
        """Those of the matrix, if the step multiplies a vector by a factor of two variables."""
        (factor, other), scopes, order = (
            sorted(self.operands(step)),
            self.program.scopes,
            self.order(step),
        )
        is_matrix = factor < len(self.template.factors) and len(scopes[factor]) == len(order) == 2
        if not (is_matrix and scopes[other] == self.program.reduced(step) == order[:1]):
            return None
        return self.array(self.slot(Role.BANDS, factor, strides(tuple(order), self.sizes)), INTEGER)

    def _is_hopeless(self, bands: Value | None, vector: View) -> Value:
        """Whether a column's only term is faint, as for the first state of a left-to-right HMM
        that is long past it. Most sums are then lossy, so none is tried on plain weights."""
        code = self.code
        if bands is None:
            return ir.IntType(1)(0)
        row = self.item(bands, INTEGER(0))
        exists = code.icmp_signed(">=", row, INTEGER(0))
        weight = self.item(vector.pointer, code.select(exists, row, INTEGER(0)))
        return code.and_(exists, code.fcmp_ordered("==", weight, FLOAT(0.0)))

    def _mend(self, step: Step, out: View, sums: View, bands: Value) -> None:
        """Redo only the lossy vectors, each over the rows of the matrix in which it has weight."""
        order = self.order(step)
        views = [sums, out, *(self.view(table, order, LANES) for table in self.operands(step))]
        (rows,), (columns,) = (self.axes([variable], views) for variable in order)
        origin, across = self.panels(views, columns, LANES)
        for vector in self.loop(-(-columns.extent // LANES)):
            at = self.shifted(origin, vector, across)[0].cursors
            least = self.collapse([self.load(at[0], LANES)], self._smaller)
            with self.code.if_then(self._is_lossy(least)):
                band = self.further(bands, self.code.add(vector, vector))
                first, stop = (self.item(band, INTEGER(end)) for end in (1, 2))
                self.store(at[1], self._band_sum(rows, at, first, stop))

    def _band_sum(self, rows: Axis, at: list[Cursor], first: Value, stop: Value) -> Value:
        """Over some bundles of rows, and over the odd rows after the last whole bundle."""
        whole = rows.extent - rows.extent % BUNDLE
        bundles = Axis(whole // BUNDLE, tuple(BUNDLE * stride for stride in rows.strides))

        def visit(term: Term, start: float, combine: Combine) -> list[Value]:
            def terms(origin: list[Piece], numbers: range) -> list[Value]:
                each = (self.shifted(origin, row, rows)[0] for row in numbers)
                return [term(0, self.product(own[2:], LANES)) for own, _ in each]

            origin = [Piece(at, LANES)]
            odd = reduce(combine, terms(origin, range(whole, rows.extent)), constant(start, LANES))
            each = (self.shifted(origin, bundle, bundles) for bundle in self.loop(stop, first))
            turns = ([reduce(combine, terms(own, range(BUNDLE)))] for own in each)
            return self.accumulate(turns, [odd], combine)

        return self.summed(visit)[0]
