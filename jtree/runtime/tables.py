"""Running any program with three table operations: load, contract and read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from jtree.contract.running import Result
from jtree.contract.semiring import Semiring
from jtree.domain.cases import Cases
from jtree.floats import tie_margin
from jtree.models import Factor
from jtree.program import Op, Output, Program, Step
from jtree.runtime import choosing

T = TypeVar("T")

BATCH_ENTRIES = 2**22
"""Rows and draws are taken in blocks that need about this many entries."""


class Axes(NamedTuple):
    """The variables along the axes of a step's tables. Each table has the row axis before them.

    The row axis has extent one in a table that is the same for all rows.
    """

    left: tuple[int, ...]
    right: tuple[int, ...]
    out: tuple[int, ...]
    maximise: bool = False
    """Keep the largest weight, whatever the semiring's addition is."""

    @property
    def union(self) -> tuple[int, ...]:
        """All the variables: those of `out`, then those to reduce."""
        return tuple(dict.fromkeys(self.out + self.left + self.right))

    @property
    def reduced(self) -> tuple[int, ...]:
        """The axes to reduce in the product of the aligned operands."""
        return tuple(range(1 + len(self.out), 1 + len(self.union)))

    def align(self, left: Any, right: Any) -> tuple[Any, Any]:
        """Views of two numpy-like operands that broadcast together over the rows and `union`."""
        union = self.union
        return _aligned(left, self.left, union), _aligned(right, self.right, union)


def _aligned(table: Any, scope: tuple[int, ...], target: tuple[int, ...]) -> Any:
    order = [0, *(1 + scope.index(variable) for variable in target if variable in scope)]
    spread = [slice(None) if variable in scope else None for variable in target]
    return table.transpose(order)[(slice(None), *spread)]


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
    scope: tuple[int, ...]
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
            self.load(factor.log_values().reshape((1, *program.shape(scope))), scope)
            for factor, scope in zip(factors, program.scopes, strict=False)
        ]
        self.margin = tie_margin(f.log_values() for f in factors) if program.choices else 0.0
        self.one = self.load(np.zeros(1), ())
        self._block = max(1, int(batch_bytes // max(1, backend.peak_bytes(program, factors))))

    def load(self, log_weights: Any, scope: tuple[int, ...]) -> _Table:
        """A table whose largest weight in each row is moved into its scale."""
        log_scale = 0.0
        if self.semiring.to_log and isinstance(log_weights, np.ndarray):
            log_scale = _finite(log_weights.reshape(len(log_weights), -1).max(axis=1))
            log_weights = log_weights - log_scale.reshape(-1, *[1] * len(scope))
        return _Table(self.backend.load(log_weights, self.semiring), scope, log_scale)

    def run(self, cases: Cases) -> Result:
        return Result.stacked([_Run(self, block).result() for block in cases.blocks(self._block)])


def _finite(log_weights: np.ndarray) -> Any:
    return np.where(log_weights > -np.inf, log_weights, 0.0)


class _Run:
    """One pass over the steps. A variable that every row observes alike is sliced out."""

    def __init__(self, runner: TableRunner, cases: Cases) -> None:
        self.runner, self.cases = runner, cases
        self.backend, self.program, self.semiring = runner.backend, runner.program, runner.semiring
        self.rows = len(cases.states)
        first = cases.states[0]
        alike = np.flatnonzero((first >= 0) & (cases.states == first).all(axis=0))
        self.sliced = dict(zip(alike.tolist(), first[alike].tolist(), strict=True))
        sources = [*runner.constants, *self._inputs(), runner.one]
        self.tables = {number: self._slice(table) for number, table in enumerate(sources)}

    def _inputs(self) -> list[_Table]:
        program, cases = self.program, self.cases
        tables, start = [], 0
        for number in program.inputs:
            scope = program.scopes[number]
            shape = program.shape(scope)
            if cases.log_weights is None:
                weights = np.zeros((1, *shape))
            else:
                weights = cases.log_weights[:, start : start + prod(shape)].reshape(-1, *shape)
            start += prod(shape)
            if number in program.likelihoods and scope and scope[0] not in self.sliced:
                weights = self._observe(weights, scope)
            tables.append(self.runner.load(weights, scope))
        return tables

    def _observe(self, log_weights: np.ndarray, scope: tuple[int, ...]) -> np.ndarray:
        """Give no weight to the entries that contradict a row's findings."""
        for variable in scope:
            states = self.cases.states[:, variable, None]
            if states.max() >= 0:
                agrees = (states < 0) | (states == np.arange(self.program.sizes[variable]))
                log_weights = np.where(_aligned(agrees, (variable,), scope), log_weights, -np.inf)
        return log_weights

    def _free(self, scope: tuple[int, ...]) -> tuple[int, ...]:
        return tuple([variable for variable in scope if variable not in self.sliced])

    def _slice(self, table: _Table) -> _Table:
        if self.sliced.keys().isdisjoint(table.scope):
            return table
        index = (slice(None), *(self.sliced.get(v, slice(None)) for v in table.scope))
        return _Table(
            self.backend.take(table.data, index), self._free(table.scope), table.log_scale
        )

    def result(self) -> Result:
        program, cases = self.program, self.cases
        states = gaps = None
        if cases.draws is not None:
            states = np.repeat(cases.states.clip(0)[:, None], len(cases.draws), axis=1)
            gaps = np.full((self.rows, *cases.draws.shape), np.inf)
        choice = 0
        for index, step in enumerate(program.steps):
            if step.is_choice:
                assert cases.draws is not None and states is not None and gaps is not None  # noqa: PT018
                gaps[:, :, choice] = self._choose(step, cases.draws[:, choice], states)
                choice += 1
            else:
                self.tables[step.out] = self._step(step)
            for operand in {step.left, step.right}:
                if program.last_use[operand] == index:
                    del self.tables[operand]
        wanted = range(len(program.outputs)) if cases.wanted is None else cases.wanted
        values = [np.empty((self.rows, 0)), *(self._output(program.outputs[o]) for o in wanted)]
        total = self.tables[program.total]
        totals = self.backend.read(total.data, self.semiring)
        if self.semiring.to_log:
            totals = totals + total.log_scale
        return Result(np.broadcast_to(totals, self.rows).copy(), np.hstack(values), states, gaps)

    def _contract(self, left: _Table, right: _Table, out: tuple[int, ...], op: Op) -> _Table:
        axes = Axes(left.scope, right.scope, out, op is Op.MAX)
        data = self.backend.contract(left.data, right.data, axes, self.semiring)
        return _Table(data, out, left.log_scale + right.log_scale)

    def _step(self, step: Step) -> _Table:
        scope = self._free(self.program.scopes[step.out])
        table = self._contract(self.tables[step.left], self.tables[step.right], scope, step.op)
        if not (step.rescale and self.semiring.to_log):
            return table
        total = self._contract(table, self.runner.one, (), Op.ADD)
        shift = _finite(self.backend.read(total.data, self.semiring))
        inverse = _Table(self.backend.load(-shift, self.semiring), (), shift)
        return self._contract(table, inverse, scope, Op.ADD)

    def _output(self, output: Output) -> np.ndarray:
        table = self.tables[output.table]
        weights = _aligned(self.backend.read(table.data, self.semiring), table.scope, output.scope)
        weights = np.broadcast_to(weights, (self.rows, *self.program.shape(output.scope)))
        weights = self._observe(weights, output.scope).reshape(self.rows, -1)
        if not self.program.normalise:
            return weights + np.reshape(table.log_scale, (-1, 1))
        with np.errstate(under="ignore", invalid="ignore"):
            weights = np.exp(weights - weights.max(axis=1, keepdims=True))
            return weights / weights.sum(axis=1, keepdims=True)

    def _choose(self, step: Step, numbers: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Write the step's variables into `states` (rows, draws, variables); return the gaps."""
        chosen = self._free(self.program.reduced(step))
        shape = self.program.shape(chosen)
        gaps = np.full(states.shape[:2], np.inf)
        block = max(1, BATCH_ENTRIES // prod(shape))
        for start in range(0, gaps.size if chosen else 0, block):
            row, draw = np.divmod(np.arange(start, min(start + block, gaps.size)), len(numbers))
            given = {v: states[row, draw, v] for v in self.program.scopes[step.out]}
            options = sum(self._options(t, row, given, chosen) for t in (step.left, step.right))
            options = np.broadcast_to(options, (len(row), *shape)).reshape(len(row), -1)
            if step.op is Op.DRAW:
                option = choosing.draw(options, numbers[draw])
            else:
                option, gaps[row, draw] = choosing.ranked(
                    options, numbers[draw], self.runner.margin
                )
            for variable, state in zip(chosen, np.unravel_index(option, shape), strict=True):
                states[row, draw, variable] = state
        return gaps

    def _options(
        self, number: int, row: np.ndarray, given: dict[int, np.ndarray], chosen: tuple[int, ...]
    ) -> np.ndarray:
        """The log weights of a table at the given states: (lines, *chosen), for broadcasting."""
        table = self.tables[number]
        rest = tuple([variable for variable in table.scope if variable not in given])
        # The row index comes first, so numpy's rule puts the axis of the lines first.
        index = (row % table.data.shape[0], *(given.get(v, slice(None)) for v in table.scope))
        taken = self.backend.read(self.backend.take(table.data, index), self.semiring)
        return _aligned(taken, rest, chosen)
