"""The tables of an HMM: checking them, drawing from them, and keeping them in a file."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import FormatError, ModelError
from jtree.models import Model
from jtree.models.factor import checked_distributions


def checked_transition(table: Any) -> Any:
    """A read-only array, or a `sparse.COO` if the table is sparse in any form."""
    scipy_sparse = sys.modules.get("scipy.sparse")
    if scipy_sparse is not None and scipy_sparse.issparse(table):
        import sparse

        table = sparse.COO.from_scipy_sparse(table)
    shape = _shape(table, "transition")
    if len(shape) not in (2, 3) or len(set(shape)) != 1 or not shape[0]:
        raise ModelError(
            f"transition has shape {shape}, not (states, states) or (states, states, states)"
        )
    return checked_distributions(table, shape, "transition")


def checked_start(table: Any, states: int, order: int) -> np.ndarray:
    """The distribution of the first `order` states. One axis serves for each of them alike."""
    shape = _shape(table, "start")
    if shape not in ((states,), (states,) * order):
        raise ModelError(f"start has shape {shape}, but transition needs {(states,) * order}")
    flat = np.reshape(_dense(table), -1)
    start = checked_distributions(flat, flat.shape, "start").reshape(shape)
    return start if len(shape) == order else checked_start(np.outer(start, start), states, order)


def checked_emission(table: Any, states: int) -> np.ndarray:
    shape = _shape(table, "emission")
    if len(shape) != 2 or shape[0] != states or not shape[1]:
        raise ModelError(f"emission has shape {shape}, but transition needs ({states}, symbols)")
    return checked_distributions(_dense(table), shape, "emission")


def checked_labels(labels: Iterable[Label] | None, count: int, what: str) -> Any:
    """A tuple of `count` distinct labels, or None."""
    if labels is None:
        return None
    holder = Model()
    holder.add_variable(what, list(labels) if isinstance(labels, str) else labels)
    if len(found := holder.variables[what]) != count:
        raise ModelError(f"{len(found)} {what} are named, but the tables have {count}")
    return found


def _shape(table: Any, name: str) -> tuple[int, ...]:
    try:
        return np.shape(table)
    except ValueError:
        raise ModelError(f"{name} is not a rectangular table of numbers") from None


def _dense(table: Any) -> Any:
    return np.asarray(table.todense()) if hasattr(table, "todense") else table


def pack_transition(table: Any) -> dict[str, np.ndarray]:
    if isinstance(table, np.ndarray):
        return {"transition": table}
    return {"transition": table.data, "coordinates": table.coords.astype(np.int64)}


def unpack_transition(arrays: Mapping[str, np.ndarray]) -> Any:
    if "coordinates" not in arrays:
        return arrays["transition"]
    import sparse

    coordinates, states = arrays["coordinates"], len(arrays["start"])
    inside = (coordinates >= 0) & (coordinates < states)
    shape = len(coordinates), len(arrays["transition"])
    if coordinates.dtype != np.int64 or coordinates.shape != shape or not inside.all():
        raise FormatError("the file is damaged: a transition lies outside its table")
    return sparse.COO(coordinates, arrays["transition"].astype(float), (states,) * len(coordinates))


class Drawer:
    """Draws from the rows of some tables. A row is summed up when it is first used."""

    def __init__(self, tables: Sequence[Any]) -> None:
        self._running = cache(lambda table, row: _dense(tables[table][row]).cumsum().tolist())

    def __call__(self, table: int, row: tuple[int, ...], uniform: float) -> int:
        running = self._running(table, row)
        return bisect_right(running, uniform * running[-1])
