"""A padded batch as sequences end to end, which jtree's native loops run in one call."""

from __future__ import annotations

from functools import lru_cache
from math import inf

import numpy as np
from torch import Tensor

from jtree import Factor
from jtree.plugin import (
    Feed,
    Kind,
    LoopResult,
    LoopRunner,
    Resources,
    Sequences,
    Template,
    lower_loop,
)
from jtree_torch.inference import host_backend, semiring_for


class Packed:
    """The steps that a mask keeps, on the host. The peak of every table is taken out of it."""

    def __init__(self, mask: np.ndarray, emissions: Tensor, *parameters: Tensor) -> None:
        """The parameters are the start weights, the transitions and the end weights."""
        self.mask, self.lengths = mask, mask.sum(axis=1)
        self.starts = np.concatenate([[0], self.lengths.cumsum()])
        self.owners = np.arange(len(mask)).repeat(self.lengths)
        bounds = np.unique(self.starts)
        self.firsts, self.lasts = bounds[:-1], bounds[1:] - 1
        start, transitions, end = (_host(table) for table in parameters)
        with np.errstate(invalid="ignore", over="ignore"):
            self.transitions, self.feed = transitions - transitions.max(), _host(emissions)[mask]
            self.feed -= self.feed.max(axis=1, keepdims=True)
            self.feed[self.firsts] += start - start.max()
            self.feed[self.lasts] += end - end.max()

    def run(self, kind: Kind, huge: float) -> LoopResult | None:
        """None if a weight is NaN or +inf, or all paths of a sequence meet -inf or a huge mask."""
        if not (len(self.feed) and self.feed.max() < inf and self.transitions.max() < inf):
            return None
        result = self._run(kind, self.starts, np.arange(len(self.feed)))
        return result if result.totals.min() > -huge else None

    def _run(self, kind: Kind, starts: np.ndarray, steps: np.ndarray) -> LoopResult:
        runner = _runner(kind, len(self.transitions), self.transitions.tobytes(), host_backend()[1])
        return runner.run(Sequences(starts, [Feed(self.feed, steps)]))

    def pairs(self, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat entry of each transition that the tags make, and its sequence."""
        is_inside = self.owners[1:] == self.owners[:-1]
        return (tags[:-1] * len(self.transitions) + tags[1:])[is_inside], self.owners[1:][is_inside]

    def scores(self, tags: np.ndarray) -> np.ndarray:
        """The log weight of each sequence's path."""
        (pairs, owners), rows = self.pairs(tags), len(self.mask)
        emitted = np.bincount(self.owners, self.feed[np.arange(len(tags)), tags], rows)
        return emitted + np.bincount(owners, self.transitions.ravel()[pairs], rows)

    def gradients(
        self, tags: np.ndarray, result: LoopResult, slopes: np.ndarray
    ) -> list[np.ndarray]:
        """Of `slopes` times the log likelihoods: by the emissions, and by each parameter."""
        steps = -result.watches[0]
        steps[np.arange(len(tags)), tags] += 1
        steps *= slopes[self.owners, None]
        pairs, owners = self.pairs(tags)
        taken = np.bincount(pairs, slopes[owners], self.transitions.size)
        transitions = (taken - self._expected_pairs(result, slopes)).reshape(self.transitions.shape)
        ends = steps[self.firsts].sum(axis=0), steps[self.lasts].sum(axis=0)
        return [self.padded(steps), ends[0], transitions, ends[1]]

    def _expected_pairs(self, result: LoopResult, slopes: np.ndarray) -> np.ndarray:
        """A loop pools the counts of its sequences, so each slope needs a run of its own."""
        distinct = np.unique(slopes)
        if len(distinct) == 1:
            return distinct * result.counts[0]
        total = np.zeros(self.transitions.size)
        for slope in distinct:
            is_own = slopes == slope
            starts = np.concatenate([[0], self.lengths[is_own].cumsum()])
            own = self._run(Kind.FACTOR_BELIEFS, starts, np.flatnonzero(is_own[self.owners]))
            total += slope * own.counts[0]
        return total

    def padded(self, steps: np.ndarray) -> np.ndarray:
        """(batch, length, labels) from (steps, labels), with zeros where the mask is off."""
        padded = np.zeros((*self.mask.shape, steps.shape[1]))
        padded[self.mask] = steps
        return padded


def _host(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


@lru_cache(maxsize=4)
def _runner(kind: Kind, labels: int, transitions: bytes, resources: Resources) -> LoopRunner:
    first = Template((labels,), (), (0,), (), ((0, (0,)),), ((0, (0,)),))
    later = Template((labels, labels), (0,), (1,), ((0, (0, 1)),), ((0, (1,)),), ((0, (1,)),))
    factor = Factor((0, 1), np.frombuffer(transitions).reshape(labels, labels), log=True)
    loop = lower_loop((first, later), kind)
    return host_backend()[0].prepare_loop(loop, semiring_for(kind), [factor], resources)
