"""What the reader of each format yields."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Batch(NamedTuple):
    """Consecutive rows of a file."""

    cells: pa.Table
    places: np.ndarray
    """Each row's line or row number in the file, from 1."""
