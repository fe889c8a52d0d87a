"""The file of a model that has changed since it was loaded."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from jtree.collector import collector_paused
from jtree.domain.scales import number_text
from jtree.formats.output.draft import Draft, Node
from jtree.formats.output.parts import Part, blanked, merged
from jtree.formats.source import SourceFile
from jtree.models import Factor

_BETWEEN_NUMBERS = re.compile(r'([\s()"]+)')


@collector_paused
def revised(source: SourceFile, writer: Any, old: Draft, new: Draft) -> bytes:
    """The content of `source`, which says `old`, changed to say `new`."""
    text = None
    if new.has_the_outline_of(old):
        pairs = list(zip(old.nodes, new.nodes, strict=True))
        changed = [(a, b) for a, b in pairs if a.rows != b.rows]
        counted = [b for a, b in pairs if a.notes.experience != b.notes.experience]
        if not (changed or counted):
            return source.data
        if hasattr(writer, "TABLES"):
            text = _with_new_numbers(source.text(), writer, new, changed, counted)
    if text is None:
        text, trees = source.text(), [Part(None, "", writer.parts(draft)) for draft in (old, new)]
        text = merged(text, writer.spans(text), *trees)
    return source.encoded(text)


def _with_new_numbers(
    text: str, writer: Any, draft: Draft, changed: list[Any], counted: list[Node]
) -> str | None:
    """What merging gives after a fit, but several times as fast. None if it does not apply.

    The writer's `TABLES` and `EXPERIENCE` find what its reader listed, once `IGNORED` is blanked.
    """
    plain, edits = blanked(text, writer.IGNORED), []
    places = _places(plain, writer.EXPERIENCE, draft.details["experienced"]) if counted else {}
    for node in counted:
        start, end = places.get(node.key, (0, 0))
        pieces = _BETWEEN_NUMBERS.split(f" {text[start:end]} ")
        if len(pieces) != 2 * len(node.notes.experience) + 3:
            return None
        pieces[2:-1:2] = map(number_text, node.notes.experience)
        edits.append((start, end, "".join(pieces)[1:-1]))
    places = _places(plain, writer.TABLES, draft.details.get("tables", ()))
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


def _places(text: str, pattern: str, names: Sequence[str]) -> dict[str, tuple[int, int]]:
    """The span of each name's match, or none unless there is just one for each."""
    spans = [found.span(1) for found in re.finditer(pattern, text)]
    return dict(zip(names, spans, strict=True)) if len(spans) == len(names) else {}
