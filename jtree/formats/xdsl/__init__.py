"""GeNIe's XDSL: chance, deterministic, noisy-MAX, decision and utility nodes, and a plate.

A noisy-MAX node lists its states from the highest level to the lowest. `strengths` lists each
parent's states from the strongest to the one with no effect, and `parameters` holds one
distribution per state in that order, then the leak.

The table of a node in later steps has its parents in the step before after the others.

Properties of a node keep what XDSL has no field for: its declared order of states if that
differs, its bins or values, labels that are no identifiers, and its experience.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.formats.builder import NetBuilder, scale_of, unsupported
from jtree.formats.content import FileContent, Plate, earlier
from jtree.formats.elements import Element, parsed
from jtree.formats.numbers import is_number, optional_numbers, to_shape
from jtree.formats.properties import split_texts
from jtree.formats.xdsl.reordering import reordered

_SUM_TAGS = ("mau", "maux")
NODE_TAGS = ("cpt", "deterministic", "noisymax", "decision", "utility", *_SUM_TAGS)
SCALE_TAGS = ("intervals", "pointvalues")
PREFIX = "jtree_"
"""Starts the names of the properties that jtree adds."""

_TERM = r"([-+]?)(?:([\d.]+(?:[eE][-+]?\d+)?)\*)?([^\W\d]\w*)(?:\*([\d.]+))?"


def read(text: str) -> FileContent:
    with parsed(text, "smile") as root:
        return _content(root)


def _content(root: Element) -> FileContent:
    builder = NetBuilder(root.get("id", ""))
    for stray in root.all(*NODE_TAGS):
        raise stray.error(f"node {stray.attribute('id')!r} stands outside <nodes>")
    nodes = [node for node in root.one("nodes").all() if node.tag not in _SUM_TAGS]
    orders: dict[Label, list[str]] = {}
    for node in nodes:
        with node:
            _add_node(node, builder, orders)
    weights = _weights(root.one("nodes"), builder)
    with builder:
        for node in nodes:
            with node:
                _add_table(node, _parents(node), builder, weights.get(node.attribute("id"), 1.0))
    builder.details["tables"] = [node.attribute("id") for node in nodes if node.tag == "cpt"]
    for extensions in root.all("extensions"):
        for genie in extensions.all("genie"):
            _describe(genie, builder)
    network = builder.finish()
    if plate := _plate(root, nodes, builder):
        return network._replace(plate=plate)
    return network._replace(model=reordered(network.model, orders))


def identifiers(labels: Sequence[str]) -> list[str]:
    """The identifiers of states whose labels cannot serve as such, as those of bins cannot."""
    return [re.sub(r"\W+", "_", f"s{number}_{label}") for number, label in enumerate(labels)]


def _add_node(node: Element, builder: NetBuilder, orders: dict[Label, list[str]]) -> None:
    name = node.attribute("id")
    if node.tag not in NODE_TAGS:
        raise unsupported(name, node.tag)
    states, titles, own = [], [], {}
    for child in node.all():
        if child.tag == "state":
            states.append(child.get("id", ""))
            titles.append(child.get("label", ""))
        elif child.tag in SCALE_TAGS:
            own["bins"] = child.content
        elif child.tag == "property" and child.get("id", "").startswith(PREFIX):
            own[child.attribute("id").removeprefix(PREFIX)] = child.content
    scale = None
    # Another tool may have changed the states since the properties were written.
    if own:
        if scale := scale_of(own.get("bins", own.get("values", "")).split(), len(states)):
            labels = split_texts(own.get("labels", ""))
            states = labels if identifiers(labels) == states else states
            states = states if all(states) else scale.labels()
        elif sorted(declared := own.get("states", "").split()) == sorted(states):
            orders[name] = declared
        builder.describe(name, experience=optional_numbers(own.get("experience", "").split()))
    if not all(states):
        raise node.error(f"a state of {name!r} has no attribute 'id'")
    builder.add_node(name, states, node.tag if node.tag in NODE_TAGS[3:] else "chance", scale)
    if any(titles):
        builder.describe(name, state_titles=titles)


def _parents(node: Element) -> list[str]:
    return node.one("parents").words() if node.all("parents") else []


def _add_table(node: Element, parents: list[str], builder: NetBuilder, weight: float = 1) -> None:
    name = node.attribute("id")
    shape = builder.start_table(name, parents)
    if node.tag == "cpt":
        table = node.one("probabilities")

        def add() -> None:
            with node:
                builder.add_table(name, parents, shape, table.numbers())

        builder.add_words((*parents, name), shape, table.words(), add)
    elif node.tag == "deterministic":
        states, words = builder.states[name], node.one("resultingstates").words()
        if name in builder.net.scales:
            known = [*map(str, range(len(states))), *identifiers(states), *states]
            labels = dict(zip(known, states * 3, strict=True))
            words = [labels.get(word, word) for word in words]
        builder.add_outcomes(name, parents, shape, words)
    elif node.tag == "noisymax":
        _add_noisy_max(node, parents, shape, builder)
    elif node.tag == "utility":
        with np.errstate(all="ignore"):
            values = weight * node.one("utilities").numbers().astype(np.float64)
        builder.add_table(name, parents, shape, values)
    else:
        builder.add_no_table(name, parents, shape)


def _add_noisy_max(
    node: Element, parents: list[str], shape: tuple[int, ...], builder: NetBuilder
) -> None:
    name, (*heights, size) = node.attribute("id"), shape
    owner = f"the noisy-MAX of {name!r}"
    rows = to_shape(node.one("parameters").numbers(), (sum(heights) + 1, size), owner)
    if rows.dtype == object:
        raise node.error(f"{owner} has a parameter beyond float64's range; give it a table")
    strengths = iter(node.one("strengths").numbers().astype(float).tolist() if parents else [])
    effects: dict[Label, np.ndarray] = {}
    for parent, height in zip(parents, heights, strict=True):
        order = list(islice(strengths, height))
        if sorted(order) != list(range(height)):
            raise node.error(f"the strengths in {owner} must list each state of {parent!r}")
        effects[parent], rows = rows[np.argsort(order)], rows[height:]
    builder.net.add_noisy_max(name, effects, rows[0], levels=builder.states[name][::-1])


def _weights(nodes: Element, builder: NetBuilder) -> dict[str, float]:
    """What each utility counts for in the sums that it is a term of, which follow their terms."""
    sums: dict[str, dict[str, float]] = {}
    for node in nodes.all(*_SUM_TAGS):
        name, terms = node.attribute("id"), _terms(node)
        for term in terms:
            if term not in sums and builder.kinds.get(term) != "utility":
                raise node.error(f"the term {term!r} of {name!r} is no utility, nor a sum above it")
        if name in sums or name in builder.states or name in builder.kinds:
            raise node.error(f"node {name!r} is declared twice")
        sums[name] = terms
    weights: dict[str, float] = {}
    for name, terms in reversed(sums.items()):
        for term, weight in terms.items():
            weights[term] = weights.get(term, 0.0) + weight * weights.get(name, 1.0)
    builder.details.update(sums=sums, weights=weights)
    return weights


def _terms(node: Element) -> dict[str, float]:
    """The weight of each parent, from a list of them or from an expression such as 2*a - b."""
    name, parents = node.attribute("id"), _parents(node)
    if not node.all("expression"):
        weights = node.one("weights").numbers().astype(float).tolist() if parents else []
        if len(weights) != len(set(parents)) or len(weights) != len(parents):
            raise node.error(f"{name!r} needs one weight for each of its parents")
        return dict(zip(parents, weights, strict=True))
    text, terms = "".join(node.one("expression").content.split()), dict.fromkeys(parents, 0.0)
    found, at = re.match(_TERM, text), 0
    while found and (found[1] or not at) and found[3] in terms:
        factors = [factor or "1" for factor in found.group(2, 4)]
        if all(map(is_number, factors)):
            terms[found[3]] += float(found[1] + factors[0]) * float(factors[1])
            at = found.end()
        found = re.compile(_TERM).match(text, at) if at == found.end() else None
    if at < len(text) or not text:
        raise node.error(f"the expression of {name!r} is no weighted sum; give it weights in GeNIe")
    return terms


def _describe(genie: Element, builder: NetBuilder) -> None:
    title, ours = genie.get("name"), genie.get("app") == "jtree"
    comment = _comment(next(iter(genie.all("comment")), None))
    builder.describe(None, title=title != builder.net.name and title, comment=comment)
    for drawing in _drawings(genie):
        fields, name = {child.tag: child for child in drawing.all()}, drawing.attribute("id")
        title = fields["name"].content if "name" in fields else ""
        box = optional_numbers(fields["position"].content.split()) if "position" in fields else []
        builder.describe(
            name,
            title=not (ours and title == name) and title,
            comment=_comment(fields.get("comment")),
            position=len(box) == 4 and [(box[0] + box[2]) // 2, (box[1] + box[3]) // 2],
        )


def _drawings(model: Element) -> Iterator[Element]:
    for child in model.all():
        if child.tag == "node":
            yield child
        elif child.tag == "submodel":
            yield from _drawings(child)


def _comment(found: Element | None) -> str:
    text = "" if found is None else found.content
    return re.sub(r"\\([n\\])", lambda escape: escape[1].replace("n", "\n"), text)


def _plate(root: Element, nodes: list[Element], builder: NetBuilder) -> Plate | None:
    roles = {node.attribute("id"): node.get("dynamic") for node in nodes}
    tables = [table for dynamic in root.all("dynamic") for table in dynamic.all()]
    if not tables and "plate" not in roles.values():
        return None
    if builder.kinds:
        raise ModelError("a net with a temporal plate cannot have decisions or utilities")
    later, previous = NetBuilder(), dict[Label, Label]()
    for node in nodes:
        name = node.attribute("id")
        if roles[name] == "terminal":
            raise node.error(f"{name!r} is a terminal node; in GeNIe, unroll the net and save that")
        later.net.add_variable_like(builder.net, name)
        if roles[name] == "plate":
            later.net.add_variable_like(builder.net, name, earlier(name))
            previous[earlier(name)] = name
    anchors = frozenset(name for name, role in roles.items() if role == "anchor")
    with later:
        for table in tables:
            with table:
                _add_later_table(table, roles, builder.net, later)
    for name in map(str, previous.values()):
        if name not in later.given and not anchors.isdisjoint(builder.net.parents(name)):
            raise ModelError(f"{name!r} has a parent in step 0 alone, but no table for later steps")
    tabled = tuple(name for name in roles if name in later.given)
    return Plate(frozenset(previous.values()), anchors, later.net, tabled, previous)


def _add_later_table(table: Element, roles: dict[Any, Any], first: Any, later: NetBuilder) -> None:
    name = table.attribute("id")
    if table.tag not in NODE_TAGS[:3]:
        raise unsupported(name, table.tag)
    if any(roles.get(variable) != "plate" for variable in [name, *_parents(table)]):
        raise ModelError(f"{name!r} and its temporal parents must be nodes of the plate")
    if table.attribute("order") != "1":
        raise ModelError(
            f"{name!r} has arcs of order {table.attribute('order')}, and a dynamic net "
            "has them of order 1 alone; in GeNIe, unroll the net and save that"
        )
    parents = [parent for parent in first.parents(name) if roles[parent] != "anchor"]
    _add_table(table, parents + list(map(earlier, _parents(table))), later)
