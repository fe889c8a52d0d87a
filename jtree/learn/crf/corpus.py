"""Inputs and labels for a CRF, with all sequences end to end."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.domain.sequences import is_series, place, starts_of
from jtree.errors import EvidenceError, ModelError
from jtree.learn import costs
from jtree.learn.crf.features import Vocabulary, length_of
from jtree.learn.crf.products import Split
from jtree.learn.crf.rows import SparseRows
from jtree.runtime.options import Options


class Edges(NamedTuple):
    """The edges of all sequences."""

    starts: np.ndarray
    """(sequences + 1,)"""
    ends: np.ndarray
    """(edges, 2): positions within a sequence."""
    kinds: np.ndarray
    """(edges,): the table of transitions that each one uses."""


class Corpus(NamedTuple):
    starts: np.ndarray
    """(sequences + 1,): the first token of each."""
    tokens: SparseRows | Split
    listed_edges: Edges | None = None
    """None for chains whose edges have no features, which a loop runs without a list."""
    edge_features: SparseRows | Split | None = None
    allowed: np.ndarray | None = None
    """bool (tokens, labels): the labels that each token may take, if any are known."""
    first: int = 0
    """The number of the first sequence, in a shard."""

    @property
    def edges(self) -> Edges:
        return self.listed_edges or _chains(self.starts)

    def shards(self, labels: int, options: Options) -> list[Corpus]:
        """Runs of whole sequences, each with a few MB of scores, that threads can share evenly."""
        if len(self.starts) == 2:
            return [self]
        entries, most = self.starts * labels, costs.SHARD_TOKEN_ENTRIES
        if self.listed_edges:
            entries, most = entries + self.edges.starts * labels**2, costs.SHARD_EDGE_ENTRIES
        if tokens := options.forced.block_rows:
            entries, most = self.starts, tokens
        if (count := entries[-1] // most + 1) > 1:
            count += -count % min(options.thread_count, count)
        loads = entries * count // (entries[-1] + 1)
        cuts = np.flatnonzero(np.diff(loads[:-1], prepend=-1)).tolist()
        return [self._between(*ends) for ends in pairwise([*cuts, len(self.starts) - 1])]

    def _between(self, first: int, stop: int) -> Corpus:
        starts, edges, described = self.starts[first : stop + 1], self.listed_edges, None
        tokens = slice(starts[0], starts[-1])
        if edges is not None:
            edge_starts = edges.starts[first : stop + 1]
            some = slice(edge_starts[0], edge_starts[-1])
            edges = Edges(edge_starts - some.start, edges.ends[some], edges.kinds[some])
            described = self.edge_features and self.edge_features.between(some.start, some.stop)
        features = self.tokens.between(tokens.start, tokens.stop)
        allowed = None if self.allowed is None else self.allowed[tokens]
        return Corpus(starts - tokens.start, features, edges, described, allowed, first)

    def edge_tokens(self) -> np.ndarray:
        """(edges, 2): the ends of each edge, counted over all sequences."""
        return self.edges.ends + self.starts[:-1].repeat(np.diff(self.edges.starts))[:, None]


@dataclass
class Reader:
    """Reads inputs. The first that it reads set the features and kinds of edge that it knows."""

    tokens: Vocabulary = field(default_factory=Vocabulary)
    edges: Vocabulary = field(default_factory=Vocabulary)
    kinds: list[Label | None] = field(default_factory=lambda: [None])

    def read(self, inputs: Any, structure: Any, edge_features: Any) -> Corpus:
        """`structure` and `edge_features` are the CRF's parameters `edges` and `edge_features`."""
        sequences = listed(inputs, "X")
        starts, learning = starts_of(map(length_of, sequences)), self.tokens.known is None
        tokens = self.tokens.read(sequences, partial(place, starts))
        if structure is None and edge_features is None:
            return Corpus(starts, tokens)
        edges = (
            _chains(starts) if structure is None else self._edges(sequences, structure, learning)
        )
        if edge_features is None:
            return Corpus(starts, tokens, edges)
        described = [
            _describe(sequence, edges.ends[first:stop].tolist(), edge_features)
            for sequence, (first, stop) in zip(sequences, pairwise(edges.starts), strict=True)
        ]
        rows = self.edges.read(
            described, lambda row: place(edges.starts, row).replace("position", "edge")
        )
        # Each kind of edge has weights of its own for every feature.
        columns = rows.columns + rows.width * edges.kinds[rows.row_of_each()]
        rows = SparseRows.of(rows.starts, columns, rows.values, rows.width * len(self.kinds))
        return Corpus(starts, tokens, edges, rows)

    def _edges(self, sequences: list[Any], structure: Any, learning: bool) -> Edges:
        counts, ends, kinds = [], [], []
        for number, sequence in enumerate(sequences):
            length = length_of(sequence)
            given = structure(sequence) if length and callable(structure) else structure
            if length and not isinstance(given, Iterable):
                raise ModelError(f"edges gave {given!r} for sequence {number}, not a list of edges")
            given = list(given) if length else []
            counts.append(len(given))
            for edge in given:
                i, j, kind = _checked_edge(edge, length, number)
                if kind not in self.kinds:
                    if not learning:
                        raise EvidenceError(
                            f"fit never saw the kind of edge {kind!r}, as in sequence {number}"
                        )
                    self.kinds.append(kind)
                ends.append((i, j))
                kinds.append(self.kinds.index(kind))
        return Edges(starts_of(counts), np.array(ends, int).reshape(-1, 2), np.array(kinds, int))


def listed(sequences: Any, name: str) -> list[Any]:
    if isinstance(sequences, str | Mapping) or not hasattr(sequences, "__iter__"):
        raise EvidenceError(f"{name} must be a list of sequences, not a {type(sequences).__name__}")
    found = list(sequences)
    for number, sequence in enumerate(found):
        if type(sequence) is not list and not is_series(sequence):
            raise EvidenceError(
                f"{name} must be a list of sequences, but item {number} is a "
                f"{type(sequence).__name__}; put a single sequence in a list of its own"
            )
    return found


def _chains(starts: np.ndarray) -> Edges:
    counts = np.maximum(np.diff(starts) - 1, 0)
    edge_starts = np.append(0, counts.cumsum())
    earlier = np.arange(edge_starts[-1]) - edge_starts[:-1].repeat(counts)
    return Edges(edge_starts, earlier[:, None] + np.arange(2), np.zeros_like(earlier))


def _checked_edge(edge: Any, length: int, sequence: int) -> tuple[int, int, Label | None]:
    i, j, kind = (*edge, None)[:3] if is_series(edge) and len(edge) in (2, 3) else (None,) * 3
    inside = all(isinstance(end, Integral) and 0 <= int(end) < length for end in (i, j))
    if not (inside and i != j and isinstance(kind, str | Integral | None)):
        raise ModelError(
            f"sequence {sequence} has the edge {edge!r}; an edge is (i, j) or (i, j, kind), with "
            f"two different positions from 0 to {length - 1}, and a str or an int for its kind"
        )
    return i, j, int(kind) if isinstance(kind, Integral) else kind  # type: ignore[return-value]


def _describe(sequence: Any, ends: list[list[int]], chosen: Any) -> Any:
    """The features of some edges: what a function gives, or those named, of the second token."""
    if callable(chosen):
        return [chosen(sequence, i, j) for i, j in ends]
    if not ends:
        return []
    keys: list[Any] = [chosen] if isinstance(chosen, str) else list(chosen)
    try:
        if getattr(sequence, "ndim", 1) == 2:
            table = sequence.tocsr() if hasattr(sequence, "tocsr") else np.asanyarray(sequence)
            return table[[j for _, j in ends]][:, keys]
        tokens = list(sequence)
        return [_picked(tokens[j], keys) for _, j in ends]
    except (IndexError, TypeError, ValueError):
        raise ModelError(f"edge_features {keys} are not among the columns of the input") from None


def _picked(token: Any, keys: list[Any]) -> Any:
    if isinstance(token, Mapping):
        return {key: token[key] for key in keys if key in token}
    if all(isinstance(name, str) for name in token):
        return [key for key in keys if key in token]
    return np.asanyarray(token)[keys]
