"""Observations of a Gaussian with full covariances, in which some parts are missing.

The normal distribution is conditioned on one seen part after another. That gives both the density
of those parts, and what to expect of the others.
"""

from __future__ import annotations

from math import isnan
from typing import NamedTuple

import numpy as np

from jtree.jit import kernel


class Completion(NamedTuple):
    """What one state makes of some observations."""

    logs: np.ndarray
    """(steps,): the log density of the parts that are seen."""
    filled: np.ndarray
    """(steps, d): the observations, with each missing part as it is expected."""
    doubt: np.ndarray
    """(d, d): the weighted sum of the covariances that are left in the missing parts."""


def steps_with_gaps(values: np.ndarray) -> np.ndarray | None:
    """The steps that lack a part, with those that lack the same ones together; None if none do."""
    if not (values.size and isnan(values.item(values.argmax()))):  # NaN counts as the largest.
        return None
    patterns = np.packbits(np.isnan(values), axis=1)
    steps = np.flatnonzero(patterns.any(axis=1))
    return steps[np.lexsort(patterns[steps].T)]


def complete(
    values: np.ndarray, mean: np.ndarray, covariance: np.ndarray, weights: np.ndarray
) -> Completion:
    found = Completion(np.zeros(len(values)), values.copy(), np.zeros_like(covariance))
    _complete(values, mean, covariance, weights, *found)
    return found


@kernel(inline="always")
def _condition(
    row: np.ndarray, left: np.ndarray, slopes: np.ndarray, variances: np.ndarray
) -> float:
    """Condition the covariance `left` on the seen parts. Returns their greatest log density."""
    peak = 0.0
    for part in range(len(row)):
        if not isnan(row[part]):
            variances[part] = variance = left[part, part]
            peak -= 0.5 * np.log(2 * np.pi * variance)
            for other in range(len(row)):
                slopes[part, other] = left[part, other] / variance
            for first in range(len(row)):
                for second in range(len(row)):
                    left[first, second] -= slopes[part, first] * variance * slopes[part, second]
    return peak


@kernel(steps=lambda values, mean, *_: values.size * len(mean) ** 2)
def _complete(
    values: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    weights: np.ndarray,
    logs: np.ndarray,
    filled: np.ndarray,
    doubt: np.ndarray,
) -> None:
    size, peak = len(mean), 0.0
    left, slopes = covariance.copy(), covariance.copy()
    variances, offsets = np.empty(size), np.empty(size)
    for step, row in enumerate(values):
        is_new = step == 0
        for part in range(size):
            is_new |= isnan(row[part]) != isnan(values[step - 1, part])
            offsets[part] = 0.0
        if is_new:
            left = covariance.copy()
            peak = _condition(row, left, slopes, variances)
        logs[step] = peak
        for part in range(size):
            if not isnan(row[part]):
                surprise = row[part] - mean[part] - offsets[part]
                logs[step] -= 0.5 * surprise * (surprise / variances[part])
                for other in range(size):
                    offsets[other] += slopes[part, other] * surprise
        for part in range(size):
            if isnan(row[part]):
                filled[step, part] = mean[part] + offsets[part]
                for other in range(size):
                    doubt[part, other] += weights[step] * left[part, other] * isnan(row[other])
