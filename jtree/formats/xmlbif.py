"""XMLBIF 0.3, and the older XML of JavaBayes, whose tables have the child changing slowest."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from math import prod

from jtree.domain.scales import Scale
from jtree.formats.builder import NetBuilder, unsupported
from jtree.formats.content import FileContent
from jtree.formats.elements import Element, parse, parsed
from jtree.formats.numbers import to_shape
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
from jtree.formats.properties import assignment, key_of, properties_of, read_properties

_NAME = NameRule("XMLBIF", r"\S(?:.*\S)?", "a name cannot be empty, or start or end with a space")

IGNORED = COMMENT
TABLES = r"(<(?i:table)>[^<]*<[^>]*>)"
EXPERIENCE = r"<PROPERTY>experience =([^<]*)<"


def read(text: str) -> FileContent:
    with parsed(text, "bif") as root:
        network = root.one("network")
        builder = NetBuilder(next((name.content for name in network.all("name")), ""))
        builder.describe(None, **read_properties(_properties_in(network))[1])
        builder.details["older"] = bool(network.all("probability"))
        for variable in network.all("variable"):
            with variable:
                _add_node(variable, builder)
        for definition in network.all("definition", "probability"):
            with definition:
                _add_table(definition, builder)
        builder.add_missing_tables()
        return builder.finish()


def _properties_in(owner: Element) -> dict[str, str]:
    return dict([assignment(found.content) for found in owner.all("property")][::-1])


def _add_node(variable: Element, builder: NetBuilder) -> None:
    name, kind = variable.one("name").content, "chance"
    for word in variable.get("type", "nature"), *[t.content for t in variable.all("type")]:
        if word.lower() in ("decision", "utility"):
            kind = word.lower()
        elif word.lower() not in ("nature", "chance", "discrete"):
            raise unsupported(name, word.lower())
    states = [state.content for state in variable.all("outcome", "value")]
    scale, metadata = read_properties(_properties_in(variable), states)
    builder.add_node(name, states, kind, scale)
    builder.describe(name, **metadata)


def _add_table(definition: Element, builder: NetBuilder) -> None:
    name = definition.one("for").content
    parents = [given.content for given in definition.all("given")]
    if name in builder.given and getattr(builder.net, "decisions", {}).get(name) == tuple(parents):
        return  # Some aGrUM files repeat a decision's definition.
    shape = builder.start_table(name, parents)
    for found in definition.all("entry", "default"):
        raise found.error(f"<{found.tag}> is not supported; give {name!r} one full <table>")
    if builder.kinds.get(name) == "decision" or not any(t.content for t in definition.all("table")):
        builder.add_no_table(name, parents, shape)
        return
    with definition.one("table") as table:
        builder.details["tables"].append(name)
        values = table.numbers()
        if definition.tag == "probability" and name not in builder.kinds:
            values = to_shape(values, (shape[-1], prod(shape[:-1])), f"the CPT of {name!r}").T
        builder.add_table(name, parents, shape, values)


def spans(text: str) -> Span:
    return element_spans(text, _key)


def _key(tag: str, text: str, number: int) -> Hashable:
    if tag == "variable":
        return tag, parse(text).one("name").content
    if tag in ("definition", "probability"):
        return "definition", parse(text).one("for").content
    if tag == "property":
        return tag, assignment(parse(text).content)[0]
    return "outcome" if tag == "value" else tag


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
