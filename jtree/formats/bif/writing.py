"""Writing BIF."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from itertools import count, product

from jtree.domain.scales import Scale
from jtree.errors import FormatError
from jtree.formats.bif.grammar import SYNTAX
from jtree.formats.bif.quoting import with_quoted_rows
from jtree.formats.output.draft import Draft, Node, Notes
from jtree.formats.output.parts import Part, Span
from jtree.formats.output.rows import NameRule, TableRows
from jtree.formats.output.statements import statement_spans
from jtree.formats.properties import assignment, key_of, properties_of
from jtree.formats.tokens import C_COMMENT, PLAIN_STRING, unquoted

_NAME = NameRule("BIF", r'[^"]*', "a name cannot hold a double quote")
_RESERVED = "network|variable|probability|property|type|discrete|default|table"
_BARE = rf'(?!(?:{_RESERVED})$)(?:[^\s{{}}()\[\];|,"/]|/(?![/*]))+'
Spelling = Callable[[str], str]

_WORD = r'"[^"]*"|[^\s{}()\[\];|,"]+'
_ROW = re.compile(
    rf'({C_COMMENT}|property(?:[^;"]|"[^"]*")*)|(\((?:[^)"/]++|"[^"]*+"|/(?![/*]))*+\))(\s*+)([^;/]*+)(?=;)'
)

IGNORED = SYNTAX.special
TABLES = r"probability\s*\([^{}]*\{([^}]*)\}"
EXPERIENCE = r"property experience =([^;]*);"


def spans(text: str) -> Span:
    return statement_spans(
        text, C_COMMENT, PLAIN_STRING, _key, run=r'(?:\([^{}"/;]*+;\s*+(?=\())*+'
    )


def _key(head: str) -> Hashable:
    keyword = re.match(r"[a-z]*", head[:12].lower())[0]  # type: ignore[index]
    if keyword in ("variable", "probability"):
        name = re.search(_WORD, head[len(keyword) :])
        return keyword, name and unquoted(name[0])
    if keyword == "property":
        return keyword, assignment(head[len(keyword) :].lstrip())[0]
    return keyword if keyword in ("network", "type") else "table"


def parts(draft: Draft) -> Iterator[Part]:
    if any(node.kind != "chance" for node in draft.nodes):
        raise FormatError("BIF holds no decisions or utilities; save as .xdsl, .net or .dne")
    draft.check_names(_NAME, _NAME)
    word = cache(lambda text: text if re.fullmatch(_BARE, text) else f'"{text}"')
    blocks = [
        Part(("variable", node.key), f"variable {word(node.name)} {{", _variable(node, word), "}",
             (node.name, node.states, node.scale, node.notes))
        for node in draft.nodes
    ]  # fmt: skip
    for node in draft.nodes:
        given = f" | {', '.join(map(word, node.parents))}" if node.parents else ""
        head = f"probability ( {word(node.name)}{given} ) {{"
        basis = node.name, node.parents, node.parent_states, node.rows
        blocks.append(Part(("probability", node.key), head, _table(draft, node, word), "}", basis))
    name = word(_NAME.check(draft.model.name or "unknown"))
    nested, own = draft.details.get("nested"), [*_properties(draft.notes)]
    yield Part("network", f"network {name} {{", own + blocks if nested else own, "}")
    yield from () if nested else blocks


def _variable(node: Node, word: Spelling) -> Iterator[Part]:
    states = ", ".join(map(word, node.states))
    yield Part("type", f"  type discrete [ {len(node.states)} ] {{ {states} }};")
    yield from _properties(node.notes, node.scale)


def _properties(notes: Notes, scale: Scale | None = None) -> Iterator[Part]:
    for name, value in properties_of(notes, scale, "label").items():
        yield Part(("property", key_of(name)), f"  property {name} = {value};")


def _table(draft: Draft, node: Node, word: Spelling) -> Iterator[Part]:
    basis, revise = (node.parent_states, node.rows), partial(_revised, draft, node)
    yield Part("table", _rows(draft, node, word), basis=basis, revise=revise)


def _rows(draft: Draft, node: Node, word: Spelling) -> Iterator[str]:
    lines = node.rows.lines(", ", draft.filler(node))
    if not node.parents:
        yield f"  table {next(lines)};"
        return
    cases, start = product(*[map(word, states) for states in node.parent_states]), ""
    for case, line in zip(cases, lines, strict=True):
        yield f"{start}  ({', '.join(case)}) {line};"
        start = "\n"


def _revised(draft: Draft, node: Node, text: str, old: Part) -> str | None:
    parent_states, rows = old.basis
    return renumbered(draft, node, text, rows) if parent_states == node.parent_states else None


def renumbered(draft: Draft, node: Node, text: str, old: TableRows) -> str | None:
    """`text` with new numbers in the rows that differ, if it is one `table` or labelled rows."""
    filler = draft.filler(node)
    if found := re.match(r"\s*(?i:table)\b", text):
        rest = node.rows.renumbered(text[found.end() :], old, filler, C_COMMENT, transposed=True)
        return rest and found[0] + rest
    # Each match gives five pieces: what precedes it, a comment, a label, blanks and numbers.
    pieces = _ROW.split(text)
    labels = [label or "" for label in pieces[2::5]]
    if '"' in text:
        cases = [tuple(map(unquoted, re.findall(_WORD, label))) for label in labels]
    else:
        cases = [tuple(label[1:-1].replace(",", " ").split()) for label in labels]
    row_of = dict(zip(cases, count()))
    order = [row_of.get(case, -1) for case in product(*node.parent_states)]
    if -1 in order and '"' not in text:
        quoted = with_quoted_rows(text, set().union(*node.parent_states))
        table = renumbered(draft, node, quoted, old) if quoted != text else None
        return table and table.replace('"', "")
    if -1 in order or not node.parents or old.width != node.rows.width:
        return None
    for row, words in node.rows.changes(old, filler):
        at = 5 * order[row] + 4
        pieces[at] = (", " if "," in pieces[at] else " ").join(words)
    return "".join(filter(None, pieces))
