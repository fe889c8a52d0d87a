"""The CPTs that EM fits, under a Dirichlet prior that is centred on the model's own rows.

A row's pseudo-counts are the row itself times its *experience*: how many cases it is worth. So a
row that no case informs stays as it was, and a zero stays zero unless a case is counted in it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from jtree.errors import ModelError
from jtree.limits import MAX_COUNT
from jtree.models import Factor

_SOFTENING = 0.1
"""The weight, beside a row's total of one, from which a zero starts once it has given way."""

_FAINT = -400.0
"""A pseudo-count with a lower logarithm may underflow, and must still keep its entry from zero."""


class Cpt(NamedTuple):
    """Rows of log probabilities, end to end. The last three fields have an item for each row."""

    name: str
    """As a message names the table."""
    logs: np.ndarray
    widths: np.ndarray
    experience: np.ndarray
    free: np.ndarray

    @classmethod
    def of(cls, name: str, factor: Factor, width: int, experience: Any, free: Any = True) -> Cpt:
        """A table in full. `experience` and `free` hold for all its rows, or for each."""
        logs = factor.dense_log_values().ravel()
        rows = len(logs) // width
        each = (np.full(rows, np.ravel(value)) for value in (width, experience, free))
        return cls(name, logs, *each)


class Cpts:
    """Several CPTs as one vector, `logs`. Only the entries that are `free` are fitted."""

    def __init__(self, cpts: Sequence[Cpt]) -> None:
        self._cpts = cpts
        _, *fields = zip(*cpts, strict=True)
        self.logs, self._widths, experience, free = map(np.concatenate, fields)
        starts = [0, *accumulate(len(cpt.logs) for cpt in cpts)]
        self.spans = list(map(slice, starts, starts[1:]))
        self._row_starts = self._widths.cumsum() - self._widths
        self.free: np.ndarray = free.repeat(self._widths)
        self._free_rows = int(free.sum())
        self._log_pseudo = self.logs + np.log(experience * free).repeat(self._widths)
        self._pseudo = np.exp(self._log_pseudo)
        self._row_pseudo = np.add.reduceat(self._pseudo, self._row_starts)
        self._in_prior = self._pseudo.nonzero()[0]
        self._faint = ((self._log_pseudo > -np.inf) & (self._log_pseudo < _FAINT)).nonzero()[0]
        self._held = np.where(free, 0.0, np.inf)
        """A row stays as it is unless its count is above this."""

    def _row_sums(self, entries: np.ndarray) -> np.ndarray:
        """For each entry, the sum of its row."""
        return np.add.reduceat(entries, self._row_starts).repeat(self._widths)

    def log_prior(self, logs: np.ndarray) -> float:
        some = self._in_prior
        return float((self._pseudo[some] * logs[some]).sum()) if len(some) else 0.0

    def maximised(self, counts: np.ndarray) -> np.ndarray:
        """The most probable tables, given the counts and the prior."""
        seen = np.add.reduceat(counts, self._row_starts)
        sums = (seen + self._row_pseudo).repeat(self._widths)
        logs = np.log((counts + self._pseudo) / sums)
        if len(faint := self._faint):
            logs[faint] = np.maximum(logs[faint], self._log_pseudo[faint] - np.log(sums[faint]))
        np.copyto(logs, self.logs, where=(seen <= self._held).repeat(self._widths))
        return logs

    def drawn(self, logs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Random free rows, with the zeros of `logs`."""
        draws = generator.exponential(size=len(logs)) * (logs > -np.inf)
        return np.where(self.free, np.log(draws / self._row_sums(draws)), logs)

    def softened(self, logs: np.ndarray, zeros: np.ndarray) -> np.ndarray:
        """The tables with a little weight in place of some zeros."""
        weights = zeros * _SOFTENING / self._widths.repeat(self._widths)
        return np.logaddexp(logs, np.log(weights)) - np.log1p(self._row_sums(weights))

    def names(self, entries: np.ndarray) -> list[str]:
        """The tables that hold any of the marked entries."""
        marked = zip(self._cpts, self.spans, strict=True)
        return list(dict.fromkeys(cpt.name for cpt, span in marked if entries[span].any()))

    def parameters(self, logs: np.ndarray) -> int:
        """How many numbers are free to vary: in each row, one less than are not zero."""
        return int((self.free & (logs > -np.inf)).sum()) - self._free_rows

    def changes(self, table: int, logs: np.ndarray) -> bool:
        return bool((logs[self.spans[table]] != self._cpts[table].logs).any())

    def weights(self, table: int, logs: np.ndarray, old: np.ndarray) -> np.ndarray:
        """A table's probabilities, shaped like the `old` ones. Those that stay keep every bit."""
        new = logs[self.spans[table]]
        stays = new == self._cpts[table].logs
        return np.where(stays, old.ravel(), np.exp(new)).reshape(old.shape)

    def row_counts(self, table: int, counts: np.ndarray) -> np.ndarray:
        """The cases that each row of a table has seen."""
        widths = self._cpts[table].widths
        return np.add.reduceat(counts[self.spans[table]], widths.cumsum() - widths)

    def experience(self, table: int, counts: np.ndarray, stored: Any, rows: tuple[int, ...]) -> Any:
        """The `stored` experience, brought up to date in the `rows` that have seen cases."""
        seen, before = self.row_counts(table, counts), np.asarray(stored, float).ravel()
        after = np.where(seen > 0, self._cpts[table].experience + seen, before)
        return after.reshape(rows) if rows else after.item()


def checked_experience(value: Any, default: float, rows: tuple[int, ...], owner: str) -> np.ndarray:
    """One number, or an array in the shape of the `rows`. None and NaN take the default."""
    if value is None:
        return np.array(float(default))
    try:
        numbers: np.ndarray = np.ma.filled(np.ma.asarray(value, float), np.nan)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array(-1.0)
    if numbers.size != 1 and numbers.squeeze().shape != tuple(size for size in rows if size > 1):
        raise ModelError(
            f"the experience of {owner} has shape {numbers.shape}; give one number"
            + f", or one for each row in an array of shape {rows}" * bool(rows)
        )
    if ((numbers < 0) | (numbers > MAX_COUNT)).any():
        raise ModelError(
            f"the experience of {owner} must be from 0 to {MAX_COUNT:g}, not {value!r:.100}"
        )
    return np.where(np.isnan(numbers), default, numbers)
