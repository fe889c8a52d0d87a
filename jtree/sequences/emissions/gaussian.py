"""Gaussian emissions, with spherical, diagonal or full covariances.

Every sum is taken over differences from a mean, so that data far from zero lose no digits.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.domain.arguments import check_amount
from jtree.errors import ModelError
from jtree.sequences.emissions.base import Emission, checked_numbers
from jtree.sequences.emissions.gaps import complete, steps_with_gaps
from jtree.sequences.emissions.kernels import LEAST_SHARE, ROUNDING, estimate, factorise, score

_LEAST_EIGENVALUE = 1e-8
"""Of a fitted correlation matrix."""


class Gaussian(Emission):
    """A normal distribution in each state.

    Args:
        means: (states,) for numbers, or (states, d) for vectors.
        covariances: Variances, and not standard deviations: (states,) for one in each state,
            (states, d) for independent parts, or (states, d, d) in full. A fit keeps the form.
        min_variance: The least that a fit leaves. By default a millionth of the data's variance,
            or less if two observations differ by so little.

    >>> from jtree import HMM
    >>> hmm = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Gaussian([0, 5], [1, 1]))
    >>> hmm.viterbi([0.3, -0.1, None, 0.4, 4.8, 5.5]).path.tolist()
    [0, 0, 0, 0, 1, 1]
    """

    support = "a finite number"

    def __init__(self, means: Any, covariances: Any, min_variance: float | None = None) -> None:
        means = checked_numbers(means, "means", axes=2)
        covariances = checked_numbers(covariances, "covariances", axes=3)
        check_amount(0 if min_variance is None else min_variance, "min_variance")
        states, size = len(means), means[0].size
        if covariances.shape != (needed := (states, size, size)[: covariances.ndim]):
            raise ModelError(f"covariances has shape {covariances.shape}, but means need {needed}")
        self.states, self.shape, self.min_variance = states, means.shape[1:], min_variance
        self._form, self._is_full = covariances.shape, covariances.ndim == 3 and size > 1
        spreads = size * (size + 1) // 2 if self._is_full else covariances[0].size
        self.parameters = states * (size + spreads)
        each = covariances.reshape(states, -1, size if self._is_full else 1) * np.ones((size, 1))
        if not self._set(means.reshape(states, size).copy(), each) > 0:
            raise _not_positive(each)
        if self._is_full and (skew := np.abs(each - each.mT) > 1e-6 * _scales(each)).any():
            raise ModelError(f"the covariance of state {np.argwhere(skew)[0, 0]} is not symmetric")

    def _set(self, means: np.ndarray, covariances: np.ndarray) -> float:
        """Take numbers in the shapes of the kernels. Returns what `factorise` does."""
        self._means, self._covariances = means, covariances
        self._roots = np.zeros(covariances.shape)
        return factorise(covariances, self._roots)

    @property
    def means(self) -> np.ndarray:
        return np.broadcast_to(self._means, self._means.shape).reshape(-1, *self.shape)

    @property
    def covariances(self) -> np.ndarray:
        """In the shape in which they were given."""
        each = self._covariances[:, 0] if len(self._form) == 1 else self._covariances
        return np.broadcast_to(each.reshape(self._form), self._form)

    def log_likelihoods(self, observations: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(observations, float).reshape(-1, self._means.shape[1])
        logs = np.empty((len(values), len(self._means)))
        score(values, self._means, self._roots, logs)
        if self._is_full and (gaps := steps_with_gaps(values)) is not None:
            partial, weights = values[gaps], np.zeros(len(gaps))
            for state, own in enumerate(zip(self._means, self._covariances, strict=True)):
                logs[gaps, state] = complete(partial, *own, weights).logs
        return logs

    def fit(self, observations: np.ndarray, weights: np.ndarray) -> Gaussian:
        values = np.ascontiguousarray(observations, float).reshape(-1, self._means.shape[1])
        weights = np.ascontiguousarray(weights, float)
        if weights.shape != (len(values), self.states):
            raise ModelError(f"weights has shape {weights.shape}, not {len(values), self.states}")
        means, covariances = self._means.copy(), self._covariances.copy()
        totals = np.zeros(means.shape)
        gaps = steps_with_gaps(values) if self._is_full else None
        if gaps is not None:
            for state in range(len(means)):
                own = (array[state : state + 1] for array in (means, covariances, totals))
                _estimate_with_gaps(values, weights[:, [state]], gaps, *own)
        needs_floor = gaps is not None or estimate(values, weights, means, covariances, totals)
        if len(self._form) == 1 and means.shape[1] > 1:
            used = totals.any(axis=1)
            pooled = np.average(covariances[used, :, 0], axis=1, weights=totals[used])
            covariances[used] = pooled[:, None, None]
        fitted = object.__new__(type(self))
        vars(fitted).update(vars(self))
        if needs_floor or self.min_variance or fitted._set(means, covariances) < _LEAST_EIGENVALUE:
            used = totals.any(axis=1)
            covariances[used] = _floored(covariances[used], self._floors(values))
            fitted._set(means, covariances)
        return fitted

    def _floors(self, values: np.ndarray) -> np.ndarray:
        """The least variance of each part. Without one, a state could shrink onto a single value,
        and its likelihood would have no bound."""
        floors = [self.min_variance or _floor(part[~np.isnan(part)]) for part in values.T]
        return np.array([min(floors)] * len(floors) if len(self._form) == 1 else floors)

    def sample(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        noise = generator.standard_normal((len(states), self._means.shape[1]))
        for state, root in enumerate(self._roots):
            steps = states == state
            noise[steps] = noise[steps] @ root.T if self._is_full else noise[steps] * root.T
        return (self._means[states] + noise).reshape(len(states), *self.shape)

    def __repr__(self) -> str:
        return f"<Gaussian: means {self.means.shape}, covariances {self.covariances.shape}>"


def _not_positive(covariances: np.ndarray) -> ModelError:
    if covariances.shape[2] == 1:
        return ModelError(f"variances must be above zero, not {covariances.min()}")
    state = next(n for n, c in enumerate(covariances) if not factorise(c[None], 0 * c[None]) > 0)
    return ModelError(f"the covariance of state {state} is not positive definite")


def _scales(covariances: np.ndarray) -> np.ndarray:
    """What full covariances are divided by to give correlations."""
    deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    return deviations[:, None] * deviations[..., None]


def _estimate_with_gaps(
    values: np.ndarray,
    weights: np.ndarray,
    gaps: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    totals: np.ndarray,
) -> None:
    """As `estimate`, for one state. A missing part is expected from the parts that are seen."""
    (mean,), (covariance,) = means, covariances
    filled = values.copy()
    _, filled[gaps], doubt = complete(values[gaps], mean, covariance, weights[gaps, 0])
    estimate(filled, np.ascontiguousarray(weights), means, covariances, totals)
    covariance += (doubt + doubt.T) / (2 * totals[0, 0] or 1)


def _floor(values: np.ndarray) -> float:
    """A small share of the variance of some values; less, if their resolution allows."""
    gaps = np.diff(np.sort(values))
    if not gaps.any():
        return LEAST_SHARE**2 * float(values[:1].sum() ** 2 or 1)
    finest = gaps[gaps > 0].min() ** 2 / 12
    return max(min(LEAST_SHARE * values.var(), finest), (ROUNDING * values.mean()) ** 2, 1e-300)


def _floored(covariances: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Covariances with no variance below its floor, and no correlation that is all but perfect."""
    if covariances.shape[2] == 1:
        return np.maximum(covariances, floors[:, None])
    parts = np.arange(len(floors))
    covariances[:, parts, parts] = np.maximum(covariances[:, parts, parts], floors)
    values, vectors = np.linalg.eigh(covariances / (scales := _scales(covariances)))
    lacking = (vectors * np.maximum(_LEAST_EIGENVALUE - values, 0)[:, None]) @ vectors.mT
    return covariances + scales * (lacking + lacking.mT) / 2
