"""Writing XMLBIF."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from functools import partial

from jtree.domain.scales import Scale
from jtree.formats.elements import parse
from jtree.formats.output.draft import Draft, Node, Notes
from jtree.formats.output.markup import (
    COMMENT,
    DECLARATION,
    element,
    element_spans,
    escaped,
    renumbered_element,
)
from jtree.formats.output.parts import Part, Span
from jtree.formats.output.rows import NameRule, TableRows
from jtree.formats.properties import assignment, key_of, properties_of

_NAME = NameRule("XMLBIF", r"\S(?:.*\S)?", "a name cannot be empty, or start or end with a space")

_FIRST_CHILD = re.compile(r"<[^>]*>\s*<(\w+)>([^<&]*)</")

IGNORED = COMMENT
TABLES = r"(<(?i:table)>[^<]*<[^>]*>)"
EXPERIENCE = r"<PROPERTY>experience =([^<]*)<"


def spans(text: str) -> Span:
    return element_spans(text, _key)


def _key(tag: str, text: str, number: int) -> Hashable:
    if tag == "variable":
        return tag, _name(text, "name")
    if tag in ("definition", "probability"):
        return "definition", _name(text, "for")
    if tag == "property":
        return tag, assignment(parse(text).content)[0]
    return "outcome" if tag == "value" else tag


def _name(text: str, tag: str) -> str:
    """The content of a child of an element, which as a rule is its first and is plain text."""
    found = _FIRST_CHILD.match(text)
    return found[2].strip() if found and found[1].lower() == tag else parse(text).one(tag).content


def parts(draft: Draft) -> Iterator[Part]:
    draft.check_names(_NAME, _NAME)
    body = [Part("name", f"<NAME>{escaped(_NAME.check(draft.model.name or 'unknown'))}</NAME>")]
    body += _properties(draft.notes)
    for node in draft.nodes:
        head = f'<VARIABLE TYPE="{"nature" if node.kind == "chance" else node.kind}">'
        basis = node.name, node.kind, node.states, node.scale, node.notes
        body.append(element(("variable", node.key), head, _variable(draft, node), basis))
    head = "<PROBABILITY>" if draft.details.get("older") else "<DEFINITION>"
    for node in draft.nodes:
        table = node.name, node.parents, node.sizes, node.rows
        body.append(element(("definition", node.key), head, _definition(draft, node), table))
    yield DECLARATION
    yield element("bif", '<BIF VERSION="0.3">', [element("network", "<NETWORK>", body)])


def _variable(draft: Draft, node: Node) -> Iterator[Part]:
    tag = "VALUE" if draft.details.get("older") else "OUTCOME"
    yield Part("name", f"  <NAME>{escaped(node.name)}</NAME>")
    # aGrUM takes its first property for the title, and "fast" in place of the name and states.
    basis = node.name, node.states, node.scale
    for part in _properties(node.notes, node.scale):
        yield part._replace(basis=basis) if part.key == ("property", "scale") else part
    yield Part(("property", "fast"), "", basis=basis)
    states = [f"  <{tag}>{escaped(state)}</{tag}>" for state in node.states or ["0"]]
    yield Part("outcome", "\n".join(states))


def _properties(notes: Notes, scale: Scale | None = None) -> Iterator[Part]:
    for name, value in properties_of(notes, scale, "description").items():
        text = f"  <PROPERTY>{name} = {escaped(value).replace('&quot;', chr(34))}</PROPERTY>"
        yield Part(("property", key_of(name)), text)


def _definition(draft: Draft, node: Node) -> Iterator[Part]:
    yield Part("for", f"  <FOR>{escaped(node.name)}</FOR>")
    yield Part("given", "\n".join([f"  <GIVEN>{escaped(name)}</GIVEN>" for name in node.parents]))
    basis = node.sizes, node.rows
    if node.kind != "decision":
        yield Part("table", _table(draft, node), basis=basis, revise=partial(_revised, draft, node))
    else:  # A decision's table is its policy.
        yield Part("table", "", basis=basis)


def _table(draft: Draft, node: Node) -> Iterator[str]:
    lines = node.rows.lines(" ", draft.filler(node))
    if draft.details.get("older"):
        lines = map(" ".join, zip(*map(str.split, lines), strict=True))
    yield "  <TABLE>\n"
    yield from map("    {}\n".format, lines)
    yield "  </TABLE>"


def _revised(draft: Draft, node: Node, text: str, old: Part) -> str | None:
    return renumbered(draft, node, text, old.basis[1])


def renumbered(draft: Draft, node: Node, text: str, old: TableRows) -> str | None:
    return renumbered_element(text, node.rows, old, draft.filler(node), draft.details["older"])
