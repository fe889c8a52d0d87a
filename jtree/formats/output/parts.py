"""A file as a tree of parts, which is written out whole or merged into an existing file.

To change only what the user changed, a format gives the parts of the model as it was loaded and
of the model as it is now. Where the two agree, the file keeps its own text. So it keeps its
layout and comments, and every field that jtree does not know.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple


class Part(NamedTuple):
    """A field, or a block of further parts. Texts come with their indentation."""

    key: Hashable
    """Tells it from its siblings, and equals the key of its `Span`."""
    head: str | Iterator[str]
    """A field's text, whole or in pieces, or a block's opening. A field with none is absent."""
    body: Iterable[Part] | None = None
    tail: str = ""
    basis: Any = None
    """All that its text depends on. Without one, the texts are compared."""
    revise: Callable[[str, Part], str | None] | None = None
    """Edits the file's text for the head, given the old part. With None, the head replaces it."""
    order: Any = None
    """If this changes, the file takes on the order of `body`."""


class Span(NamedTuple):
    """The place of a field or a block in a file. A block's body runs from `opened` to `closed`."""

    key: Hashable
    start: int
    opened: int
    closed: int
    end: int
    children: Iterable[Span] | None = None
    nested: bool = False
    """Whether it lies within a grouping, such as a submodel, that new siblings stay out of."""


def blanked(text: str, pattern: str) -> str:
    """`text` with spaces for what matches, such as comments, so that no search finds it."""
    return re.sub(pattern, lambda found: " " * len(found[0]), text)


def written(part: Part) -> Iterator[str]:
    """The text of a part, in pieces."""
    if not isinstance(part.head, str):
        yield from part.head
        yield "\n"
    elif part.head:
        yield part.head + "\n"
    for child in part.body or ():
        if child.body is not None or not isinstance(child.head, str):
            yield from written(child)
        elif child.head:
            yield child.head + "\n"
    if part.tail:
        yield part.tail + "\n"


def merged(text: str, span: Span, old: Part | None, new: Part) -> str:
    """The text of `span`, which says `old`, changed to say `new`."""
    if _is_same(old, new):
        return text[span.start : span.end]
    if new.body is None or span.children is None:
        if old and new.revise and new.body is None:
            revised = new.revise(text[span.start : span.end], old)
            if revised is not None:
                return revised
        return "".join(written(new)).strip()
    old = old or new._replace(body=())
    head, tail = text[span.start : span.opened], text[span.closed : span.end]
    if new.revise:
        head = new.revise(head, old) or head
        if tail.startswith("<") and tail.lower().split() != new.tail.lower().split():
            tail = new.tail.strip()
    elif new.head != old.head:
        head = str(new.head).strip()
    return head + _merged_body(text, span, old, new) + tail


def _is_same(old: Part | None, new: Part) -> bool:
    if old is None:
        return False
    if new.basis is not None:
        return bool(old.basis == new.basis)
    return new.body is None and old.head == new.head


def _merged_body(text: str, span: Span, old: Part, new: Part) -> str:
    olds = {part.key: part for part in old.body or ()}
    news = {part.key: part for part in new.body or ()}
    spans = list(_joined_runs(span.children or (), news))
    texts: list[str] = []
    slots: dict[Hashable, int] = {}
    for child in spans:
        before, after = olds.get(child.key), news.get(child.key)
        is_first = slots.setdefault(child.key, len(texts)) == len(texts)
        if after is None:
            texts.append("" if before else text[child.start : child.end])
        elif is_first or not after.head:
            texts.append(merged(text, child, before, after))
        else:  # What the file has in several places is now all in the first.
            kept = _is_same(before, after) or (after.body is not None and after.basis is None)
            texts.append(text[child.start : child.end] if kept else "")
    if new.order != old.order:
        keys = [key for key in news if key in slots]
        moved = [texts[slots[key]] for key in keys]
        for key, slot, piece in zip(keys, sorted(map(slots.__getitem__, keys)), moved, strict=True):
            slots[key], texts[slot] = slot, piece

    added: dict[int, str] = {}
    slot = -1
    for key, part in news.items():
        if key in slots:
            slot = slot if spans[slots[key]].nested else slots[key]
        elif not _is_same(olds.get(key), part) and (piece := _addition(olds.get(key), part)):
            indent = _indent(text, spans[max(slot, 0)].start) if spans else None
            piece = piece if indent is None else indent + piece.lstrip()
            added[slot] = f"{added.get(slot, '')}\n{piece}"

    pieces, at = [added.get(-1, "")], span.opened
    for slot, (child, piece) in enumerate(zip(spans, texts, strict=True)):
        gap, at = text[at : child.start], child.end
        if not piece and text.startswith("\n", at):
            gap = gap.rstrip()
        pieces += gap, piece, added.get(slot, "")
    return "".join(pieces) + text[at : span.closed]


def _joined_runs(spans: Iterable[Span], parts: dict[Hashable, Part]) -> Iterator[Span]:
    """Neighbours with one key, such as the rows of a table, are one field."""
    for key, group in groupby(spans, lambda span: span.key):
        run = list(group)
        if len(run) > 1 and key in parts and parts[key].body is None:
            yield run[0]._replace(end=run[-1].end)
        else:
            yield from run


def _addition(old: Part | None, new: Part) -> str:
    """The text of a part that the file lacks, unless it is as it would have been."""
    text = "".join(written(new)).rstrip()
    return "" if old and new.basis is None and "".join(written(old)).rstrip() == text else text


def _indent(text: str, start: int) -> str | None:
    """The blanks before a span that starts its line."""
    found = re.search(r"(?:\A|\n)([ \t]*)\Z", text[max(start - 100, 0) : start])
    return found[1] if found else None
