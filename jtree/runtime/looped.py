"""What HMMs, dynamic Bayes nets and CRFs share: a loop, and the backend that runs it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Feed, LoopResult, LoopRunner, Resources, Semiring, Sequences
from jtree.contract.selection import choose_backend
from jtree.domain.sequences import place
from jtree.errors import ImpossibleEvidenceError, TooLargeError
from jtree.models import Factor
from jtree.program import Kind
from jtree.program.looping import Template, lower_loop
from jtree.runtime.engine import MAX, SUM, as_semiring
from jtree.runtime.options import Options


class Decoding(NamedTuple):
    """A most probable path, and the log of its probability jointly with the observations."""

    path: Any
    log_weight: float


@cache
def chain(states: int, order: int, pairs: bool = False) -> tuple[Template, ...]:
    """A Markov chain, whose factor t is over states 0 to t; the last of those factors repeats.

    Feed and watch 0 are over a step's state. With `pairs`, feed and watch 1 are over the state
    before it and its own.
    """
    templates = []
    for step in range(order + 1):
        scope = tuple(range(step + 1))
        own = tuple(enumerate([scope[-1:], scope[-2:]] if pairs and step else [scope[-1:]]))
        sizes = (states,) * len(scope)
        templates.append(Template(sizes, scope[:-1], scope[-order:], ((step, scope),), own, own))
    return tuple(templates)


def semiring_for(kind: Kind) -> Semiring:
    return as_semiring(MAX if kind is Kind.BEST else SUM)


def spare_bytes(needed: int, options: Options, what: str) -> float:
    """The memory left beside a job, which is refused if there is none."""
    limit = options.memory_limit(needed)
    if needed > limit:
        raise TooLargeError(f"{what} needs {needed:,} bytes and the limit is {int(limit):,}")
    return limit - needed


class Looped:
    """Slices with their factors. The runner of each kind of question is prepared on first use."""

    def __init__(
        self, templates: tuple[Template, ...], factors: Sequence[Factor], options: Options
    ) -> None:
        self._templates, self._factors, self._options = templates, factors, options
        self._runners: dict[Kind, LoopRunner] = {}

    def run(self, kind: Kind, sequences: Sequences) -> LoopResult:
        if kind not in self._runners:
            self._runners[kind] = self._prepare(kind)
        return self._runners[kind].run(sequences)

    def run_possible(self, kind: Kind, sequences: Sequences) -> LoopResult:
        """As `run`, but a sequence of no weight is an error, which says where it goes wrong."""
        result = self.run(kind, sequences)
        if result.totals.min(initial=0) > -np.inf:
            return result
        which = int(result.totals.argmin())
        first, stop = sequences.starts[which : which + 2]

        def is_impossible(step: int) -> bool:
            prefix = Sequences(np.array([first, first + step + 1]), sequences.feeds)
            return self.run(Kind.TOTAL, prefix).totals[0] == -np.inf

        step = bisect_left(range(stop - first), True, key=is_impossible)
        raise ImpossibleEvidenceError(
            f"{place(sequences.starts, first + step)} is impossible: no path of positive weight "
            "agrees with all that is observed up to there; remove or correct an observation"
        )

    def _prepare(self, kind: Kind) -> LoopRunner:
        sparse = frozenset(number for number, f in enumerate(self._factors) if f.is_sparse)
        loop, semiring = lower_loop(self._templates, kind, sparse), semiring_for(kind)
        backend = choose_backend(
            self._options.backend,
            lambda backend: backend.loop_seconds(loop),
            lambda backend: backend.supports_loop(loop, semiring),
        )
        spare = spare_bytes(8 * loop.entries, self._options, "a slice of this model")
        resources = Resources(self._options.thread_count, spare)
        return backend.prepare_loop(loop, semiring, self._factors, resources)


def plain_feed(weights: np.ndarray, lines: np.ndarray) -> Feed:
    """A feed from tables of plain weights."""
    weights = np.ascontiguousarray(weights, np.float64)
    with np.errstate(divide="ignore"):
        return Feed(np.log(weights), lines, weights)
