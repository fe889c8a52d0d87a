"""The weights of a CRF, and the log potentials that they give an input."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple
from warnings import warn

import numpy as np

from jtree.domain.labels import Label
from jtree.domain.sequences import is_series
from jtree.errors import FormatError, ModelError
from jtree.learn.crf.corpus import Corpus
from jtree.learn.crf.features import Vocabulary
from jtree.learn.crf.products import scores
from jtree.learn.crf.rows import SparseRows
from jtree.limits import MAX_COUNT


class Weights(NamedTuple):
    """With K labels. Expected counts have the same form."""

    tokens: SparseRows
    """(features, K)"""
    edges: SparseRows
    """(kinds * edge features, K * K)"""
    transitions: np.ndarray
    """(kinds, K, K)"""
    triples: np.ndarray
    """(K, K, K) in a second-order chain; otherwise (0, K, K)."""

    def vector(self) -> np.ndarray:
        return np.concatenate([self.tokens.values, self.edges.values, *self[2:]], axis=None)

    def over(self, vector: np.ndarray) -> Weights:
        """Weights of this form that are views of a vector."""
        sizes = len(self.tokens.values), len(self.edges.values), self.transitions.size
        tokens, edges, transitions, triples = np.split(vector, np.cumsum(sizes))
        return Weights(
            self.tokens._replace(values=tokens),
            self.edges._replace(values=edges),
            transitions.reshape(self.transitions.shape),
            triples.reshape(self.triples.shape),
        )

    def pruned(self) -> Weights:
        """Without the weights of features that are exactly zero."""
        tokens, edges = (rows.only(rows.values != 0) for rows in (self.tokens, self.edges))
        return Weights(tokens, edges, self.transitions.copy(), self.triples.copy())

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"transitions": self.transitions, "triples": self.triples}
        for name, rows in ("tokens", self.tokens), ("edges", self.edges):
            arrays |= {f"{name}.{field}": getattr(rows, field) for field in SparseRows._fields[:3]}
        return arrays

    @staticmethod
    def from_arrays(
        arrays: Mapping[str, np.ndarray], labels: int, kinds: int, features: int, edge_features: int
    ) -> Weights:
        """Saved weights, checked so that no index in them can lead a kernel astray."""
        weights = Weights(
            _checked_rows(arrays, "tokens", features, labels),
            _checked_rows(arrays, "edges", kinds * edge_features, labels**2),
            arrays["transitions"].astype(np.float64),
            arrays["triples"].astype(np.float64),
        )
        square = labels, labels
        fits = weights.transitions.shape == (kinds, *square)
        if not (fits and weights.triples.shape in ((0, *square), (labels, *square))):
            raise FormatError("the file is damaged: its transitions do not fit its labels")
        if not (np.abs(weights.vector()) <= MAX_COUNT).all():
            raise FormatError("the file is damaged: a weight is huge, or not a number")
        return weights


def _checked_rows(
    arrays: Mapping[str, np.ndarray], name: str, height: int, width: int
) -> SparseRows:
    starts, columns, values = (arrays[f"{name}.{field}"] for field in SparseRows._fields[:3])
    if not (
        (starts.dtype, columns.dtype, starts.shape) == (np.uint64, np.uint32, (height + 1,))
        and columns.shape == values.shape == (starts[-1],)
        and starts[0] == 0
        and (starts[:-1] <= starts[1:]).all()
        and (columns < width).all()
    ):
        raise FormatError(f"the file is damaged: a weight of its {name} lies outside its table")
    rows = SparseRows.of(starts, columns, values, width)
    if (np.diff(rows.row_of_each() * width + columns) <= 0).any():
        raise FormatError(f"the file is damaged: the weights of its {name} are out of order")
    return rows


def read_forbidden(pairs: Any, labels: Sequence[Label]) -> np.ndarray:
    """(K + 1, K + 1): -inf for each forbidden pair. The last label is the edge of a sequence."""
    numbers: dict[Any, int] = {label: number for number, label in enumerate([*labels, None])}
    table = np.zeros((len(numbers), len(numbers)))
    unknown = set()
    for pair in () if pairs is None else pairs:
        if not (is_series(pair) and len(pair) == 2 and all(isinstance(p, Hashable) for p in pair)):
            raise ModelError(f"forbidden must list pairs (label, next label), not {pair!r}")
        if strangers := set(pair).difference(numbers):
            unknown |= strangers
        else:
            table[numbers[pair[0]], numbers[pair[1]]] = -np.inf
    if unknown:
        warn(f"forbidden names labels that are not in y: {sorted(unknown, key=str)}", stacklevel=5)
    return table


class Potentials:
    """Weights with the transitions that are forbidden. All its tables are logarithms."""

    def __init__(self, weights: Weights, forbidden: np.ndarray) -> None:
        self.weights, self.labels = weights, weights.tokens.width
        self._opening, self._closing = forbidden[-1, :-1], forbidden[:-1, -1]
        self._has_forbidden_ends = bool(self._opening.any() or self._closing.any())
        self.transitions = weights.transitions.copy()
        self.transitions[0] += forbidden[:-1, :-1]

    def of_tokens(self, corpus: Corpus) -> np.ndarray:
        """(tokens, K), whatever labels are known."""
        table = scores(corpus.tokens, self.weights.tokens)
        if self._has_forbidden_ends:
            filled = np.diff(corpus.starts) > 0
            table[corpus.starts[:-1][filled]] += self._opening
            table[corpus.starts[1:][filled] - 1] += self._closing
        return table

    def of_sequence(self, tokens: list[Any], vocabulary: Vocabulary) -> np.ndarray:
        """The same for one sequence, straight from its tokens."""
        table = vocabulary.scores(tokens, self.weights.tokens)
        if self._has_forbidden_ends and tokens:
            table[0] += self._opening
            table[-1] += self._closing
        return table

    def of_edge_features(self, corpus: Corpus) -> np.ndarray | None:
        """(edges, K * K), without the transitions."""
        return corpus.edge_features and scores(corpus.edge_features, self.weights.edges)

    def of_edges(self, corpus: Corpus, features: np.ndarray | None) -> np.ndarray:
        """(edges, K * K), with the transitions."""
        table = self.transitions.reshape(len(self.transitions), -1)[corpus.edges.kinds]
        return table if features is None else table + features
