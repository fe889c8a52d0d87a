"""Running any program with three table operations: load, contract and read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from math import inf, prod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from jtree.arrays import finite
from jtree.contract.running import Result
from jtree.contract.semiring import Semiring
from jtree.domain.cases import Cases
from jtree.factors import Factor
from jtree.floats import tie_margin
from jtree.program import Op, Output, Program, Step
from jtree.program.steps import Scope
from jtree.runtime.runners.choosing import best, draw, ranked

T = TypeVar("T")

BATCH_ENTRIES, CACHED_OPTIONS = 2**22, 2**16
"""Rows and draws are taken in blocks of about so many entries; on a CPU, draws in smaller ones."""


class Axes(NamedTuple):
    """The variables along the axes of a step's tables. Each table has the row axis before them.

    The row axis has extent one in a table that is the same for all rows.
    """

    left: Scope
    right: Scope
    out: Scope
    maximise: bool = False
    """Keep the largest weight, whatever the semiring's addition is."""

    @property
    def union(self) -> Scope:
        """All the variables: those of `out`, then those to reduce."""
        return tuple(dict.fromkeys(self.out + self.left + self.right))

    @property
    def reduced(self) -> tuple[int, ...]:
        """The axes to reduce in the product of the aligned operands."""
        return tuple(range(1 + len(self.out), 1 + len(self.union)))

    def align(self, left: Any, right: Any) -> tuple[Any, Any]:
        """Views of two arrays or tensors that broadcast together over the rows and `union`."""
        union = self.union
        return _aligned(left, self.left, union), _aligned(right, self.right, union)


def _aligned(table: Any, scope: Scope, target: Scope) -> Any:
    if scope == target:
        return table
    order = [0, *(1 + scope.index(variable) for variable in target if variable in scope)]
    spread = [slice(None) if variable in scope else None for variable in target]
    permute = table.permute if hasattr(table, "permute") else table.transpose
    return permute(order)[(slice(None), *spread)]


class TableOperations(ABC, Generic[T]):
    """What a `TableRunner` needs. A table of type T has a `shape`, whose first axis is the rows."""

    @abstractmethod
    def load(self, log_weights: np.ndarray, semiring: Semiring) -> T:
        """A table from log weights."""

    @abstractmethod
    def contract(self, left: T, right: T, axes: Axes, semiring: Semiring) -> T:
        """Multiply two tables, and reduce to `axes.out`."""

    @abstractmethod
    def read(self, table: T, semiring: Semiring) -> np.ndarray:
        """A table as log weights; or as the semiring's values, if it has no `to_log`."""

    def take(self, table: T, index: tuple[Any, ...]) -> T:
        """`table[index]`, for an index of slices, integers and numpy integer arrays."""
        return table[index]  # type: ignore[index]

    def peak_bytes(self, program: Program, factors: Sequence[Factor]) -> int:
        """Allows for a step's whole product, and two temporaries of that size."""
        return 8 * (program.peak_entries + 3 * max(program.products, default=0))


class _Table(NamedTuple):
    """A backend's table. Its true log weights are `log_scale`, one number a row, higher."""

    data: Any
    scope: Scope
    log_scale: Any


class TableRunner:
    """Runs a program step by step on some `TableOperations`, in exactly the semiring given."""

    def __init__(
        self,
        backend: TableOperations[Any],
        program: Program,
        semiring: Semiring,
        factors: Sequence[Factor],
        batch_bytes: float = 8 * BATCH_ENTRIES,
    ) -> None:
        """Rows are run together in blocks that take about `batch_bytes`."""
        self.backend, self.program, self.semiring = backend, program, semiring
        self.constants = [
            self._constant(factor.log_values().reshape((1, *program.shape(scope))), scope)
            for factor, scope in zip(factors, program.scopes, strict=False)
        ]
        self.margin = tie_margin(f.log_values() for f in factors) if program.choices else 0.0
        shapes = {(), *(program.shape(program.scopes[table]) for table in program.inputs)}
        self.ones = {shape: backend.load(np.zeros((1, *shape)), semiring) for shape in shapes}
        self._block = max(1, int(batch_bytes // max(1, backend.peak_bytes(program, factors))))

    def _constant(self, log_weights: Any, scope: Scope) -> _Table:
        peak = 0.0
        if self.semiring.to_log and isinstance(log_weights, np.ndarray):
            peak = float(finite(log_weights.max()))
            log_weights = log_weights - peak
        return _Table(self.backend.load(log_weights, self.semiring), scope, peak)

    def run(self, cases: Cases) -> Result:
        return Result.stacked([self.run_block(block) for block in cases.blocks(self._block)])

    def run_block(self, cases: Cases, xp: Any = np, device: Any = "cpu") -> Result:
        """Run all the rows at once, on arrays of the library `xp`: numpy, or one like torch.

        Each array of `cases` goes to `device` once, and nothing comes back. So `load`, `take` and
        `read` deal in arrays on the device, and the result holds such arrays too.
        """
        return _Run(self, cases, xp, device).result()


class _Run:
    """One pass over the steps. A variable that every row observes alike loses its axis."""

    def __init__(self, runner: TableRunner, cases: Cases, xp: Any, device: Any) -> None:
        self.runner, self.cases, self.xp, self.device = runner, cases, xp, device
        self.backend, self.program, self.semiring = runner.backend, runner.program, runner.semiring
        self.rows, self.states = len(cases.states), xp.asarray(cases.states, device=device)
        least, most = cases.states.min(axis=0).tolist(), cases.states.max(axis=0).tolist()
        self.observed = {variable for variable, state in enumerate(most) if state >= 0}
        self.alike = {v: most[v] for v in self.observed if least[v] == most[v]}
        self.one = _Table(runner.ones[()], (), 0.0)
        sources = [*runner.constants, *self._inputs(), self.one]
        self.tables = {number: self._slice(table) for number, table in enumerate(sources)}

    def _full(self, shape: tuple[int, ...], value: float) -> Any:
        return self.xp.full(shape, value, dtype=self.xp.float64, device=self.device)

    def _inputs(self) -> Iterator[_Table]:
        program, given, stop = self.program, self.cases.log_weights, 0
        if given is not None:
            given = self.xp.asarray(given, device=self.device)
        masked = {program.likelihoods[v] for v in self.observed.difference(self.alike)}
        for number in program.inputs:
            scope = program.scopes[number]
            shape = program.shape(scope)
            start, stop = stop, stop + prod(shape)
            if given is None and number not in masked:
                yield _Table(self.runner.ones[shape], scope, 0.0)
                continue
            weights = self._full((1, stop - start), 0.0) if given is None else given[:, start:stop]
            weights = weights.reshape(len(weights), *shape)
            yield self._load(self._observe(weights, scope) if number in masked else weights, scope)

    def _load(self, log_weights: Any, scope: Scope) -> _Table:
        """A table whose largest weight in each row is moved into its scale."""
        peak: Any = 0.0
        if self.semiring.to_log:
            peak = finite(self.xp.amax(log_weights.reshape(len(log_weights), -1), 1), self.xp)
            log_weights = log_weights - peak.reshape(-1, *[1] * len(scope))
        return _Table(self.backend.load(log_weights, self.semiring), scope, peak)

    def _observe(self, log_weights: Any, scope: Scope) -> Any:
        """Give no weight to the entries that contradict a row's findings."""
        for variable in self.observed.intersection(scope):
            states = self.states[:, variable, None]
            every = self.xp.arange(self.program.sizes[variable], device=self.device)
            agrees = _aligned((states < 0) | (states == every), (variable,), scope)
            log_weights = self.xp.where(agrees, log_weights, -inf)
        return log_weights

    def _free(self, scope: Scope) -> Scope:
        return tuple([variable for variable in scope if variable not in self.alike])

    def _slice(self, table: _Table) -> _Table:
        if self.alike.keys().isdisjoint(table.scope):
            return table
        index = (slice(None), *(self.alike.get(v, slice(None)) for v in table.scope))
        return _Table(
            self.backend.take(table.data, index), self._free(table.scope), table.log_scale
        )

    def result(self) -> Result:
        program, cases, xp = self.program, self.cases, self.xp
        draws = states = gaps = None
        if cases.draws is not None:
            draws = xp.asarray(cases.draws, device=self.device)
            states = xp.tile(self.states.clip(0)[:, None], (1, len(draws), 1))
            gaps = self._full((self.rows, *draws.shape), inf)
            line = xp.arange(self.rows * len(draws), device=self.device)
            self.lines = line // len(draws), line % len(draws)
            """The row and the draw of each assignment to be made."""
            self.has_ranks = np.count_nonzero(cases.draws, 0)
        choices = count()
        for index, step in enumerate(program.steps):
            if step.is_choice:
                self._choose(step, next(choices), draws, states, gaps)
            else:
                self.tables[step.out] = self._step(step)
            for operand in {step.left, step.right}:
                if program.last_use[operand] == index:
                    del self.tables[operand]
        wanted = range(len(program.outputs)) if cases.wanted is None else cases.wanted
        values = [self._output(program.outputs[output]) for output in wanted]
        total = self.tables[program.total]
        totals = self.backend.read(total.data, self.semiring)
        if self.semiring.to_log:
            totals = totals + total.log_scale
        totals = xp.asarray(xp.broadcast_to(totals, (self.rows,)), copy=True)
        return Result(totals, xp.hstack([self._full((self.rows, 0), 0.0), *values]), states, gaps)

    def _contract(self, left: _Table, right: _Table, out: Scope, op: Op) -> _Table:
        axes = Axes(left.scope, right.scope, out, op is Op.MAX)
        data = self.backend.contract(left.data, right.data, axes, self.semiring)
        return _Table(data, out, left.log_scale + right.log_scale)

    def _step(self, step: Step) -> _Table:
        scope = self._free(self.program.scopes[step.out])
        table = self._contract(self.tables[step.left], self.tables[step.right], scope, step.op)
        if not (step.rescale and self.semiring.to_log):
            return table
        total = self._contract(table, self.one, (), Op.ADD)
        shift = finite(self.backend.read(total.data, self.semiring), self.xp)
        inverse = _Table(self.backend.load(-shift, self.semiring), (), shift)
        return self._contract(table, inverse, scope, Op.ADD)

    def _output(self, output: Output) -> Any:
        table, xp = self.tables[output.table], self.xp
        weights = _aligned(self.backend.read(table.data, self.semiring), table.scope, output.scope)
        weights = xp.broadcast_to(weights, (self.rows, *self.program.shape(output.scope)))
        weights = self._observe(weights, output.scope).reshape(self.rows, -1).T
        if not self.program.normalise:
            return (weights + table.log_scale).T
        with np.errstate(under="ignore", invalid="ignore"):
            weights = xp.exp(weights - xp.amax(weights, 0))
            return (weights / weights.sum(0)).T

    def _choose(self, step: Step, choice: int, draws: Any, states: Any, gaps: Any) -> None:
        """Write the step's variables into `states` (rows, draws, variables), and its gaps."""
        xp, lines = self.xp, self.rows * len(draws)
        chosen = self._free(self.program.reduced(step))
        shape = self.program.shape(chosen)
        entries = CACHED_OPTIONS if str(self.device) == "cpu" else BATCH_ENTRIES
        block = max(1, entries // prod(shape))
        for start in range(0, lines if chosen else 0, block):
            row, line = (numbers[start : start + block] for numbers in self.lines)
            numbers = draws[line, choice]
            own = states.reshape(lines, -1)[start : start + block]
            given = {variable: own[:, variable] for variable in self.program.scopes[step.out]}
            left, right = (self._options(t, row, given, chosen) for t in (step.left, step.right))
            options = xp.broadcast_to(left + right, (len(row), *shape)).reshape(len(row), -1)
            if step.op is Op.DRAW:
                option = draw(options, numbers, xp)
            else:
                rule = partial(ranked, ranks=numbers) if self.has_ranks[choice] else best
                option, gap = rule(options, margin=self.runner.margin, xp=xp)
                gaps.reshape(lines, -1)[start : start + block, choice] = gap
            for variable, size in zip(chosen[:0:-1], shape[:0:-1], strict=True):
                own[:, variable], option = option % size, option // size
            own[:, chosen[0]] = option

    def _options(self, number: int, row: Any, given: dict[int, Any], chosen: Scope) -> Any:
        """The log weights of a table at the given states: (lines, *chosen), for broadcasting."""
        table = self.tables[number]
        rest = tuple([variable for variable in table.scope if variable not in given])
        # The row index comes first, so numpy's rule puts the axis of the lines first.
        index = (row % table.data.shape[0], *(given.get(v, slice(None)) for v in table.scope))
        taken = self.backend.read(self.backend.take(table.data, index), self.semiring)
        return _aligned(taken, rest, chosen)
