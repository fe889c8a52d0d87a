"""Writing what GeNIe shows of an XDSL file, and the elements that only refer to nodes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from html import unescape

from jtree.formats.output.draft import Draft, Node
from jtree.formats.output.markup import element, escaped
from jtree.formats.output.parts import Part

_STYLE = Part(
    "style",
    '        <interior color="e5f6f7" /><outline color="000080" />'
    '<font color="000000" name="Arial" size="8" />',
)
_PLATE = Part("plate", '      <plate leftwidth="120" rightwidth="120">20 20 1260 620</plate>')
_REFERRING = re.compile(r"\s*<(arccomment|evidence|node)\s([^>]*?)(?:/>|>.*?</\1>)", re.DOTALL)
_REFERENCE = re.compile(r'\b(id|node|parent|child|state)="([^"]*)"')


def extensions(draft: Draft, sums: Iterable[str]) -> Part:
    """The titles, comments and positions. `sums` names the nodes that only the file has."""
    head = '    <genie version="1.0" app="jtree" name="{}">'
    head = head.format(escaped(draft.notes.title or draft.model.name or "unknown"))
    body = [_comment(draft.notes.comment, "      ")]
    if draft.plate:
        body.append(_PLATE)
    for index, node in enumerate(draft.nodes):
        start, basis = f'      <node id="{escaped(node.name)}">', (node.name, *node.notes[:3])
        body.append(element(("node", node.key), start, _drawing(node, index), basis))
    body += [Part(("node", name), "") for name in sums]
    body.append(references(draft, "arccomment"))
    whole = head, [part.basis or (part.key, part.head) for part in body]
    return element("extensions", "  <extensions>", [element("genie", head, body)], whole)


def references(draft: Draft, tag: str) -> Part:
    """An element that jtree never writes, and keeps in step with the nodes, arcs and states."""
    return Part(tag, "", basis=(draft.arcs, draft.states), revise=partial(_followed, draft))


def _drawing(node: Node, index: int) -> Iterator[Part]:
    """A node with no position has its place in a grid, eight across."""
    x, y = map(round, node.notes.position or (90 + 150 * (index % 8), 65 + 100 * (index // 8)))
    yield Part("name", f"        <name>{escaped(node.notes.title or node.name)}</name>")
    yield _STYLE
    box = f"        <position>{x - 50} {y - 25} {x + 50} {y + 25}</position>"
    yield Part("position", box, basis=node.notes.position, revise=partial(_moved, (x, y)))
    yield _comment(node.notes.comment, "        ")


def _comment(text: str, indent: str) -> Part:
    if text:
        text = re.sub(r"\\(?=[n\\\n])", r"\\\\", text).replace("\n", r"\n")
        text = f"{indent}<comment>{escaped(text)}</comment>"
    return Part("comment", text)


def _moved(centre: tuple[int, int], text: str, old: Part) -> str | None:
    """The file's box around a new centre."""
    if not (found := re.search(r">\s*(-?\d+)\s+(-?\d+)\s+(-?\d+)\s+(-?\d+)\s*<", text)):
        return None
    left, top, right, bottom = map(int, found.groups())
    x, y = centre[0] - (left + right) // 2, centre[1] - (top + bottom) // 2
    return f"<position>{left + x} {top + y} {right + x} {bottom + y}</position>"


def _followed(draft: Draft, text: str, old: Part) -> str:
    nodes = {node.key: node for node in draft.nodes}

    def current(found: re.Match[str]) -> str:
        named = {name: unescape(value) for name, value in _REFERENCE.findall(found[2])}
        state = named.pop("state", None)
        if any(draft.renames.get(key, key) is None for key in named.values()):
            return ""
        new = {name: draft.renames.get(key) or key for name, key in named.items()}
        if (child := nodes.get(named.get("child", ""))) and new.get("parent") not in child.parents:
            return ""
        if state and (node := nodes.get(named.get("node", ""))):
            before = old.basis[1].get(node.key, ())
            if state in before and state not in node.states:
                if len(before) != len(node.states):
                    return ""
                new["state"] = node.states[before.index(state)]
        attributes = _REFERENCE.sub(
            lambda pair: f'{pair[1]}="{escaped(new[pair[1]])}"' if pair[1] in new else pair[0],
            found[2],
        )
        return found[0].replace(found[2], attributes, 1)

    return _REFERRING.sub(current, text).strip()
