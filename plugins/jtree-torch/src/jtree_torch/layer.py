"""A conditional random field of any low-treewidth structure, as a layer of a network."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from math import inf, prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from jtree import EvidenceError, ImpossibleEvidenceError, ModelError
from jtree.plugin import Kind
from jtree_torch.costs import COPIED_ENTRIES
from jtree_torch.inference import LogWeights, Solution, Structure, huge_for


def answer_type(tensors: Iterable[Tensor]) -> torch.dtype:
    """At least float32: half precision has too few digits for a sum of log weights."""
    return reduce(torch.promote_types, {tensor.dtype for tensor in tensors}, torch.float32)


class _Potentials(NamedTuple):
    structure: Structure
    log_weights: LogWeights
    """On CUDA, or on the CPU."""
    order: list[int]
    """The factors, as they lie in `log_weights`."""
    device: torch.device
    dtype: torch.dtype
    """Both those of the answers."""

    def solve(self, kind: Kind) -> Solution:
        detached = LogWeights(*(part.detach() for part in self.log_weights))
        return self.structure.solve(kind, detached, huge_for(self.dtype))

    def log_partition(self) -> tuple[Tensor, Tensor]:
        """log Z in two parts: the peaks of the factors, and the rest, which has the gradient."""
        if not any(part.requires_grad for part in self.log_weights):
            return self.solve(Kind.TOTAL)[:2]
        peaks, totals, beliefs = self.solve(Kind.FACTOR_BELIEFS)
        return peaks, _LogPartition.apply(*self.log_weights, totals, beliefs)

    def answer(self, values: Tensor) -> Tensor:
        return values.to(self.dtype).to(self.device)


class CRF(torch.nn.Module):
    """Exact inference over variables with `sizes` states and one factor on each of `scopes`.

    It has no parameters. Each call takes a list of log-potentials, one tensor a factor, with an
    axis for each variable of its scope. A batch axis comes before those, unless the whole batch
    shares the factor. -inf forbids a combination, and gets a gradient of zero. All is computed in
    float64, and returned in the type of the potentials, or in float32 if that is less precise.

    >>> crf = CRF([2, 2], [(0,), (0, 1)])
    >>> potentials = [torch.tensor([[0.0, 1.0], [1.0, 0.0]]), torch.eye(2)]
    >>> crf(potentials)
    tensor([2.6265, 2.6265])
    >>> crf.decode(potentials).tolist()
    [[1, 1], [0, 0]]
    """

    def __init__(self, sizes: Sequence[int], scopes: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.sizes, self.scopes = tuple(sizes), tuple(map(tuple, scopes))
        if not self.scopes:
            raise ModelError("a CRF needs at least one factor")
        Structure(self.sizes, self.scopes, 0)  # A bad structure is refused at once.
        self._shapes = [tuple(self.sizes[variable] for variable in scope) for scope in self.scopes]

    @torch.compiler.disable
    def forward(self, potentials: Sequence[Tensor]) -> Tensor:
        """log Z, of shape (batch,). It is -inf in a row that forbids every assignment."""
        given = self._joined(potentials)
        peaks, totals = given.log_partition()
        return given.answer(totals + peaks.sum(1))

    @torch.compiler.disable
    def log_likelihood(self, potentials: Sequence[Tensor], states: Tensor) -> Tensor:
        """log P(states), of shape (batch,), for integer `states` of shape (batch, variables)."""
        given = self._joined(potentials)
        rows = len(given.log_weights.own)
        if states.shape[1:] != (len(self.sizes),) or rows not in (1, len(states)):
            expected = f"({rows if rows > 1 else 'batch'}, {len(self.sizes)})"
            raise EvidenceError(f"states must have the shape {expected}, not {tuple(states.shape)}")
        numbers = states.to(given.log_weights.own.device, torch.int64)
        is_outside = (numbers < 0) | (numbers >= numbers.new_tensor(self.sizes))
        if states.is_floating_point() or is_outside.any():
            raise EvidenceError(f"states must be integers from 0 to below the sizes {self.sizes}")
        picked = given.structure.pick(given.log_weights, numbers)
        peaks, totals = given.log_partition()
        scores = (picked.masked_fill(picked == -inf, -inf) - peaks).sum(1)
        return given.answer(scores - totals.masked_fill(totals == -inf, 0))

    @torch.compiler.disable
    def beliefs(self, potentials: Sequence[Tensor]) -> list[Tensor]:
        """The posterior over each factor's scope, with a batch axis and no gradient."""
        given = self._joined(potentials)
        beliefs = given.answer(given.solve(Kind.FACTOR_BELIEFS).answers)
        lengths = [prod(self._shapes[number]) for number in given.order]
        tables = dict(zip(given.order, beliefs.split(lengths, 1), strict=True))
        return [tables[n].reshape(len(beliefs), *shape) for n, shape in enumerate(self._shapes)]

    @torch.compiler.disable
    def decode(self, potentials: Sequence[Tensor]) -> Tensor:
        """The most probable states, as integers of shape (batch, variables)."""
        given = self._joined(potentials)
        _, totals, states = given.solve(Kind.BEST)
        for row, total in enumerate(totals.tolist()):
            if total == -inf:
                raise ImpossibleEvidenceError(f"row {row} forbids every assignment")
            if not total < inf:
                raise ModelError(f"row {row} has no best states: it holds NaN or +inf")
        return states.to(given.device, torch.int64)

    def _joined(self, potentials: Sequence[Tensor]) -> _Potentials:
        if len(potentials) != len(self.scopes):
            raise ModelError(f"expected {len(self.scopes)} potentials, not {len(potentials)}")
        tables, device = [], potentials[0].device
        for number, (table, shape) in enumerate(zip(potentials, self._shapes, strict=True)):
            if shape not in (table.shape, table.shape[1:]) or not table.is_floating_point():
                raise ModelError(
                    f"potential {number} is {table.dtype} of shape {tuple(table.shape)}; its scope "
                    f"{self.scopes[number]} needs floats of shape {shape}, with or without a batch "
                    "axis in front"
                )
            if table.device != device:
                raise ModelError(f"potential {number} is on {table.device}, and 0 on {device}")
            tables.append(table.reshape(-1, prod(shape)))
        if len(rows := {len(table) for table in tables} - {1}) > 1 or 0 in rows:
            raise ModelError(f"the potentials need one batch size above zero, not {sorted(rows)}")
        batch, shared = max(rows, default=1), [n for n, t in enumerate(tables) if len(t) == 1]
        if (
            device.type == "cuda"
            or (batch - 1) * sum(tables[n].numel() for n in shared) <= COPIED_ENTRIES
        ):
            shared = []
        own = sorted(set(range(len(tables))).difference(shared))
        structure = Structure(self.sizes, tuple(self.scopes[n] for n in shared + own), len(shared))
        log_weights = LogWeights(
            _end_to_end([tables[n] for n in shared], 1, device),
            _end_to_end([tables[n] for n in own], batch, device),
        )
        return _Potentials(structure, log_weights, shared + own, device, answer_type(tables))


def _end_to_end(tables: list[Tensor], rows: int, device: torch.device) -> Tensor:
    parts = [table.expand(rows, -1) for table in tables] or [torch.empty(rows, 0, device=device)]
    with torch.autocast(device.type, enabled=False):
        joined = torch.cat(parts, 1)
    return (joined if joined.is_cuda else joined.cpu()).double()


class _LogPartition(torch.autograd.Function):
    """The gradient of log Z is the beliefs. They keep the range guarantee, which a tape of the
    steps would lose, and they are exactly zero at -inf, where a tape gives NaN."""

    @staticmethod
    def forward(
        context: Any, shared: Tensor, own: Tensor, totals: Tensor, beliefs: Tensor
    ) -> Tensor:
        context.save_for_backward(*beliefs.split([shared.shape[1], own.shape[1]], 1))
        return totals.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        shared, own = context.saved_tensors
        return slopes[None] @ shared, own * slopes[:, None], None, None
