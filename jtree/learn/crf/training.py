"""Fitting a CRF: the objective, its gradient from expected counts, and L-BFGS."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, vstack
from threadpoolctl import threadpool_limits

from jtree.errors import ImpossibleEvidenceError
from jtree.learn.crf.corpus import Corpus
from jtree.learn.crf.field import Field
from jtree.learn.crf.inference import Inference
from jtree.learn.crf.products import add_counts, aligned_zeros, vectorised
from jtree.learn.crf.rows import Rows
from jtree.learn.crf.weights import Weights
from jtree.program import Kind
from jtree.progress import progress_bar

CORRECTIONS = 6
"""The steps that L-BFGS remembers. Each one costs SciPy several passes over the weights."""


def blank_weights(corpus: Corpus, kinds: int, order: int, every_pair: bool) -> Weights:
    """A weight of zero for each feature with each label that it is seen with, or with all."""
    allowed = corpus.allowed
    assert allowed is not None
    labels = allowed.shape[1]

    def blank(features: Any, outcomes: Callable[[], Any], width: int) -> Rows:
        if every_pair:
            seen = csr_array(np.ones((features.width, width), bool))
        else:
            seen = (features.pattern().T @ outcomes()).tocsr()
        rows = Rows.from_scipy(seen)
        return rows._replace(values=np.zeros_like(rows.values))

    def allowed_pairs() -> Any:
        parts = np.array_split(corpus.edge_tokens(), 1 + len(allowed) * labels**2 // 2**24)
        both = (allowed[ends[:, 0], :, None] & allowed[ends[:, 1], None, :] for ends in parts)
        return vstack([csr_array(part.reshape(-1, labels**2)) for part in both])

    edges = Rows.of([0], [], [], labels**2)
    return Weights(
        blank(corpus.tokens, lambda: csr_array(allowed), labels),
        blank(corpus.edge_features, allowed_pairs, labels**2) if corpus.edge_features else edges,
        np.zeros((kinds, labels, labels)),
        np.zeros((labels * (order - 1), labels, labels)),
    )


class Objective:
    """-log P(labels | inputs) + l2 * |w|^2, as a function of the vector of weights.

    Its gradient is the counts that the model expects, less those that it expects given the labels.
    The second never change in a shard that is labelled in full.
    """

    def __init__(self, field: Field, corpus: Corpus, l2: float) -> None:
        """The weights of `field` say which there are to fit."""
        tokens, edges = vectorised(field.weights.tokens), vectorised(field.weights.edges)
        self._blank = field.weights._replace(tokens=tokens.weights, edges=edges.weights)
        self._filled = aligned_zeros(len(self._blank.vector()))
        places = self._blank.over(np.arange(len(self._filled)))
        free = places.tokens.values[tokens.places], places.edges.values[edges.places], *places[2:]
        self._free = np.concatenate(free, axis=None)
        """Where the weights lie among the filled-out ones. The others stay zero."""
        self.size, self._infer, self._l2 = len(self._free), field.inference_at, l2

        assert isinstance(corpus.tokens, Rows)
        corpus = corpus._replace(tokens=tokens.split(corpus.tokens))
        if isinstance(corpus.edge_features, Rows):
            corpus = corpus._replace(edge_features=edges.split(corpus.edge_features))
        self._shards = field.shards(corpus)
        self._threads = max(1, min(field.options.thread_count, len(self._shards)))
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
        total, vector = 0.0, aligned_zeros(len(self._filled))
        counts = self._blank.over(vector)
        for shard in shards:
            answer = inference.run(Kind.FACTOR_BELIEFS, shard, clamped)
            total += float(answer.totals.sum())
            if total == -np.inf:
                raise ImpossibleEvidenceError(
                    f"the labels of sequence {shard.first + answer.totals.argmin()} are "
                    "impossible: they need a forbidden transition, or a set of them is empty"
                )
            add_counts(shard.tokens, answer.tokens, counts.tokens)
            if shard.edge_features is not None:
                add_counts(shard.edge_features, answer.edges, counts.edges)
            counts.transitions[...] += answer.transitions
            counts.triples[...] += answer.triples
        return total, vector[self._free]


def _is_partial(shard: Corpus) -> bool:
    return shard.allowed is not None and bool((shard.allowed.sum(axis=1) != 1).any())


def weight_units(blank: Weights, corpus: Corpus) -> np.ndarray:
    """A fitting step for each weight. Without it, one feature in the thousands stalls L-BFGS."""
    units = np.ones(len(blank.vector()))
    tokens, edges, *_ = blank.over(units)
    for weights, features in (tokens, corpus.tokens), (edges, corpus.edge_features):
        if isinstance(features, Rows) and np.abs(features.values).max(initial=0) > 1:
            with np.errstate(over="ignore"):
                squares = np.bincount(features.columns, features.values**2, features.width)
            counts = np.bincount(features.columns, features.values != 0, features.width)
            sizes = np.sqrt(squares / counts.clip(1)).clip(1)
            weights.values[:] = 1 / sizes[weights.row_of_each()]
    return units


def descend(
    objective: Objective, units: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, list[float]]:
    """The best weights that L-BFGS reaches from zero, and the objective after each iteration."""
    start, history = np.zeros(objective.size), list[float]()
    if not max_iter:
        return start, history

    def in_units(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(steps * units)
        return value, np.multiply(gradient, units, out=gradient)

    # Idle BLAS threads spin after each step of the optimiser, on the cores that inference needs.
    with threadpool_limits(1, "blas"), progress_bar("fitting", total=max_iter) as bar:

        def record(intermediate_result: Any) -> None:
            history.append(float(intermediate_result.fun))
            bar.set_postfix(objective=history[-1], refresh=False)
            bar.update()

        options = {"maxiter": max_iter, "maxfun": 2**31 - 1, "maxcor": CORRECTIONS}
        best = minimize(
            in_units, start, method="L-BFGS-B", jac=True, tol=tol, callback=record, options=options
        )
    return best.x * units, history
