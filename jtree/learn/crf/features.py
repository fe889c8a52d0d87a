"""Features as users give them, turned into the rows of a matrix."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, repeat
from numbers import Real
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.cells import is_null
from jtree.domain.sequences import starts_of
from jtree.errors import EvidenceError
from jtree.learn.crf.rows import Rows
from jtree.limits import MAX_COUNT

Where = Callable[[int], str]
"""The place of a row, as a phrase for an error message."""


class Vocabulary:
    """The features that a model knows: by name, or as the columns of an array."""

    def __init__(self, known: Sequence[str] | int) -> None:
        self.known = known
        self.width = known if isinstance(known, int) else len(known)
        self._columns = None if isinstance(known, int) else dict(zip(known, count()))

    @classmethod
    def learn(cls, sequences: Sequence[Any], where: Where) -> tuple[Vocabulary, Rows]:
        """The features of some sequences, and their rows. Entries of zero are kept."""
        if _are_arrays(sequences):
            rows = _stacked(sequences, where)
            return cls(rows.width), rows
        items = _Items.of(sequences, where)
        vocabulary = cls(list(dict.fromkeys(items.names)))
        return vocabulary, items.rows(vocabulary._find(items.names), vocabulary.width)

    def read(self, sequences: Sequence[Any], where: Where) -> Rows:
        """The rows of some sequences. A name that is not known counts for nothing."""
        height = sum(map(length_of, sequences))
        if not (height and self.width):
            return Rows.of(np.zeros(height + 1), [], [], self.width)
        if _are_arrays(sequences) != (self._columns is None):
            form = "arrays of numbers" if self._columns is None else "dicts or lists of names"
            raise EvidenceError(f"this CRF was fitted on features given as {form}; give the same")
        if self._columns is not None:
            items = _Items.of(sequences, where)
            columns = self._find(items.names)
            rows = items._replace(values=items.values * (columns >= 0)).rows(columns, self.width)
            return rows.only(rows.values != 0)
        rows = _stacked(sequences, where)
        if rows.width != self.width:
            raise EvidenceError(f"there are {rows.width} features, but {self.width} were fitted")
        return rows.only(rows.values != 0)

    def _find(self, names: list[str]) -> np.ndarray:
        assert self._columns is not None
        return np.fromiter(map(self._columns.get, names, repeat(-1)), np.int64, len(names))


def length_of(sequence: Any) -> int:
    """A SciPy sparse matrix has a shape but no `len`."""
    return sequence.shape[0] if hasattr(sequence, "tocsr") else len(sequence)


def _are_arrays(sequences: Sequence[Any]) -> bool:
    """Whether the first token that has any feature is a row of numbers."""
    for sequence in sequences:
        if getattr(sequence, "ndim", 1) == 2:
            return True
        for token in sequence:
            if isinstance(token, Mapping) or not hasattr(token, "__len__"):
                return False
            if len(token):
                return not isinstance(next(iter(token)), str | bytes)
    return False


def _stacked(sequences: Sequence[Any], where: Where) -> Rows:
    parts = [sequence for sequence in sequences if length_of(sequence)] or [np.empty((0, 0))]
    try:
        if any(hasattr(part, "tocsr") for part in parts):
            from scipy.sparse import csr_array, vstack

            rows = Rows.from_scipy(vstack([csr_array(part) for part in parts], format="csr"))
        else:
            table = np.concatenate([_unmasked(part) for part in parts])
            height, width = table.shape
            columns = np.tile(np.arange(width, dtype=np.uint32), height)
            rows = Rows.of(np.arange(height + 1) * width, columns, table.ravel(), width)
    except (TypeError, ValueError) as error:
        raise EvidenceError(
            f"each sequence must be an array of numbers (tokens, features), all as wide: {error}"
        ) from None
    _check_finite(rows.starts, rows.columns, rows.values, where)
    return rows


def _unmasked(numbers: Any) -> np.ndarray:
    """A masked feature is absent, which is to say zero."""
    if type(numbers) is np.ndarray:
        return numbers.astype(np.float64, copy=False)
    return np.ma.asarray(numbers, np.float64).filled(0)


class _Items(NamedTuple):
    """The features of some tokens. Most pairs (key, value) recur, so each is read only once."""

    starts: np.ndarray
    """(tokens + 1,): where each token starts in `which`."""
    which: np.ndarray
    """Positions in the two lists that follow."""
    names: list[str]
    values: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Any], where: Where) -> _Items:
        tokens = list(chain.from_iterable(sequences))
        items = cls._of_flat_dicts(tokens)
        if items is None:
            flat = [_flat_token(token, row, where) for row, token in enumerate(tokens)]
            items = cls._of_pairs(map(len, flat), chain.from_iterable(flat))
        assert items is not None
        if not (np.abs(items.values) <= MAX_COUNT).all():
            names = np.array(items.names, object)
            _check_finite(items.starts, names[items.which], items.values[items.which], where)
        return items

    @classmethod
    def _of_flat_dicts(cls, tokens: list[Any]) -> _Items | None:
        try:
            return cls._of_pairs(map(len, tokens), chain.from_iterable(map(dict.items, tokens)))
        except TypeError:  # A token is no dict, or a value cannot be hashed.
            return None

    @classmethod
    def _of_pairs(cls, counts: Iterable[int], pairs: Iterable[tuple[Any, Any]]) -> _Items | None:
        """None if any value is neither text nor a number."""
        starts, distinct = starts_of(counts), defaultdict[Any, int](count().__next__)
        which = np.fromiter(map(distinct.__getitem__, pairs), np.int64, starts[-1])
        keys, values = list(map(itemgetter(0), distinct)), list(map(itemgetter(1), distinct))
        if not all(issubclass(kind, str | Real | np.bool_) for kind in set(map(type, values))):
            return None
        is_text = list(map(isinstance, values, repeat(str)))
        named = zip(keys, values, is_text, strict=True)
        names = [f"{key}:{value}" if text else f"{key}" for key, value, text in named]
        numbers = np.array(values, object)
        numbers[is_text] = 1.0
        return cls(starts, which, names, numbers.astype(np.float64))

    def rows(self, columns: np.ndarray, width: int) -> Rows:
        """The matrix, given the column of each name."""
        return Rows.of(
            self.starts, columns.astype(np.uint32)[self.which], self.values[self.which], width
        )


def _flat_token(token: Any, row: int, where: Where) -> list[tuple[str, Any]]:
    if not isinstance(token, Mapping | list | tuple | set | frozenset):
        raise EvidenceError(
            f"{where(row)} holds {token!r}, not a dict of features or a list of their names; "
            "X is a list of sequences, and a sequence is a list of such tokens"
        )
    try:
        return list(_flatten("", token))
    except TypeError as error:
        raise EvidenceError(f"{where(row)}: {error}") from None


def _flatten(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Names are joined by colons, as in CRFsuite. Text is a name whose value is one."""
    if isinstance(value, str):
        yield prefix + value, 1.0
    elif isinstance(value, Real | np.bool_):
        yield prefix[:-1], value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flatten(f"{prefix}{key}:", inner)
    elif isinstance(value, list | tuple | set | frozenset) and all(
        isinstance(v, str) for v in value
    ):
        yield from ((prefix + name, 1.0) for name in sorted(value))
    elif not is_null(value):
        raise TypeError(
            f"the feature {prefix[:-1]!r} is {value!r}, not text, a number, a dict or names"
        )


def _check_finite(starts: np.ndarray, names: Any, values: np.ndarray, where: Where) -> None:
    if not (usable := np.abs(values) <= MAX_COUNT).all():
        entry = int(usable.argmin())
        row = int(starts.searchsorted(entry, side="right")) - 1
        raise EvidenceError(
            f"{where(row)}: the feature {str(names[entry])!r} is {values[entry]}, "
            f"not a number up to {MAX_COUNT:g} in size"
        )
