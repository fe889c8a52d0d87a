"""File formats. Each has one module or package, which is imported when a file needs it.

A format has `read(text) -> FileContent`. One that jtree writes has a module `writing`, with
`parts(draft)`, which gives the file for a network, and `spans(text)`, which finds the same parts
in a file that is to be revised. UAI has no names to keep, and has `write(model)` instead.
What the writers share is in `output`.
"""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from typing import Any

from jtree.errors import FormatError
from jtree.formats.content import Document
from jtree.formats.source import FilePath

__all__ = ["FORMATS", "WRITABLE", "Document", "format_of", "module_of"]

FORMATS = {
    "bif": ("bif",),
    "xmlbif": ("xmlbif", "bifxml", "xml", "xml03"),
    "net": ("net", "hugin"),
    "oobn": ("oobn",),
    "xdsl": ("xdsl",),
    "uai": ("uai",),
    "dsc": ("dsc",),
    "dne": ("dne", "dnet"),
    "libdai": ("fg",),
    "jtree": ("jtree",),
}
"""The suffixes of each format."""

WRITABLE = ("bif", "xmlbif", "net", "oobn", "xdsl", "dne", "uai", "jtree")

_BINARY = {
    "neta": "Netica's binary format; in Netica, use File > Save As to save it as .dne",
    "hkb": "Hugin's binary format; in Hugin, save it as a .net file",
}


def format_of(path: FilePath, format: str | None = None) -> str:
    """The format that `format` names, or else the one that the suffix of `path` does."""
    suffix = os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]
    wanted = (suffix if format is None else str(format).lower()).lstrip(".")
    for name, suffixes in FORMATS.items():
        if wanted == name or wanted in suffixes:
            return name
    if wanted in _BINARY:
        raise FormatError(f"jtree has no support for {_BINARY[wanted]}", os.fspath(path))
    if format is not None:
        cause = f"there is no format {format!r}; the formats are"
    else:
        cause = f"the suffix {suffix!r} names no format; change it, or give the format as one of"
    raise FormatError(f"{cause} {', '.join(FORMATS)}", os.fspath(path))


@cache
def module_of(format: str, part: str = "") -> Any:
    """The module that reads a format, or another `part` of its package, such as ".writing"."""
    return import_module(f"jtree.formats.{'net' if format == 'oobn' else format}{part}")
