"""What fitting leaves behind: labels, features and weights, and the questions that they answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import FormatError, ImpossibleEvidenceError
from jtree.learn.crf.corpus import Corpus, Reader
from jtree.learn.crf.features import Vocabulary
from jtree.learn.crf.inference import Graphs, Inference
from jtree.learn.crf.weights import Potentials, Weights
from jtree.models import FactorGraph, Model
from jtree.program import Kind
from jtree.runtime.options import Options


class Field:
    """A conditional random field with its weights."""

    def __init__(
        self,
        labels: Sequence[Label],
        reader: Reader,
        weights: Weights,
        forbidden: np.ndarray,
        is_chain: bool,
        options: Options,
        history: Sequence[float] = (),
    ) -> None:
        self.history = history
        self.labels, self.reader, self.weights = list(labels), reader, weights
        self.forbidden, self.is_chain, self.options = forbidden, is_chain, options
        self._graphs = None if is_chain else Graphs(len(labels), len(reader.kinds), options)

    def with_weights(self, weights: Weights, history: Sequence[float]) -> Field:
        """The same field, with other weights and none of its compiled graphs."""
        structure = self.forbidden, self.is_chain, self.options
        return Field(self.labels, self.reader, weights, *structure, history)

    def inference_at(self, weights: Weights) -> Inference:
        return Inference(Potentials(weights, self.forbidden), self._graphs, self.options)

    @cached_property
    def _inference(self) -> Inference:
        return self.inference_at(self.weights)

    def shards(self, corpus: Corpus) -> list[Corpus]:
        scores_edges = corpus.edge_features is not None or not self.is_chain
        return list(corpus.shards(len(self.labels), scores_edges))

    def of_tokens(self, kind: Kind, corpus: Corpus) -> np.ndarray:
        """The best label of every token, or its beliefs."""
        parts = [np.empty(0, np.int64) if kind is Kind.BEST else np.empty((0, len(self.labels)))]
        for shard in self.shards(corpus):
            totals, tokens, *_ = self._inference.run(kind, shard)
            if totals.min() == -np.inf:
                raise ImpossibleEvidenceError(
                    f"sequence {shard.first + totals.argmin()} has no possible labelling: each one "
                    "that agrees with the known labels needs a forbidden transition"
                )
            parts.append(tokens)
        return np.concatenate(parts)

    def log_probability(self, corpus: Corpus) -> np.ndarray:
        """For each sequence, that of the labels which it allows."""
        parts = [np.empty(0)]
        for shard in self.shards(corpus):
            some, every = (self._inference.run(Kind.TOTAL, shard, c).totals for c in (True, False))
            parts.append(np.minimum(some - np.where(some > -np.inf, every, 0.0), 0.0))
        return np.concatenate(parts)

    def graph(self, corpus: Corpus) -> FactorGraph:
        """The factor graph of a corpus of one sequence."""
        potentials, graph = self._inference.potentials, FactorGraph()
        for token, table in enumerate(potentials.of_tokens(corpus)):
            graph.add_variable(token, self.labels)
            graph.add_factor([token], table, log=True)
        tables = potentials.of_edges(corpus, potentials.of_edge_features(corpus))
        for ends, table in zip(corpus.edges.ends.tolist(), tables, strict=True):
            graph.add_factor(ends, table.reshape(len(self.labels), -1), log=True)
        for last in range(2, len(graph.variables)) if len(self.weights.triples) else ():
            graph.add_factor(range(last - 2, last + 1), self.weights.triples, log=True)
        return graph

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON and arrays, for a document."""
        reader = self.reader
        meta = {"labels": self.labels, "kinds": reader.kinds[1:], "is_chain": self.is_chain}
        meta["features"] = [known and known.known for known in (reader.tokens, reader.edges)]
        arrays = {"forbidden": self.forbidden < 0, "history": np.array(self.history, np.float64)}
        return meta, self.weights.to_arrays() | arrays

    @staticmethod
    def unpack(
        meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray], options: Options
    ) -> Field:
        holder = Model()
        holder.add_variable("labels", list(meta["labels"]))
        labels, kinds = holder.variables["labels"], [None, *meta["kinds"]]
        tokens, edges = (None if known is None else Vocabulary(known) for known in meta["features"])
        is_chain, forbidden = bool(meta["is_chain"]), np.where(arrays["forbidden"], -np.inf, 0.0)
        if tokens is None or min(tokens.width, edge_width := edges.width if edges else 0) < 0:
            raise FormatError("the file is damaged: it does not list its features")
        weights = Weights.from_arrays(arrays, len(labels), len(kinds), tokens.width, edge_width)
        if forbidden.shape != (len(labels) + 1,) * 2 or (len(weights.triples) and not is_chain):
            raise FormatError("the file is damaged: its transitions do not fit its structure")
        reader, history = Reader(tokens, edges, kinds), arrays["history"].ravel().tolist()
        return Field(labels, reader, weights, forbidden, is_chain, options, history)

    def __reduce__(self) -> tuple[Any, ...]:
        return Field.unpack, (*self.pack(), self.options)
