"""The questions that a CRF answers: by a loop if it is a chain, and by programs if it is not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from jtree.arrays import finite
from jtree.contract import Feed, Sequences
from jtree.domain.labels import Label
from jtree.errors import ImpossibleEvidenceError
from jtree.learn.crf.corpus import Corpus
from jtree.learn.crf.features import Vocabulary
from jtree.learn.crf.graphs import Answer, Graphs
from jtree.learn.crf.weights import Potentials, Weights
from jtree.models import Factor, FactorGraph
from jtree.program import Kind
from jtree.query import CompiledModel, Explanation
from jtree.runtime.looped import Looped, chain
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE, too_imprecise


class Inference:
    """Under one set of weights. Threads may share it."""

    def __init__(
        self, weights: Weights, forbidden: np.ndarray, graphs: Graphs | None, options: Options
    ) -> None:
        """A chain has no `graphs`."""
        self.weights, self.options, self._forbidden = weights, options, forbidden
        self._potentials, self._graphs = Potentials(weights, forbidden), graphs
        self._labels, pairs = weights.tokens.width, self._potentials.transitions[0]
        tables = [np.zeros(self._labels), pairs]
        if len(weights.triples):
            tables.append(weights.triples + pairs)
        factors, alone = [Factor((), table, True) for table in tables], replace(options, threads=1)
        self._loops = [
            Looped(chain(self._labels, len(tables) - 1, scored), factors, alone)
            for scored in (False, True)
        ]

    def at(self, weights: Weights) -> Inference:
        """The same under other weights, with the graphs that are compiled already."""
        return Inference(weights, self._forbidden, self._graphs, self.options)

    def shards(self, corpus: Corpus) -> list[Corpus]:
        return corpus.shards(self._labels, self.options)

    def of_tokens(self, kind: Kind, corpus: Corpus) -> np.ndarray:
        """The best label of every token, or its beliefs."""
        parts = []
        for shard in self.shards(corpus):
            totals, tokens, *_ = self.run(kind, shard)
            if totals.min() == -inf:
                raise _impossible(shard.first + totals.argmin())
            if self._graphs is not None:  # A loop checks its precision itself.
                _check_precision(totals, shard)
            parts.append(tokens)
        return np.concatenate(parts or [np.empty(0)])

    def of_chain(self, kind: Kind, tokens: list[Any], vocabulary: Vocabulary) -> np.ndarray:
        """The same for one chain with no known label and no edge features, as a service asks.

        A sentence takes less time to answer than to make a corpus of.
        """
        total, found = self._loops[0].run_one(
            kind, self._potentials.of_sequence(tokens, vocabulary)
        )
        if total == -inf:
            raise _impossible(0)
        return found

    def log_probability(self, corpus: Corpus) -> np.ndarray:
        """For each sequence, that of the labels which it allows."""
        parts = [np.empty(0)]
        for shard in self.shards(corpus):
            some, every = (self.run(Kind.TOTAL, shard, c).totals for c in (True, False))
            _check_precision(every, shard)
            parts.append(np.minimum(some - np.where(some > -np.inf, every, 0.0), 0.0))
        return np.concatenate(parts)

    def graph(self, corpus: Corpus, labels: Sequence[Label]) -> FactorGraph:
        """The factor graph of a corpus of one sequence."""
        potentials, graph = self._potentials, FactorGraph()
        for token, table in enumerate(potentials.of_tokens(corpus)):
            graph.add_variable(token, labels)
            graph.add_factor([token], table, log=True)
        tables = potentials.of_edges(corpus, potentials.of_edge_features(corpus))
        for ends, table in zip(corpus.edges.ends.tolist(), tables, strict=True):
            graph.add_factor(ends, table.reshape(len(labels), -1), log=True)
        for last in range(2, len(graph.variables)) if len(self.weights.triples) else ():
            graph.add_factor(range(last - 2, last + 1), self.weights.triples, log=True)
        return graph

    def top_k(self, corpus: Corpus, labels: Sequence[Label], k: int) -> list[Explanation]:
        """The best labellings that a corpus of one sequence allows."""
        likelihood = None if corpus.allowed is None else dict(enumerate(corpus.allowed))
        compiled = CompiledModel(self.graph(corpus, labels), self.options)
        found = compiled.top_k(k, likelihood=likelihood)
        return [Explanation(list(best.assignment.values()), best.log_probability) for best in found]

    def run(self, kind: Kind, shard: Corpus, clamped: bool = True) -> Answer:
        """With `clamped`, only over the labels that the shard allows.

        Only for factor beliefs are the totals the log partition functions, and not shifted.
        """
        tokens = self._potentials.of_tokens(shard)
        edges = self._potentials.of_edge_features(shard)
        if kind is Kind.TOTAL:  # Before clamping, so that both totals lose the same.
            _subtract_peaks(tokens, edges)
        if clamped and shard.allowed is not None:
            tokens[~shard.allowed] = -np.inf
        if self._graphs is None:
            return self._run_chains(kind, shard, tokens, edges)
        if kind in (Kind.BEST, Kind.MARGINALS):
            _subtract_peaks(tokens, edges)
        return self._graphs.run(kind, shard, tokens, self._potentials.of_edges(shard, edges))

    def _run_chains(
        self, kind: Kind, shard: Corpus, tokens: np.ndarray, edges: np.ndarray | None
    ) -> Answer:
        feeds = [Feed(tokens, np.arange(len(tokens)))]
        if edges is not None:
            later, lines = shard.edge_tokens()[:, 1], np.zeros(len(tokens), np.int64)
            lines[later] = np.arange(len(later))
            feeds.append(Feed(edges if len(edges) else np.zeros((1, edges.shape[1])), lines))
        result = self._loops[edges is not None].run(kind, Sequences(shard.starts, feeds))
        if kind is not Kind.FACTOR_BELIEFS:
            return Answer(result.totals, *result.watches[:1])
        square = -1, self._labels, self._labels
        pairs, *higher = (counts.reshape(square) for counts in result.counts[1:])
        return Answer(
            result.totals,
            result.watches[0],
            np.empty(0) if edges is None else result.watches[1][later],
            pairs + sum(triples.sum(axis=0) for triples in higher),
            *higher,
        )


def _impossible(sequence: Any) -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError(
        f"sequence {sequence} has no possible labelling: each one that agrees with the known "
        "labels needs a forbidden transition"
    )


def _subtract_peaks(*tables: np.ndarray | None) -> None:
    """Make each row's largest score zero, so that a huge one does not round away the other rows."""
    for table in tables:
        if table is not None:
            table -= finite(table.max(axis=1, keepdims=True))


def _check_precision(totals: np.ndarray, shard: Corpus) -> None:
    """With the peaks subtracted, a huge total shows that no labelling avoids a huge score."""
    for sequence in np.flatnonzero((totals > -np.inf) & (totals < -HUGE)):
        raise too_imprecise(totals[sequence], f"the answer for sequence {shard.first + sequence}")
