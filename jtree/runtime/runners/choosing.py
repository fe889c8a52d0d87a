"""The rule of a DRAW or BEST step, given the weights of its options as arrays of `xp`."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from jtree.arrays import finite
from jtree.floats import TIE_SHARE


def draw(log_weights: Any, uniforms: Any, xp: Any = np) -> Any:
    """For each line of (lines, options), the option under its uniform number."""
    with np.errstate(under="ignore"):
        running = xp.exp(log_weights - finite(xp.amax(log_weights, 1), xp)[:, None]).cumsum(1)
        return (running <= uniforms[:, None] * running[:, -1:]).sum(1) % running.shape[1]


def best(log_weights: Any, margin: float, xp: Any = np) -> tuple[Any, Any]:
    """As `ranked` with every rank 0, which needs no sorting."""
    top = xp.amax(log_weights, 1)
    with np.errstate(under="ignore", invalid="ignore"):
        is_tied = log_weights >= (top - margin - TIE_SHARE * abs(top))[:, None]
        lead = top - xp.amax(xp.where(is_tied, -inf, log_weights), 1)
    count, option = is_tied.sum(1), (is_tied * 1).argmax(1)
    return option, xp.where(top > -inf, xp.where(count > 1, 0.0, lead), inf)


def ranked(log_weights: Any, ranks: Any, margin: float, xp: Any = np) -> tuple[Any, Any]:
    """For each line of (lines, options), the option of its rank, and its lead over the next.

    Options that are tied within `margin` rank in their own order. See `floats.tie_margin`.
    """
    lines, rank = xp.arange(len(ranks), device=ranks.device), xp.asarray(ranks, dtype=xp.int64)
    rank = rank % log_weights.shape[1]  # One that was meant for another plan may be too high.
    order = xp.argsort(-log_weights, stable=True)
    logs = log_weights[lines[:, None], order]
    following = xp.hstack([logs[:, 1:], xp.full_like(logs[:, :1], -inf)])
    with np.errstate(under="ignore", invalid="ignore"):
        leads = xp.where(following > -inf, logs - following, inf)
        is_tied = leads < margin + TIE_SHARE * abs(logs)
    groups = (~is_tied).cumsum(1) + is_tied
    places = xp.argsort(groups * logs.shape[1] + order, stable=True)
    return order[lines, places[lines, rank]], xp.where(is_tied, 0.0, leads)[lines, rank]
