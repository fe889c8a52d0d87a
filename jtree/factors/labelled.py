"""Tables that label their own axes: a `Table`, a pandas Series or DataFrame, or a mapping."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.errors import ModelError
from jtree.factors.checks import as_coo, as_numbers
from jtree.factors.factor import States
from jtree.factors.tabulating import from_mapping, setting
from jtree.table import Table

_BY_POSITION = "to go by position, give its .values"


def aligned_rows(
    table: Any,
    scope: Sequence[Label],
    states: States,
    owner: str,
    log: bool = False,
    allow_undefined: bool = False,
) -> Any:
    """As `aligned` for a CPT, which may also have one row for each setting of the parents.

    A state that a mapping leaves out of a row has probability zero. With `allow_undefined`, so has
    every state in a row that is left out or masked.
    """
    shape, zero = [len(states[name]) for name in scope], -np.inf if log else 0.0
    if isinstance(table, Mapping):
        values, given = from_mapping(table, scope, states, owner)
        rows = given.reshape(-1, shape[-1]).any(axis=1)
        if not (allow_undefined or rows.all()):
            raise ModelError(f"{owner} has no row for {setting(rows.argmin(), scope[:-1], states)}")
        return np.where(given, values, zero)
    if isinstance(table, list | tuple):
        table = as_numbers(table, owner)
    elif allow_undefined and hasattr(table, "filled"):
        mask = np.atleast_1d(np.ma.getmaskarray(table))
        if (mask == mask[..., :1]).all():
            table = table.astype(np.float64).filled(zero)
    table = aligned(table, scope, states, owner)
    is_flat = len(shape) != 2 and getattr(table, "shape", None) == (prod(shape[:-1]), shape[-1])
    return as_coo(table).reshape(tuple(size for size in shape if size > 1)) if is_flat else table


def aligned(table: Any, scope: Sequence[Label], states: States, owner: str) -> Any:
    """The numbers of a labelled table, in the order of `scope` and of each variable's states.

    Any other table is returned as it is.
    """
    if isinstance(table, (np.ndarray, list)):
        return table
    if isinstance(table, Mapping):
        numbers, given = from_mapping(table, scope, states, owner)
        if not given.all():
            raise ModelError(f"{owner} has no entry for {setting(given.argmin(), scope, states)}")
        return numbers
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(table, pandas.Series | pandas.DataFrame):
        table = _from_pandas(_indexed(table, scope, states), owner)
    if not isinstance(table, Table):
        return table
    scope = [name for name in scope if len(states[name]) > 1]
    axes = [axis for axis, labels in enumerate(table.states) if len(labels) != 1]
    if len(axes) != len(scope):
        shape = tuple(map(len, table.states))
        raise ModelError(f"{owner} has shape {shape}, but needs an axis for each of {scope}")
    values: Any = table.values if hasattr(table.values, "reshape") else np.array(table.values)
    values = values.reshape([len(table.states[axis]) for axis in axes])
    order = _axis_order([table.variables[axis] for axis in axes], scope, owner)
    values = values.transpose(order)
    for position, (name, axis) in enumerate(zip(scope, order, strict=True)):
        places = _state_order(table.states[axes[axis]], name, states[name], owner)
        if places is not None:
            values = values[(slice(None),) * position + (places,)]
    return values


def _axis_order(names: list[Any], scope: list[Label], owner: str) -> list[int]:
    """The axis of each variable. Axes that have other names, or none, stand where they are."""
    found = list(map(LabelIndex(scope).find, names))
    if set(found) == set(range(len(scope))):
        return [found.index(position) for position in range(len(scope))]
    if any(position not in (None, axis) for axis, position in enumerate(found)):
        raise ModelError(f"{owner} is labelled with the variables {names}; {_BY_POSITION}")
    return list(range(len(scope)))


def _state_order(
    labels: Sequence[Any], name: Label, states: Sequence[Label], owner: str
) -> np.ndarray | None:
    """Where each state is among the labels, or None if nothing has to move."""
    if tuple(labels) == states:
        return None
    found: list[Any] = list(map(LabelIndex(states).find, labels))
    if None not in found and sorted(found) == list(range(len(states))):
        return np.argsort(found)
    if labels == range(len(labels)):  # pandas numbers an axis that was given no labels.
        return None
    if None in found:
        label = labels[found.index(None)]
        raise ModelError(
            f"{owner} has the label {label!r}, which is no state of {name!r}; "
            f"{nearest(label, states)}; {_BY_POSITION}"
        )
    raise ModelError(f"the labels of {owner} must list each state of {name!r} once")


def _indexed(table: Any, scope: Sequence[Label], states: States) -> Any:
    """A DataFrame with a row for each setting of all but the last variable, indexed by those.

    They may be in columns of their own, or be implied by the order of unlabelled rows.
    """
    import pandas as pd

    leading = list(scope[:-1])
    if table.ndim < 2 or not leading:
        return table
    if set(leading) <= set(table.columns) and table.shape[1] == len(leading) + len(
        states[scope[-1]]
    ):
        return table.set_index(leading)
    rows = prod(len(states[name]) for name in leading)
    if (
        len(leading) > 1
        and isinstance(table.index, pd.RangeIndex)
        and table.index.equals(pd.RangeIndex(rows))
    ):
        return table.set_axis(pd.MultiIndex.from_product(map(states.get, leading), names=leading))
    return table


def _from_pandas(table: Any, owner: str) -> Table:
    """One axis for each level of the index, and then of the columns."""
    import pandas as pd

    names, states, values = [], [], table.to_numpy()
    for axis, index in enumerate(table.axes):
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        codes, labels = zip(*(pd.factorize(x, use_na_sentinel=False) for x in levels), strict=True)
        if index.has_duplicates or len(index) != prod(map(len, labels)):
            raise ModelError(f"the labels of {owner} must list each combination of states once")
        values = values.take(np.lexsort(codes[::-1]), axis)
        names += index.names
        if isinstance(index, pd.RangeIndex):
            states.append(range(index.start, index.stop, index.step))
        else:
            states += [each.tolist() for each in labels]
    return Table(names, states, values.reshape(list(map(len, states))))
