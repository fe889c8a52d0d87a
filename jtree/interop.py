"""Models from other Python libraries. Neither library is imported here."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.models import BayesNet, FactorGraph, MarkovNet, Model
from jtree.models.base import as_label


def from_pgmpy(model: Any) -> BayesNet | FactorGraph:
    """Convert a discrete pgmpy Bayesian network, Markov network, factor graph or junction tree.

    A name or state that is not a str or an int is replaced by its text.
    """
    result: BayesNet | FactorGraph
    kinds = {base.__name__ for base in type(model).__mro__ if base.__module__.startswith("pgmpy")}
    if kinds and hasattr(model, "cpds") and "DynamicBayesianNetwork" not in kinds:
        result, tables, nodes = BayesNet(str(model.name)), model.cpds, list(model.nodes)
    elif kinds and hasattr(model, "factors"):
        tables = model.factors
        if kinds & {"FactorGraph", "ClusterGraph"}:
            result = FactorGraph()
            nodes = list(dict.fromkeys(name for table in tables for name in table.variables))
        else:
            result, nodes = MarkovNet(), list(model.nodes)
    else:
        raise ModelError(f"from_pgmpy needs a static pgmpy model, not a {type(model).__name__}")
    _declare_pgmpy_variables(result, nodes, tables)
    for table in tables:
        scope = [as_label(name) for name in table.variables]
        values = _aligned_values(table, result)
        if isinstance(result, FactorGraph):
            result.add_factor(scope, values)
        elif set(table.variables[1:]) != set(model.predecessors(table.variable)):
            raise ModelError(f"the CPD of {scope[0]!r} and the arcs name different parents")
        else:
            result.add_cpt(scope[0], np.moveaxis(values, 0, -1), scope[1:])
    if isinstance(result, BayesNet):
        result.validate()
    return result


def from_pyagrum(model: Any) -> BayesNet | MarkovNet:
    """Convert a pyAgrum `BayesNet` or `MarkovRandomField`. States are its labels, as text."""
    kinds = {base.__name__ for base in type(model).__mro__ if "pyagrum" in base.__module__.lower()}
    if not kinds & {"IBayesNet", "BayesNet", "MarkovRandomField"}:
        raise ModelError(
            "from_pyagrum needs a pyAgrum BayesNet or MarkovRandomField, "
            f"not a {type(model).__name__}"
        )
    result = MarkovNet() if "MarkovRandomField" in kinds else BayesNet()
    nodes = sorted(model.nodes())
    for variable in map(model.variable, nodes):
        result.add_variable(variable.name(), variable.labels())
    # The axes of a pyAgrum array run in the opposite order to the names of its tensor.
    # For a computed tensor, such as a noisy-OR's, `toarray` gives uninitialised memory.
    if isinstance(result, BayesNet):
        for tensor in map(model.cpt, nodes):
            child, *parents = tensor.names
            result.add_cpt(child, np.moveaxis(np.transpose(tensor.tolist()), 0, -1), parents)
    else:
        for tensor in map(model.factor, model.factors()):
            result.add_factor(list(tensor.names), tensor.toarray().T)
    return result


def _declare_pgmpy_variables(result: Model, nodes: list[Any], tables: list[Any]) -> None:
    states: dict[Any, list[Any]] = {}
    for table in tables:
        if not hasattr(table, "cardinality"):
            raise ModelError(
                f"node {table.variable!r} has a {type(table).__name__}; "
                "jtree reads discrete tables only"
            )
        for name in table.variables:
            # A variable's own CPD decides the order of its states.
            if name not in states or name == getattr(table, "variable", None):
                states[name] = table.state_names[name]
    for node in nodes:
        if node not in states:
            raise ModelError(f"node {node!r} is in no table, so its states are unknown")
        result.add_variable(as_label(node), [as_label(state) for state in states[node]])


def _aligned_values(table: Any, model: Model) -> np.ndarray:
    """The numbers of a pgmpy table, each axis in the model's order of states."""
    values = np.asarray(table.values)
    for axis, name in enumerate(table.variables):
        position: dict[Label, int] = {
            as_label(state): index for index, state in enumerate(table.state_names[name])
        }
        declared = model.variables.get(as_label(name), ())
        if position.keys() != set(declared):
            raise ModelError(
                f"the tables disagree on the states of {name!r}: {list(position)} and "
                f"{list(declared)}; give each the same state_names"
            )
        values = values.take([position[state] for state in declared], axis)
    return values
