"""File formats. Each has one module, which is imported when a file needs it.

A module has `read(text) -> model` and, if jtree writes the format, `write(model)`, which
yields the text piece by piece.
"""

from __future__ import annotations

import os
from importlib import import_module

from jtree.errors import FormatError, TooLargeError
from jtree.formats.document import Document, read_document, write_document
from jtree.formats.evidence import load_evidence, load_query
from jtree.formats.source import FilePath, as_text, naming, read_bytes, writing
from jtree.limits import MAX_FILE_BYTES, MAX_FILE_WORDS
from jtree.models import Model

__all__ = [
    "FORMATS",
    "WRITABLE",
    "Document",
    "format_of",
    "load_evidence",
    "load_query",
    "read_document",
    "read_model",
    "write_document",
    "write_model",
]

FORMATS = {
    "bif": ("bif",),
    "xmlbif": ("xmlbif", "bifxml", "xml", "xml03"),
    "net": ("net", "hugin"),
    "xdsl": ("xdsl",),
    "uai": ("uai",),
    "dsc": ("dsc",),
    "dne": ("dne", "dnet"),
    "libdai": ("fg",),
    "jtree": ("jtree",),
}
"""The suffixes of each format."""

WRITABLE = ("bif", "xmlbif", "net", "xdsl", "uai", "jtree")


def format_of(path: FilePath, format: str | None = None) -> str:
    """The format that `format` names, or else the one that the suffix of `path` does."""
    suffix = os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]
    wanted = (suffix if format is None else str(format).lower()).lstrip(".")
    for name, suffixes in FORMATS.items():
        if wanted == name or wanted in suffixes:
            return name
    if format is not None:
        cause = f"there is no format {format!r}; the formats are"
    else:
        cause = f"the suffix {suffix!r} names no format; change it, or give the format as one of"
    raise FormatError(f"{cause} {', '.join(FORMATS)}", os.fspath(path))


def read_model(path: FilePath, format: str | None = None, encoding: str | None = None) -> Model:
    """The model in a file of another tool's format."""
    with naming(path):
        format, data = format_of(path, format), read_bytes(path)
        if format in ("xdsl", "xmlbif"):
            from jtree.formats.elements import declared_encoding

            encoding = encoding or declared_encoding(data)
        return import_module(f"jtree.formats.{format}").read(as_text(data, encoding))


def write_model(model: Model, path: FilePath, format: str | None = None) -> None:
    """Write a model in another tool's format."""
    with naming(path):
        format = format_of(path, format)
        if format not in WRITABLE:
            raise FormatError(f"jtree only reads {format}; it writes {', '.join(WRITABLE)}")
        size = words = 0
        with writing(path) as file:
            for text in import_module(f"jtree.formats.{format}").write(model):
                size += file.write(text.encode())
                # An upper bound: no file is written that could not be read back.
                words += sum(map(text.count, " \n();"))
                if size > MAX_FILE_BYTES or words > MAX_FILE_WORDS:
                    raise TooLargeError(
                        f"the text passes the limit of {MAX_FILE_BYTES:,} bytes or "
                        f"{MAX_FILE_WORDS:,} words; save as .jtree"
                    )
