"""Inference for the layers, whose factors come with each call.

On CUDA it runs on this plugin's backend, and elsewhere on jtree's native one.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache
from math import inf, nan, prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import jtree
from jtree.plugin import Backend, Cases, Kind, Program, Resources, Semiring, program_for, strides
from jtree_torch.runner import TorchRunner
from jtree_torch.segments import Segments, on_device

_SPARE_BYTES = 2**27

_NEGLIGIBLE, _ROUNDING = 800.0, 1e-11
"""A log weight is nothing beside one this much larger, even with this share of it for rounding."""


def huge_for(dtype: torch.dtype) -> float:
    """Beside a larger log weight, float64 keeps too few decimals for an answer of this type."""
    return 1e8 if dtype == torch.float64 else 1e11


def semiring_for(kind: Kind) -> Semiring:
    return jtree.semirings()["max-product" if kind is Kind.BEST else "sum-product"]


def host_backend() -> tuple[Backend, Resources]:
    backend: Any = jtree.backends()["native"]
    return backend, Resources(torch.get_num_threads(), _SPARE_BYTES)


class LogWeights(NamedTuple):
    """The factors end to end, in float64: first some that all rows share, then the others."""

    shared: Tensor
    """(1, entries)"""
    own: Tensor
    """(rows, entries)"""


class Solution(NamedTuple):
    peaks: Tensor
    """(rows, factors): what was taken out of each factor's log weights."""
    totals: Tensor
    """(rows,): the log weight that is left. NaN in a row that holds NaN or +inf."""
    answers: Tensor
    """The beliefs of the factors end to end, or the best states."""


@lru_cache(maxsize=256)
class Structure:
    """The programs of one structure. Layers share them, and so can be copied and pickled."""

    def __init__(
        self, sizes: tuple[int, ...], scopes: tuple[tuple[int, ...], ...], shared: int
    ) -> None:
        """The first `shared` factors are the same in all rows. Only the CPU keeps any apart."""
        self._sizes, self._scopes, self._shared = sizes, scopes, shared
        self._program, self._runner = cache(self._lower), cache(self._prepare)
        self._program(Kind.TOTAL)
        self._shapes = [tuple(sizes[variable] for variable in scope) for scope in scopes]
        lengths = [prod(shape) for shape in self._shapes]
        parts = lengths[:shared], lengths[shared:]
        self._segments = cache(lambda device: [Segments(part, device) for part in parts])
        self._starts = np.concatenate([np.cumsum([0, *part])[:-1] for part in parts])
        terms = [(n, *term) for n, s in enumerate(scopes) for term in strides(s, sizes).items()]
        self._strides = np.array(terms, np.int64).reshape(-1, 3).T.copy()

    def pick(self, log_weights: LogWeights, states: Tensor) -> Tensor:
        """(rows, factors): each factor's entry for the states of each row."""
        factors, variables, steps = on_device(self._strides, states.device)
        entries = on_device(self._starts, states.device).repeat(len(states), 1)
        entries.index_add_(1, factors, states[:, variables] * steps)
        own = log_weights.own.expand(len(states), -1).gather(1, entries[:, self._shared :])
        return torch.hstack([log_weights.shared[0, entries[:, : self._shared]], own])

    def solve(self, kind: Kind, log_weights: LogWeights, huge: float) -> Solution:
        """A mask such as -1e30 rounds away all that is added to it. Where no assignment avoids one,
        the entries that cannot matter are dropped, so that it comes out as its factor's peak."""
        for_shared, for_own = self._segments(log_weights.own.device)
        shared, own = log_weights
        is_void = ~((own < inf).all(1, keepdim=True) & (shared < inf).all())
        shared, shared_peaks = for_shared.shifted(shared.where(shared < inf, 0))
        allowed = own.masked_fill(is_void, 0)
        while True:
            own, own_peaks = for_own.shifted(allowed)
            totals, answers = self._run(kind, shared, own)
            is_swamped = (totals < -huge) & (totals > -inf)
            if not is_swamped.any():
                break
            if self._shared:  # Each row drops entries of its own.
                whole = torch.hstack([log_weights.shared.expand(len(own), -1), log_weights.own])
                structure = Structure(self._sizes, self._scopes, 0)
                return structure.solve(kind, LogWeights(shared[:, :0], whole), huge)
            totals, beliefs = self._run(Kind.FACTOR_BELIEFS, shared, own, normalise=False)
            floor = (totals * (1 + _ROUNDING) - _NEGLIGIBLE).where(is_swamped, -inf)
            dropped = (beliefs < floor[:, None]) & (allowed > -inf)
            if not dropped.any():
                raise _too_imprecise(totals, int(is_swamped.int().argmax()))
            allowed = allowed.masked_fill(dropped, -inf)
        totals = totals.masked_fill(is_void[:, 0], nan)
        if kind is not Kind.BEST and not totals.isfinite().all():
            answers = answers.masked_fill(totals[:, None] == -inf, 0).masked_fill_(is_void, nan)
        return Solution(
            torch.hstack([shared_peaks.expand(len(own), -1), own_peaks]), totals, answers
        )

    def _run(
        self, kind: Kind, shared: Tensor, own: Tensor, normalise: bool = True
    ) -> tuple[Tensor, Tensor]:
        inputs: Any = torch.nn.functional.pad(own, (0, sum(self._sizes)))
        states = np.full((len(own), len(self._sizes)), -1, np.int32)
        ranks = np.zeros((1, self._program(kind).choices)) if kind is Kind.BEST else None
        key = kind, normalise, own.device, host_backend()[1]
        runner = self._prepare(*key, shared) if self._shared else self._runner(*key)
        if own.is_cuda:
            result = runner.tensors(Cases(states, inputs, None, ranks))
        else:
            result = runner.run(Cases(states, inputs.contiguous().numpy(), None, ranks))
        answers = result.values if result.states is None else result.states[:, 0]
        return on_device(result.totals, own.device), on_device(answers, own.device)

    def _lower(self, kind: Kind) -> Program:
        program = program_for(self._sizes, self._scopes, kind)
        return replace(program, inputs=range(self._shared, program.one))

    def _prepare(
        self,
        kind: Kind,
        normalise: bool,
        device: torch.device,
        resources: Resources,
        shared: Tensor | None = None,
    ) -> Any:
        program = (
            self._program(kind) if normalise else replace(self._program(kind), normalise=False)
        )
        if device.type == "cuda":
            return TorchRunner(program, semiring_for(kind), [], resources, device)
        shapes = self._shapes[: self._shared]
        tables = [] if shared is None else shared[0].split([*map(prod, shapes)])
        factors = [
            jtree.Factor(scope, table.numpy().reshape(shape), log=True)
            for table, scope, shape in zip(tables, self._scopes, shapes, strict=False)
        ]
        return host_backend()[0].prepare(program, semiring_for(kind), factors, resources)


def _too_imprecise(totals: Tensor, row: int) -> jtree.ModelError:
    return jtree.ModelError(
        f"every assignment of row {row} meets a log-potential of about {float(totals[row]):.0e}, "
        "in one factor or another, and beside it float64 cannot tell the others apart; forbid "
        "with -inf and not with a huge number"
    )
