"""File formats. Each has one module or package, which is imported when a file needs it.

A format has `read(text) -> FileContent`. One that jtree writes has `parts(draft)`, which gives the
file for a network, and `spans(text)`, which finds the same parts in a file that is to be revised.
UAI has no names to keep, and has `write(model)` instead. What the writers share is in `output`.
"""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

from jtree.errors import FormatError
from jtree.floats import standard_arithmetic
from jtree.formats.builder import check_defined
from jtree.formats.content import Document, FileContent
from jtree.formats.evidence import load_evidence, load_query
from jtree.formats.source import FilePath, SourceFile, as_text, read_bytes

__all__ = [
    "FORMATS",
    "WRITABLE",
    "Document",
    "format_of",
    "load_evidence",
    "load_query",
    "module_of",
    "read_network",
]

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

_PACKAGES = {"net": "net", "oobn": "net", "xdsl": "xdsl", "dne": "dne"}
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


def read_network(
    path: FilePath, format: str, encoding: str | None, allow_undefined: bool = False
) -> tuple[FileContent, SourceFile | None]:
    """The content of another tool's file, and its source if it can be revised."""
    with standard_arithmetic():
        data = read_bytes(path)
        if format in ("xdsl", "xmlbif"):
            encoding = encoding or import_module("jtree.formats.elements").declared_encoding(data)
        network = module_of(format, "reading").read(as_text(data, encoding))
        if not allow_undefined:
            check_defined(network)
        if format not in WRITABLE or format == "uai":
            return network, None
        return network, SourceFile(format, data, encoding, dict(network.details), None, {})


def module_of(format: str, side: str) -> Any:
    """The module for "reading" or for "writing" a format."""
    name = f"{_PACKAGES[format]}.{side}" if format in _PACKAGES else format
    return import_module(f"jtree.formats.{name}")
