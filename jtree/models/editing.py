"""The arithmetic of edits: a parent more or less, or another row.

A `shape` is that of the CPT as it stands. An undefined row is a row of zeros here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from jtree.arrays import finite
from jtree.domain.labels import Label
from jtree.factors.checks import check_entries, shaped
from jtree.factors.factor import Factor, from_logs
from jtree.factors.noisy import Family, Gate, NoisyMax
from jtree.floats import standard_arithmetic

Shape = Sequence[int]
LogPrior = Callable[[], np.ndarray]


def with_parent(family: Family, shape: Shape, parent: Label, size: int) -> Family:
    """The same probabilities for every state of a new, last parent."""
    family = _editable(family)
    *parents, child = family.variables
    if isinstance(family, NoisyMax):
        nothing = np.zeros((size, shape[-1]))
        nothing[:, family.levels[0]] = 1
        effects = (*family.effects, shaped(nothing, nothing.shape))
        return family._replace(parents=(*parents, parent), effects=effects)
    wider = (*shape[:-1], size, shape[-1])
    if not family.is_sparse:
        check_entries(wider, f"the CPT of {child!r}")
    rows = family.values.reshape((-1, 1, shape[-1]))
    values = shaped(np.broadcast_to(rows, (rows.shape[0], size, shape[-1])), wider)
    return family._replace(variables=(*parents, parent, child), values=values)


@standard_arithmetic()
def without_parent(family: Family, shape: Shape, parent: Label, log_prior: LogPrior) -> Family:
    """The average over a parent's prior, which is asked for only if the parent matters."""
    family = _editable(family)
    axis = family.variables.index(parent)
    if isinstance(family, NoisyMax):
        return _leaked(family, axis, log_prior)
    scope, narrower = _without(family.variables, axis), _without(shape, axis)
    blocks = around(family.values, shape, axis)
    if not (blocks != blocks[:, :1]).any():
        return family._replace(variables=scope, values=shaped(blocks[:, 0], narrower))
    terms = around(family.log_values(), shape, axis) + log_prior()[:, None]
    logs = np.logaddexp.reduce(terms, axis=1).reshape((-1, shape[-1]))
    if not family.is_sparse:  # The rows that are defined share the weight of the others.
        logs -= finite(np.logaddexp.reduce(logs, axis=1, keepdims=True))
    return from_logs(scope, shaped(logs, narrower), family.given_in_logs, scope[-1])


@standard_arithmetic()
def with_row(family: Family, shape: Shape, number: int, row: np.ndarray, log: bool) -> Factor:
    """A full table with one row replaced. `log` says that the row holds logarithms."""
    factor = family if isinstance(family, Factor) else family.full_factor()
    in_logs, new = log or factor.log, Factor((), row.reshape(1, -1), log)
    rows, row = (f.log_values() if in_logs else f.values for f in (factor, new))
    if factor.is_sparse:
        row = type(rows).from_numpy(row, fill_value=rows.fill_value)
    rows = rows.reshape((-1, shape[-1]))
    values = shaped(np.concatenate([rows[:number], row, rows[number + 1 :]]), shape)
    if in_logs:
        return from_logs(factor.variables, values, factor.given_in_logs, factor.child)
    return factor._replace(values=values)


def with_zero_rows(factor: Factor, rows: np.ndarray) -> Factor:
    """The table with zeros in the rows of a flat mask."""
    values = factor.values.reshape(len(rows), -1)
    zeroed = np.where(rows[:, None], -np.inf if factor.log else 0, values)
    return factor._replace(values=zeroed.reshape(factor.values.shape))


def around(values: Any, shape: Shape, axis: int) -> Any:
    """A table on three axes: all those before `axis`, that one, and all those after it."""
    return values.reshape((prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])))


def averaged(blocks: np.ndarray, log_prior: LogPrior) -> np.ndarray:
    """The mean along the second of three axes. The prior is asked for only if that axis matters."""
    return np.exp(log_prior()) @ blocks if (blocks != blocks[:, :1]).any() else blocks[:, 0]


def _editable(family: Family) -> Factor | NoisyMax:
    if isinstance(family, Gate):
        return family.as_noisy_max() or family.full_factor()
    return family


def _leaked(family: NoisyMax, axis: int, log_prior: LogPrior) -> NoisyMax:
    """The noisy-MAX in which what a parent causes on average has become part of the leak."""
    combination, leak = family.combination(), np.zeros(len(family.leak))
    caused = averaged(combination.effects[axis][None], log_prior)
    leak[list(family.levels)] = combination.leak @ combination.link(caused)[:, 0]
    parents, effects = _without(family.parents, axis), _without(family.effects, axis)
    return family._replace(parents=parents, effects=effects, leak=shaped(leak, leak.shape))


def _without(items: Sequence[Any], position: int) -> tuple[Any, ...]:
    return (*items[:position], *items[position + 1 :])
