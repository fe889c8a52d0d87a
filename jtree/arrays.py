"""Small operations on tables that many packages need."""

from __future__ import annotations

from typing import Any

import numpy as np


def dense(values: Any) -> Any:
    """A sparse array written out, and anything else as it is. The caller answers for its size."""
    return np.asarray(values.todense()) if hasattr(values, "todense") else values


def finite(log_weights: Any, xp: Any = np) -> Any:
    """Zero in place of -inf, so that it can be subtracted. `xp` is the array library."""
    return xp.where(log_weights > -np.inf, log_weights, 0.0)
