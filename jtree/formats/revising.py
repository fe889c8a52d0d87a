"""The file of a model that has changed since it was loaded."""

from __future__ import annotations

import re
from typing import Any

from jtree.formats.nodes import Draft
from jtree.formats.parts import Part, merged
from jtree.formats.source import Source
from jtree.models import Factor


def revised(source: Source, writer: Any, old: Draft, new: Draft) -> bytes:
    """The content of `source`, which says `old`, changed to say `new`."""
    text = None
    if new.has_the_outline_of(old):
        changed = [(a, b) for a, b in zip(old.nodes, new.nodes, strict=True) if a.rows != b.rows]
        if not changed:
            return source.data
        if hasattr(writer, "TABLES"):
            text = _with_new_numbers(source.text(), writer, new, changed)
    if text is None:
        text, trees = source.text(), [Part(None, "", writer.parts(draft)) for draft in (old, new)]
        text = merged(text, writer.spans(text), *trees)
    return source.encoded(text)


def _with_new_numbers(text: str, writer: Any, draft: Draft, changed: list[Any]) -> str | None:
    """What merging gives after a fit, but several times as fast. None if it does not apply.

    The writer's `TABLES` finds the tables that its reader listed, once `IGNORED` is blanked.
    """
    blanked = re.sub(writer.IGNORED, lambda found: " " * len(found[0]), text)
    spans = [found.span(1) for found in re.finditer(writer.TABLES, blanked)]
    if len(spans) != len(names := draft.details.get("tables", ())):
        return None
    places, edits = dict(zip(names, spans, strict=True)), []
    for old, new in changed:
        if new.key not in places or new.notes.deterministic or type(new.rows.table) is not Factor:
            return None
        start, end = places[new.key]
        if (table := writer.renumbered(draft, new, text[start:end], old.rows)) is None:
            return None
        edits.append((start, end, table))
    pieces, at = list[str](), 0
    for start, end, table in sorted(edits):
        pieces += text[at:start], table
        at = end
    return "".join(pieces) + text[at:]
