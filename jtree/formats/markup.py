"""Writing XML: text that stays text, and the spans and start tags of a file that is revised."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from jtree.formats.elements import Element, as_utf8, parse
from jtree.formats.output import Rows
from jtree.formats.parts import Part, Span

DECLARATION = Part("declaration", '<?xml version="1.0" encoding="UTF-8"?>')
COMMENT = r"<!--[\s\S]*?-->"

_TAG = re.compile(r"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_ATTRIBUTE = re.compile(r"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_SPECIAL = re.compile(r"""[^ !#-%(-;=?-~]""")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}


def escaped(text: str) -> str:
    """`text` as ASCII that is safe in an element or in an attribute."""
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0]) or f"&#{ord(found[0])};", text)


def element(
    key: Hashable,
    head: str,
    body: Iterable[Part] | None = None,
    basis: Any = None,
    order: Any = None,
) -> Part:
    """The part that starts with the tag `head`. A file keeps its own attributes in that tag."""
    indent, _, rest = head.partition("<")
    tail = "" if body is None else f"{indent}</{rest.split()[0].rstrip('>')}>"
    return Part(key, head, body, tail, basis, partial(_revised_tag, head), order)


def renumbered_element(
    text: str, rows: Rows, old: Rows | None, filler: str, transposed: bool = False
) -> str | None:
    """As `Rows.renumbered`, for a whole element."""
    start, end = text.index(">") + 1, text.rindex("<")
    if "<![" in text or "&" in text:
        return None
    numbers = rows.renumbered(text[start:end], old, filler, COMMENT, transposed)
    return numbers and text[:start] + numbers + text[end:]


def element_spans(
    text: str, root: str, key: Callable[[Element, int], Hashable], grouping: str = ""
) -> Span:
    """The span of a file. `key` takes an element and its number among siblings of its tag.

    The children of a `grouping` element count as its parent's.
    """
    place: Callable[[int], int] = int
    if not text.isascii():  # The parser counts bytes.
        starts = np.flatnonzero(np.frombuffer(as_utf8(text), np.uint8) & 0xC0 != 0x80)
        place = lambda byte: int(starts.searchsorted(byte))  # noqa: E731

    def spans(elements: list[Element], nested: bool = False) -> Iterator[Span]:
        counts: dict[str, int] = {}
        for child in elements:
            if child.tag == grouping:
                yield from spans(child.children, nested=True)
                continue
            counts[child.tag] = number = counts.get(child.tag, -1) + 1
            start, closed = place(child.start), place(child.closed)
            opened = _TAG.match(text, start).end()  # type: ignore[union-attr]
            if text[opened - 2] == "/":
                yield Span(key(child, number), start, opened, opened, opened, None, nested)
            else:
                end, children = text.index(">", closed) + 1, spans(child.children)
                yield Span(key(child, number), start, opened, closed, end, children, nested)

    return Span(None, 0, 0, len(text), len(text), spans([parse(text, root)]))


def _revised_tag(head: str, text: str, old: Part) -> str:
    """`text` with the name of the tag `head`, and the attributes in which that differs from old."""
    name, tag = head.split("<")[1].split()[0].rstrip(">"), _TAG.match(text)[0]  # type: ignore[index]
    found = re.match(r"<([^\s/>]*)(.*?)(\s*/?>)\Z", tag, re.DOTALL)
    own, attributes, end = found.groups()  # type: ignore[union-attr]
    before, after = dict(_ATTRIBUTE.findall(str(old.head))), dict(_ATTRIBUTE.findall(head))
    places = {match[1].lower(): match[0] for match in _ATTRIBUTE.finditer(attributes)}
    for key in before | after:
        piece = f" {key}={after[key]}" if key in after else ""
        if key.lower() not in places:
            attributes += piece if key == "id" or before.get(key) != after.get(key) else ""
        elif before.get(key) != after.get(key):
            attributes = attributes.replace(places[key.lower()], piece, 1)
    return f"<{own if own.lower() == name.lower() else name}{attributes}{end}{text[len(tag) :]}"
