"""Sharing sequences among threads, and starting again on wide weights when the range is left."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import isnan

import numpy as np

from jtree import Factor
from jtree.floats import flushing, standard_arithmetic, tie_margin
from jtree.plugin import Kind, Loop, LoopResult, Resources, Semiring, Sequences, stored_logs
from jtree_plugins.native.algebra import LOG_MAX, PLAIN, WIDE_SUM
from jtree_plugins.native.costs import LONG_NS, LOOP_ENTRY_NS, LOOP_STEP_NS
from jtree_plugins.native.looped.engine import NEVER, Counts, LoopEngine, load_kernels
from jtree_plugins.native.looped.slots import Constant
from jtree_plugins.native.overrides import Overrides
from jtree_plugins.native.processor import range_flags
from jtree_plugins.native.retrying import Backoff
from jtree_plugins.native.threads import share

_MAX_BLOCKS = 64


class NativeLoopRunner:
    """Sums run on plain weights, and sequences that leave their range run again on wide ones."""

    def __init__(
        self,
        loop: Loop,
        semiring: Semiring,
        factors: Sequence[Factor],
        resources: Resources,
        overrides: Overrides,
    ) -> None:
        load_kernels()
        self._overrides, self._backoff = overrides, Backoff()
        self._loop, self._factors, self._threads = loop, factors, resources.threads
        shapes = {
            number: time_slice.program.shape(time_slice.program.scopes[table])
            for time_slice in loop.slices
            for table, (number, _) in enumerate(time_slice.template.factors)
        }
        self._shapes, self._margin = [shapes[n] for n in range(len(factors))], 0.0
        if semiring.reduction == "sum":
            self._algebra = PLAIN if overrides.plain and range_flags() else WIDE_SUM
        else:
            self._algebra = LOG_MAX
            self._margin = tie_margin(stored_logs(factor)[1] for factor in factors)
        self._constants = self._constants_in(self._algebra)
        if self._algebra == PLAIN and any(own.weights is None for own in self._constants):
            self._algebra, self._constants = WIDE_SUM, self._constants_in(WIDE_SUM)
        self._engines: dict[tuple[int, ...], LoopEngine] = {}
        one_of_each = len(loop.feed_widths) == len(loop.widths) == 1
        self._is_simple = one_of_each and loop.kind in (Kind.BEST, Kind.MARGINALS)
        stored = sum(len(constant.logs) for constant in self._constants)
        self._nanoseconds_per_step = LOOP_STEP_NS + LOOP_ENTRY_NS * (stored + sum(loop.widths))

    def _constants_in(self, algebra: int) -> list[Constant]:
        return [Constant(*pair, algebra) for pair in zip(self._factors, self._shapes, strict=True)]

    def _engine(self, algebra: int, sequences: Sequences) -> LoopEngine:
        """Its key is the algebra, and the feeds that give plain weights to it."""
        key: tuple[int, ...] = (algebra,)
        for number, feed in enumerate(sequences.feeds) if algebra != LOG_MAX else ():
            key += () if feed.weights is None else (number,)
        if key not in self._engines:
            constants = self._constants if algebra == self._algebra else self._constants_in(algebra)
            given = algebra, frozenset(key[1:]), self._margin, self._overrides.span
            self._engines[key] = LoopEngine(self._loop, constants, *given)
        return self._engines[key]

    def run_short(self, log_weights: np.ndarray) -> tuple[float, np.ndarray] | None:
        steps, loop = len(log_weights), self._loop
        engine = self._engines.get((self._algebra,))  # The first `run` makes it.
        if not (engine and self._is_simple and 0 < steps <= engine.short_steps) or flushing():
            return None
        shaped = log_weights.shape[1:] == loop.feed_widths
        if not (shaped and log_weights.dtype == float and log_weights.flags.c_contiguous):
            return None
        is_best = self._algebra == LOG_MAX
        watch = np.zeros(steps, np.int64) if is_best else np.zeros((steps, loop.widths[0]))
        total = engine.run_short(log_weights, watch)
        return None if isnan(total) else (total, watch)

    def run(self, sequences: Sequences) -> LoopResult:
        if flushing():
            return standard_arithmetic()(self.run)(sequences)
        sequences.check(self._loop)
        result = LoopResult.blank(self._loop, self._factors, sequences)
        starts, block_ns = sequences.starts, self._overrides.sequence_block_ns
        nanoseconds = self._nanoseconds_per_step * starts.item(-1)
        if nanoseconds < LONG_NS and (nanoseconds < 2 * block_ns or len(starts) <= 2):
            if found := self._run_block(sequences, np.arange(len(starts) - 1), result, NEVER):
                self._pool(found, result)
            return result
        # Blocks do not depend on the threads, so neither does the order in which counts add up.
        count = max(1, min(int(nanoseconds / block_ns), _MAX_BLOCKS, len(result.totals)))
        stop = np.zeros(1, np.int64)
        cuts = np.unique(starts.searchsorted(np.arange(count) * starts[-1] // count))
        blocks = [np.arange(*ends) for ends in pairwise([*cuts, len(result.totals)])]
        counts: list[Counts] = [[] for _ in blocks]

        def answer(block: int) -> None:
            counts[block] = self._run_block(sequences, blocks[block], result, stop)

        share(answer, len(blocks), self._threads, nanoseconds, lambda: stop.fill(1))
        for block_counts in counts:
            self._pool(block_counts, result)
        return result

    def _run_block(
        self, sequences: Sequences, which: np.ndarray, result: LoopResult, stop: np.ndarray
    ) -> Counts:
        backoff = self._backoff
        if backoff.losses and backoff.skips_plain():
            return self._engine(WIDE_SUM, sequences).run(sequences, which, result, stop)[0]
        first = self._engine(self._algebra, sequences)
        counts, any_lost = first.run(sequences, which, result, stop)
        if (any_lost or backoff.losses) and not stop[0]:
            backoff.record(2 * any_lost > len(which))
        if not any_lost:
            return counts
        lost = np.isnan(result.totals[which])
        if lost.all():
            counts = []
        elif counts:  # A lost sequence may have counted some of its steps.
            counts, any_lost = first.run(sequences, which[~lost], result, stop)
            if any_lost:  # A tiny count underflows only in an empty tally.
                counts, lost = [], np.ones_like(lost)
        wide = self._engine(WIDE_SUM, sequences)
        return counts + wide.run(sequences, which[lost], result, stop)[0]

    def _pool(self, counts: Counts, result: LoopResult) -> None:
        for number, listed, some in counts:
            alike = listed is None or self._factors[number].is_sparse
            result.counts[number][slice(None) if alike else listed] += some
