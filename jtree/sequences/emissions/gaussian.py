"""Gaussian emissions, with spherical, diagonal or full covariances.

Every sum is taken over differences from a mean, so that data far from zero lose no digits.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import log, pi
from typing import Any

import numpy as np

from jtree.domain.sequences import check_amount
from jtree.errors import ModelError
from jtree.sequences.emissions.base import Emission, checked_numbers, weighted_means
from jtree.sequences.emissions.kernels import scatter, score

_LEAST_SHARE = 1e-6
"""The floor of a fitted variance, as a share of the variance of all the data."""

_LEAST_EIGENVALUE = 1e-8
"""Of a fitted correlation matrix."""

_LOG_ROOT_TWO_PI = log(2 * pi) / 2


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
        self.means = checked_numbers(means, "means", axes=2)
        self.covariances = checked_numbers(covariances, "covariances", axes=3)
        self.min_variance = None if min_variance is None else np.asarray(min_variance).item()
        check_amount(self.min_variance or 0, "min_variance")
        self.states, self.shape = len(self.means), self.means.shape[1:]
        self._means = self.means.reshape(self.states, -1)
        size = self._means.shape[1]
        if self.covariances.shape != (
            fitting := (self.states, size, size)[: self.covariances.ndim]
        ):
            raise ModelError(
                f"covariances has shape {self.covariances.shape}, but means need {fitting}"
            )
        self._is_full = self.covariances.ndim == 3 and size > 1
        spreads = size * (size + 1) // 2 if self._is_full else self.covariances[0].size
        self.parameters = self.states * (size + spreads)
        if self._is_full:
            self._roots = _cholesky(self.covariances)
        elif self.covariances.min() <= 0:
            raise ModelError(f"variances must be above zero, not {self.covariances.min()}")
        else:
            self._roots = np.sqrt(self.covariances.reshape(self.states, -1)) * np.ones(size)
        self._whiteners, self._peaks = _whitening(self._roots)

    def log_likelihoods(self, observations: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(observations, float).reshape(len(observations), -1)
        logs = np.empty((len(values), len(self._means)))
        score(values, self._means, self._whiteners, self._peaks, logs)
        for steps, seen in _gaps(values) if self._is_full else ():
            roots = np.linalg.cholesky(self.covariances[:, seen][:, :, seen])
            parts = (np.ascontiguousarray(rows[:, seen]) for rows in (values[steps], self._means))
            score(*parts, *_whitening(roots), some := logs[steps])
            logs[steps] = some
        return logs

    def fit(self, observations: np.ndarray, weights: np.ndarray) -> Gaussian:
        values = np.ascontiguousarray(observations, float).reshape(len(weights), -1)
        fit = self._fit_full if self._is_full else self._fit_diagonal
        means, covariances = fit(values, np.ascontiguousarray(weights, float))
        shaped = means.reshape(self.means.shape), covariances.reshape(self.covariances.shape)
        return Gaussian(*shaped, self.min_variance)

    def _fit_diagonal(self, values: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
        means, totals = weighted_means(values, weights, self._means)
        sums = np.zeros_like(means)
        scatter(values, weights, means, sums[..., None])
        floors = self._floors(values, means, sums, totals)
        if self.covariances.ndim == 1:
            sums, totals, floors = sums.sum(axis=1), totals.sum(axis=1), floors.min()
        fitted = np.maximum(sums / np.where(totals > 0, totals, 1), floors)
        return means, np.where(totals > 0, fitted, self.covariances.reshape(fitted.shape))

    def _fit_full(self, values: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
        if gaps := list(_gaps(values)):
            each = (self._imputed(values, weights, gaps, s) for s in range(len(self._means)))
            means, totals, sums = map(np.concatenate, zip(*each, strict=True))
        else:
            means, totals, sums = _moments(values, weights, self._means)
        floors = self._floors(values, means, sums.diagonal(axis1=1, axis2=2), totals)
        used, covariances = totals[:, 0] > 0, self.covariances.copy()
        covariances[used] = _floored(sums[used] / totals[used, :, None], floors)
        return means, covariances

    def _imputed(
        self, values: np.ndarray, weights: np.ndarray, gaps: list[Any], state: int
    ) -> tuple[np.ndarray, ...]:
        """One state's moments, with each missing part expected from the parts that are seen."""
        mean, covariance = self._means[state], self.covariances[state]
        filled, doubt = values.copy(), np.zeros_like(covariance)
        for steps, seen in gaps:
            slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen])
            filled[steps] = mean + (values[steps][:, seen] - mean[seen]) @ slopes
            doubt += weights[steps, state].sum() * (covariance - covariance[:, seen] @ slopes)
        means, totals, sums = _moments(filled, weights[:, [state]], self._means[[state]])
        return means, totals, sums + doubt

    def _floors(
        self, values: np.ndarray, means: np.ndarray, sums: np.ndarray, totals: np.ndarray
    ) -> np.ndarray:
        """The least variance of each part. Without one, a state could shrink onto a single value,
        and its likelihood would have no bound."""
        if self.min_variance:
            return np.full(values.shape[1], self.min_variance)
        weight = np.maximum(totals.sum(axis=0), 1e-300)
        centre = (totals * means).sum(axis=0) / weight
        floors = _LEAST_SHARE * (sums + totals * (means - centre) ** 2).sum(axis=0) / weight
        rounding = (1e-14 * centre) ** 2
        for part in np.flatnonzero((sums <= (floors + rounding) * totals).any(axis=0)):
            distinct = np.unique(values[~np.isnan(values[:, part]), part])
            if len(distinct) < 2:
                floors[part] = _LEAST_SHARE**2 * (centre[part] ** 2 or 1)
            else:  # A state may truly be this narrow, as far as the data's resolution shows.
                finest = np.diff(distinct).min() ** 2 / 12
                floors[part] = max(min(floors[part], finest), rounding[part], 1e-300)
        return floors

    def sample(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        noise = generator.standard_normal((len(states), self._means.shape[1]))
        for state, root in enumerate(self._roots):
            steps = states == state
            noise[steps] = noise[steps] @ root.T if self._is_full else noise[steps] * root
        return (self._means[states] + noise).reshape(len(states), *self.shape)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The arguments that make it again."""
        floor = {"min_variance": np.array([self.min_variance], float)} if self.min_variance else {}
        return {"means": self.means, "covariances": self.covariances, **floor}

    def __repr__(self) -> str:
        return f"<Gaussian: means {self.means.shape}, covariances {self.covariances.shape}>"


def _cholesky(covariances: np.ndarray) -> np.ndarray:
    try:
        roots = np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        state = np.linalg.eigvalsh(covariances)[:, 0].argmin()
        raise ModelError(f"the covariance of state {state} is not positive definite") from None
    scales = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    skew = np.abs(covariances - covariances.mT) > 1e-6 * scales[:, None] * scales[..., None]
    if skew.any():
        raise ModelError(f"the covariance of state {np.argwhere(skew)[0, 0]} is not symmetric")
    return roots


def _whitening(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From square roots of covariances, their inverses and each part's log density at its mean."""
    if roots.ndim == 2:
        return 1 / roots[..., None], -np.log(roots) - _LOG_ROOT_TWO_PI
    return np.linalg.inv(roots), -np.log(roots.diagonal(axis1=1, axis2=2)) - _LOG_ROOT_TWO_PI


def _gaps(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each pattern of missing parts, its steps and a mask of the parts that are seen."""
    if not np.isnan(values.min(initial=0)):
        return
    missing = np.isnan(values)
    steps = np.flatnonzero(missing.any(axis=1))
    patterns, groups = np.unique(missing[steps], axis=0, return_inverse=True)
    ends = np.bincount(groups.ravel()).cumsum()[:-1]
    yield from zip(np.split(steps[groups.ravel().argsort()], ends), ~patterns, strict=True)


def _moments(values: np.ndarray, weights: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each state's mean, weight, and weighted sum of outer products about that mean."""
    means, totals = weighted_means(values, weights, old)
    scatter(values, weights, means, sums := np.zeros((*means.shape, means.shape[1])))
    return means, totals, sums + np.tril(sums, -1).mT


def _floored(covariances: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Covariances with no variance below its floor, and no correlation that is all but perfect."""
    parts = np.arange(len(floors))
    covariances[:, parts, parts] = variances = np.maximum(covariances[:, parts, parts], floors)
    scales = np.sqrt(variances[:, None]) * np.sqrt(variances[..., None])
    values, vectors = np.linalg.eigh(covariances / scales)
    lacking = np.maximum(_LEAST_EIGENVALUE - values, 0)
    covariances = covariances + scales * ((vectors * lacking[:, None]) @ vectors.mT)
    return (covariances + covariances.mT) / 2
