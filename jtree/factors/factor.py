"""One table of weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from jtree.arrays import dense
from jtree.domain.labels import Label
from jtree.factors.checks import ROUNDING, check_entries, has_mask, read_only, shaped
from jtree.factors.costs import FEW_ENTRIES
from jtree.floats import log_of, standard_arithmetic

LOG_RANGE = 708.39
"""The size of the largest log weight whose weight a float64 holds at full precision."""

_FLOAT = np.dtype(np.float64)

States = Mapping[Label, Sequence[Label]]


class Factor(NamedTuple):
    """Non-negative weights over `variables`, or their logarithms if `log` is set.

    `values` is a read-only float64 array or a `sparse.COO` whose absent entries weigh zero.
    `child` is set on a CPT: the weights then sum to one over that variable, which is the last.

    >>> from jtree.testing import garden
    >>> garden().model.family("wet").child
    'wet'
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
        """The weights, sparse if the factor is. Log weights past float64's range give 0 or inf.

        >>> Factor(("coin",), np.array([0.0, -np.inf]), log=True).weights().tolist()
        [1.0, 0.0]
        """
        if not self.log:
            return self.values
        with standard_arithmetic():
            return np.exp(self.values)

    def log_values(self) -> Any:
        """The log weights, sparse if the factor is.

        >>> Factor(("coin",), np.array([1.0, 0.0])).log_values().tolist()
        [0.0, -inf]
        """
        return self.values if self.log else log_of(self.values)

    def dense_log_values(self) -> np.ndarray:
        """Every log weight. The caller answers for the size of a sparse factor.

        >>> Factor(("coin",), np.ones(2)).dense_log_values().tolist()
        [0.0, 0.0]
        """
        return dense(self.log_values())


class HeldInLogs(Factor):
    """A factor made from plain weights, and held in logs because it may pass float64's range."""

    __slots__ = ()


new_factor: Any = tuple.__new__
"""`new_factor(Factor, fields)` takes half the time of a named tuple's own constructor."""


def from_logs(
    scope: tuple[Label, ...], logs: Any, given_in_logs: bool = False, child: Label | None = None
) -> Factor:
    """The factor with these log weights: in plain weights, if so given and a float64 holds them."""
    if given_in_logs:
        return Factor(scope, read_only(logs), True, child)
    stored = logs if isinstance(logs, np.ndarray) else logs.data
    if np.abs(stored).max(initial=0, where=stored > -inf) > LOG_RANGE:
        return HeldInLogs(scope, read_only(logs), True, child)
    return Factor(scope, shaped(np.exp(logs), logs.shape), False, child)


@standard_arithmetic()
def summed_out(factors: Sequence[Factor], name: Label, states: States) -> Factor:
    """The product of some factors, summed over one of their variables."""
    scope = tuple(dict.fromkeys(v for factor in factors for v in factor.variables if v != name))
    axes = [name, *(v for v in scope if len(states[v]) > 1)]
    shape = [len(states[v]) for v in axes]
    check_entries(shape, f"the product of the factors over {name!r}")
    logs = np.zeros(shape)
    for factor in factors:
        own = [axes.index(v) for v in factor.variables if v in axes]
        values = factor.dense_log_values().reshape([shape[axis] for axis in own])
        absent = [axis for axis in range(len(axes)) if axis not in own]
        logs += np.expand_dims(values.transpose(np.argsort(own)), absent)
    logs = shaped(np.logaddexp.reduce(logs, axis=0), [len(states[v]) for v in scope])
    return from_logs(scope, logs, any(factor.given_in_logs for factor in factors))


def flattened(factors: Iterable[Factor]) -> np.ndarray:
    """The log weights of factors, end to end."""
    return np.concatenate([np.empty(0), *(f.dense_log_values() for f in factors)], axis=None)


def small_table(
    table: Any, scope: tuple[Label, ...], states: States, log: bool, is_cpt: bool = False
) -> np.ndarray | None:
    """A small array or list as float64, if it is plainly valid, which is the common case.

    For anything else it gives None, and `checked_table` has to convert the table or word an error.
    The result may be the user's own array.
    """
    try:
        if type(table) is not np.ndarray:
            if type(table) not in (list, tuple) or len(table) > FEW_ENTRIES or has_mask(table):
                return None
            table = np.array(table)
        if table.size > FEW_ENTRIES:
            return None
        if table.dtype is not _FLOAT:
            table = table.astype(_FLOAT, casting="safe")
        shape: tuple[int, ...] = ()
        for name in scope:
            shape += (len(states[name]),)
    except (KeyError, TypeError, ValueError):
        return None
    if table.shape != shape:
        if not (is_cpt and table.shape == (prod(shape[:-1]), shape[-1])):
            return None
        table = shaped(table.copy(), shape)
    if len(scope) > 1 and len({*scope}) < len(scope):
        return None
    entries = table.ravel().tolist()
    if not (sum(entries) < inf and (log or min(entries) >= 0)):
        return None
    if is_cpt:
        width = shape[-1]
        for start in range(0, len(entries), width):
            if log or abs(sum(entries[start : start + width]) - 1) > ROUNDING:
                return None
    return table


def small_factor(
    table: Any, scope: tuple[Label, ...], states: States, log: bool, child: Label | None = None
) -> Factor | None:
    """The factor of a `small_table`, or None."""
    if (values := small_table(table, scope, states, log, child is not None)) is None:
        return None
    values = values.copy()
    values.setflags(False)  # type: ignore[call-arg]  # With the keyword it takes thrice as long.
    return new_factor(Factor, (scope, values, bool(log), child))
