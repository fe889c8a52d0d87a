"""Models from other Python libraries. Neither library is imported here."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.factors.base import as_label
from jtree.models import BayesNet, FactorGraph, InfluenceDiagram, MarkovNet, Model

_PYAGRUM_MODELS: dict[str, Any] = {
    "IBayesNet": BayesNet,
    "BayesNet": BayesNet,
    "MarkovRandomField": MarkovNet,
    "InfluenceDiagram": InfluenceDiagram,
}


def from_pgmpy(model: Any) -> BayesNet | FactorGraph:
    """Convert a discrete pgmpy Bayesian network, Markov network, factor graph or junction tree.

    A name or state that is not a str or an int is replaced by its text.
    The result is a copy of `model`.

    >>> import pytest; models = pytest.importorskip("pgmpy.models")
    >>> len(from_pgmpy(models.DiscreteBayesianNetwork.get_random(n_nodes=3)).variables)
    3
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


def from_pyagrum(model: Any) -> BayesNet | MarkovNet | InfluenceDiagram:
    """Convert a pyAgrum `BayesNet`, `MarkovRandomField` or `InfluenceDiagram`.

    States are its labels, as text, and a description is a title. A discretised variable has its
    bins, and a range, integer or numerical variable its values.
    The result is a copy of `model`.

    >>> import pytest; pyagrum = pytest.importorskip("pyagrum")
    >>> from_pyagrum(pyagrum.fastBN("age[0,18,65]->tall")).scales["age"].bins
    (0.0, 18.0, 65.0)
    """
    kinds = {base.__name__ for base in type(model).__mro__ if "pyagrum" in base.__module__.lower()}
    if not (found := kinds & _PYAGRUM_MODELS.keys()):
        raise ModelError(
            "from_pyagrum needs a pyAgrum BayesNet, MarkovRandomField or InfluenceDiagram, "
            f"not a {type(model).__name__}"
        )
    result, nodes = _PYAGRUM_MODELS[found.pop()](), sorted(model.nodes())
    is_diagram = isinstance(result, InfluenceDiagram)
    utilities = set(filter(model.isUtilityNode, nodes)) if is_diagram else ()
    for variable in (model.variable(node) for node in nodes if node not in utilities):
        result.add_variable(variable.name(), variable.labels(), **_pyagrum_scale(variable))
    # The axes of a pyAgrum array run in the opposite order to the names of its tensor.
    # For a computed tensor, such as a noisy-OR's, `toarray` gives uninitialised memory.
    if isinstance(result, MarkovNet):
        for tensor in map(model.factor, model.factors()):
            result.add_factor(list(tensor.names), tensor.toarray().T)
    for node in nodes:
        name, title = model.variable(node).name(), model.variable(node).description()
        if is_diagram and model.isDecisionNode(node):
            known = [model.variable(parent).name() for parent in sorted(model.parents(node))]
            result.add_decision(name, None, known)
        elif node in utilities:
            tensor = model.utility(node)
            result.add_utility(name, np.transpose(tensor.tolist())[0], tensor.names[1:])
        elif not isinstance(result, MarkovNet):
            tensor = model.cpt(node)
            result.add_cpt(
                name, np.moveaxis(np.transpose(tensor.tolist()), 0, -1), tensor.names[1:]
            )
        if title and title != name:
            result.metadata[name]["title"] = title
    return result


def _pyagrum_scale(variable: Any) -> dict[str, Any]:
    kind = variable.stype()
    if kind == "Discretized":
        return {"bins": variable.asDiscretizedVar().ticks()}
    numbers = map(variable.numerical, range(variable.domainSize()))
    return {} if kind == "Labelized" else {"values": list(numbers)}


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
