"""Running a schedule: fill in the inputs, launch each level, and gather the answers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf, log, nan
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from jtree import Factor
from jtree.plugin import Cases, Program, Result, Semiring, tie_margin
from jtree_torch.fused import kernels
from jtree_torch.fused.records import Records
from jtree_torch.fused.scheduling import Schedule
from jtree_torch.segments import Segments, on_device

TILE, WARPS, REGISTERS = 256, 4, 48
"""The entries that a block of threads writes at a time, its warps, and each thread's registers.
Left to choose the registers, the assembler makes each load wait for the one before."""

TASK_TERMS = {1: 16, 16: 96}
"""The terms that a task adds up in each place of its tile, from so many rows on. Starting a task
takes as long as several terms, but few rows need small tasks to fill the device."""


class _Sources(NamedTuple):
    """Tables end to end in either form, each with a peak of one."""

    values: Tensor
    log_scales: Tensor
    lost: Tensor
    """(rows,): whether a weight is too small for the plain form."""

    @classmethod
    def of(cls, log_weights: Tensor, tables: Segments, logs: bool) -> _Sources:
        shifted, log_scales = tables.shifted(log_weights)
        if logs:
            return cls(shifted, log_scales, shifted.new_zeros(len(shifted), dtype=torch.bool))
        lost = (shifted < log(kernels.SMALLEST.value)) & (shifted > -inf)
        return cls(shifted.exp_(), log_scales, lost.any(1))


class _Tasks(NamedTuple):
    array: Tensor
    bounds: list[int]
    """The first task of each level, and the end of the last."""


class FusedEngine:
    """Runs blocks of rows without ever waiting for the device."""

    def __init__(
        self,
        program: Program,
        semiring: Semiring,
        factors: Sequence[Factor],
        device: torch.device,
        spare_bytes: float,
    ) -> None:
        self._program, self._device = program, device
        slack = max(program.entries) + spare_bytes / 16
        self._schedule = schedule = Schedule(program, semiring.reduction == "max", slack)
        self._records = Records(schedule, device)
        entries = schedule.entries
        self._factors = Segments(entries[: program.inputs.start], device)
        self._inputs = Segments([entries[table] for table in program.inputs], device)
        self._outputs = Segments([entries[table] for table in schedule.outputs], device)
        self._output_tables = on_device(np.array(schedule.outputs), device)
        self._sums = on_device(np.array([schedule.starts[t] for t in schedule.sums], int), device)
        logs = np.concatenate([[], *(factor.log_values().ravel() for factor in factors)])
        self._log_factors = on_device(logs[None], device)
        self._margin = tie_margin([logs])
        self._constants: dict[bool, _Sources] = {}
        self._tasks: dict[int, _Tasks] = {}
        self._choices = np.cumsum(
            [0, *(sum(step.is_choice for step in level) for level in schedule.levels)]
        ).tolist()
        self.row_bytes = 8 * (schedule.row_entries + 3 * len(entries)) + self._records.row_bytes

    def run(self, cases: Cases, logs: bool) -> Result:
        """On plain weights, a row that leaves their range gets a total of NaN."""
        schedule, rows, one = self._schedule, len(cases.states), self._program.one
        observed = on_device(cases.states, self._device)
        if logs not in self._constants:
            self._constants[logs] = _Sources.of(self._log_factors, self._factors, logs)
        constants = self._constants[logs]
        first_row = -(-self._factors.entries // 16) * 16
        memory = self._log_factors.new_empty(first_row + rows * schedule.row_entries)
        memory[: self._factors.entries] = constants.values[0]
        own = memory[first_row:].view(rows, -1)
        nothing, unit = (-inf, 0.0) if logs else (0.0, 1.0)
        own[:, : self._inputs.entries + 1] = unit
        outputs = own[:, self._inputs.entries + 1 :][:, : self._outputs.entries].fill_(nothing)
        peaks = memory.new_full((rows, len(schedule.scopes)), nothing)
        peaks[:, : one + 1] = unit
        log_scales = torch.zeros_like(peaks)
        log_scales[:, : self._program.inputs.start] = constants.log_scales
        lost = constants.lost.double().repeat(rows)
        if cases.log_weights is not None:
            inputs = _Sources.of(on_device(cases.log_weights, self._device), self._inputs, logs)
            own[:, : self._inputs.entries] = inputs.values
            log_scales[:, self._program.inputs.start : one] = inputs.log_scales
            lost += inputs.lost

        tables = (
            memory,
            self._records.addresses(observed, first_row),
            self._records.filled(observed),
        )
        states, gaps = self._launch(tables, (peaks, log_scales, lost), cases.draws, logs)

        log_scales = log_scales[:, self._output_tables]
        totals = (outputs[:, 0] if logs else outputs[:, 0].log()) + log_scales[:, 0]
        columns = self._columns(cases.wanted)
        values, owners = outputs[:, columns], self._outputs.owners[columns]
        if self._program.normalise:
            sums = own[:, self._sums[owners - 1]]
            values = (values - sums).exp_() if logs else values / sums
        else:
            values = (values if logs else values.log()) + log_scales[:, owners]
        if states is not None:
            states += observed.clamp(min=0)[:, None]
        tensors: Any = totals.masked_fill_(lost > 0, nan), values, states, gaps
        return Result(*tensors)

    def _columns(self, wanted: np.ndarray | None) -> Tensor | slice:
        """The entries of the wanted outputs, among those of the total and all outputs."""
        if wanted is None or np.array_equal(wanted, range(len(self._program.outputs))):
            return slice(1, None)
        return on_device(self._outputs.positions(wanted + 1), self._device)

    def _launch(
        self,
        tables: tuple[Tensor, ...],
        ranges: tuple[Tensor, ...],
        draws: np.ndarray | None,
        logs: bool,
    ) -> tuple[Tensor | None, Tensor | None]:
        """Run every level, and return the states chosen and their gaps."""
        program, (memory, addresses, records) = self._program, tables
        rows, counts = len(records), (addresses.shape[1], records.shape[1])
        task_terms = TASK_TERMS[max(least for least in TASK_TERMS if least <= rows)]
        if task_terms not in self._tasks:
            self._tasks[task_terms] = self._list_tasks(task_terms)
        tasks, bounds = self._tasks[task_terms]
        states = gaps = None
        if draws is not None:
            numbers = on_device(draws, self._device)
            states = records.new_zeros((rows, len(draws), len(program.sizes)))
            gaps = memory.new_full((rows, *draws.shape), inf)
        for level in range(len(bounds) - 1):
            if count := bounds[level + 1] - bounds[level]:
                kernels.contract[count, rows](
                    *tables, *ranges, tasks, *counts, bounds[level], program.one,
                    logs, TILE, num_warps=WARPS, maxnreg=REGISTERS,
                )  # fmt: skip
            first, stop = self._choices[level : level + 2]
            if first < stop and draws is not None and len(draws):
                kernels.choose[(rows * len(draws),)](
                    *tables, self._choice_positions, numbers, states, gaps, *counts, first, stop,
                    len(draws), len(program.sizes), draws.shape[1], self._margin, logs, num_warps=1,
                )  # fmt: skip
        return states, gaps

    def _list_tasks(self, task_terms: int) -> _Tasks:
        """Enough tasks for a row with no findings; in other rows, some find nothing to do.

        The longest sums start first, so that a level does not wait for them at its end.
        """
        schedule, size = self._schedule, self._program.size
        terms = {step: size(schedule.reduced(*step[:3])) for step in schedule.steps}
        levels = [
            sorted((step for step in level if not step.is_choice), key=lambda step: -terms[step])
            for level in schedule.levels
        ]
        steps = [step for level in levels for step in level]
        spans = np.array([TILE * max(1, task_terms // (terms[step] + 1)) for step in steps])
        counts = -(-np.array([size(schedule.scopes[step.out]) for step in steps]) // spans)
        firsts, spans = np.cumsum([0, *counts]), spans.repeat(counts)
        positions = np.repeat([self._records.positions[step] for step in steps], counts)
        starts = spans * (np.arange(firsts[-1]) - firsts[:-1].repeat(counts))
        array = np.stack([positions, starts, starts + spans], axis=1, dtype=np.int32)
        bounds = firsts[np.cumsum([0, *map(len, levels)])].tolist()
        return _Tasks(on_device(array, self._device), bounds)

    @cached_property
    def _choice_positions(self) -> Tensor:
        positions = [self._records.positions[s] for s in self._schedule.steps if s.is_choice]
        return on_device(np.array(positions, np.int32), self._device)
