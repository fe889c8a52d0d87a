"""The checks that every table from a user passes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from math import inf, prod
from typing import Any

import numpy as np

from jtree.arrays import dense, states_at
from jtree.domain.labels import Label
from jtree.errors import ModelError, TooLargeError
from jtree.floats import standard_arithmetic
from jtree.limits import MAX_AXES, MAX_TABLE_ENTRIES

ROW_TOLERANCE = 0.02
"""How far from one a distribution may sum and still be taken as rounded, and normalised."""

_ROW_ERROR = ROW_TOLERANCE + 1e-12

ROUNDING = 1.15e-15
"""How far from one rounding alone can take the sum of a short row."""


def checked_table(table: Any, shape: tuple[int, ...], owner: str, log: bool = False) -> Any:
    """A private, read-only copy of `table`, which must hold valid weights in this shape.

    The axes of one-state variables may be left out.
    """
    table, sparse = as_coo(table), sys.modules.get("sparse")
    if sparse is not None and isinstance(table, sparse.SparseArray):
        table = table.asformat("coo")
        stored, values = as_numbers(table.data, owner), table.astype(np.float64, copy=True)
        if values.fill_value != (nothing := -inf if log else 0.0):
            raise ModelError(f"{owner} is sparse, so its fill value must be {nothing}")
    else:
        stored = values = as_numbers(table, owner)
    values = in_shape(values, shape, owner)
    if not are_weights(stored, log):
        bad = stored[~(stored < inf) | ((stored < 0) & (not log))].flat[0]
        rule = "log weights must be finite or -inf" if log else "weights must be finite and >= 0"
        raise ModelError(f"{owner} holds {bad}; {rule}")
    return read_only(values)


def are_weights(values: np.ndarray, log: bool) -> bool:
    """Whether no entry is NaN or +inf, nor negative unless it is a logarithm."""
    return bool(values.max(initial=0) < inf and (log or values.min(initial=0) >= 0))


def as_coo(table: Any) -> Any:
    """A `scipy.sparse` matrix as a `sparse.COO`, and any other table as it is."""
    if not hasattr(table, "tocoo") or hasattr(table, "fill_value"):
        return table
    from sparse import COO

    entries = table.tocoo()
    return COO(np.array(entries.coords), entries.data + 0.0, entries.shape)


def as_numbers(table: Any, owner: str) -> np.ndarray:
    """A dense float64 copy of a table of real numbers, none of them masked."""
    if getattr(getattr(table, "dtype", None), "kind", None) == "c":
        raise ModelError(f"{owner} holds complex numbers, which are not weights")
    if has_mask(table):
        raise ModelError(f"{owner} has masked entries; give them numbers, as with .filled(0)")
    try:
        with standard_arithmetic():
            return np.array(table, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{owner} is not a rectangular table of numbers: {error}") from None


def in_shape(values: Any, shape: tuple[int, ...], owner: str) -> Any:
    """The table, if it has this shape with or without the one-state axes."""
    if values.shape == shape:
        return values
    if values.shape != tuple(size for size in shape if size > 1):
        raise ModelError(f"{owner} has shape {values.shape}, but its variables need {shape}")
    return shaped(values, shape)


def checked_distributions(
    table: Any,
    shape: tuple[int, ...],
    owner: str,
    log: bool = False,
    labels: Sequence[Sequence[Label]] = (),
) -> Any:
    """As `checked_table`, with each row along the last axis normalised to sum to one.

    An error names a row by the `labels` of the axes, or else by position.
    """
    values = checked_table(table, shape, owner, log)
    rows = values.reshape((-1, shape[-1]))
    # There may be too many rows to list their sums.
    if not isinstance(rows, np.ndarray) and rows.nnz < rows.shape[0]:
        raise ModelError(
            f"{owner} has {rows.shape[0]:,} rows and only {rows.nnz:,} entries; "
            "probabilities must sum to 1 over the last axis"
        )
    with standard_arithmetic():
        sums = dense((np.exp(rows) if log else rows).sum(axis=1))
    error = np.abs(sums - 1)
    worst = error.argmax()
    if error[worst] > _ROW_ERROR:
        axes: Sequence[Sequence[Label]] = labels or [range(size) for size in shape]
        row = f" in row {tuple(states_at(int(worst), axes[:-1]))}"
        raise ModelError(
            f"{owner} sums to {sums[worst]:.6g}{row if len(sums) > 1 else ''}; "
            "probabilities must sum to 1 over the last axis"
        )
    return _normalised(values, sums, error, shape[-1], log)


def distributions(numbers: np.ndarray, width: int) -> np.ndarray | None:
    """As `checked_distributions`, for the caller's own flat rows; or None in place of an error."""
    sums = np.add.reduce(numbers.reshape(-1, width), 1)
    error = abs(sums - 1.0)
    # On short arrays, finding a place is several times as quick as a reduction.
    if error[error.argmax()] <= _ROW_ERROR and numbers[numbers.argmin()] >= 0:
        return _normalised(read_only(numbers), sums, error, width, False)
    return None


def _normalised(values: Any, sums: np.ndarray, error: np.ndarray, width: int, log: bool) -> Any:
    # Rows that are right to rounding keep their bits, so that saving and loading changes nothing.
    rounding = ROUNDING * (4 + width**0.5) / 5
    if error[error.argmax()] <= rounding:
        return values
    sums[error <= rounding] = 1
    with standard_arithmetic():
        rows = values.reshape((-1, width))
        rows = rows - np.log(sums)[:, None] if log else rows / sums[:, None]
    return read_only(rows.reshape(values.shape))


def fill_zero_rows(
    table: Any, shape: tuple[int, ...], owner: str, log: bool = False
) -> tuple[Any, np.ndarray]:
    """The table with its rows of zeros made uniform, and a flat mask of those rows."""
    values = checked_table(table, shape, owner, log)
    if not isinstance(values, np.ndarray):
        raise ModelError(f"{owner} is sparse, so it cannot have undefined rows")
    rows = values.reshape(-1, shape[-1])
    zero = (rows == (-np.inf if log else 0)).all(axis=1)
    uniform = -np.log(shape[-1]) if log else 1 / shape[-1]
    return np.where(zero[:, None], uniform, rows).reshape(values.shape), read_only(zero)


def has_mask(table: Any) -> bool:
    """Whether an array, or one in a nest of lists, has masked entries, which numpy would ignore."""
    if type(table) is not list and type(table) is not tuple:
        return hasattr(table, "filled") and bool(np.any(table.mask))
    return bool(table) and type(table[0]) not in (float, int) and any(map(has_mask, table))


def shaped(values: Any, shape: Sequence[int]) -> Any:
    """Read-only values in this shape, less its one-state axes if numpy cannot hold them all."""
    if isinstance(values, np.ndarray | np.generic):
        values = np.ascontiguousarray(values)
    kept = shape if len(shape) <= MAX_AXES else [size for size in shape if size > 1]
    return read_only(values.reshape(tuple(kept)))


def check_entries(shape: Sequence[int], owner: str) -> None:
    if prod(shape) > MAX_TABLE_ENTRIES:
        raise TooLargeError(f"{owner} would pass the limit of {MAX_TABLE_ENTRIES:,} entries")


def read_only(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values
