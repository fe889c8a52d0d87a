"""A linear-chain CRF for padded batches, with the parameters and the calls of pytorch-crf."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from jtree import Error, EvidenceError, ModelError
from jtree.plugin import Kind, LoopResult
from jtree_torch.inference import huge_for
from jtree_torch.layer import CRF, answer_type
from jtree_torch.packing import Packed

_REDUCTIONS = ("none", "sum", "mean", "token_mean")


class ChainCRF(torch.nn.Module):
    """A chain of tags, each one of `labels`, with learnt start, transition and end weights.

    `emissions` are log-potentials of shape (batch, length, labels). `tags` and `mask` have the
    shape (batch, length); without `batch_first`, those two axes are swapped in all three. A step
    whose mask is off is skipped, wherever it lies, and its tag and emissions are ignored.

    >>> layer = ChainCRF(2)
    >>> emissions = torch.tensor([[[9.0, 0.0], [0.0, 9.0], [9.0, 0.0]]])
    >>> layer.decode(emissions, mask=torch.tensor([[1, 1, 0]]))
    [[0, 1]]
    >>> bool(layer.log_likelihood(emissions, torch.tensor([[0, 1, 0]])) > -0.01)
    True
    """

    def __init__(self, labels: int, batch_first: bool = True) -> None:
        super().__init__()
        if not isinstance(labels, int | np.integer) or labels < 1:
            raise ModelError(f"labels must be a positive whole number, not {labels!r}")
        self.labels, self.batch_first = int(labels), batch_first
        self.start_transitions = torch.nn.Parameter(torch.empty(self.labels))
        self.end_transitions = torch.nn.Parameter(torch.empty(self.labels))
        self.transitions = torch.nn.Parameter(torch.empty(self.labels, self.labels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every weight uniformly from -0.1 to 0.1."""
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"{self.labels}, batch_first={self.batch_first}"

    def forward(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: Literal["none", "sum", "mean", "token_mean"] = "sum",
    ) -> Tensor:
        """The log likelihoods, their sum, or their mean over the sequences or over the steps."""
        if reduction not in _REDUCTIONS:
            raise ModelError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
        each = self.log_likelihood(emissions, tags, mask)
        if reduction == "token_mean":
            return each.sum() / (tags.numel() if mask is None else int(mask.count_nonzero()))
        return each if reduction == "none" else each.sum() if reduction == "sum" else each.mean()

    @torch.compiler.disable
    def log_likelihood(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None) -> Tensor:
        """log P(tags) of each sequence, of shape (batch,). It can be differentiated once."""
        tables, packed, dtype = self._pack(emissions, mask)
        if tags.is_floating_point():
            raise EvidenceError(f"tags must be integers, not {tags.dtype}")
        path = self._by_step("tags", tags, emissions)[packed.mask].astype(np.int64)
        if (outside := np.flatnonzero((path < 0) | (path >= self.labels))).size:
            row, step = np.argwhere(packed.mask)[outside[0]]
            raise EvidenceError(
                f"step {step} of sequence {row} has the tag {path[outside[0]]}; tags run from 0 to "
                f"{self.labels - 1}, so turn the mask off there if it is padding"
            )
        is_tracked = torch.is_grad_enabled() and any(table.requires_grad for table in tables)
        result = packed.run(Kind.FACTOR_BELIEFS if is_tracked else Kind.TOTAL, huge_for(dtype))
        if result is not None and (scores := packed.scores(path)).min() > -np.inf:
            each = torch.from_numpy(scores - result.totals).to(dtype).to(emissions.device)
            return _LogLikelihood.apply((each, packed, path, result), *tables)
        paths = torch.from_numpy(path).split(packed.lengths.tolist())
        rows = _one_by_one(
            tables, packed, lambda row, crf, own: crf.log_likelihood(own, paths[row][None])[0]
        )
        zeros = tables[0][:, :0].sum((1, 2), dtype=dtype)  # With a gradient, if there is no step.
        return torch.stack([rows.get(n, zero) for n, zero in enumerate(zeros)]) if rows else zeros

    @torch.compiler.disable
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The most probable tags of each sequence, one for each step whose mask is on."""
        tables, packed, dtype = self._pack(emissions, mask)
        if (result := packed.run(Kind.BEST, huge_for(dtype))) is not None:
            path = result.watches[0].tolist()
            return [path[start:stop] for start, stop in pairwise(packed.starts.tolist())]
        each = _one_by_one(tables, packed, lambda _, crf, own: crf.decode(own)[0].tolist())
        return [each.get(row, []) for row in range(len(packed.mask))]

    @torch.compiler.disable
    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each step's posterior, shaped as `emissions`, with no gradient; zero where masked."""
        tables, packed, dtype = self._pack(emissions, mask)
        if (result := packed.run(Kind.MARGINALS, huge_for(dtype))) is not None:
            steps = result.watches[0]
        else:
            each = _one_by_one(
                tables, packed, lambda _, crf, own: crf.beliefs(own)[: len(crf.sizes)]
            )
            rows = [belief[0].tolist() for beliefs in each.values() for belief in beliefs]
            steps = np.reshape(rows, (-1, self.labels))
        padded = torch.from_numpy(packed.padded(steps)).to(dtype).to(emissions.device)
        return padded if self.batch_first else padded.transpose(0, 1)

    def _pack(
        self, emissions: Tensor, mask: Tensor | None
    ) -> tuple[list[Tensor], Packed, torch.dtype]:
        """The emissions, batch first, and the parameters; those packed; and the answer's type."""
        if emissions.shape[2:] != (self.labels,) or not emissions.is_floating_point():
            axes = "batch, length" if self.batch_first else "length, batch"
            raise ModelError(
                f"emissions must be floats of shape ({axes}, {self.labels}), not {emissions.dtype} "
                f"of shape {tuple(emissions.shape)}"
            )
        turned = emissions if self.batch_first else emissions.transpose(0, 1)
        tables = [turned, self.start_transitions, self.transitions, self.end_transitions]
        kept = np.ones(turned.shape[:2], bool)
        if mask is not None:
            kept = self._by_step("mask", mask != 0, emissions)
        return tables, Packed(kept, *tables), answer_type(tables)

    def _by_step(self, name: str, values: Tensor, emissions: Tensor) -> np.ndarray:
        if values.shape != emissions.shape[:2]:
            raise EvidenceError(
                f"{name} must have the shape {tuple(emissions.shape[:2])}, as the emissions begin, "
                f"not {tuple(values.shape)}"
            )
        array = values.cpu().numpy()
        return array if self.batch_first else array.T


def _one_by_one(
    tables: list[Tensor], packed: Packed, ask: Callable[[int, CRF, list[Tensor]], Any]
) -> dict[int, Any]:
    """Each sequence that has a step, as a general CRF. That copes with any weights at all."""
    emissions, start, transitions, end = tables
    answers = {}
    for row in np.flatnonzero(packed.lengths).tolist():
        steps = emissions[row, np.flatnonzero(packed.mask[row])].unbind()
        chain = range(len(steps))
        scopes = [*((step,) for step in chain), (0,), (chain[-1],), *pairwise(chain)]
        potentials = [*steps, start, end, *[transitions] * (len(steps) - 1)]
        try:
            answers[row] = ask(row, CRF([len(start)] * len(steps), scopes), potentials)
        except Error as error:
            raise type(error)(str(error).replace("row 0", f"sequence {row}")) from None
    return answers


class _LogLikelihood(torch.autograd.Function):
    """The gradient is how often the tags use each weight, less how often the model expects to."""

    @staticmethod
    def forward(
        context: Any, solved: tuple[Tensor, Packed, np.ndarray, LoopResult], *tables: Tensor
    ) -> Tensor:
        each, *context.solved = solved
        context.types = [(table.dtype, table.device) for table in tables]
        return each

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        packed, path, result = context.solved
        gradients = packed.gradients(path, result, slopes.cpu().double().numpy())
        return None, *(
            torch.from_numpy(gradient).to(dtype).to(device)
            for gradient, (dtype, device) in zip(gradients, context.types, strict=True)
        )
