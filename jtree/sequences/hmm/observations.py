"""Observations as users give them, turned into sequences for a loop."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Feed, Sequences
from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.domain.sequences import find_all, is_series, place, split, starts_of
from jtree.errors import EvidenceError
from jtree.runtime.looped import plain_feed


class Observed(NamedTuple):
    """Sequences, and whether the user gave a list of them or just one."""

    sequences: Sequences
    many: bool

    def each(self, steps: np.ndarray) -> list[np.ndarray]:
        return split(steps, self.sequences.starts)

    def answer(self, answers: Any) -> Any:
        """An answer for each sequence, in the form of the question."""
        return answers if self.many else answers[0]


class Alphabet:
    """The symbols of an HMM, each with its log likelihood in every state."""

    def __init__(self, emission: np.ndarray, symbols: Sequence[Label] | None) -> None:
        self._count = emission.shape[1]
        self._labelled = symbols is not None
        self._index = LabelIndex(symbols or [*range(self._count), -1])
        # The last line is for a missing symbol, which every state explains alike.
        weights = np.vstack([emission.T, np.ones(len(emission))])
        self._feed = plain_feed(weights, np.empty(0, np.int64))

    def sequences(self, starts: np.ndarray, lines: np.ndarray) -> Sequences:
        return Sequences(starts, [self._feed._replace(lines=lines)])

    def read(self, observations: Any, lengths: Any) -> Observed:
        if not (is_series(observations) or self._is_text(observations)):
            raise EvidenceError(f"observations must be a sequence, not {observations!r}")
        observations = _uncolumned(observations)
        first = observations[0] if len(observations) else None
        many = is_series(first) or (self._is_text(first) and first not in self._index.exact)
        parts = list(map(_uncolumned, observations)) if many else [observations]
        for number, part in enumerate(parts):
            if not (is_series(part) or self._is_text(part)):
                raise EvidenceError(f"sequence {number} must be a sequence, not {part!r}")
        starts = _starts(parts, lengths, many)
        return Observed(
            self.sequences(starts, self._lines(_joined(parts), starts)), many or lengths is not None
        )

    def _is_text(self, value: object) -> bool:
        """Where every symbol is a letter, a string is a sequence of them."""
        return isinstance(value, str) and all(
            isinstance(label, str) and len(label) == 1 for label in self._index.labels
        )

    def _lines(self, symbols: Any, starts: np.ndarray) -> np.ndarray:
        numeric = isinstance(symbols, np.ndarray) and symbols.dtype.kind in "iubf"
        if numeric and not self._labelled and symbols.ndim == 1 and len(symbols):
            codes = (
                np.where(np.isnan(symbols), -1, symbols) if symbols.dtype.kind == "f" else symbols
            )
            lowest = codes.min()
            if lowest >= -1 and codes.max() < self._count:
                lines = np.ascontiguousarray(codes, np.int64)
                if codes is symbols or (lines == codes).all():
                    return lines if lowest >= 0 else np.where(lines < 0, self._count, lines)
        labels = symbols.tolist() if isinstance(symbols, np.ndarray) else symbols

        def refuse(step: int) -> EvidenceError:
            numbers = f"the symbols are 0 to {self._count - 1}"
            return EvidenceError(
                f"{place(starts, step)} holds the unknown symbol {labels[step]!r}; "
                f"{nearest(labels[step], self._index.labels) if self._labelled else numbers}"
            )

        lines = find_all(self._index, labels, refuse)
        return np.where(lines < 0, self._count, lines)


def read_log_likelihoods(given: Any, lengths: Any, states: int) -> Observed:
    """One array (length, states), or a list of them."""
    try:
        given = given.to_numpy() if hasattr(given, "to_numpy") else given
        many = len(given) > 0 and (np.ndim(given[0]) > 1 or not np.size(given[0]))
        parts = [np.ascontiguousarray(part, np.float64) for part in (given if many else [given])]
    except (TypeError, ValueError, KeyError) as error:
        raise EvidenceError(f"log_likelihoods must be an array of numbers: {error}") from None
    for part in parts:
        if len(part) and part.shape[1:] != (states,):
            raise EvidenceError(f"log_likelihoods has shape {part.shape}, not (length, {states})")
    starts = _starts(parts, lengths, many)
    table = _joined([part.reshape(-1, states) for part in parts])
    if not table.max(initial=0) < np.inf:
        step = int((table < np.inf).all(axis=1).argmin())
        raise EvidenceError(
            f"{place(starts, step)} holds the log likelihood {table[step].max()}; each must be "
            "finite or -inf, and a missing observation is a row of zeros"
        )
    feed = Feed(table, np.arange(len(table)))
    return Observed(Sequences(starts, [feed]), many or lengths is not None)


def _uncolumned(given: Any) -> Any:
    """A table as an array; one of a single column as the sequence in that column."""
    given = given.to_numpy() if hasattr(given, "to_numpy") else given
    return given[:, 0] if isinstance(given, np.ndarray) and given.shape[1:] == (1,) else given


def _starts(parts: list[Any], lengths: Any, many: bool) -> np.ndarray:
    if lengths is None:
        return starts_of(map(len, parts))
    if many:
        raise EvidenceError("lengths cuts up one long sequence; a list of sequences needs none")
    try:
        counts = np.asarray(lengths)
    except ValueError:  # Lists of different lengths.
        counts = np.empty(())
    if counts.ndim != 1 or (len(counts) and (counts.dtype.kind not in "iu" or counts.min() < 0)):
        raise EvidenceError(f"lengths must be a list of whole numbers, 0 or more, not {lengths!r}")
    if (total := sum(counts.tolist())) != len(parts[0]):
        raise EvidenceError(f"lengths add up to {total}, but there are {len(parts[0])} steps")
    return starts_of(counts.tolist())


def _joined(parts: list[Any]) -> Any:
    """The parts end to end: an array if they all are, or else a list. A masked item is None."""
    if all(type(part) is np.ndarray and part.shape[1:] == parts[0].shape[1:] for part in parts):
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    return list(chain.from_iterable(p.tolist() if hasattr(p, "tolist") else p for p in parts))
