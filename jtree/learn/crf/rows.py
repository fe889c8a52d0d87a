"""Sparse matrices, of features and of weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.jit import kernel


class SparseRows(NamedTuple):
    """A matrix in compressed rows. Its indexes are unsigned, which spares kernels a test."""

    starts: np.ndarray
    """uint64 (rows + 1,): where the entries of each row start."""
    columns: np.ndarray
    """uint32 (entries,)"""
    values: np.ndarray
    """float64 (entries,)"""
    width: int

    @classmethod
    def of(cls, starts: Any, columns: Any, values: Any, width: int) -> SparseRows:
        typed = zip((starts, columns, values), (np.uint64, np.uint32, np.float64), strict=True)
        starts, columns, values = (np.ascontiguousarray(array, kind) for array, kind in typed)
        return cls(starts, columns, values, int(width))

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseRows:
        matrix.sum_duplicates()
        return cls.of(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])

    @classmethod
    def stacked(cls, blocks: Sequence[SparseRows]) -> SparseRows:
        """One below another, as wide as the last."""
        counts = np.concatenate([np.zeros(1, np.uint64), *(np.diff(b.starts) for b in blocks)])
        columns, values = (np.concatenate([block[at] for block in blocks]) for at in (1, 2))
        return cls(counts.cumsum(), columns, values, blocks[-1].width)

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def pattern(self) -> Any:
        """A SciPy matrix that is one at every entry, even one that holds zero."""
        from scipy.sparse import csr_array

        ones, indexes = np.ones(len(self.columns), np.int32), (self.columns, self.starts)
        return csr_array((ones, *(each.astype(int) for each in indexes)), (self.height, self.width))

    def row_of_each(self) -> np.ndarray:
        return np.arange(self.height).repeat(np.diff(self.starts).astype(int))

    def between(self, first: int, stop: int) -> SparseRows:
        """A view of some rows."""
        return self._replace(starts=self.starts[first : stop + 1])

    def only(self, kept: np.ndarray) -> SparseRows:
        """The entries that a mask keeps."""
        return SparseRows._make((*_only(self, kept), self.width))


@kernel(steps=lambda _, kept: len(kept))
def _only(rows: SparseRows, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every entry is copied, and one that is not kept is overwritten: there is no branch."""
    starts, room = np.zeros_like(rows.starts), np.count_nonzero(kept) + 1
    columns, values, filled = np.empty(room, np.uint32), np.empty(room), 0
    for row in range(len(starts) - 1):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            columns[filled], values[filled] = rows.columns[at], rows.values[at]
            filled += kept[at]
        starts[row + 1] = filled
    return starts, columns[:filled], values[:filled]
