"""The E step of Baum-Welch, where states are known.

A sequence whose states are all known has one *path*. Its counts and its weight are read off that,
and only the other sequences need inference.
"""

from __future__ import annotations

from math import inf

import numpy as np

from jtree.contract import Feed, LoopResult, Sequences, stored_logs
from jtree.domain.sequences import place, starts_of
from jtree.errors import Error
from jtree.models import Factor
from jtree.runtime.looped import impossible_step
from jtree.runtime.options import Options, check_fits
from jtree.sequences.findings import Packing
from jtree.sequences.hmm.counting import ChainCounter
from jtree.sequences.hmm.parameters import HMMTables
from jtree.sequences.hmm.symbols import Symbols


class PathCounter(ChainCounter):
    """Its results have beliefs only for the *open* steps: those of the sequences with no path."""

    def __init__(
        self, tables: HMMTables, feeds: int, packing: Packing, options: Options, known: Symbols
    ) -> None:
        lengths, self._known, self._size = packing.lengths, known, tables.states
        owners = np.arange(len(lengths)).repeat(lengths)
        is_open = np.bincount(owners[known.numbers >= self._size], minlength=len(lengths)) > 0
        super().__init__(tables, feeds + 1, Packing(starts_of(lengths[is_open]), True), options)
        self._open, self._steps = np.flatnonzero(is_open[owners]), np.flatnonzero(~is_open[owners])
        self._allowed = known.reader.feed(known.numbers[self._open])
        self._states, self.infers = known.numbers[self._steps], bool(is_open.any())

        factors = (self._steps - packing.starts[owners[self._steps]]).clip(max=tables.order)
        self._users = [np.flatnonzero(factors == number) for number in range(tables.order + 1)]
        """For each factor, the places in `_steps` at which it is used."""
        self._entries = [
            np.ravel_multi_index([self._states[users - n] for n in range(number, -1, -1)], t.shape)
            for number, (users, t) in enumerate(zip(self._users, tables.steps, strict=True))
        ]
        """For each factor, the entry that each of those steps uses."""

    def count(self, factors: list[Factor], feeds: list[Feed]) -> LoopResult:
        logs, counts = self._follow(factors, feeds)
        if not self.infers:
            return LoopResult(logs.sum(keepdims=True), [np.empty((0, self._size))], counts)
        result = super().count(factors, [*map(self._at_open_steps, feeds), self._allowed])
        result.totals = np.append(result.totals, logs.sum())
        result.counts = list(map(np.add, result.counts, counts))
        return result

    def _follow(self, factors: list[Factor], feeds: list[Feed]) -> tuple[np.ndarray, list]:
        """The log weight of each step on a path, and the counts of the factors."""
        logs, counts = np.zeros(len(self._steps)), []
        for feed in feeds:
            logs += feed.log_weights[feed.lines[self._steps], self._states]
        for factor, users, entries in zip(factors, self._users, self._entries, strict=True):
            stored, table = stored_logs(factor)
            if stored is not None:  # An entry that is not stored takes the place after the last.
                places = stored.searchsorted(entries)
                entries = np.where(stored.take(places, mode="clip") == entries, places, len(table))
            logs[users] += np.append(table, -inf)[entries]
            counts.append(np.bincount(entries, minlength=len(table))[: len(table)].astype(float))
        return logs, counts

    def _at_open_steps(self, feed: Feed) -> Feed:
        return feed._replace(lines=feed.lines[self._open])

    def by_line(self, feed: Feed, beliefs: np.ndarray) -> np.ndarray:
        sums = super().by_line(self._at_open_steps(feed), beliefs)
        entries = feed.lines[self._steps] * self._size + self._states
        return sums + np.bincount(entries, minlength=sums.size).reshape(sums.shape)

    def posteriors(self, beliefs: np.ndarray) -> np.ndarray:
        steps = len(self._known.numbers)
        check_fits(8 * steps * self._size, f"the answer for {steps:,} steps")
        whole = np.zeros((steps, self._size))
        whole[self._open], whole[self._steps, self._states] = beliefs, 1
        return whole

    def refusal(self, factors: list[Factor], sequences: Sequences) -> Error:
        starts, feeds = sequences
        impossible = self._steps[self._follow(factors, list(feeds))[0] == -inf]
        if len(impossible) and not (self._open < impossible[0]).any():
            return impossible_step(place(starts, impossible[0]))
        allowed = self._known.reader.feed(self._known.numbers)
        return super().refusal(factors, Sequences(starts, [*feeds, allowed]))
