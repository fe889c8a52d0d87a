"""What a tool's file may hold beyond the model and its metadata. Only that format keeps it."""

from __future__ import annotations

import re

from jtree.formats.source import Source

_NET = {
    "expressions": r"model_data\s*=[\s(]*+[^\s();]",
    "node groups": r'HR_Group\s*=\s*"(?!0?")',
    "fading": r"fading\s*=",
}
_EXTRAS = {
    "xdsl": {
        "submodels": "<submodel ",
        "diagnostic roles": ' diagtype="',
        "observation costs": "<observationcost",
        "saved cases": "<case ",
        "text boxes": "<textbox",
        "arc comments": "<arccomment ",
        "user properties": '<property id="(?!jtree_)',
        "colours": '<interior color="(?!e5f6f7)',  # That is GeNIe's default.
    },
    "dne": {
        "equations": r"equation\s*=",
        "constants and captions": r"kind\s*=\s*CONSTANT",
        "node sets": r"Nodes\s*=\s*\(\s*\w",
        "user fields": r"user\s+\w+\s*\{",
        "state comments": r"statecomments\s*=",
    },
    "net": _NET,
    "oobn": _NET,
}


def extras(source: Source) -> list[str]:
    """The kinds of such content that a file has."""
    patterns = _EXTRAS.get(source.format, {})
    text = source.text() if patterns else ""
    return [kind for kind, pattern in patterns.items() if re.search(pattern, text)]
