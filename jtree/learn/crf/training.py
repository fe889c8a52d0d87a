"""Fitting a CRF: the objective, its gradient from expected counts, and L-BFGS."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from jtree.domain.labels import Label
from jtree.errors import ImpossibleEvidenceError
from jtree.learn.crf.corpus import Corpus, Reader
from jtree.learn.crf.field import Field
from jtree.learn.crf.hessian import Preconditioner
from jtree.learn.crf.inference import Inference
from jtree.learn.crf.parameters import Hyperparameters
from jtree.learn.crf.products import Padded, Split, add_counts
from jtree.learn.crf.rows import SparseRows
from jtree.learn.crf.weights import Weights
from jtree.learn.lbfgs import Point, minimise
from jtree.program import Kind
from jtree.runtime.options import Options


def fit_field(
    labels: list[Label],
    reader: Reader,
    corpus: Corpus,
    parameters: Hyperparameters,
    options: Options,
) -> Field:
    """The best weights that L-BFGS reaches from zero."""
    l2 = parameters.l2
    blank = _blank_weights(corpus, len(reader.kinds), parameters)
    field = Field(labels, reader, blank, parameters.edges is None)
    loss = Loss(field.inference(parameters.forbidden, options), corpus, l2)

    def is_converged(point: Point, gain: float) -> bool:
        return gain <= parameters.tol * max(point.value, 1)

    start, precondition = np.zeros(loss.size), Preconditioner(blank, corpus, l2)
    vector, history, converged = minimise(
        loss, start, precondition, parameters.max_iter, is_converged, parameters.l1
    )
    weights = blank.over(vector).pruned()
    reader.tokens, tokens = reader.tokens.pruned(weights.tokens)
    weights = weights._replace(tokens=tokens)
    return field._replace(weights=weights, history=history, converged=converged)


def _blank_weights(corpus: Corpus, kinds: int, parameters: Hyperparameters) -> Weights:
    """A weight of zero for each feature with each label that it is seen with enough, or all."""
    allowed = corpus.allowed
    assert allowed is not None
    labels = allowed.shape[1]

    def blank(features: Any, outcomes: Callable[[], Any], width: int) -> SparseRows:
        least = parameters.min_count
        features = features.only(features.values != 0) if least > 1 else features
        if parameters.all_possible_states:
            is_common = np.bincount(features.columns, minlength=features.width) >= least
            seen = csr_array(np.repeat(is_common[:, None], width, axis=1))
        else:
            seen = (features.pattern().T @ outcomes()).tocsr()
        rows = SparseRows.from_scipy(seen)
        rows = rows if parameters.all_possible_states else rows.only(rows.values >= least)
        return rows._replace(values=np.zeros_like(rows.values))

    def allowed_pairs() -> Any:
        parts = np.array_split(corpus.edge_tokens(), 1 + len(allowed) * labels**2 // 2**24)
        both = (allowed[ends[:, 0], :, None] & allowed[ends[:, 1], None, :] for ends in parts)
        return vstack([csr_array(part.reshape(-1, labels**2)) for part in both])

    edges = SparseRows.of([0], [], [], labels**2)
    return Weights(
        blank(corpus.tokens, lambda: csr_array(allowed), labels),
        blank(corpus.edge_features, allowed_pairs, labels**2) if corpus.edge_features else edges,
        np.zeros((kinds, labels, labels)),
        np.zeros((labels * (parameters.order - 1), labels, labels)),
    )


class Loss:
    """-log P(labels | inputs) + l2 * |w|^2, as a function of the vector of weights.

    Its gradient is the counts that the model expects, less those that it expects given the labels.
    The second never change in a shard that is labelled in full.
    """

    def __init__(self, inference: Inference, corpus: Corpus, l2: float) -> None:
        """The weights of `inference` say which there are to fit."""
        tokens, edges = Padded(inference.weights.tokens), Padded(inference.weights.edges)
        self._blank = inference.weights._replace(tokens=tokens.weights, edges=edges.weights)
        self._filled = np.zeros(len(self._blank.vector()))
        places = self._blank.over(np.arange(len(self._filled)))
        free = places.tokens.values[tokens.places], places.edges.values[edges.places], *places[2:]
        self._free = np.concatenate(free, axis=None)
        """Where the weights lie among the filled-out ones. The others stay zero."""
        self.size, self._infer, self._l2 = len(self._free), inference.at, l2

        assert isinstance(corpus.tokens, SparseRows)
        corpus = corpus._replace(tokens=tokens.split(corpus.tokens))
        if isinstance(corpus.edge_features, SparseRows):
            corpus = corpus._replace(edge_features=edges.split(corpus.edge_features))
        self._shards = inference.shards(corpus)
        self._threads = max(1, min(inference.options.thread_count, len(self._shards)))
        complete, self._partial = list[Corpus](), list[Corpus]()
        for shard in self._shards:
            (self._partial if _is_partial(shard) else complete).append(shard)
        _, self._observed = self._expect(self._infer(self._blank), complete, clamped=True)

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        self._filled[self._free] = vector
        inference = self._infer(self._blank.over(self._filled))
        value, gradient = self._expect(inference, self._shards, clamped=False)
        if self._partial:
            total, counts = self._expect(inference, self._partial, clamped=True)
            value -= total
            gradient -= counts
        slope = self._l2 * vector - self._observed
        gradient += slope + self._l2 * vector
        return value + float((slope * vector).sum()), gradient

    def _expect(
        self, inference: Inference, shards: Sequence[Corpus], clamped: bool
    ) -> tuple[float, np.ndarray]:
        """The sum of the log partition functions, and the expected counts."""
        work = partial(self._expect_alone, inference, clamped)
        parts = [shards[thread :: self._threads] for thread in range(self._threads)]
        with ThreadPoolExecutor(self._threads) as pool:
            others = pool.map(work, parts[1:])
            total, counts = work(parts[0])
            for more, more_counts in others:
                total += more
                counts += more_counts
        return total, counts

    def _expect_alone(
        self, inference: Inference, clamped: bool, shards: Sequence[Corpus]
    ) -> tuple[float, np.ndarray]:
        total, vector = 0.0, np.zeros(len(self._filled))
        counts = self._blank.over(vector)
        for shard in shards:
            answer = inference.run(Kind.FACTOR_BELIEFS, shard, clamped)
            total += float(answer.totals.sum())
            if total == -np.inf:
                raise ImpossibleEvidenceError(
                    f"the labels of sequence {shard.first + answer.totals.argmin()} are "
                    "impossible: they need a forbidden transition, or a set of them is empty"
                )
            assert isinstance(shard.tokens, Split)
            add_counts(shard.tokens, answer.tokens, counts.tokens)
            if isinstance(shard.edge_features, Split):
                add_counts(shard.edge_features, answer.edges, counts.edges)
            counts.transitions[...] += answer.transitions
            counts.triples[...] += answer.triples
        return total, vector[self._free]


def _is_partial(shard: Corpus) -> bool:
    return shard.allowed is not None and bool((shard.allowed.sum(axis=1) != 1).any())
