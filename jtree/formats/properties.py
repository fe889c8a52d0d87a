"""Metadata, bins and values as free properties, for the formats that have no field for them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from jtree.domain.scales import Scale, number_text
from jtree.formats.builder import scale_of
from jtree.formats.numbers import optional_numbers

if TYPE_CHECKING:
    from jtree.formats.output.draft import Notes

_SYNONYMS = {"label": "title", "description": "title", "bins": "scale", "values": "scale"}
_ASSIGNMENT = re.compile(r'"?\s*(\w+)\s*=\s*(.*)', re.DOTALL)

_UNSAFE = re.compile(r'[\x00-\x1f"\\;=|{}/]|\bv(?=ariable)|\bp(?=robability)')
"""What would end a property or a list early, in jtree or in another reader."""


def key_of(name: str) -> str:
    """One key for the names that different tools give to a property."""
    return _SYNONYMS.get(name, name)


def assignment(text: str) -> tuple[str, str]:
    """The key and value of `name = value`, either side or all of which may be in quotes."""
    found = _ASSIGNMENT.match(text)
    return (key_of(found[1]), found[2].strip().strip('"')) if found else ("", "")


def read_properties(
    assignments: list[str], states: Sequence[str] = ()
) -> tuple[Scale | None, dict[str, Any]]:
    """The scale and the metadata in properties. Other tools may mean anything by them."""
    properties: dict[str, str] = {}
    for text in assignments:
        properties.setdefault(*assignment(text))
    metadata: dict[str, Any] = {}
    for key, value in properties.items():
        if key in ("title", "comment"):
            metadata[key] = _unescaped(value)
        elif key in ("position", "experience"):
            metadata[key] = optional_numbers(_words(value))
        elif key == "state_titles":
            metadata[key] = split_texts(value)
    if "scale" in properties:
        return scale_of(_words(properties["scale"]), len(states)), metadata
    return _agrum_scale(states) if "fast" in properties else None, metadata


def properties_of(notes: Notes, scale: Scale | None, title: str) -> dict[str, str]:
    """The value of each property, in quotes unless it is a position. `title` names that one."""
    if not (scale or any(notes)):
        return {}
    texts = {
        title: _escaped(notes.title),
        "comment": _escaped(notes.comment),
        "state_titles": joined_texts(notes.state_titles),
        **numeric_properties(notes, scale),
    }
    quoted = {name: f'"{text}"' for name, text in texts.items() if text}
    if notes.position:
        quoted["position"] = f"({', '.join(map(number_text, notes.position))})"
    return quoted


def numeric_properties(notes: Notes, scale: Scale | None) -> dict[str, str]:
    lists = {"experience": notes.experience}
    if scale:
        lists = {"bins": scale.bins or (), "values": scale.values or ()} | lists
    return {name: " ".join(map(number_text, numbers)) for name, numbers in lists.items() if numbers}


def joined_texts(texts: Iterable[str]) -> str:
    return "|".join(map(_escaped, texts))


def split_texts(text: str) -> list[str]:
    return list(map(_unescaped, text.split("|")))


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _unescaped(text: str) -> str:
    if "\\u" not in text:
        return text
    return re.sub(r"\\u(00[0-7][0-9a-f])", lambda found: chr(int(found[1], 16)), text)


def _words(text: str) -> list[str]:
    return text.strip("() ").replace(",", " ").split()


def _agrum_scale(states: Sequence[str]) -> Scale | None:
    """The labels of an aGrUM variable show its kind: numbers, or intervals such as "[1;2[" ."""
    if not all(re.fullmatch(r"[\[(][^;]+;[^;]+[\[\])]", state) for state in states):
        return scale_of(states, len(states))
    ends = [state[1:-1].split(";") for state in states]
    return scale_of([low for low, _ in ends] + [high for _, high in ends[-1:]], len(states))
