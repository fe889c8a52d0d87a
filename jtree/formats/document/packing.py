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
from jtree.factors.checks import checked_distributions
from jtree.factors.factor import HeldInLogs
from jtree.formats.builder import check_states
from jtree.formats.document.tagging import packed_metadata, untagged
from jtree.formats.numbers import to_shape
from jtree.models import BayesNet, FactorGraph, Gate, InfluenceDiagram, MarkovNet, Model, NoisyMax
from jtree.models.directed import DirectedModel

_TYPES = {kind.__name__: kind for kind in (BayesNet, InfluenceDiagram, MarkovNet, FactorGraph)}


def pack(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The JSON and the arrays that stand for `model`."""
    decisions, utilities = getattr(model, "decisions", {}), getattr(model, "utilities", {})
    if isinstance(model, DirectedModel):
        model.check_arcs()
        tables = [model.family(name) for name in model.variables if name not in decisions]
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
        elif isinstance(table, Gate):
            records.append(["gate", scope, table.at_least, table.present])
        elif table.is_sparse:
            records.append(["sparse", scope, table.log, table.child is not None, table.values.nnz])
            values.append(table.values.data)
            coordinates.append(table.values.coords.astype(np.int64))
        else:
            records.append(["dense", scope, table.log, table.child is not None])
            values.append(table.values)
    for name, parents in decisions.items():
        records.append(["decision", [position[variable] for variable in (*parents, name)]])
    for name, utility in utilities.items():
        records.append(["utility", [position[parent] for parent in utility.parents], name])
        values.append(utility.values)
    undefined = getattr(model, "undefined_rows", {})
    header = {
        "type": next((key for key, cls in _TYPES.items() if isinstance(model, cls)), "FactorGraph"),
        "name": model.name,
        "variables": list(position),
        "auxiliary": [index for name, index in position.items() if isinstance(name, Auxiliary)],
        "states": [_count_or_labels(states) for states in model.variables.values()],
        "scales": [[name, scale.bins, scale.values] for name, scale in model.scales.items()],
        "tables": records,
        "held_in_logs": [i for i, table in enumerate(tables) if isinstance(table, HeldInLogs)],
        "undefined": [[name, np.flatnonzero(rows).tolist()] for name, rows in undefined.items()],
        "metadata": packed_metadata(model),
    }
    return header, {
        "values": np.concatenate(values, axis=None),
        "coordinates": np.concatenate(coordinates, axis=None),
    }


def unpack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Model:
    """The model that `pack` gave these for. Version 1 has no scales, undefined rows or metadata."""
    model = _TYPES[header["type"]](str(header["name"]))
    names = header["variables"]
    for index in header["auxiliary"]:
        names[index] = Auxiliary(names[index])
    check_states(states for states in header["states"] if isinstance(states, int))
    scales = {name: {"bins": b, "values": v} for name, b, v in header.get("scales", ())}
    for name, states in zip(names, header["states"], strict=True):
        model.add_variable(name, states, **scales.get(name, {}))
    values, coordinates = _Stream(arrays["values"]), _Stream(arrays["coordinates"])
    conditional = _add_tables(model, header["tables"], values, coordinates)
    if values.rest.size or coordinates.rest.size:
        raise FormatError("the file is damaged: it holds more numbers than its tables need")
    held = header.get("held_in_logs", ())
    if isinstance(model, DirectedModel):
        model.check_arcs()
        for index in held:
            model.set_family(HeldInLogs(*model.family(names[header["tables"][index][1][-1]])))
        for name, rows in header.get("undefined", ()):
            family: Any = model.family(name)
            mask = np.zeros(family.values.view().size // len(model.variables[name]), bool)
            mask[rows] = True
            model.set_family(family, mask)
    elif held or conditional:
        factors = list(model.factors)
        for index in conditional:
            factors[index] = factors[index]._replace(child=factors[index].variables[-1])
        for index in held:
            factors[index] = HeldInLogs(*factors[index])
        model = type(model).over(model, factors)
    for name, entry in header.get("metadata", ()):
        own = model.metadata.model if name is None else model.metadata[name]
        own.update({key: untagged(value) for key, value in entry.items()})
    return model


def _add_tables(
    model: Any, records: Sequence[Any], values: _Stream, coordinates: _Stream
) -> list[int]:
    """Gives the positions of the CPTs among the factors of a model that is not directed."""
    name_at, states_of = dict(enumerate(model.variables)), model.variables
    directed, conditional = isinstance(model, DirectedModel), []
    for index, (form, positions, *details) in enumerate(records):
        scope = [name_at[position] for position in positions]
        shape = [len(states_of[name]) for name in scope]
        if form == "dense":
            log, has_child = details
            table = to_shape(values.take(prod(shape)), shape, "a table")
        elif form == "sparse":
            log, has_child, stored = details
            places = coordinates.take(len(shape) * stored).reshape(len(shape), stored)
            table = _sparse(places, values.take(stored), shape, log)
        else:
            _add_other(model, form, scope, shape, values, *details)
            continue
        if directed:
            model.add_cpt(scope[-1], table, scope[:-1], log=bool(log))
            continue
        if has_child:  # Queries rely on a factor with a child summing to one.
            table = checked_distributions(table, tuple(shape), f"the CPT of {scope[-1]!r}", log)
            conditional.append(index)
        model.add_factor(scope, table, log)
    return conditional


def _add_other(
    model: Any, form: str, scope: list[Label], shape: list[int], values: _Stream, *details: Any
) -> None:
    states = model.variables
    if form == "noisy-max":
        (*parents, child), (*heights, size), (levels,) = scope, shape, details
        effects = [values.take(height * size).reshape(height, size) for height in heights]
        causes = dict(zip(parents, effects, strict=True))
        model.add_noisy_max(child, causes, values.take(size), [states[child][i] for i in levels])
    elif form == "gate":
        present = {name: states[name][state] for name, state in zip(scope, details[1], strict=True)}
        model.add_gate(scope[-1], details[0], scope[:-1], present)
    elif form == "decision":
        model.add_decision(scope[-1], None, scope[:-1])
    elif form == "utility":
        model.add_utility(details[0], values.take(prod(shape)), scope)
    else:
        raise FormatError(f"the file is damaged: no table has the form {form!r}")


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


def _sparse(coordinates: np.ndarray, data: np.ndarray, shape: list[int], log: bool) -> Any:
    import sparse

    inside = (coordinates >= 0) & (coordinates < np.array(shape, np.int64)[:, None])
    if coordinates.dtype != np.int64 or not inside.all():
        raise FormatError("the file is damaged: a sparse entry lies outside its table")
    fill = -np.inf if log else 0.0
    return sparse.COO(coordinates.copy(), data.astype(float), tuple(shape), fill_value=fill)
