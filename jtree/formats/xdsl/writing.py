"""Writing XDSL."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import FormatError
from jtree.formats.content import FileContent
from jtree.formats.output.draft import Draft, Node
from jtree.formats.output.markup import (
    COMMENT,
    DECLARATION,
    element,
    element_spans,
    escaped,
    identifier,
    renumbered_element,
)
from jtree.formats.output.parts import Part, Span
from jtree.formats.output.rows import NameRule, TableRows, rows_text
from jtree.formats.properties import joined_texts, numeric_properties
from jtree.formats.xdsl import NODE_TAGS, PREFIX, SCALE_TAGS, identifiers
from jtree.formats.xdsl.layout import extensions, references
from jtree.formats.xdsl.reordering import reordered
from jtree.models import Gate, NoisyMax

_NAME = NameRule("XDSL", r"\w+", "an identifier is made of letters, digits and _")
_TABLE_TAGS = ("probabilities", "resultingstates", "strengths", "parameters", "utilities")
_GATE_ENTRIES = 4096
"""An OR or an AND with a larger table is written as a noisy-MAX."""

IGNORED = COMMENT
TABLES = r"(<probabilities>[^<]*<[^>]*>)"
EXPERIENCE = rf'<property id="{PREFIX}experience">([^<]*)<'


def arranged(network: FileContent) -> FileContent:
    """The network with the states of each noisy-MAX node from the highest level down."""
    model, orders = network.model, {}
    decisions = getattr(model, "decisions", ())
    for name, states in model.variables.items():
        family = None if name in decisions else _noisy_max(model.family(name))
        if family and name not in model.scales and not _descends(family):
            orders[name] = [states[level] for level in reversed(family.levels)]
    declared = {str(name): " ".join(map(str, model.variables[name])) for name in orders}
    return FileContent(
        reordered(model, orders), network.plate, {**network.details, "declared": declared}
    )


def spans(text: str) -> Span:
    return element_spans(text, _key, grouping="submodel")


def _key(tag: str, text: str, number: int) -> Hashable:
    name = identifier(text)
    if tag in (*NODE_TAGS, "node"):
        return "node", name
    if tag in SCALE_TAGS or (tag == "property" and name in (f"{PREFIX}bins", f"{PREFIX}values")):
        return "property", "scale"
    if tag in (*_TABLE_TAGS, "weights", "expression"):
        return "table"
    return (tag, number) if tag == "state" else (tag, name) if tag == "property" else tag


def parts(draft: Draft) -> Iterator[Part]:
    draft.check_names(_NAME, _NAME, numeric=False)
    sums, name = _sums(draft), draft.model.name
    contents = [(node[:-1], node.notes[3:]) for node in draft.nodes]
    basis = None if draft.plate else (contents, sums, draft.details["declared"])
    body = [element("nodes", "  <nodes>", _nodes(draft, sums), basis, draft.arcs)]
    if plate := draft.plate:
        later = [
            _later_node(draft, node, plate.previous)
            for node in draft.nodes_of(plate.later, plate.tabled)
        ]
        body.append(element("dynamic", '  <dynamic numslices="10">', later))
    body += [references(draft, "observationcost"), references(draft, "cases")]
    name = name if re.fullmatch(r"[A-Za-z]\w*", name) else "Network"
    yield DECLARATION
    head = f'<smile version="1.0" id="{escaped(name)}" numsamples="10000">'
    yield element("smile", head, [*body, extensions(draft, sums)])


def _nodes(draft: Draft, sums: dict[str, dict[str, float]]) -> Iterator[Part]:
    yield from (_node(draft, node) for node in draft.nodes_downward())
    yield from starmap(_sum, sums.items())


def _node(draft: Draft, node: Node) -> Part:
    role, tag = "", _tag(node)
    if plate := draft.plate:
        name = draft.labels[node.name]
        role = "plate" if name in plate.variables else "anchor" * (name in plate.anchors)
    head = f'    <{tag} id="{escaped(node.name)}"' + (f' dynamic="{role}">' if role else ">")
    basis = head, node[:-1], node.notes[3:], draft.details["declared"].get(node.name)
    keys = _state_keys(draft, node)
    return element(("node", node.key), head, _fields(draft, node, tag, keys), basis, keys)


def _later_node(draft: Draft, node: Node, previous: Mapping[Label, Label]) -> Part:
    tag = _tag(node)
    parents = [str(previous[parent]) for parent in node.parents if parent in previous]
    body = [_parents(parents)._replace(basis=node), _table(draft, node, tag)]
    head = f'    <{tag} id="{escaped(node.name)}" order="1">'
    return element(("node", node.key), head, body, node[:-1])


def _tag(node: Node) -> str:
    if node.kind != "chance":
        return node.kind
    if (family := _noisy_max(node.rows.table)) and _descends(family):
        return "noisymax"
    outcomes = node.rows.outcomes(node.notes.deterministic)
    return "cpt" if outcomes is None or -1 in outcomes else "deterministic"


def _state_keys(draft: Draft, node: Node) -> Sequence[Hashable]:
    """The place of each state in the file: that of its label, or its own if it was renamed."""
    before = draft.original and draft.original.states.get(node.key)
    if not before or before == node.states:
        return list(range(len(node.states)))
    places: dict[str, Hashable] = {state: place for place, state in enumerate(before)}
    if len(before) == len(kept := set(node.states)):
        places |= {node.states[at]: at for at, state in enumerate(before) if state not in kept
                   and node.states[at] not in places}  # fmt: skip
    return [places.get(state, state) for state in node.states]


def _identifiers(node: Node) -> Sequence[str]:
    if node.scale and not all(map(_NAME.allows, node.states)):
        return identifiers(node.states)
    return node.states


def _fields(draft: Draft, node: Node, tag: str, keys: Sequence[Hashable]) -> Iterator[Part]:
    names, titles = _identifiers(node), node.notes.state_titles
    basis = hash(repr((node.states, node.scale, titles)))  # It is compared once for each state.
    for key, name, title in zip(keys, names, titles or [""] * len(names), strict=True):
        label = f' label="{escaped(title)}"' if title else ""
        yield element(("state", key), f'      <state id="{escaped(name)}"{label} />', None, basis)
    yield _parents(node.parents)
    if node.kind != "decision":
        yield _table(draft, node, tag)
    properties = numeric_properties(node.notes, node.scale)
    if names is not node.states:
        properties["labels"] = joined_texts(node.states)
    if declared := draft.details["declared"].get(node.name):
        properties["states"] = declared
    for name, value in properties.items():
        key = "scale" if name in ("bins", "values") else PREFIX + name
        text = f'      <property id="{PREFIX}{name}">{escaped(value)}</property>'
        yield Part(("property", key), text, basis=basis if name == "labels" else None)


def _parents(names: Sequence[str]) -> Part:
    return Part("parents", f"      <parents>{escaped(' '.join(names))}</parents>" if names else "")


def _table(draft: Draft, node: Node, tag: str) -> Part:
    rows, weight = node.rows, draft.details.get("weights", {}).get(node.key)
    if tag == "utility" and weight:
        rows = TableRows(rows.values / weight, 1)
    text, revise = _table_text(draft, node, tag, rows), partial(_revised, tag, rows, draft, node)
    return Part("table", text, basis=(rows, node[:-1], tag), revise=revise)


def _table_text(draft: Draft, node: Node, tag: str, rows: TableRows) -> Iterator[str]:
    if tag == "noisymax":
        yield _noisy_max_fields(_noisy_max(rows.table))
    elif tag == "deterministic":
        words = " ".join(map(_identifiers(node).__getitem__, rows.outcomes(True) or []))
        yield f"      <resultingstates>{escaped(words)}</resultingstates>"
    else:
        field = "utilities" if tag == "utility" else "probabilities"
        yield f"      <{field}>{' '.join(rows.lines(' ', draft.filler(node)))}</{field}>"


def _revised(
    tag: str, rows: TableRows, draft: Draft, node: Node, text: str, old: Part
) -> str | None:
    if tag == "noisymax" and text.startswith("<strengths") and old.basis[0] == rows:
        return text
    if not text.startswith({"cpt": "<probabilities", "utility": "<utilities"}.get(tag, "\0")):
        return None
    return renumbered_element(text, rows, old.basis[0], draft.filler(node))


def renumbered(draft: Draft, node: Node, text: str, old: TableRows) -> str | None:
    return renumbered_element(text, node.rows, old, draft.filler(node))


def _sums(draft: Draft) -> dict[str, dict[str, float]]:
    """The file's weighted sums, less the terms that are gone or no longer count for nothing."""
    weights, sums = draft.details.get("weights", {}), {}
    names = {
        node.key: node.name
        for node in draft.nodes
        if node.kind == "utility" and (weights.get(node.key) or not node.rows.values.any())
    }
    for name, terms in draft.details.get("sums", {}).items():
        if kept := {names[term]: weight for term, weight in terms.items() if term in names}:
            if name in draft.labels:
                raise FormatError(f"{name!r} is the name of a sum of utilities in the XDSL file")
            sums[name], names[name] = kept, name
    return sums


def _sum(name: str, terms: dict[str, float]) -> Part:
    weights = f"      <weights>{' '.join(map(repr, terms.values()))}</weights>"
    body = [_parents(list(terms)), Part("table", weights, basis=terms)]
    return element(("node", name), f'    <mau id="{escaped(name)}">', body, terms)


def _noisy_max(family: Any) -> Any:
    """The CPT as a noisy-MAX that GeNIe can hold: each parent has a state with no effect."""
    if isinstance(family, Gate) and family.entries > _GATE_ENTRIES:
        family = family.as_noisy_max()
    if not isinstance(family, NoisyMax):
        return None
    return None if any(_has_effect(effect, family).all() for effect in family.effects) else family


def _descends(family: NoisyMax) -> bool:
    return list(family.levels) == sorted(family.levels, reverse=True)


def _has_effect(effect: np.ndarray, family: NoisyMax) -> np.ndarray:
    """Which states of a parent can raise the child above its lowest level."""
    return effect[:, list(family.levels[1:])].sum(axis=1) > 0


def _noisy_max_fields(family: NoisyMax) -> str:
    strengths, rows = [], []
    for effect in family.effects:
        order = np.argsort(~_has_effect(effect, family), kind="stable")
        strengths += order.tolist()
        rows.append(effect[order])
    parameters = " ".join(rows_text(np.vstack([*rows, family.leak]), " "))
    return (
        f"      <strengths>{' '.join(map(str, strengths))}</strengths>\n"
        f"      <parameters>{parameters}</parameters>"
    )
