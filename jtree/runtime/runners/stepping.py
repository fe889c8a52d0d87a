"""A way to run any loop on any backend: one step at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from jtree.arrays import dense
from jtree.contract.loops import LoopResult, Sequences, stored_logs
from jtree.contract.running import Runner
from jtree.domain.cases import Cases
from jtree.factors import Factor
from jtree.floats import standard_arithmetic
from jtree.program import Kind, Program
from jtree.program.looping import Loop, Slice, strides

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
    """Runs a time slice once a step each way."""

    def __init__(
        self,
        loop: Loop,
        factors: Sequence[Factor],
        prepare: Callable[[Program, Sequence[Factor]], Runner],
    ) -> None:
        self._loop, self._factors = loop, factors
        self._runners = []
        for own in loop.slices:
            runner = prepare(own.program, [factors[number] for number, _ in own.template.factors])
            self._runners.append(TimeSliceRunner(own, runner, loop.kind is Kind.BEST))

    @standard_arithmetic()
    def run(self, sequences: Sequences) -> LoopResult:
        result = LoopResult.blank(self._loop, self._factors, sequences)
        # With the longest first, the sequences that reach a step are always the first rows.
        lengths = np.diff(sequences.starts)
        order = np.argsort(-lengths, kind="stable")
        firsts, lengths = sequences.starts[order], lengths[order]

        def fed(runner: TimeSliceRunner, at: np.ndarray) -> list[np.ndarray]:
            feeds = (sequences.feeds[number] for number, _ in runner.template.feeds)
            return [feed.log_weights[feed.lines[at]] for feed in feeds]

        taken, message = [], np.zeros((len(order), 1))
        for step in range(lengths.max(initial=0)):
            runner = self._runners[min(step, len(self._runners) - 1)]
            at = firsts[lengths > step] + step
            taken.append((runner, at, incoming := message[: len(at)]))
            totals, message = runner.outputs([*fed(runner, at), incoming], count=1)
            result.totals[order[: len(at)]] += totals
        if self._loop.kind is Kind.TOTAL:
            return result

        possible, carried = result.totals[order] > -np.inf, None
        walk_back = self._trace if self._loop.kind is Kind.BEST else self._distribute
        for runner, at, incoming in reversed(taken):
            if len(rows := np.flatnonzero(possible[: len(at)])):
                given = [*fed(runner, at[rows]), incoming[rows]]
                carried = walk_back(runner, given, carried, at[rows], result)
        return result

    def _distribute(
        self, runner: TimeSliceRunner, given: Any, closing: Any, at: np.ndarray, result: LoopResult
    ) -> np.ndarray:
        """Record the beliefs of the steps `at`, and return the complement of their messages."""
        _, outputs = runner.outputs(given, closing)
        complement, *tables = (outputs[:, span] for span in runner.spans[1:])
        watches, factors = runner.template.watches, runner.template.factors
        for (number, _), belief in zip(watches, tables, strict=False):
            result.watches[number][at] = np.exp(belief)
        for (number, _), gradient in zip(factors, tables[len(watches) :], strict=False):
            positions, logs = stored_logs(self._factors[number])
            weights = logs + (gradient if positions is None else gradient[:, positions])
            result.counts[number] += np.exp(weights).sum(axis=0)
        return complement

    def _trace(
        self, runner: TimeSliceRunner, given: Any, later: Any, at: np.ndarray, result: LoopResult
    ) -> np.ndarray:
        """Record the best states of the steps `at`, and return those of the steps before."""
        template, states = runner.template, runner.best_states(given, later)
        for number, scope in template.watches:
            for variable, stride in strides(scope, template.sizes).items():
                result.watches[number][at] += stride * states[:, variable]
        return states[:, list(template.previous)]
