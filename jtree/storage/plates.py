"""A dynamic Bayes net as GeNIe has it: the net of step 0, and the tables that differ later."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.formats.content import FileContent, Plate, earlier
from jtree.models import BayesNet
from jtree.sequences.dynamic import DynamicBayesNet


def as_dynamic_net(first: BayesNet, plate: Plate) -> DynamicBayesNet:
    """The dynamic net whose step 0 is `first`."""
    net = DynamicBayesNet(first.name)
    net.metadata.model.update(first.metadata.model)
    for name, states in first.variables.items():
        scale = first.scales.get(name)
        numbers = {"bins": scale.bins, "values": scale.values} if scale else {}
        net.add_variable(name, states, static=name not in plate.variables, **numbers)
        net.metadata[name] = first.metadata[name]
    for name in first.variables:
        table, parents = _table(first, name), first.parents(name)
        if name not in plate.tabled:
            net.add_cpt(name, table, parents)
            continue
        net.add_initial_cpt(name, table, parents)
        given = plate.later.parents(name)
        parents = tuple(parent for parent in given if parent not in plate.previous)
        previous = given[len(parents) :]
        table = _over(_table(plate.later, name), given, [*previous, *parents], plate.later)
        net.add_cpt(name, table, parents, [plate.previous[parent] for parent in previous])
    return net


def as_network(net: DynamicBayesNet) -> FileContent:
    """The network with a plate.

    There a node has the same parents within step 0 as within later steps, anchors apart, and a
    second table only with a temporal arc. Arcs that change no probability make up what is missing.
    """
    first = BayesNet.over(net)
    for name, entry in first.metadata.filled().items():
        if name not in net.static and "experience" in entry:  # A plate has no place for it.
            entry["temporal_experience"] = entry.pop("experience")
    later = BayesNet.over(first)
    previous: dict[Label, Label] = {
        earlier(name): name for name in net.variables if name not in net.static
    }
    for copy, name in previous.items():
        later.add_variable_like(net, name, copy)
    in_step_0, in_later_steps = (
        {parent for name in net.variables for parent in net.family(name, initial)[1]}
        for initial in (True, False)
    )
    anchors = frozenset(net.static) & in_step_0 - in_later_steps
    tabled = []
    for name in net.variables:
        (_, opening, start), (before, within, table) = net.family(name, True), net.family(name)
        parents = list(dict.fromkeys([*opening, *within]))
        first.add_cpt(name, _over(start, opening, parents, first), parents)
        if before or opening != within or not np.array_equal(start, table):
            parents = [parent for parent in parents if parent not in anchors]
            parents += map(earlier, before or [name])
            later.add_cpt(
                name, _over(table, [*map(earlier, before), *within], parents, later), parents
            )
            tabled.append(name)
    return FileContent(
        first, Plate(frozenset(previous.values()), anchors, later, tuple(tabled), previous)
    )


def _table(net: BayesNet, name: Label) -> np.ndarray:
    if name in net.undefined_rows or getattr(net.family(name), "log", False):
        raise ModelError(
            f"the CPT of {name!r} has a row of zeros or a number beyond float64's range, "
            "which a dynamic net cannot hold"
        )
    return net.cpt(name).values


def _over(
    table: np.ndarray, parents: Sequence[Label], wanted: Sequence[Label], net: BayesNet
) -> np.ndarray:
    """A CPT over `parents` as one over those `wanted`, which may be more and in another order."""
    order = [parents.index(parent) for parent in wanted if parent in parents]
    absent = [axis for axis, parent in enumerate(wanted) if parent not in parents]
    shape = (*net.shape(tuple(wanted), "a CPT"), table.shape[-1])
    return np.broadcast_to(np.expand_dims(table.transpose(*order, len(parents)), absent), shape)
