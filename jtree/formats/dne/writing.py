"""Writing DNE. States whose labels are no names to Netica go without names, and have titles."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from functools import partial

from jtree.domain.scales import number_text
from jtree.formats.builder import default_states
from jtree.formats.dne.blocks import quoted
from jtree.formats.output.draft import Draft, Node, Notes
from jtree.formats.output.parts import Part, Span
from jtree.formats.output.rows import NameRule, nested_field
from jtree.formats.output.statements import statement_spans
from jtree.formats.tokens import C_COMMENT, ESCAPED_STRING

_NAME = NameRule(
    "DNE", r"[A-Za-z][A-Za-z0-9_]{0,29}", "a name is a letter and up to 29 letters, digits and _"
)
_TITLE = NameRule("DNE", r".+", "a state cannot be empty")
_HEAD = re.compile(r"([^\s=]*)\s*(=|[^\s({]*)")

_field = partial(nested_field, separator=",")


def spans(text: str) -> Span:
    return statement_spans(text, C_COMMENT, ESCAPED_STRING, _key)


def _key(head: str) -> Hashable:
    keyword, name = _HEAD.match(head).groups()  # type: ignore[union-attr]
    if keyword in ("node", "param") and name != "=":
        return "node", name
    return "table" if keyword.lower() in ("probs", "functable") else keyword.lower()


def parts(draft: Draft) -> Iterator[Part]:
    draft.check_names(_NAME, _TITLE)
    visual = f"visual {draft.details.get('visual') or 'V1'} {{"
    body = [*_descriptions(draft.notes, "")]
    if draft.details.get("visual") or any(node.notes.position for node in draft.nodes):
        style = {"defdispform": "BELIEFBARS", "nodelabeling": "TITLE"}
        settings = [Part(key, f"\t{key} = {value};") for key, value in style.items()]
        body.append(Part("visual", visual, settings, "\t};"))
    # What Netica worked out from the tables is out of date as soon as one of them changes.
    before = draft.original if draft.details.get("beliefs") else None
    stale = before is not None and _tables(draft) != _tables(before)
    for node in draft.nodes_downward():
        fields = _fields(draft, node, visual, stale)
        basis = node, stale, draft.renames
        head, revise = f"node {node.name} {{", partial(_renamed, node.name)
        body.append(Part(("node", node.key), head, fields, "\t};", basis, revise))
    body.append(Part("elimorder", "", basis=draft.arcs))
    body.append(Part("nodeset", "", basis=draft.arcs, revise=draft.relisted))
    name = draft.model.name if _NAME.allows(draft.model.name) else "Network"
    yield Part("signature", "// ~->[DNET-1]->~\n")
    yield Part("bnet", f"bnet {name} {{", body, "};", order=draft.arcs)


def _tables(draft: Draft) -> list[object]:
    return [(node.key, node.parents, node.rows) for node in draft.nodes]


def _renamed(name: str, head: str, old: Part) -> str:
    """The opening of a node, with its keyword and classes as they are."""
    return re.sub(r"(?<=\s)[^\s({]+", lambda found: name, head, count=1)


def _fields(draft: Draft, node: Node, visual: str, stale: bool) -> Iterator[Part]:
    outcomes = node.rows.outcomes(node.notes.deterministic) if node.kind == "chance" else None
    is_constant = node.key in draft.details.get("constants", ())
    kind = "NATURE" if node.kind == "chance" else node.kind.upper()
    yield Part("kind", f"\tkind = {kind};", basis=(kind, is_constant and node.rows))
    yield from _states(draft, node)
    chance = "CHANCE" if node.kind == "chance" and outcomes is None else "DETERMIN"
    yield Part("chance", f"\tchance = {chance};")
    keys = [draft.keys[parent] for parent in node.parents]
    yield Part("inputs", "", basis=keys)
    yield Part("parents", f"\tparents = ({', '.join(node.parents)});")
    yield _table(draft, node, outcomes)
    if counts := node.notes.experience:
        lines = _field("\tnumcases", map(number_text, counts), node.sizes if counts[1:] else [])
        yield Part("numcases", lines, basis=(counts[1:] and node.sizes, counts))
    revise = partial(_equation, draft, node, keys)
    yield Part("equation", "", basis=(keys, draft.renames), revise=revise)
    yield from _descriptions(node.notes, "\t")
    yield Part("evidence", "", basis=node.states)
    yield Part("belief", "", basis=stale)
    if position := node.notes.position:
        centre = Part("center", "\t\tcenter = ({}, {});".format(*map(round, position)))
        yield Part("visual", f"\t{visual}", [centre, Part("link", "", basis=keys)], "\t\t};")


def _states(draft: Draft, node: Node) -> Iterator[Part]:
    scale, titles, fields = node.scale, node.notes.state_titles, {}
    fields["discrete"] = "FALSE" if node.kind == "utility" or (scale and scale.bins) else "TRUE"
    numbers = (scale.bins or scale.values or ()) if scale else ()
    levels = [number_text(number).replace("inf", "INFINITY") for number in numbers]
    if node.kind == "utility":
        fields["measure"] = "RATIO"
    elif all(map(_NAME.allows, node.states)):
        fields["states"] = f"({', '.join(node.states)})"
    else:
        if titles:
            draft.lose("state titles beside labels that are no names to Netica")
        plain = default_states(levels, scale, len(node.states))
        titles = () if plain == list(node.states) else node.states
        fields["numstates"] = "" if levels else str(len(node.states))
    if levels:
        fields["levels"] = f"({', '.join(levels)})"
    if titles:
        fields["statetitles"] = f"({', '.join(map(quoted, titles))})"
    # These fields define the states together, so none is kept if another changes.
    basis = fields, node.key in draft.details.get("undiscretised", ()) and node.rows
    for key in "discrete", "measure", "states", "numstates", "levels", "statetitles":
        if key != "measure" or key in fields:
            text = f"\t{key} = {fields[key]};" if fields.get(key) else ""
            yield Part(key, text, basis=basis)


def _descriptions(notes: Notes, indent: str) -> Iterator[Part]:
    for key, text in ("title", notes.title), ("comment", notes.comment):
        if text:
            yield Part(key, f"{indent}{key} = {quoted(text)};")


def _table(draft: Draft, node: Node, outcomes: list[int] | None) -> Part:
    rows, mark = node.rows, "@imposs" if draft.is_finished else "@undef"
    basis = rows, node.sizes, outcomes is not None and [not node.scale and node.states]
    if node.kind == "decision" or (
        rows.undefined is not None and rows.undefined.all() and node.parents
    ):
        return Part("table", "", basis=(*basis, node.states))  # A decision's table is its policy.
    if outcomes is not None:
        names = node.states
        if (node.scale and node.scale.bins) or not all(map(_NAME.allows, names)):
            names = tuple(f"#{number}" for number in range(len(names)))
        words = map((*names, mark).__getitem__, outcomes)
        return Part("table", _field("\tfunctable", words, node.sizes or [1]), basis=(*basis, names))
    return Part("table", _numbers(node, mark), basis=basis, revise=partial(_revised, node, mark))


def _numbers(node: Node, mark: str) -> Iterator[str]:
    lines = node.rows.lines(", ", mark)
    if node.kind == "utility":
        yield from _field("\tfunctable", lines, node.sizes or [1])
    else:
        yield from _field("\tprobs", map("({})".format, lines), node.sizes)


def _revised(node: Node, mark: str, text: str, old: Part) -> str | None:
    if old.basis[1] != node.sizes or text.startswith("probs") == (node.kind == "utility"):
        return None
    key, _, numbers = text.partition("=")
    table = node.rows.renumbered(numbers, old.basis[0], mark, C_COMMENT)
    return table and f"{key}={table}"


def _equation(draft: Draft, node: Node, parents: list[str], text: str, old: Part) -> str:
    """An equation names the node and its parents, so it goes if those change."""
    if old.basis[0] != parents:
        draft.lose(f"equation for {node.name!r}, whose parents have changed")
        return ""
    start = text.index("=")
    pieces = re.split(r"(\\[\s\S])", text[start:])
    return text[:start] + "".join(p if p[:1] == "\\" else draft.followed(p) for p in pieces)
