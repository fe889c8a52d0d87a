"""A first guess at the states behind some observations, by k-means."""

from __future__ import annotations

import warnings

import numpy as np

from jtree.sequences.hmm.measurements import Measurements
from jtree.sequences.hmm.symbols import Symbols

_SAMPLED_STEPS = 2000
"""The centres are found from at most so many steps."""

_SYMBOL_FEATURES = 32

_STRAY_WEIGHT = 1e-12
"""Every step belongs this much to every other cluster, so that none is empty."""


def memberships(
    observed: Symbols | Measurements, states: int, window: int, generator: np.random.Generator
) -> np.ndarray:
    """(steps, states): the cluster of each step, going by the `window` of steps around it.

    Single steps tell apart states with different means. A window also finds lasting states that
    differ only in their spread, or in how often they emit each symbol.
    """
    from scipy.cluster.vq import kmeans2, vq
    from scipy.ndimage import uniform_filter1d

    if isinstance(observed, Symbols):
        shape = observed.numbers.max() + 1, _SYMBOL_FEATURES
        features = generator.standard_normal(shape, np.float32)[observed.numbers]
    else:
        values = _standardised(observed.values.reshape(len(observed.values), -1))
        values = np.hstack([values, _standardised(np.abs(values))]) if window > 1 else values
        features = np.vstack([values, np.zeros(values.shape[1])])[observed.lines]
    features = uniform_filter1d(features, window, axis=0)
    some = features[generator.integers(len(features), size=_SAMPLED_STEPS)]
    # Jitter keeps the points distinct, should there be fewer values than clusters.
    some = some + 1e-4 * generator.standard_normal(some.shape, np.float32)
    with warnings.catch_warnings(action="ignore"):
        centres, _ = kmeans2(some, states, minit="++", seed=generator)
    weights = np.full((len(features), states), _STRAY_WEIGHT)
    weights[np.arange(len(features)), vq(features, centres)[0]] = 1
    return weights


def _standardised(values: np.ndarray) -> np.ndarray:
    """Each column with mean 0 and variance 1. What is missing lies at the mean."""
    seen = ~np.isnan(values)
    counts = np.maximum(seen.sum(axis=0), 1)
    centred = np.where(seen, values - np.nansum(values, axis=0) / counts, 0)
    spreads = np.sqrt((centred**2).sum(axis=0) / counts)
    return centred / np.where(spreads > 0, spreads, 1)
