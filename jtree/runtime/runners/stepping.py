"""A way to run any loop on any backend: one step at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jtree.arrays import dense, finite
from jtree.contract.loops import LoopResult, Sequences, stored_logs
from jtree.contract.running import Result, Runner
from jtree.domain.cases import Cases
from jtree.factors import Factor
from jtree.floats import standard_arithmetic
from jtree.program import Kind, Program
from jtree.program.looping import Loop, Slice, strides


class SteppedRunner:
    """Runs the program of a slice once a step each way, with a row for each sequence."""

    def __init__(
        self,
        loop: Loop,
        factors: Sequence[Factor],
        prepare: Callable[[Program, Sequence[Factor]], Runner],
    ) -> None:
        self._loop, self._factors = loop, factors
        self._runners = {
            piece.program: prepare(piece.program, [factors[f] for f, _ in piece.template.factors])
            for piece in loop.slices
        }

    @standard_arithmetic()
    def run(self, sequences: Sequences) -> LoopResult:
        result = LoopResult.blank(self._loop, self._factors, sequences)
        # With the longest first, the sequences that reach a step are always the first rows.
        lengths = np.diff(sequences.starts)
        order = np.argsort(-lengths, kind="stable")
        firsts, lengths = sequences.starts[order], lengths[order]
        steps = [firsts[lengths > step] + step for step in range(lengths.max(initial=0))]

        messages, message = [], np.zeros((len(order), 1))
        for step, at in enumerate(steps):
            messages.append(message[: len(at)])
            answer = self._run_slice(self._loop.slice_at(step), sequences, at, messages[-1], [0])
            result.totals[order[: len(at)]] += answer.totals
            message = _shifted(dense(answer.values), answer.totals)
        if self._loop.kind is Kind.TOTAL:
            return result

        possible = result.totals[order] > -np.inf
        walk_back = self._trace if self._loop.kind is Kind.BEST else self._distribute
        carried = None
        for step in reversed(range(len(steps))):
            rows = np.flatnonzero(possible[: len(steps[step])])
            if len(rows):
                piece, at, incoming = self._loop.slice_at(step), steps[step], messages[step]
                carried = walk_back(piece, sequences, at[rows], incoming[rows], carried, result)
        return result

    def _run_slice(
        self,
        piece: Slice,
        sequences: Sequences,
        at: np.ndarray,
        incoming: np.ndarray,
        wanted: Sequence[int],
        closing: np.ndarray | None = None,
        following: np.ndarray | None = None,
    ) -> Result:
        """Run the steps `at`. The first rows may have a complement or states from a later step."""
        template, program = piece.template, piece.program
        feeds = [sequences.feeds[number] for number, _ in template.feeds]
        rest = np.zeros((len(at), template.size(template.following) + sum(template.sizes)))
        if closing is not None:
            rest[: len(closing), : closing.shape[1]] = closing
        states = np.full((len(at), len(template.sizes)), -1, np.int32)
        if following is not None:
            states[: len(following), template.following] = following
        inputs = np.hstack([*(feed.log_weights[feed.lines[at]] for feed in feeds), incoming, rest])
        ranks = np.zeros((1, program.choices)) if self._loop.kind is Kind.BEST else None
        return self._runners[program].run(Cases(states, inputs, np.array(wanted, np.int64), ranks))

    def _distribute(
        self,
        piece: Slice,
        sequences: Sequences,
        at: np.ndarray,
        incoming: np.ndarray,
        closing: np.ndarray | None,
        result: LoopResult,
    ) -> np.ndarray:
        """Record the beliefs of one step, and return the complement of its incoming message."""
        program = piece.program
        wanted = range(1, len(program.outputs))
        answer = self._run_slice(piece, sequences, at, incoming, wanted, closing=closing)
        ends = np.cumsum([program.size(output.scope) for output in program.outputs[1:]])
        complement, *tables = np.hsplit(_shifted(dense(answer.values), answer.totals), ends[:-1])
        for (number, _), belief in zip(piece.template.watches, tables, strict=False):
            result.watches[number][at] = np.exp(belief)
        gradients = tables[len(piece.beliefs) :]
        for (number, _), gradient in zip(piece.template.factors, gradients, strict=False):
            positions, logs = stored_logs(self._factors[number])
            weights = logs + (gradient if positions is None else gradient[:, positions])
            result.counts[number] += np.exp(weights).sum(axis=0)
        return complement

    def _trace(
        self,
        piece: Slice,
        sequences: Sequences,
        at: np.ndarray,
        incoming: np.ndarray,
        following: np.ndarray | None,
        result: LoopResult,
    ) -> np.ndarray:
        """Record the best states of one step, and return those of its previous variables."""
        template = piece.template
        states = self._run_slice(piece, sequences, at, incoming, [], following=following).states
        assert states is not None
        for number, scope in template.watches:
            for variable, stride in strides(scope, template.sizes).items():
                result.watches[number][at] += stride * states[:, 0, variable]
        return states[:, 0, list(template.previous)]


def _shifted(log_weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Each row divided by its total, unless that is zero."""
    return log_weights - finite(totals)[:, None]
