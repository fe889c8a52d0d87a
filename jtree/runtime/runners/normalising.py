"""From log weights to probabilities."""

from __future__ import annotations

import numpy as np


@np.errstate(under="ignore", invalid="ignore")
def normalise(logs: np.ndarray, places: np.ndarray) -> np.ndarray:
    """In place, for tables that lie end to end. `places` has each one's start, and the last end."""
    if len(logs):
        starts, lengths = places[:-1], np.diff(places)
        logs -= np.maximum.reduceat(logs, starts).repeat(lengths)
        np.exp(logs, out=logs)
        logs /= np.add.reduceat(logs, starts).repeat(lengths)
    return logs
