"""Features as users give them, turned into the rows of a matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain, compress, count
from typing import Any

import numpy as np

from jtree.errors import EvidenceError
from jtree.learn import costs
from jtree.learn.crf.names import NamedFeatures, Where, as_features, out_of_range
from jtree.learn.crf.products import scores
from jtree.learn.crf.rows import SparseRows
from jtree.limits import MAX_COUNT

_position = "position {}".format


class Vocabulary:
    """The features that a model knows: by name, or as the columns of an array."""

    def __init__(self, known: Any = None, vectors: Mapping[str, int] | None = None) -> None:
        """`known` lists the names or counts the columns; with None, the first `read` finds them.

        `vectors` gives the length of each feature whose values are vectors.
        """
        self.vectors = dict(vectors or {})
        self._know(known)

    def _know(self, known: Any) -> None:
        self.known, self.width, self._named = known, known or 0, None
        if not isinstance(known, int | None):
            self.width, columns = len(known), dict(zip(known, count()))
            self._named = NamedFeatures(columns, self.vectors, learning=False)

    def _learn(self, sequences: Sequence[Any], where: Where) -> SparseRows:
        """Entries of zero are kept."""
        if _are_arrays(sequences):
            self._know((rows := _stacked(sequences, where)).width)
            return rows
        columns: dict[str, int] = {}
        rows = _named_rows(NamedFeatures(columns, self.vectors, learning=True), sequences, where)
        self._know(list(columns))
        return rows

    def read(self, sequences: Sequence[Any], where: Where) -> SparseRows:
        """The rows of some sequences. A name that is not known counts for nothing."""
        if self.known is None:
            return self._learn(sequences, where)
        are_arrays = _are_arrays(sequences)
        if self._named is not None and not are_arrays:
            return _named_rows(self._named, sequences, where)
        height = sum(map(length_of, sequences))
        if not (height and self.width):
            return SparseRows.of(np.zeros(height + 1), [], [], self.width)
        if self._named is not None or not are_arrays:
            form = "arrays of numbers" if self._named is None else "dicts or lists of names"
            raise EvidenceError(f"this CRF was fitted on features given as {form}; give the same")
        rows = _stacked(sequences, where)
        if rows.width != self.width:
            raise EvidenceError(f"there are {rows.width} features, but {self.width} were fitted")
        return rows.only(rows.values != 0)

    def scores(self, tokens: list[Any], weights: SparseRows) -> np.ndarray:
        """(tokens, labels): the rows of one sequence, times the weights."""
        if self._named is None or _are_arrays([tokens]):
            return scores(self.read([tokens], _position), weights)
        return self._named.scores(tokens, weights, _position)

    def pruned(self, weights: SparseRows) -> tuple[Vocabulary, SparseRows]:
        """Without the names whose row of weights is empty, and without those rows."""
        if isinstance(self.known, int):
            return self, weights
        kept = weights.starts[1:] > weights.starts[:-1]
        vocabulary = Vocabulary(list(compress(self.known, kept.tolist())), self.vectors)
        return vocabulary, weights._replace(starts=weights.starts[np.append(True, kept)])


def _named_rows(named: NamedFeatures, sequences: Sequence[Any], where: Where) -> SparseRows:
    tokens, step = list(chain.from_iterable(sequences)), costs.BLOCK_TOKENS

    def block(first: int) -> SparseRows:
        return named.rows(tokens[first : first + step], lambda row: where(first + row))

    return SparseRows.stacked([block(first) for first in range(0, len(tokens) or 1, step)])


def length_of(sequence: Any) -> int:
    """A SciPy sparse matrix has a shape but no `len`."""
    return sequence.shape[0] if hasattr(sequence, "tocsr") else len(sequence)


def _are_arrays(sequences: Sequence[Any]) -> bool:
    """Whether the first token that has any feature is a row of numbers."""
    for sequence in sequences:
        if getattr(sequence, "ndim", 1) == 2:
            return True
        for token in sequence:
            if isinstance(token, (dict, str, bytes, Mapping)) or not hasattr(token, "__len__"):
                return False
            if len(token):
                return not isinstance(next(iter(token)), str | bytes)
    return False


def _stacked(sequences: Sequence[Any], where: Where) -> SparseRows:
    parts = [sequence for sequence in sequences if length_of(sequence)] or [np.empty((0, 0))]
    try:
        if any(hasattr(part, "tocsr") for part in parts):
            from scipy.sparse import csr_array, vstack

            rows = SparseRows.from_scipy(vstack([csr_array(part) for part in parts], format="csr"))
        else:
            table = np.concatenate([as_features(part) for part in parts])
            height, width = table.shape
            columns = np.tile(np.arange(width, dtype=np.uint32), height)
            rows = SparseRows.of(np.arange(height + 1) * width, columns, table.ravel(), width)
    except (TypeError, ValueError) as error:
        raise EvidenceError(
            f"each sequence must be an array of numbers (tokens, features), all as wide: {error}"
        ) from None
    if not (usable := np.abs(rows.values) <= MAX_COUNT).all():
        entry = int(usable.argmin())
        place = where(int(rows.starts.searchsorted(entry, side="right")) - 1)
        raise EvidenceError(f"{place}: {out_of_range(rows.columns[entry], rows.values[entry])}")
    return rows
