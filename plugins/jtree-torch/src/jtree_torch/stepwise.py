"""The engine for any device: jtree's own step loop, on torch operations.

A GPU raises no floating-point flags, and the host must not wait for it. So each table of plain
weights carries bounds on its non-zero entries, which the host updates as it goes. Where a product
could leave float64's range, its operands are rescaled and *claimed* to lie within narrower bounds.
The device checks the claim, and spoils the scale of any row that breaks it with a NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf, log, nan, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jtree import Factor
from jtree.plugin import Axes, Cases, Program, Result, Semiring, TableBackend, TableRunner
from jtree_torch import working_bytes
from jtree_torch.contraction import Limits, contract
from jtree_torch.segments import on_device

LOG_RANGE = 700.0
"""Weights between exp(-700) and exp(700) are normal float64 numbers."""

MESSAGE_SPREAD, INPUT_SPREAD = 320.0, 64.0
"""How far below its peak the log weights of a table are claimed to reach."""


@dataclass(frozen=True, slots=True)
class Bounded:
    """A table (rows, ...). Its weights are those of `data`, times exp(`log_scale`) in each row."""

    data: Tensor
    log_scale: Tensor | float = 0.0
    low: float = 0.0
    high: float = 0.0
    """The logs of all non-zero plain weights lie between `low` and `high`, as does 0."""

    @property
    def shape(self) -> torch.Size:
        return self.data.shape

    def by_row(self, numbers: Tensor | float) -> Tensor | float:
        shape = -1, *[1] * (self.data.ndim - 1)
        return numbers.reshape(shape) if isinstance(numbers, Tensor) else numbers

    def rescaled(self) -> Bounded:
        """The same plain weights, within bounds so narrow that any two tables can be multiplied."""
        if self.low >= -MESSAGE_SPREAD and self.high == 0:
            return self
        rows = self.data.reshape(len(self.data), -1)
        least, peak = torch.threshold(rows, 0.0, inf).amin(1), rows.amax(1)
        peak = peak.masked_fill(peak == 0, 1)
        shift = peak.log().masked_fill((least / peak).log() < -MESSAGE_SPREAD, nan)
        return Bounded(self.data / self.by_row(peak), self.log_scale + shift, -MESSAGE_SPREAD)


class Tensors(TableBackend[Bounded]):
    """The table operations, on plain weights or on their logarithms."""

    def __init__(self, device: torch.device, logs: bool, limits: Limits) -> None:
        self._device, self._logs, self._limits = device, logs, limits

    def load(self, log_weights: Any, semiring: Semiring) -> Bounded:
        """Plain weights come with a peak of one. Those of a factor are measured on the host."""
        table, low = on_device(log_weights, self._device), -INPUT_SPREAD
        if self._logs:
            return Bounded(table)
        if isinstance(log_weights, np.ndarray):
            low = float(log_weights.min(initial=0, where=log_weights > -inf))
            return Bounded(table.exp(), 0.0 if low > -LOG_RANGE else nan, low)
        lost = ((table < low) & (table > -inf)).reshape(len(table), -1).any(1)
        return Bounded(table.exp(), table.new_zeros(len(table)).masked_fill(lost, nan), low)

    def contract(self, left: Bounded, right: Bounded, axes: Axes, semiring: Semiring) -> Bounded:
        axes = axes._replace(maximise=axes.maximise or semiring.reduction == "max")
        if self._logs:
            return Bounded(contract(left.data, right.data, axes, True, self._limits))
        sizes = dict(zip(axes.left + axes.right, left.shape[1:] + right.shape[1:], strict=True))
        growth = log(prod(size for variable, size in sizes.items() if variable not in axes.out))
        if max(-left.low - right.low, left.high + right.high + growth) > LOG_RANGE:
            left, right = left.rescaled(), right.rescaled()
        data = contract(left.data, right.data, axes, False, self._limits)
        bounds = left.low + right.low, left.high + right.high + growth
        return Bounded(data, left.log_scale + right.log_scale, *bounds)

    def read(self, table: Bounded, semiring: Semiring) -> Any:
        return table.data if self._logs else table.data.log().add_(table.by_row(table.log_scale))

    def take(self, table: Bounded, index: tuple[Any, ...]) -> Bounded:
        """Only choices index with tensors, and they do not depend on the scale."""
        if not isinstance(index[0], Tensor):
            return replace(table, data=table.data[index])
        # One index into the memory stands for all, of which CUDA takes only so many.
        data = table.data
        axes = list(zip(index, data.shape, data.stride(), strict=True))
        whole = [(size, stride) for part, size, stride in axes if isinstance(part, slice)]
        given = [(part, size, stride) for part, size, stride in axes if isinstance(part, Tensor)]
        at = index[0] * data.stride(0)
        for part, _, stride in given[1:]:
            at.add_(part, alpha=stride)
        starts = 1 + sum((size - 1) * stride for _, size, stride in given)
        shape, strides = zip((starts, 1), *whole, strict=True)
        return Bounded(data.as_strided(shape, strides)[at])


class StepwiseEngine:
    """Runs blocks of rows without ever reading from the device."""

    def __init__(
        self,
        program: Program,
        semiring: Semiring,
        factors: Sequence[Factor],
        device: torch.device,
        limits: Limits,
    ) -> None:
        @cache
        def runner(logs: bool) -> TableRunner:
            # Plain weights are rescaled when their bounds ask for it.
            steps = tuple(step._replace(rescale=logs and step.rescale) for step in program.steps)
            tensors = Tensors(device, logs, limits)
            return TableRunner(tensors, replace(program, steps=steps), semiring, factors)

        self._runner, self._device, self.row_bytes = runner, device, working_bytes(program)

    def run(self, cases: Cases, logs: bool) -> Result:
        """On plain weights, a row that leaves their range gets a total of NaN."""
        result: Any = self._runner(logs).run_block(cases, torch, self._device)
        if not logs:
            result.totals.masked_fill_(result.values.isnan().any(1) & (result.totals > -inf), nan)
        return result
