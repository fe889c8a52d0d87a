"""Choosing an engine, sharing rows into blocks, and starting again in logarithms if need be."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from jtree import Factor, TooLargeError
from jtree.plugin import Cases, Op, Program, Resources, Result, Semiring
from jtree_torch import working_bytes
from jtree_torch.contraction import Limits
from jtree_torch.costs import CPU_BLOCK_BYTES, CUDA_BLOCK_BYTES
from jtree_torch.segments import on_device
from jtree_torch.stepwise import StepwiseEngine

if TYPE_CHECKING:
    from jtree_torch.fused.engine import FusedEngine

MOST_ROWS = 2**16 - 1
"""The height of a CUDA grid."""

MOST_FUSED_ENTRIES = 2**30
"""The kernels number the entries of a table with 32 bits."""


class TorchRunner:
    """A program on one device. A run waits for the device once, unless it needs logarithms."""

    def __init__(
        self,
        program: Program,
        semiring: Semiring,
        factors: Sequence[Factor],
        resources: Resources,
        device: torch.device,
        fused: bool | None = None,
        limits: Limits = Limits(),  # noqa: B008
    ) -> None:
        self._device, self._needed = device, working_bytes(program)
        self._logs = semiring.reduction == "max"
        self._choices, self._ranks = program.choices, any(s.op is Op.BEST for s in program.steps)
        room = min(CPU_BLOCK_BYTES, self._needed + resources.spare_bytes)
        self._engine: FusedEngine | StepwiseEngine
        with self._guarded():
            if device.type == "cuda":
                cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
                room = min(CUDA_BLOCK_BYTES, (torch.cuda.mem_get_info()[0] + cached) / 2)
            if fused is None:
                fused = device.type == "cuda" and _triton_works()
            whole = [*program.scopes[: program.one], *(output.scope for output in program.outputs)]
            largest = max([*program.entries, *(prod(program.shape(s)) for s in whole)])
            if fused and largest <= MOST_FUSED_ENTRIES:
                from jtree_torch.fused.engine import FusedEngine

                spare = max(0, room - self._needed)
                self._engine = FusedEngine(program, semiring, factors, device, spare)
            else:
                self._engine = StepwiseEngine(program, semiring, factors, device, limits)
        self._block = min(max(1, int(room // self._engine.row_bytes)), MOST_ROWS)

    def run(self, cases: Cases) -> Result:
        with torch.inference_mode(self._device.type == "cpu"):  # It spares time on small tables.
            return self._run(cases)

    def _run(self, cases: Cases) -> Result:
        if cases.draws is None or self._ranks:
            return _on_host(self.tensors(cases))
        # Samples have no gaps, and their lines may hold more numbers than this program reads.
        drawn = self.tensors(replace(cases, draws=cases.draws[:, : self._choices]))
        no_gaps = np.broadcast_to(np.inf, (len(cases.states), *cases.draws.shape))
        return replace(_on_host(replace(drawn, gaps=None)), gaps=no_gaps)

    def tensors(self, cases: Cases) -> Result:
        """As `run`, but the log weights may be a tensor, and the result stays on the device."""
        with self._guarded():
            result: Any = self._in_blocks(cases, self._logs)
            if not self._logs and len(lost := np.flatnonzero(result.totals.isnan().cpu().numpy())):
                weights = None if cases.log_weights is None else cases.log_weights[lost]
                again = replace(cases, states=cases.states[lost], log_weights=weights)
                rows, exact = on_device(lost, self._device), self._in_blocks(again, True)
                for field, part in zip(_fields(result), _fields(exact), strict=True):
                    if field is not None:
                        field[rows] = part
            return result

    def _in_blocks(self, cases: Cases, logs: bool) -> Result:
        parts = [_fields(self._engine.run(block, logs)) for block in cases.blocks(self._block)]
        joined: Any = (None if f[0] is None else torch.cat(f) for f in zip(*parts, strict=True))
        return Result(*joined)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        current = torch.cuda.device(self._device) if self._device.type == "cuda" else nullcontext()
        try:
            with torch.no_grad(), current:
                yield
        except torch.cuda.OutOfMemoryError as error:
            raise TooLargeError(
                f"one case needs {self._needed:,} bytes, and {self._device} ran out of memory; "
                "compile with max_memory set to what it has free"
            ) from error


def _fields(result: Result) -> list[Any]:
    return [result.totals, result.values, result.states, result.gaps]


def _on_host(result: Result) -> Result:
    arrays: Any = (None if field is None else field.cpu().numpy() for field in _fields(result))
    return Result(*arrays)


@cache
def _triton_works() -> bool:
    """Triton comes with torch's CUDA builds for Linux. It needs a C compiler and a recent card."""
    if (
        find_spec("triton") is None
        or torch.version.hip
        or torch.cuda.get_device_capability() < (8,)
    ):
        return False
    try:
        from triton.runtime import driver

        driver.active.get_current_target()
    except Exception as error:
        warnings.warn(f"Triton cannot start, so jtree-torch runs slower: {error}", stacklevel=2)
        return False
    return True
