"""Running cases on plain weights, and again on wide ones where the range is left."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jtree import Factor
from jtree.floats import flushing, standard_arithmetic
from jtree.plugin import Cases, Program, Resources, Result, Semiring
from jtree_plugins.native.algebra import LOG_MAX, PLAIN, WIDE_SUM
from jtree_plugins.native.code import NO_GAPS, NO_ROWS, NO_STATES, Batch, encode
from jtree_plugins.native.compiling import direct
from jtree_plugins.native.constants import convert
from jtree_plugins.native.copying import shallow_copy
from jtree_plugins.native.engines import Engines
from jtree_plugins.native.overrides import Overrides
from jtree_plugins.native.processor import range_flags
from jtree_plugins.native.retrying import Backoff
from jtree_plugins.native.weights import widen

_new = tuple.__new__
"""Makes a named tuple in a third of the time, which a query of microseconds notices."""

_NOTHING = np.empty(0)


class NativeRunner:
    """A program with its factors. Maxima run on logarithms, which have no limit of range."""

    def __init__(
        self,
        program: Program,
        semiring: Semiring,
        factors: Sequence[Factor],
        resources: Resources,
        overrides: Overrides,
    ) -> None:
        self._program, self._resources = program, resources
        self._code, self._overrides = encode(program), overrides
        bounds = self._code.starts[self._code.first_output :]
        self._widths = (bounds[1:] - bounds[:-1]).tolist()
        self._outputs, self._width = np.arange(len(self._widths)), sum(self._widths)
        self._variables, starts = len(program.sizes), self._code.starts
        self._input_entries = int(starts[program.one] - starts[program.inputs.start])
        self._algebra = PLAIN if overrides.plain and range_flags() else WIDE_SUM
        self._algebra = LOG_MAX if semiring.reduction == "max" else self._algebra
        self._backoff = Backoff()
        direct(widen, _NOTHING, _NOTHING)  # A run may need it, and must find it compiled.
        self._engines: dict[int, Engines] = {}
        """By algebra, the latest that this runner or any of its copies has made."""
        self._bind(factors)

    def with_factors(self, factors: Sequence[Factor]) -> NativeRunner:
        """A runner for other numbers, which shares this one's circuit, layout and memory."""
        if flushing():
            return standard_arithmetic()(self.with_factors)(factors)
        twin = shallow_copy(self)
        twin._bind(factors)
        return twin

    def _bind(self, factors: Sequence[Factor]) -> None:
        self._factors = factors
        self._first = self._engines_for(self._algebra) or self._wide()
        self._run_row = self._first.row_runner

    def _wide(self) -> Engines:
        engines = self._engines_for(WIDE_SUM)
        assert engines is not None
        return engines

    def _engines_for(self, algebra: int) -> Engines | None:
        """None if a factor is beyond the algebra's range."""
        known = self._engines.get(algebra)
        if known and known.constants.factors is self._factors:
            return known
        constants = convert(self._code, self._factors, algebra, known.constants if known else None)
        if constants is None:
            return None
        given = self._program, constants, self._resources, self._overrides
        engines = known.with_constants(constants) if known else Engines(*given)
        self._engines[algebra] = engines
        return engines

    def run(self, cases: Cases) -> Result:
        if flushing():
            return standard_arithmetic()(self.run)(cases)
        batch, result = self._batch(cases)
        backoff = self._backoff
        if backoff.losses and backoff.skips_plain():
            self._run_wide(batch)
            return result
        if len(result.totals) == 1:
            self._run_row(batch)
            total = result.totals.item()
        else:
            self._first.run(batch)
            total = result.totals.min(initial=0)
        if total != total or backoff.losses:
            self._run_again(batch)
        return result

    def bind_case(self, case: Cases) -> tuple[Callable[[], object], Result] | None:
        """See `Runner`. Only a small circuit is quick enough to gain by it."""
        batch, result = self._batch(case)
        call = self._first.bound(batch)
        return call and (call, result)

    def _batch(self, cases: Cases) -> tuple[Batch, Result]:
        """The cases in the form that kernels take, and the result that they will fill."""
        states, weights = np.ascontiguousarray(cases.states, np.int32), NO_ROWS
        rows, variables = states.shape
        wanted, width = self._outputs, self._width
        if cases.wanted is not None:
            wanted = np.ascontiguousarray(cases.wanted, np.int64)
            width = 0
            for output in wanted.tolist():
                width += self._widths[output]
        if cases.log_weights is not None:
            weights = _shaped(cases.log_weights, rows, self._input_entries)
        if variables != self._variables:
            raise ValueError(f"states need {self._variables} columns, not {variables}")
        totals, values = np.empty(rows), np.empty((rows, width))
        result = Result(totals, values)
        draws, chosen, gaps = NO_ROWS, NO_STATES, NO_GAPS
        if cases.draws is not None:
            draws = _shaped(cases.draws, len(cases.draws), self._program.choices)
            result.states = chosen = np.zeros((rows, len(draws), variables), np.int32)
            result.gaps = gaps = np.empty((rows, *draws.shape))
        return _new(Batch, (states, weights, wanted, draws, totals, values, chosen, gaps)), result

    def _run_again(self, batch: Batch) -> None:
        """Answer the rows that left the range, whose totals are NaN."""
        lost = np.flatnonzero(np.isnan(batch.totals))
        self._backoff.record(2 * len(lost) > len(batch.totals))
        if len(lost) == len(batch.totals):
            self._run_wide(batch)
        elif len(lost):
            self._run_wide(again := batch.rows(lost))
            for name in ("totals", "values", "chosen", "gaps"):
                if len(answers := getattr(again, name)):
                    getattr(batch, name)[lost] = answers

    def _run_wide(self, batch: Batch) -> None:
        self._first.release()
        wide = self._wide()
        wide.run(batch)
        wide.release()


def _shaped(array: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Kernels check no bounds, so they get exactly the array that they expect."""
    if array.shape != (rows, columns):
        raise ValueError(f"expected an array of shape {rows, columns}, not {array.shape}")
    return np.ascontiguousarray(array, np.float64)
