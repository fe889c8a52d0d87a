"""Sequences of labels as users give them: the symbols that an HMM emits, or its known states."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Feed
from jtree.domain.cells import as_list, is_missing, is_null
from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.domain.sequences import is_series, place, starts_of
from jtree.errors import EvidenceError, ModelError
from jtree.sequences.findings import FindingReader, Packing, log_feed


class Symbols(NamedTuple):
    """Sequences of findings, numbered by their `reader`."""

    packing: Packing
    numbers: np.ndarray
    reader: FindingReader

    @property
    def observes(self) -> bool:
        return bool((self.numbers != self.reader.size).any())

    def feed(self, logs: np.ndarray) -> Feed:
        """The likelihoods of the states, under the log probabilities of an emission table."""
        sets = (np.logaddexp.reduce(logs[:, members], axis=1) for members in self.reader.sets)
        # Every state explains a missing symbol alike.
        return log_feed(np.vstack([logs.T, np.zeros(len(logs)), *sets]), self.numbers)


class Alphabet:
    """Reads sequences of `count` labels, or of their numbers if there are no labels."""

    def __init__(
        self, count: int, labels: Sequence[Label] | None, what: str, unknown: Label | None = None
    ) -> None:
        self._count, self._labels, self._what = count, labels, what
        self._is_letters = all(isinstance(s, str) and len(s) == 1 for s in labels or [0])
        self._unknown = None if unknown is None else self.index.find(unknown)
        if self._unknown is None and unknown is not None:
            if unknown != "missing":
                raise ModelError(f'unknown must be "missing" or a symbol, not {unknown!r}')
            self._unknown = count

    @cached_property
    def index(self) -> LabelIndex:
        return LabelIndex(self._labels or [*range(self._count), -1])

    def read(self, given: Any, lengths: Any = None) -> Symbols:
        if not self._is_sequence(given):
            raise EvidenceError(f"the {self._what}s must be a sequence, not {given!r:.100}")
        given = uncolumned(given)
        many = not isinstance(given, str) and self._holds_sequences(given)
        parts = list(given) if many else [given]
        for number, part in enumerate(parts):
            if type(part) is list or (type(part) is np.ndarray and part.ndim == 1):
                continue
            parts[number] = part = uncolumned(part)
            if not self._is_sequence(part):
                raise EvidenceError(f"sequence {number} must be a sequence, not {part!r:.100}")
        packing = packing_of(parts, lengths, many)
        reader = FindingReader(self.index, self._count, self._unknown)
        return Symbols(packing, self._numbers(parts, packing.starts, reader), reader)

    def read_beside(self, given: Any, packing: Packing) -> Symbols:
        """Sequences that must have a label for each step of a packing."""
        found = self.read(given)
        ours, theirs = found.packing.lengths.tolist(), packing.lengths.tolist()
        if ours != theirs and ours != [packing.steps]:
            raise EvidenceError(
                f"the {self._what}s have the lengths {ours!r:.60}, but the observations "
                f"{theirs!r:.60}; write None for one that is not known"
            )
        return found

    def _is_sequence(self, value: object) -> bool:
        """Where every label is a letter, a string is a sequence of them."""
        if isinstance(value, str):
            return self._is_letters
        return is_series(value) and getattr(value, "ndim", 1) > 0

    def _holds_sequences(self, items: Any) -> bool:
        first = next(iter(items), None)
        if not (self._is_letters and isinstance(first, str)):
            return is_series(first) and not is_null(first)
        texts = {item.strip() for item in _distinct(items) if isinstance(item, str)}
        # "NA" is a missing letter, unless N and A are letters themselves.
        return any(
            len(text) > 1 and not (is_missing(text) and None in map(self.index.find, text))
            for text in texts
        )

    def _numbers(self, parts: list[Any], starts: np.ndarray, reader: FindingReader) -> np.ndarray:
        def refuse(step: int, item: Any) -> EvidenceError:
            numbers = f"the {self._what}s are 0 to {self._count - 1}"
            return EvidenceError(
                f"{place(starts, step)} holds the unknown {self._what} {item!r:.100}; "
                f"{nearest(item, self._labels) if self._labels else numbers}"
            )

        for first, part in zip(starts.tolist(), parts, strict=False) if self._is_letters else ():
            # A space or a line end within a text would otherwise pass for a missing letter.
            for space in re.finditer(r"\s", part) if isinstance(part, str) else ():
                if space[0] not in self.index.exact and self._unknown is None:
                    raise refuse(first + space.start(), space[0])
        if all(type(part) is np.ndarray and part.dtype.kind in "iubf" for part in parts):
            numbers = self._plain_numbers(parts)
            if numbers is not None:
                return numbers
        return reader.read(list(chain.from_iterable(map(as_list, parts))), refuse)

    def _plain_numbers(self, parts: list[np.ndarray]) -> np.ndarray | None:
        """Arrays that hold nothing but valid numbers need no look-up."""
        if self._labels or any(part.ndim != 1 for part in parts):
            return None
        given = parts[0] if len(parts) == 1 else np.concatenate(parts)
        codes = np.where(np.isnan(given), -1, given) if given.dtype.kind == "f" else given
        lowest = codes.min(initial=0)
        if lowest < -1 or codes.max(initial=0) >= self._count:
            return None
        numbers = np.ascontiguousarray(codes, np.int64)
        if codes is not given and (numbers != codes).any():
            return None
        return numbers if lowest >= 0 else np.where(numbers < 0, self._count, numbers)


def _distinct(items: Any) -> Any:
    """Each item once, if all can be hashed."""
    try:
        return set(items)
    except TypeError:
        return items


def uncolumned(given: Any) -> Any:
    """A table as an array; one of a single column as the sequence in that column."""
    if hasattr(given, "to_pylist") and hasattr(given, "type"):
        return given.to_pylist()
    given = as_array(given)
    return given[:, 0] if isinstance(given, np.ndarray) and given.shape[1:] == (1,) else given


def as_array(given: Any) -> Any:
    """A table or a column as an array, and anything else as it is."""
    is_array = isinstance(given, np.ndarray) or not hasattr(given, "__array__")
    return given if is_array else np.asarray(given)


def packing_of(parts: list[Any], lengths: Any, many: bool) -> Packing:
    """The packing of a list of sequences, or of one that `lengths` may cut up."""
    if lengths is None:
        return Packing(starts_of(map(len, parts)), many)
    if many:
        raise EvidenceError("lengths cuts up one long sequence; a list of sequences needs none")
    try:
        is_ready = type(lengths) is np.ndarray and lengths.dtype != object
        counts = lengths if is_ready else np.asarray(as_list(lengths))
    except (TypeError, ValueError):
        counts = np.empty(())
    if counts.ndim != 1 or (len(counts) and (counts.dtype.kind not in "iu" or counts.min() < 0)):
        raise EvidenceError(
            f"lengths must be a list of whole numbers, 0 or more, not {lengths!r:.100}"
        )
    starts = np.append(0, counts.cumsum(dtype=np.int64))
    if starts[-1] != len(parts[0]) or counts.max(initial=0) > starts[-1]:  # The sum can wrap round.
        total = sum(counts.tolist())
        raise EvidenceError(f"lengths add up to {total}, but there are {len(parts[0])} steps")
    return Packing(starts, True)
