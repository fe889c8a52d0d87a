"""The rule of a DRAW or BEST step, given the weights of its options."""

from __future__ import annotations

import numpy as np


def draw(log_weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """For each line of (lines, options), the option under its uniform number."""
    peak = log_weights.max(axis=1, keepdims=True)
    with np.errstate(under="ignore"):
        weights = np.exp(log_weights - np.where(peak > -np.inf, peak, 0))
    running = weights.cumsum(axis=1)
    return (running > uniforms[:, None] * running[:, -1:]).argmax(axis=1)


def ranked(log_weights: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each line of (lines, options), the option of its rank, and its lead over the next."""
    lines = np.arange(len(log_weights))
    padded = np.concatenate([log_weights, np.full((len(lines), 1), -np.inf)], axis=1)
    order = np.argsort(-padded, axis=1, kind="stable")
    rank = ranks.astype(np.intp)
    option, following = order[lines, rank], padded[lines, order[lines, rank + 1]]
    gap = np.full(len(lines), np.inf)
    np.subtract(padded[lines, option], following, out=gap, where=following > -np.inf)
    return option, gap
