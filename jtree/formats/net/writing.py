"""Writing NET. A state's description is its title."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from functools import partial
from math import prod

from jtree.domain.scales import number_text
from jtree.formats.net import COMMENT, KINDS, OTHER_NODES, SYNTAX
from jtree.formats.output.draft import Draft, Node, Notes
from jtree.formats.output.parts import Part, Span
from jtree.formats.output.rows import NameRule, TableRows, nested_field
from jtree.formats.output.statements import statement_spans
from jtree.formats.tokens import ESCAPED_STRING

_KEYWORDS = {kind: keyword for keyword, kind in KINDS.items()}
_RESERVED = ("class", "net", "potential", "discrete", *KINDS, *OTHER_NODES)
_NAME = NameRule(
    "NET",
    rf"(?!(?:{'|'.join(_RESERVED)})$)[A-Za-z_][A-Za-z0-9_]*",
    "a node's name is ASCII letters, digits and _, no digit first, and none of the words "
    + ", ".join(_RESERVED),
)
_STRING = NameRule("NET", r".+", "a state cannot be empty")
_HEAD = re.compile(r'(?:discrete\s+)?([^\s(=]*)[\s(]*(=|"[^"]*"|[^\s(){|,]*)')

IGNORED = SYNTAX.special
TABLES = r"data(?<![^\s;{]data)\s*=([^;]*);"
EXPERIENCE = r"experience(?<![^\s;{]experience)\s*=([^;]*);"


def spans(text: str) -> Span:
    return statement_spans(text, COMMENT, ESCAPED_STRING, _key)


def _key(head: str) -> Hashable:
    keyword, name = _HEAD.match(head).groups()  # type: ignore[union-attr]
    if name == "=" or keyword in ("net", "class"):
        return "state_values" if keyword == "jtree_scale" else keyword
    return keyword == "potential", name.strip('"')


def parts(draft: Draft) -> Iterator[Part]:
    draft.check_names(_NAME, _STRING)
    blocks = []
    for node in draft.nodes:
        head = f"{_KEYWORDS[node.kind]} {node.name}\n{{"
        basis = head, node.states, node.scale, node.notes._replace(experience=())
        blocks.append(Part((False, node.key), head, _node(node), "}", basis))
    for node in draft.nodes:
        given = " ".join(["", "|", *node.parents]) if node.parents else ""
        head = f"potential ( {node.name}{given} )\n{{"
        table = head, node.parent_states, node.states, node.rows, node.notes.experience
        blocks.append(Part((True, node.key), head, _potential(draft, node), "}", table))
    name, own = draft.model.name, list(_descriptions(draft.notes))
    if draft.details.get("class", draft.format == "oobn"):
        empty = "" if draft.original else "  {} = ();"
        lists = [
            Part(key, empty.format(key), basis=draft.arcs, revise=draft.relisted)
            for key in ("inputs", "outputs")
        ]
        head = f"class {name if _NAME.allows(name) else 'Network'}\n{{"
        yield Part("class", head, lists + own + blocks, "}")
    else:
        title = Part("name", f"  name = {_quoted(_STRING.check(name or 'unknown'))};")
        yield Part("net", "net\n{", [title, *own], "}")
        yield from blocks


def _node(node: Node) -> Iterator[Part]:
    if node.kind != "utility":
        states = f"  states = ( {' '.join(map(_quoted, node.states))} );"
        yield Part("states", states, basis=(states, node.scale))
    if node.scale:
        numbers = node.scale.bins or node.scale.values or ()
        words = " ".join(map(number_text, numbers)).replace("inf", "infinity")
        if list(numbers) == sorted(numbers):
            yield Part("subtype", f"  subtype = {'interval' if node.scale.bins else 'number'};")
            yield Part("state_values", f"  state_values = ( {words} );")
        else:  # Hugin's numbers must rise.
            yield Part("state_values", f'  jtree_scale = "{words}";')
    yield from _descriptions(node.notes)


def _descriptions(notes: Notes) -> Iterator[Part]:
    if notes.title:
        yield Part("label", f"  label = {_quoted(notes.title)};")
    if notes.position:
        yield Part("position", f"  position = ({' '.join(str(round(x)) for x in notes.position)});")
    if notes.comment:
        yield Part("HR_Desc", "  HR_Desc = " + _quoted(notes.comment).replace("\n", r"\n") + ";")
    for number, title in enumerate(notes.state_titles):
        yield Part(f"HR_State_{number}", f"  HR_State_{number} = {_quoted(title)};")


def _potential(draft: Draft, node: Node) -> Iterator[Part]:
    layout = node.sizes, len(node.states)
    basis = layout, node.rows, node.parents, node.parent_states, node.states
    for key in "model_nodes", "model_data":
        yield Part(key, "", basis=basis, revise=partial(_expressions, draft, node))
    if node.kind != "decision":
        revise = partial(_revised, draft, node)
        yield Part("data", _data(draft, node), basis=basis[:2], revise=revise)
    else:  # A decision's table is its policy.
        yield Part("data", "", basis=basis[:2])
    if counts := node.notes.experience:
        counts *= prod(node.sizes) // len(counts)
        lines = nested_field("  experience", map(number_text, counts), node.sizes or [1])
        yield Part("experience", lines, basis=(node.sizes, counts))
    yield Part("fading", "", basis=node.sizes)


def _data(draft: Draft, node: Node) -> Iterator[str]:
    lines = node.rows.lines(" ", draft.filler(node, "0"))
    if node.kind == "utility":
        yield from nested_field("  data", lines, node.sizes or [1])
    else:
        yield from nested_field("  data", map("( {} )".format, lines), node.sizes)


def _revised(draft: Draft, node: Node, text: str, old: Part) -> str | None:
    if old.basis[0] != (node.sizes, len(node.states)):
        return None
    key, _, numbers = text.partition("=")
    return (table := renumbered(draft, node, numbers, old.basis[1])) and f"{key}={table}"


def renumbered(draft: Draft, node: Node, text: str, old: TableRows) -> str | None:
    return node.rows.renumbered(text, old, draft.filler(node, "0"), COMMENT)


def _expressions(draft: Draft, node: Node, text: str, old: Part) -> str:
    """Hugin would make the table anew from its expressions, so they go if it has changed."""
    _, rows, _, parent_states, states = old.basis
    if (rows, parent_states, states) == (node.rows, node.parent_states, node.states):
        pieces = re.split(f"({ESCAPED_STRING})", text)
        return "".join(piece if piece[:1] == '"' else draft.followed(piece) for piece in pieces)
    if re.search(r"model_data\s*=[\s(]*[^\s()]+[\s\S]", text):
        draft.lose(f"expressions for {node.name!r}, whose table has changed")
    return ""


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
