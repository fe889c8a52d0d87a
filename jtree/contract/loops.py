"""What the runner of a loop is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from jtree.errors import EvidenceError
from jtree.factors import Factor
from jtree.program import Kind
from jtree.program.looping import Loop

_FLOAT, _INTEGER, _UNSIGNED = map(np.dtype, (np.float64, np.int64, np.uint64))


class Feed(NamedTuple):
    """A factor whose table changes by step: step t has `log_weights[lines[t]]`.

    Steps that show the same symbol can thus share one table.
    """

    log_weights: np.ndarray
    """float64 (tables, entries)"""
    lines: np.ndarray
    """int64 (steps,): for each step, its row of `log_weights`."""
    weights: np.ndarray | None = None
    """The same tables as plain weights, if those are at hand. They spare a backend some work."""


class Sequences(NamedTuple):
    """The steps of all sequences, end to end. Every array is C-contiguous."""

    starts: np.ndarray
    """int64 (sequences + 1,): the first step of each, and the end of the last."""
    feeds: Sequence[Feed]

    def check(self, loop: Loop) -> None:
        """Refuse arrays that could lead a kernel outside them."""
        starts, feeds = self
        if not (_is_array(starts, _INTEGER, ()) and len(starts) and (first := starts.item(0)) >= 0):
            raise EvidenceError("the starts of sequences must be a contiguous int64 array")
        stop = starts.item(-1)
        falls = stop < first or (len(starts) > 2 and (starts[1:] < starts[:-1]).any())
        if falls or len(feeds) != len(loop.feed_widths):
            raise EvidenceError(f"a loop needs rising starts and {len(loop.feed_widths)} feeds")
        for number, (logs, lines, weights) in enumerate(feeds):
            row = loop.feed_widths[number : number + 1]
            fits = _is_array(logs, _FLOAT, row) and _is_array(lines, _INTEGER, ())
            if weights is not None:
                fits &= _is_array(weights, _FLOAT, row) and len(weights) == len(logs)
            if not (fits and len(lines) >= stop and _lie_below(lines[first:stop], len(logs))):
                raise EvidenceError(
                    f"a feed needs tables of {row[0]} entries, and one for each step"
                )


def _is_array(array: np.ndarray, dtype: np.dtype, row: tuple[int, ...]) -> bool:
    shaped = array.ndim > 0 and array.shape[1:] == row
    return shaped and array.dtype == dtype and array.flags.c_contiguous


def _lie_below(indexes: np.ndarray, limit: int) -> bool:
    """Unsigned, a negative index is huge. `argmax` starts several times as quickly as `max`."""
    unsigned = indexes.view(_UNSIGNED)
    return not len(unsigned) or unsigned.item(unsigned.argmax()) < limit


@dataclass(slots=True)
class LoopResult:
    """The answers of a loop. A sequence of no weight counts nothing, and has no other meaning."""

    totals: np.ndarray
    """(sequences,): log weights. An empty sequence weighs one."""
    watches: list[np.ndarray] = field(default_factory=list)
    """The answers for each scope in `Template.watches`: float64 (steps, entries), its posterior;
    or int64 (steps,), its best entry. They are zero at a step that lacks that watch."""
    counts: list[np.ndarray] = field(default_factory=list)
    """For each factor, its beliefs summed over all steps: flat, or for the stored entries of a
    sparse factor."""

    @classmethod
    def blank(cls, loop: Loop, factors: Sequence[Factor], sequences: Sequences) -> LoopResult:
        """The arrays for a run to fill, all zero."""
        kind, starts = loop.kind, sequences.starts
        result, steps = cls(np.zeros(len(starts) - 1), [], []), starts.item(-1)
        if kind is Kind.BEST:
            for _ in loop.widths:
                result.watches.append(np.zeros(steps, _INTEGER))
        elif kind is not Kind.TOTAL:
            result.watches = [np.zeros((steps, width)) for width in loop.widths]
            if kind is Kind.FACTOR_BELIEFS:
                sizes = (f.values.nnz if f.is_sparse else f.values.size for f in factors)
                result.counts = list(map(np.zeros, sizes))
        return result


def stored_logs(factor: Factor) -> tuple[np.ndarray | None, np.ndarray]:
    """The flat positions of a factor's stored entries, if it is sparse, and their log weights."""
    if not factor.is_sparse:
        return None, factor.log_values().ravel()
    return factor.values.linear_loc(), factor._replace(values=factor.values.data).log_values()


class LoopRunner(Protocol):
    """A loop with its factors, ready to run. Several threads may call it at once.

    It may also have a quicker `run_short(log_weights)`, for one sequence whose step t takes row t
    of the one feed. That returns the total and the one watch, or None to leave the work to `run`.
    """

    def run(self, sequences: Sequences) -> LoopResult: ...
