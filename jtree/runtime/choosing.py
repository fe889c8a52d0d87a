"""The rule of a DRAW or BEST step, given the weights of its options."""

from __future__ import annotations

import numpy as np

from jtree.floats import TIE_SHARE


def draw(log_weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """For each line of (lines, options), the option under its uniform number."""
    peak = log_weights.max(axis=1, keepdims=True)
    with np.errstate(under="ignore"):
        weights = np.exp(log_weights - np.where(peak > -np.inf, peak, 0))
    running = weights.cumsum(axis=1)
    return (running > uniforms[:, None] * running[:, -1:]).argmax(axis=1)


def ranked(
    log_weights: np.ndarray, ranks: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each line of (lines, options), the option of its rank, and its lead over the next.

    Options that are tied within `margin` rank in their own order. See `floats.tie_margin`.
    """
    lines, rank = np.arange(len(log_weights)), ranks.astype(np.intp)
    order = np.argsort(-log_weights, axis=1, kind="stable")
    logs = log_weights[lines[:, None], order]
    leads = np.full(logs.shape, np.inf)
    np.subtract(logs[:, :-1], logs[:, 1:], out=leads[:, :-1], where=logs[:, 1:] > -np.inf)
    with np.errstate(under="ignore"):
        tied = leads < margin + TIE_SHARE * np.abs(logs)
    if tied.any():
        leads[tied] = 0
        groups = (leads > 0).cumsum(axis=1) - (leads > 0)
        order = order[lines[:, None], np.lexsort((order, groups))]
    return order[lines, rank], leads[lines, rank]
