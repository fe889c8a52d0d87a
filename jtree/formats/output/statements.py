"""The spans of a file that is made of statements and blocks in braces: BIF, NET or DNE."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable

from jtree.errors import FormatError
from jtree.formats.output.parts import Span


def statement_spans(
    text: str, comment: str, string: str, key: Callable[[str], Hashable], run: str = ""
) -> Span:
    """The span of a file that its reader has accepted.

    `comment` and `string` are the format's patterns for them, and `run` matches statements that
    are one field with the next. `key` takes a statement's text, or a block's up to its brace.
    """
    words = rf'(?:[^{{}};"/%]++|{string}|{comment}|[/%])*+'
    statement = re.compile(rf"(?:[\s,]++|{comment})*+({run}{words})(?:;|(\{{)|(\}}(?:\s*;)?))")
    comments = re.compile(rf"({string})|{comment}")
    children: list[Span] = []
    enclosing: list[tuple[re.Match[str], list[Span]]] = []

    def keyed(found: re.Match[str]) -> Hashable:
        head = text[found.start(1) : min(found.end(1), found.start(1) + 10_000)]
        return key(
            comments.sub(r"\1 ", head) if found[2] and ("/" in head or "%" in head) else head
        )

    found = statement.match(text)
    while found:
        if found[2]:
            enclosing.append((found, children))
            children = []
        elif found[3] and not enclosing:
            break
        elif found[3]:
            (opening, siblings), start = enclosing.pop(), found.start(3)
            block = Span(
                keyed(opening), opening.start(1), opening.end(), start, found.end(), children
            )
            (children := siblings).append(block)
        elif found.end(1) > found.start(1):
            children.append(Span(keyed(found), found.start(1), 0, 0, found.end()))
        found = statement.match(text, found.end())
    if found or enclosing:
        raise FormatError(
            "the braces in the model's file do not pair up, so it cannot be revised; "
            "to write it anew, set model.source = None"
        )
    return Span(None, 0, 0, len(text), len(text), children)
