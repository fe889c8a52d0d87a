"""What a tool's file may hold beyond the model and its metadata. Only that format keeps it."""

from __future__ import annotations

import re
import warnings

from jtree.formats.source import SourceFile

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


def warn_of_extras(source: SourceFile | None, format: str) -> None:
    """Name the kinds of such content that a model's file has, if it is saved in another format."""
    if source and source.format != format and (patterns := _EXTRAS.get(source.format)):
        text = source.text()
        if lost := [kind for kind, pattern in patterns.items() if re.search(pattern, text)]:
            warnings.warn(
                f"the {', '.join(lost)} of the model's file are left out; "
                f"only saving as {source.format.upper()} keeps them",
                stacklevel=3,
            )
