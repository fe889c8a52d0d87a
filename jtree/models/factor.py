"""One table of weights, and the checks that every table passes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.floats import log_of, standard_arithmetic
from jtree.limits import MAX_AXES

ROW_TOLERANCE = 0.02
"""How far from one a distribution may sum and still be taken as rounded, and normalised."""

LOG_RANGE = 708.39
"""The size of the largest log weight whose weight a float64 holds at full precision."""

_FEW_ENTRIES = 64
"""Up to this size, Python checks a table sooner than numpy starts a reduction."""


class Factor(NamedTuple):
    """Non-negative weights over `variables`, or their logarithms if `log` is set.

    `values` is a read-only float64 array or a `sparse.COO` whose absent entries weigh zero.
    `child` is set on a CPT: the weights then sum to one over that variable, which is the last.
    """

    variables: tuple[Label, ...]
    values: Any
    log: bool = False
    child: Label | None = None

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def given_in_logs(self) -> bool:
        """Whether the user's own numbers were log weights."""
        return self.log and not isinstance(self, HeldInLogs)

    def weights(self) -> Any:
        """The weights, sparse if the factor is. Log weights past float64's range give 0 or inf."""
        if not self.log:
            return self.values
        with standard_arithmetic():
            return np.exp(self.values)

    def log_values(self) -> Any:
        """The log weights, sparse if the factor is."""
        return self.values if self.log else log_of(self.values)

    def dense_log_values(self) -> np.ndarray:
        """Every log weight. The caller answers for the size of a sparse factor."""
        return self.log_values().todense() if self.is_sparse else self.log_values()


class HeldInLogs(Factor):
    """A factor made from plain weights, and held in logs because it may pass float64's range."""

    __slots__ = ()


def checked_table(table: Any, shape: tuple[int, ...], owner: str, log: bool = False) -> Any:
    """A private, read-only copy of `table`, which must hold valid weights in this shape.

    The axes of one-state variables may be left out.
    """
    if getattr(getattr(table, "dtype", None), "kind", None) == "c":
        raise ModelError(f"{owner} holds complex numbers, which are not weights")
    scipy_sparse = sys.modules.get("scipy.sparse")
    if scipy_sparse is not None and scipy_sparse.issparse(table):
        table = _from_scipy(table)
    sparse = sys.modules.get("sparse")
    if sparse is not None and isinstance(table, sparse.SparseArray):
        values = table.asformat("coo").astype(np.float64, copy=True)
        stored = values.data
        if values.fill_value != (nothing := -np.inf if log else 0.0):
            raise ModelError(f"{owner} is sparse, so its fill value must be {nothing}")
    else:
        try:
            stored = values = np.array(table, dtype=np.float64, order="C")
        except (TypeError, ValueError, OverflowError) as error:
            raise ModelError(f"{owner} is not a rectangular table of numbers: {error}") from None
    if values.shape != shape:
        if values.shape != tuple(size for size in shape if size > 1):
            raise ModelError(f"{owner} has shape {values.shape}, but its variables need {shape}")
        if len(shape) <= MAX_AXES:
            values = values.reshape(shape)
    if not _are_weights(stored, log):
        bad = stored[~(stored < np.inf) | ((stored < 0) & (not log))].flat[0]
        rule = "log weights must be finite or -inf" if log else "weights must be finite and >= 0"
        raise ModelError(f"{owner} holds {bad}; {rule}")
    return _read_only(values)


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
    dense = isinstance(rows, np.ndarray)
    if not dense and rows.nnz < rows.shape[0]:  # There may be too many rows to list their sums.
        raise ModelError(
            f"{owner} has {rows.shape[0]:,} rows and only {rows.nnz:,} entries; "
            "probabilities must sum to 1 over the last axis"
        )
    # Rows that are right to rounding keep their bits, so that saving and loading changes nothing.
    rounding = 2.3e-16 * (4 + shape[-1] ** 0.5)
    if dense and not log and rows.size <= _FEW_ENTRIES:
        totals = list(map(sum, rows.tolist()))
        if 1 - rounding <= min(totals) and max(totals) <= 1 + rounding:
            return values
    with standard_arithmetic():
        sums = (np.exp(rows) if log else rows).sum(axis=1)
    if not dense:
        sums = sums.todense()
    error = np.abs(sums - 1)
    worst = error.argmax()
    if error[worst] > ROW_TOLERANCE + 1e-12:
        place, axes = int(worst), []
        for states in reversed((labels or [range(size) for size in shape])[:-1]):
            place, state = divmod(place, len(states))
            axes.append(states[state])
        row = f" in row {tuple(reversed(axes))}"
        raise ModelError(
            f"{owner} sums to {sums[worst]:.6g}{row if len(sums) > 1 else ''}; "
            "probabilities must sum to 1 over the last axis"
        )
    if error[worst] <= rounding:
        return values
    sums[error <= rounding] = 1
    with standard_arithmetic():
        rows = rows - np.log(sums)[:, None] if log else rows / sums[:, None]
    return _read_only(rows.reshape(values.shape))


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
    return np.where(zero[:, None], uniform, rows).reshape(values.shape), _read_only(zero)


def _from_scipy(table: Any) -> Any:
    from sparse import COO

    entries = table.tocoo()
    return COO(np.array(entries.coords), entries.data.astype(np.float64), entries.shape)


def _are_weights(values: np.ndarray, log: bool) -> bool:
    """Whether no entry is NaN or +inf, nor negative unless it is a logarithm."""
    if values.size <= _FEW_ENTRIES:
        entries = values.ravel().tolist()
        if not entries or (sum(entries) < np.inf and (log or min(entries) >= 0)):
            return True
    return bool(values.max() < np.inf and (log or values.min() >= 0))


def _read_only(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values
