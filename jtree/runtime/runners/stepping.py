"""A way to run any loop on any backend: one step at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise, starmap
from math import isqrt
from typing import NamedTuple

import numpy as np

from jtree.arrays import dense
from jtree.contract.loops import Feed, LoopResult, Sequences, stored_logs
from jtree.contract.running import Runner
from jtree.domain.cases import Cases
from jtree.domain.sequences import split, starts_of
from jtree.factors import Factor
from jtree.floats import standard_arithmetic
from jtree.program import Kind, Program
from jtree.program.looping import Loop, Slice, Template, strides
from jtree.runtime import costs
from jtree.runtime.options import check_fits

_LEAST = np.finfo(float).min


class TimeSliceRunner:
    """Runs the program of one time slice, with a row for each sequence.

    What it is `given` are the tables of the feeds, and then the incoming message.
    """

    def __init__(self, time_slice: Slice, runner: Runner, chooses: bool = False) -> None:
        self.template, program, self._runner = time_slice.template, time_slice.program, runner
        sizes = [program.size(output.scope) for output in program.outputs]
        self.spans = list(starmap(slice, pairwise(accumulate(sizes, initial=0))))
        """Where each output lies in a row of them all. The outgoing message is the first."""
        self._unobserved = np.full((1, len(self.template.sizes)), -1, np.int32)
        self._every = np.arange(len(sizes))
        self._ranks = np.zeros((1, program.choices)) if chooses else None
        self._closing_entries, self._state_entries = sizes[0], sum(self.template.sizes)

    def outputs(
        self, given: list[np.ndarray], closing: np.ndarray | None = None, count: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The totals, and the first `count` outputs divided by any that are not zero.

        The first rows may have a `closing`.
        """
        states, inputs = self._rows(given, closing)
        result = self._runner.run(Cases(states, inputs, self._every[:count], self._ranks))
        return result.totals, dense(result.values) - np.maximum(result.totals, _LEAST)[:, None]

    def best_states(self, given: list[np.ndarray], following: np.ndarray | None) -> np.ndarray:
        """Of every variable. The first rows may have the states that a later step chose."""
        states, inputs = self._rows(given, None)
        if following is not None:
            states[: len(following), self.template.following] = following
        best = self._runner.run(Cases(states, inputs, self._every[:0], self._ranks)).states
        assert best is not None
        return best[:, 0]

    def _rows(
        self, given: list[np.ndarray], closing: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """No state is observed, and no variable has a likelihood."""
        rest = np.zeros((len(given[0]), self._closing_entries + self._state_entries))
        if closing is not None:
            rest[: len(closing), : self._closing_entries] = closing
        states = self._unobserved.repeat(len(rest), axis=0)
        return states, np.concatenate([*given, rest], axis=1)


class SteppedRunner:
    """Runs a time slice once a step each way.

    Feeds are gathered, and answers recorded, for a *block* of steps at a time. Messages are kept
    for a *span* of them, and those of the earlier spans are computed again on the way back.
    """

    def __init__(
        self,
        loop: Loop,
        factors: Sequence[Factor],
        prepare: Callable[[Program, Sequence[Factor]], Runner],
        kept_entries: int = costs.KEPT_MESSAGE_ENTRIES,
    ) -> None:
        self._loop, self._factors, self._kept_entries = loop, factors, kept_entries
        self._runners = []
        for own in loop.slices:
            runner = prepare(own.program, [factors[number] for number, _ in own.template.factors])
            self._runners.append(TimeSliceRunner(own, runner, loop.kind is Kind.BEST))
        self._message = max(runner.spans[0].stop for runner in self._runners)
        self._row = sum(loop.feed_widths) + max(runner.spans[-1].stop for runner in self._runners)
        """The entries of a message, and all that one step is fed and gives."""

    @standard_arithmetic()
    def run(self, sequences: Sequences) -> LoopResult:
        result = LoopResult.blank(self._loop, self._factors, sequences)
        lengths = np.diff(sequences.starts)
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        together = max(1, costs.STEPPED_BLOCK_ENTRIES // self._row)
        for own in (order[first : first + together] for first in range(0, len(order), together)):
            group = _Group(sequences.feeds, sequences.starts[own], lengths[own])
            result.totals[own] = self._run_group(group, result)
        return result

    def _run_group(self, group: _Group, result: LoopResult) -> np.ndarray:
        """Record its answers, and return its totals."""
        steps, rows = range(group.lengths[0]), len(group.lengths)
        totals, start = np.zeros(rows), np.zeros((rows, 1))
        if self._loop.kind is Kind.TOTAL:
            deque(self._forward(group, steps, start, totals), maxlen=0)
            return totals
        spans = group.cut(steps, self._kept_entries // self._message, isqrt(len(steps)))
        kept = group.lengths.clip(max=len(spans[0])).sum() + rows * len(spans)
        check_fits(8 * int(kept) * self._message, f"the messages of {len(steps):,} steps")
        starts, messages = [], [start]
        for span in spans:
            starts.append(messages[-1])
            messages = starts[-1:]
            messages += self._forward(group, span, starts[-1], totals)
        possible, carried = np.flatnonzero(totals > -np.inf), None
        for span, start in zip(spans[::-1], starts[::-1], strict=True) if len(possible) else ():
            messages = messages or [start, *self._forward(group, span[:-1], start, np.zeros(rows))]
            carried, messages = self._back(group, possible, span, messages, carried, result), []
        return totals

    def _blocks(self, group: _Group, steps: range) -> list[tuple[TimeSliceRunner, range]]:
        *firsts, last = self._runners
        blocks = [(own, range(s, s + 1)) for s, own in enumerate(firsts) if s in steps]
        rest = group.cut(steps[len(blocks) :], costs.STEPPED_BLOCK_ENTRIES // self._row, 1)
        return blocks + [(last, block) for block in rest]

    def _forward(
        self, group: _Group, steps: range, message: np.ndarray, totals: np.ndarray
    ) -> Iterator[np.ndarray]:
        """The message out of each step, whose log weights are added to `totals`."""
        for runner, block in self._blocks(group, steps):
            for fed in group.fed(runner.template, block)[1]:
                own, message = runner.outputs([fed, message[: len(fed)]], count=1)
                totals[: len(fed)] += own
                yield message

    def _back(
        self,
        group: _Group,
        rows: np.ndarray,
        span: range,
        messages: list[np.ndarray],
        carried: np.ndarray | None,
        result: LoopResult,
    ) -> np.ndarray | None:
        """Record the answers of some rows in a span, given the `messages` into its steps.

        What is `carried` from step to step is a message's complement, or the best states.
        """
        group = _Group(group.feeds, group.firsts[rows], group.lengths[rows])
        span = range(span.start, min(span.stop, group.lengths[0]))
        is_best = self._loop.kind is Kind.BEST
        for runner, block in self._blocks(group, span)[::-1]:
            (at, feds), found = group.fed(runner.template, block), []
            for step, fed in zip(block[::-1], feds[::-1], strict=True):
                given = [fed, messages[step - span.start][rows[: len(fed)]]]
                if is_best:
                    found.append(runner.best_states(given, carried))
                    carried = found[-1][:, list(runner.template.previous)]
                else:
                    found.append(runner.outputs(given, carried)[1])
                    carried = found[-1][:, runner.spans[1]]
            record = self._record_states if is_best else self._record_beliefs
            record(runner, np.concatenate(found[::-1]), at, result)
        return carried

    def _record_beliefs(
        self, runner: TimeSliceRunner, outputs: np.ndarray, at: np.ndarray, result: LoopResult
    ) -> None:
        tables = [outputs[:, span] for span in runner.spans[2:]]
        watches, factors = runner.template.watches, runner.template.factors
        for (number, _), belief in zip(watches, tables, strict=False):
            result.watches[number][at] = np.exp(belief)
        for (number, _), gradient in zip(factors, tables[len(watches) :], strict=False):
            positions, logs = stored_logs(self._factors[number])
            weights = logs + (gradient if positions is None else gradient[:, positions])
            result.counts[number] += np.exp(weights).sum(axis=0)

    def _record_states(
        self, runner: TimeSliceRunner, states: np.ndarray, at: np.ndarray, result: LoopResult
    ) -> None:
        for number, scope in runner.template.watches:
            for variable, stride in strides(scope, runner.template.sizes).items():
                result.watches[number][at] += stride * states[:, variable]


class _Group(NamedTuple):
    """Sequences that run together. The longest are first, so those that reach a step lead."""

    feeds: Sequence[Feed]
    firsts: np.ndarray
    lengths: np.ndarray

    def cut(self, steps: range, rows: int, least: int) -> list[range]:
        """Runs of at `least` so many steps, and otherwise of at most so many `rows` in all."""
        before = np.append(0, np.searchsorted(-self.lengths, -np.array(steps, int)).cumsum())
        cuts = [0]
        while (done := cuts[-1]) < len(steps):
            cuts.append(
                max(int(before.searchsorted(before[done] + rows, "right")) - 1, done + least)
            )
        return [steps[first:stop] for first, stop in pairwise(cuts)]

    def fed(self, template: Template, steps: range) -> tuple[np.ndarray, list[np.ndarray]]:
        """Where these steps lie among all; and for each, its rows' feeds side by side."""
        column = np.arange(steps.start, steps.stop)[:, None]
        reaches = column < self.lengths
        at, feeds = (self.firsts + column)[reaches], (self.feeds[n] for n, _ in template.feeds)
        tables = np.hstack([np.empty((len(at), 0)), *(f.log_weights[f.lines[at]] for f in feeds)])
        return at, split(tables, starts_of(reaches.sum(axis=1).tolist()))
