"""The cost model of the backends that run on numpy. It changes no answer."""

from typing import NamedTuple

DENSE_SECONDS_PER_STEP, DENSE_SECONDS_PER_PRODUCT = 3e-5, 1e-8
SPARSE_SECONDS_PER_STEP, SPARSE_SECONDS_PER_PRODUCT = 1e-4, 1e-7

DENSE_BLOCK_BYTES = 2**25
"""Rows are run together in blocks of this size, or of what the budget leaves."""


class JoinSizes(NamedTuple):
    """The entries at which sparse joins change method. Small ones let a test take every path."""

    block: int = 2**17
    """A larger join is made and reduced in blocks of about this size."""
    filtered: int = 2**12
    """The dense size from which a join repays being filtered by other factors."""


DENSE_MERGED_ENTRIES = 2048
"""A step on a smaller table takes less time than merging its axes would."""
