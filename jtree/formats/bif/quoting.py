"""BIF states such as `very low` and `(5_10]`, which some tools write without their quotes.

Only commas set such states apart, and not the one within an interval such as `(5, 10]`.
"""

from __future__ import annotations

import re
from collections.abc import Container

_STATE = re.compile(r'(?=[^\s,])(?:"[^"]*+"|[\[(][^\[\](),]*+,[^\[\](),]*+[\])]|[^,])++')
_DECLARATION = re.compile(r'(?i)(discrete\s*+\[\s*+(\d{1,9})\s*+\]\s*+\{)([^{}";]*+)(?=\})')
_ROW = re.compile(r"((?:\A|[{;])\s*+\()([^;{}]*)(?=\)[^;{}()]*+;)")


def with_quoted_states(text: str) -> str:
    """A file with quotes around the states of each list that has its length in commas."""
    states: set[str] = set()

    def declaration(found: re.Match[str]) -> str:
        listed = [state.rstrip() for state in _STATE.findall(found[3])]
        if len(listed) != int(found[2]) or re.search(r"/[/*]", found[3]):
            return found[0]
        states.update(state for state in listed if re.search(r"[ \t\[\]()|]", state))
        return found[1] + _quoted(found[3], states)

    text = _DECLARATION.sub(declaration, text)
    return with_quoted_rows(text, states) if states else text


def with_quoted_rows(text: str, states: Container[str]) -> str:
    """`text` with quotes around the `states` in the labels of its rows."""
    return _ROW.sub(lambda row: row[1] + _quoted(row[2], states), text)


def _quoted(listing: str, states: Container[str]) -> str:
    def quoted(found: re.Match[str]) -> str:
        state = found[0].rstrip()
        return f'"{state}"{found[0][len(state) :]}' if state in states else found[0]

    return _STATE.sub(quoted, listing)
