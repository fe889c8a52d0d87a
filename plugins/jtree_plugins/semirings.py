"""The built-in semirings."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np

from jtree.floats import log_of
from jtree.plugin import Semiring, hookimpl

jtree_contract = 1


def _log(weights: np.ndarray) -> np.ndarray:
    return log_of(np.asarray(weights, np.float64))


def _shares(logs: np.ndarray, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Weights relative to the largest along `axes`, and the logarithm of their true sum."""
    peak = logs.max(axes, keepdims=True)
    peak[peak == -np.inf] = 0
    with np.errstate(under="ignore"):
        weights = np.exp(logs - peak)
    return weights, _log(weights.sum(axes)) + peak.squeeze(axes)


def _log_sum(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return _shares(logs, axes)[1]


LOG_SUM_PRODUCT = Semiring(
    "log-sum-product", np.add, _log_sum, np.asarray, to_log=np.asarray, reduction="sum"
)
LOG_MAX_PRODUCT = Semiring(
    "log-max-product", np.add, np.max, np.asarray, to_log=np.asarray, reduction="max"
)
SUM_PRODUCT = Semiring(
    "sum-product", np.multiply, np.sum, np.exp, to_log=_log, reduction="sum",
    log_form=LOG_SUM_PRODUCT,
)  # fmt: skip
MAX_PRODUCT = Semiring(
    "max-product", np.multiply, np.max, np.exp, to_log=_log, reduction="max",
    log_form=LOG_MAX_PRODUCT,
)  # fmt: skip

MIN_SUM = Semiring("min-sum", np.add, np.min, np.negative, to_log=np.negative, reduction="max")
"""Costs, which are negated log weights. The total is the least cost of an assignment."""

BOOLEAN = Semiring("boolean", np.logical_and, np.any, np.isfinite, to_log=_log, reduction="max")
"""Whether any assignment has a weight above zero."""


def _largest(counts: np.ndarray) -> int:
    """A bound on some counts. Python integers are past every machine bound."""
    return 2**63 if counts.dtype == object else int(counts.max(initial=0))


def _multiply_counts(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    fits = max(1, _largest(left)) * max(1, _largest(right)) < 2**63
    return np.multiply(left, right, dtype=np.int64 if fits else object)


def _add_counts(counts: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    fits = _largest(counts) * prod(counts.shape[axis] for axis in axes) < 2**63
    return counts.sum(axes, dtype=np.int64 if fits else object)


COUNT = Semiring(
    "count", _multiply_counts, _add_counts, lambda logs: np.isfinite(logs).astype(np.int64)
)
"""How many assignments have a weight above zero, as a Python integer of any size.

A table holds machine integers for as long as they cannot overflow.
"""


class Expectation(NamedTuple):
    """A total weight, and the mean log weight of an assignment drawn in proportion to weight."""

    log_partition: float
    mean_log_weight: float


def _pairs(logs: np.ndarray, means: np.ndarray) -> np.ndarray:
    pairs = np.empty(logs.shape, [("log", float), ("mean", float)])
    pairs["log"], pairs["mean"] = logs, np.where(logs > -np.inf, means, 0)
    return pairs


def _mix(pairs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    weights, logs = _shares(pairs["log"], axes)
    return _pairs(logs, (weights * pairs["mean"]).sum(axes) / weights.sum(axes).clip(1))


EXPECTATION = Semiring(
    "expectation",
    multiply=lambda a, b: _pairs(a["log"] + b["log"], a["mean"] + b["mean"]),
    reduce=_mix,
    encode=lambda logs: _pairs(logs, logs),
    decode=lambda total: Expectation(*total.item()),
)
"""Eisner's (2002) pairs (p, p * v), held as (log p, v) so that neither leaves float64's range."""


@hookimpl
def jtree_semirings() -> list[Semiring]:
    weights = [SUM_PRODUCT, MAX_PRODUCT, LOG_SUM_PRODUCT, LOG_MAX_PRODUCT, MIN_SUM, BOOLEAN]
    return [*weights, COUNT, EXPECTATION]
