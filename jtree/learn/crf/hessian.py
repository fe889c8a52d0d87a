"""A first estimate of the inverse Hessian of a CRF's loss, which L-BFGS goes on to correct."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.learn.crf.corpus import Corpus
from jtree.learn.crf.weights import Weights
from jtree.limits import MAX_COUNT

_FREQUENT_SHARE = 1 / 32
"""A feature that fewer tokens have is taken to be unrelated to the others."""


class Preconditioner:
    """The Hessian as a diagonal, and for each label a matrix of rank one.

    The diagonal grows as the square of a feature's values, so features need no scaling. It grows
    only as the root of their count, since most tokens soon have a label that is almost certain.

    Features whose mean is far from zero all act as a bias too, so the loss is steep where their
    weights for one label move together. The part of rank one spares centring them.
    """

    def __init__(self, blank: Weights, corpus: Corpus, l2: float) -> None:
        count, features = corpus.starts[-1], blank.tokens.row_of_each()
        diagonal = np.full(len(blank.vector()), np.sqrt(1 + count / blank.tokens.width))
        tokens, edges, *_ = blank.over(diagonal)
        curvatures, means = _statistics(corpus.tokens)
        tokens.values[:] = curvatures[features]
        if corpus.edge_features:
            edges.values[:] = _statistics(corpus.edge_features)[0][edges.row_of_each()]
        self._inverse = 1 / (diagonal + l2)

        self._frequent = np.flatnonzero(means[features] ** 2 > _FREQUENT_SHARE)
        self._labels, means = tokens.columns[self._frequent], means[features[self._frequent]]
        # By Sherman and Morrison's formula. The 2 halves the part of rank one, which is rough.
        norms = 2 + np.bincount(self._labels, means**2)[self._labels]
        self._directions = means * np.sqrt(self._inverse[self._frequent] / norms)

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        """The inverse Hessian times a vector."""
        product, labels = self._inverse * vector, self._labels
        along = np.bincount(labels, self._directions * vector[self._frequent])
        product[self._frequent] -= self._directions * along[labels]
        return product


def _statistics(features: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each feature: its curvature, and its mean over its root mean square."""
    columns, values = features.columns.astype(int), features.values
    counts, sums, squares = (
        np.bincount(columns, terms, features.width) for terms in (values != 0, values, values**2)
    )
    curvatures = np.where(counts, squares / counts, 1).clip(1 / MAX_COUNT) * np.sqrt(1 + counts)
    return curvatures, np.where(squares, sums / np.sqrt(squares * features.height), 0)
