"""Writing XML: text that stays text, and the spans and start tags of a file that is revised."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, partial
from html import unescape
from typing import Any

from jtree.formats.output.parts import Part, Span, blanked
from jtree.formats.output.rows import TableRows

DECLARATION = Part("declaration", '<?xml version="1.0" encoding="UTF-8"?>')
COMMENT = r"<!--[\s\S]*?-->"

_NO_ELEMENT = rf"{COMMENT}|<!\[CDATA\[[\s\S]*?\]\]>|<\?[\s\S]*?\?>"
_QUOTED = r"""'[^']*+'|"[^"]*+\""""
_ATTRIBUTES = rf"""(?:[^>"'/]++|{_QUOTED})*+"""
_START_TAG = re.compile(rf"<([^\s/>!]++)({_ATTRIBUTES})(/?)>")
_ATTRIBUTE = re.compile(rf"\s+([^\s=]+)\s*=\s*({_QUOTED})")
_IDENTIFIER = re.compile(rf"<(?:[^>\"']|{_QUOTED})*?\s(?i:id)\s*=\s*({_QUOTED})")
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
    tail = "" if body is None else f"{head.partition('<')[0]}</{_name(head)}>"
    return Part(key, head, body, tail, basis, partial(_revised_tag, head), order)


def renumbered_element(
    text: str, rows: TableRows, old: TableRows | None, filler: str, transposed: bool = False
) -> str | None:
    """As `TableRows.renumbered`, for a whole element."""
    start, end = text.index(">") + 1, text.rindex("<")
    if "<![" in text or "&" in text:
        return None
    numbers = rows.renumbered(text[start:end], old, filler, COMMENT, transposed)
    return numbers and text[:start] + numbers + text[end:]


def element_spans(text: str, key: Callable[[str, str, int], Hashable], grouping: str = "") -> Span:
    """The span of a file that its reader has accepted. Children are found when they are asked for.

    `key` takes an element's tag in lower case, its text, and its number among siblings of that tag.
    The children of a `grouping` element count as its parent's.
    """
    plain = blanked(text, _NO_ELEMENT)

    def spans(at: int, stop: int, nested: bool = False) -> Iterator[Span]:
        counts: dict[str, int] = {}
        while found := _START_TAG.search(plain, at, stop):
            tag, (start, opened) = found[1].lower(), found.span()
            closed, at = (opened, opened) if found[3] else _end_tag(plain, found[1], opened)
            if tag == grouping:
                yield from spans(opened, closed, nested=True)
                continue
            counts[tag] = number = counts.get(tag, -1) + 1
            own, children = key(tag, text[start:at], number), spans(opened, closed)
            yield Span(own, start, opened, closed, at, None if found[3] else children, nested)

    return Span(None, 0, 0, len(text), len(text), spans(0, len(text)))


def identifier(element: str) -> str | None:
    """The attribute "id" in the text of an element."""
    found = _IDENTIFIER.match(element)
    return found and unescape(found[1][1:-1])


def _name(head: str) -> str:
    return head.split(None, 1)[0].strip("<>")


def _end_tag(text: str, tag: str, opened: int) -> tuple[int, int]:
    depth = 1
    for found in _tags_named(tag).finditer(text, opened):
        if not (depth := depth + (-1 if found[1] else not found[2])):
            break
    return found.span()


@lru_cache
def _tags_named(tag: str) -> re.Pattern[str]:
    return re.compile(rf"<(/?){re.escape(tag)}(?=[\s/>]){_ATTRIBUTES}(/?)>")


def _revised_tag(head: str, text: str, old: Part) -> str:
    """`text` with the name of the tag `head`, and the attributes in which that differs from old."""
    if head == old.head and text.startswith(head.lstrip()):
        return text
    name, found = _name(head), _START_TAG.match(text)
    assert found
    own, attributes = found[1], found[2].rstrip()
    rest = text[found.start(2) + len(attributes) :]
    before, after = dict(_ATTRIBUTE.findall(str(old.head))), dict(_ATTRIBUTE.findall(head))
    places = {match[1].lower(): match[0] for match in _ATTRIBUTE.finditer(attributes)}
    for key in before | after:
        piece = f" {key}={after[key]}" if key in after else ""
        if key.lower() not in places:
            attributes += piece if key == "id" or before.get(key) != after.get(key) else ""
        elif before.get(key) != after.get(key):
            attributes = attributes.replace(places[key.lower()], piece, 1)
    return f"<{own if own.lower() == name.lower() else name}{attributes}{rest}"
