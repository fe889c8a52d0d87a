"""A model as JSON and two flat arrays, for jtree's own file.

Each table is a record `[form, scope, ...]`, whose scope counts variables in declared order.
The numbers of all tables lie end to end in `values`, and the coordinates of the sparse ones in
`coordinates`. Unpacking builds the model through its checked methods, as a user would.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from jtree.domain.labels import Auxiliary, Label
from jtree.errors import FormatError
from jtree.formats.builder import check_states, shaped
from jtree.models import BayesNet, Factor, FactorGraph, MarkovNet, Model, NoisyMax
from jtree.models.factor import HeldInLogs, checked_distributions

_TYPES: dict[str, type[BayesNet | FactorGraph]] = {
    "BayesNet": BayesNet,
    "MarkovNet": MarkovNet,
    "FactorGraph": FactorGraph,
}


def pack(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The JSON and the arrays that stand for `model`."""
    tables: Sequence[Factor | NoisyMax]
    if isinstance(model, BayesNet):
        tables = [model.family(name) for name in model.variables]
        model.validate()
    else:
        tables = model.to_factor_graph().factors
    position = {name: index for index, name in enumerate(model.variables)}
    values, coordinates = [np.empty(0)], [np.empty(0, np.int64)]
    records: list[list[Any]] = []
    for table in tables:
        scope = [position[name] for name in table.variables]
        if isinstance(table, NoisyMax):
            records.append(["noisy-max", scope, table.levels])
            values += [*table.effects, table.leak]
        elif table.is_sparse:
            records.append(["sparse", scope, table.log, table.child is not None, table.values.nnz])
            values.append(table.values.data)
            coordinates.append(table.values.coords.astype(np.int64))
        else:
            records.append(["dense", scope, table.log, table.child is not None])
            values.append(table.values)
    header = {
        "type": next((key for key, cls in _TYPES.items() if isinstance(model, cls)), "FactorGraph"),
        "name": model.name,
        "variables": list(position),
        "auxiliary": [index for name, index in position.items() if isinstance(name, Auxiliary)],
        "states": [_count_or_labels(states) for states in model.variables.values()],
        "tables": records,
        "held_in_logs": [i for i, table in enumerate(tables) if isinstance(table, HeldInLogs)],
    }
    return header, {
        "values": np.concatenate(values, axis=None),
        "coordinates": np.concatenate(coordinates, axis=None),
    }


def unpack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Model:
    """The model that `pack` gave these for."""
    model = _TYPES[header["type"]](str(header["name"]))
    names = header["variables"]
    for index in header["auxiliary"]:
        names[index] = Auxiliary(names[index])
    check_states(states for states in header["states"] if isinstance(states, int))
    for name, states in zip(names, header["states"], strict=True):
        model.add_variable(name, states)
    name_at, states_of = dict(enumerate(names)), model.variables
    values, coordinates = _Stream(arrays["values"]), _Stream(arrays["coordinates"])
    for form, positions, *details in header["tables"]:
        scope = [name_at[position] for position in positions]
        shape = [len(states_of[name]) for name in scope]
        if form == "noisy-max" and isinstance(model, BayesNet):
            _add_noisy_max(model, scope, shape, values, *details)
        elif form == "dense":
            _add(model, scope, shaped(values.take(prod(shape)), shape, "a table"), *details)
        elif form == "sparse":
            log, conditional, stored = details
            places = coordinates.take(len(shape) * stored).reshape(len(shape), stored)
            _add(model, scope, _sparse(places, values.take(stored), shape, log), log, conditional)
        else:
            raise FormatError(f"the file is damaged: no table has the form {form!r}")
    if values.rest.size or coordinates.rest.size:
        raise FormatError("the file is damaged: it holds more numbers than its tables need")
    if isinstance(model, BayesNet):
        model.validate()
    else:
        for index in header.get("held_in_logs", ()):
            model._factors[index] = HeldInLogs(*model._factors[index])
    return model


class _Stream:
    def __init__(self, array: np.ndarray) -> None:
        self.rest = array.ravel()

    def take(self, count: int) -> np.ndarray:
        if not 0 <= count <= len(self.rest):
            raise FormatError("the file is damaged: it holds fewer numbers than its tables need")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken


def _count_or_labels(states: tuple[Label, ...]) -> int | tuple[Label, ...]:
    counted = type(states[0]) is int and states == tuple(range(len(states)))
    return len(states) if counted else states


def _add(
    model: BayesNet | FactorGraph, scope: list[Label], table: Any, log: bool, conditional: bool
) -> None:
    if isinstance(model, BayesNet):
        model.add_cpt(scope[-1], table, scope[:-1], log=bool(log))
    elif conditional:
        # Queries rely on a factor with a child summing to one, so that is checked too.
        owner = f"the CPT of {scope[-1]!r}"
        values = checked_distributions(table, model._shape(tuple(scope), owner), owner, log)
        model._factors.append(Factor(tuple(scope), values, bool(log), scope[-1]))
    else:
        model.add_factor(scope, table, log)


def _add_noisy_max(
    net: BayesNet, scope: list[Label], shape: list[int], values: _Stream, levels: list[int]
) -> None:
    (*parents, child), (*heights, size) = scope, shape
    effects = [values.take(height * size).reshape(height, size) for height in heights]
    states = net.variables[child]
    causes = dict(zip(parents, effects, strict=True))
    net.add_noisy_max(child, causes, values.take(size), [states[level] for level in levels])


def _sparse(coordinates: np.ndarray, data: np.ndarray, shape: list[int], log: bool) -> Any:
    import sparse

    inside = (coordinates >= 0) & (coordinates < np.array(shape, np.int64)[:, None])
    if coordinates.dtype != np.int64 or not inside.all():
        raise FormatError("the file is damaged: a sparse entry lies outside its table")
    fill = -np.inf if log else 0.0
    return sparse.COO(coordinates.copy(), data.astype(float), tuple(shape), fill_value=fill)
