"""Refusing an answer that float64 has too few digits for.

Range is unlimited, but beside a log weight of -1e30 all moderate ones are rounded away. That is
harmless while some assignment avoids it. Backends take each table's peak out first, so it does
harm only when the total lies that far below the sum of the peaks.
"""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from jtree.errors import ModelError
from jtree.factors import Factor, FactorList

HUGE = 1e8
"""Beside a larger log weight, others keep fewer than eight decimals."""


class Extremes(NamedTuple):
    """What the huge log weights of some tables add up to, as numbers or one for each row."""

    peak: Any
    """The sum of the tables' largest log weights."""
    size: Any
    """The sum of their magnitudes."""
    drop: float
    """The least huge distance of an entry below its table's peak; inf if there is none."""

    def swamp(self, totals: np.ndarray) -> np.ndarray:
        """The rows in which no assignment avoids a huge drop."""
        return (totals > -inf) & (self.peak - totals + 1e-15 * self.size > self.drop / 2)

    def cancel(self, totals: np.ndarray) -> np.ndarray:
        """The rows whose total is what is left of huge terms."""
        return self.size / HUGE > np.maximum(1, np.abs(totals))


def measure(tables: np.ndarray) -> tuple[np.ndarray, float]:
    """The peak of each row of log weights, and the least huge drop in any."""
    peaks = np.nan_to_num(tables.max(axis=1, initial=-inf), neginf=0.0)
    drops = peaks[:, None] - tables
    return peaks, float(drops.min(initial=inf, where=drops > HUGE))


def extremes_of(factors: Iterable[Factor]) -> Extremes | None:
    """None if no log weight is huge, as in nearly every model."""
    factors = factors if isinstance(factors, FactorList) else FactorList(factors)
    if not any(factors.logs):
        return None
    sizes = np.abs(factors.entries())  # A huge plain weight only leads to a closer look.
    if sizes.max(initial=0, where=sizes < inf) <= HUGE / 2:
        return None
    tables = [f.values.data if f.is_sparse else f.values for f in factors if f.log]
    if all(np.abs(table).max(initial=0, where=table > -inf) <= HUGE / 2 for table in tables):
        return None
    peaks, drops = zip(*(measure(table.reshape(1, -1)) for table in tables), strict=True)
    return Extremes(np.sum(peaks), np.abs(peaks).sum(), min(drops))


def log_ratio(part: Any, whole: float) -> Any:
    """`part - whole`, for a number or an array, unless the two are huge and cancel."""
    if whole == -inf:
        return part
    if abs(whole) > HUGE and np.any(abs(whole) / HUGE > np.maximum(1, np.abs(part - whole))):
        raise too_imprecise(whole)
    return part - whole


def too_imprecise(size: float, subject: str = "this answer") -> ModelError:
    return ModelError(
        f"{subject} depends on log weights of about {abs(size):.0e} in size, beside which "
        "float64 cannot tell the others apart; forbid a state with -inf and not with a huge "
        "number, or remove the finding that forces it"
    )
