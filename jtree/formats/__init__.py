"""File formats. Each has one module or package, which is imported when a file needs it.

A format has `read(text) -> Network`. One that jtree writes has `parts(draft)`, which gives the
file for a network, and `spans(text)`, which finds the same parts in a file that is to be revised.
UAI has no names to keep, and has `write(model)` instead.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from typing import Any

from jtree.errors import FormatError, TooLargeError
from jtree.floats import standard_arithmetic
from jtree.formats.document import Document, read_document, write_document
from jtree.formats.evidence import load_evidence, load_query
from jtree.formats.network import Network, check_defined
from jtree.formats.source import FilePath, Source, as_text, naming, read_bytes, writing
from jtree.limits import MAX_FILE_BYTES, MAX_FILE_WORDS

__all__ = [
    "FORMATS",
    "WRITABLE",
    "Document",
    "Network",
    "format_of",
    "load_evidence",
    "load_query",
    "read_document",
    "read_network",
    "write_document",
    "write_network",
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
_PIECES_AT_ONCE = 1024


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
) -> tuple[Network, Source | None]:
    """The content of another tool's file, and its source if it can be revised."""
    with naming(path), standard_arithmetic():
        data = read_bytes(path)
        if format in ("xdsl", "xmlbif"):
            encoding = encoding or import_module("jtree.formats.elements").declared_encoding(data)
        network = _module(format, "reading").read(as_text(data, encoding))
        if not allow_undefined:
            check_defined(network)
        if format not in WRITABLE or format == "uai":
            return network, None
        return network, Source(format, data, encoding, dict(network.details), None, {})


def write_network(network: Network, path: FilePath, format: str, original: Network | None) -> None:
    """Write another tool's file. With the `original` network of the model's source, revise that."""
    with naming(path), standard_arithmetic():
        if format not in WRITABLE:
            raise FormatError(f"jtree only reads {format}; it writes {', '.join(WRITABLE)}")
        if network.plate and format != "xdsl":
            raise FormatError("only .xdsl and .jtree files can hold a dynamic net; or unroll it")
        lost: dict[str, None] = {}
        size = words = 0
        with writing(path) as file:
            for data in _content(network, format, original, lost):
                size += file.write(data)
                # An upper bound: no file is written that could not be read back.
                words += sum(map(data.count, b" \n();")) if original is None else 0
                if size > MAX_FILE_BYTES or words > MAX_FILE_WORDS:
                    raise TooLargeError(
                        f"the text passes the limit of {MAX_FILE_BYTES:,} bytes or "
                        f"{MAX_FILE_WORDS:,} words; save as .jtree"
                    )
    if lost:
        warnings.warn(f"{format.upper()} holds no {'; no '.join(lost)}", stacklevel=3)


def _content(
    network: Network, format: str, original: Network | None, lost: dict[str, None]
) -> Iterator[bytes]:
    from jtree.formats.nodes import Draft
    from jtree.formats.parts import Part, written
    from jtree.formats.revising import revised

    module, source = _module(format, "writing"), network.model.source
    arranged = getattr(module, "arranged", lambda network: network)
    if format == "uai":
        pieces = module.write(network.model, lost)
    elif original is None:
        pieces = written(Part(None, "", module.parts(Draft(network, format, arranged, lost))))
    else:
        old = Draft(original._replace(details=source.details), format, arranged, {})
        new = Draft(
            network._replace(details=source.details), format, arranged, lost, old, source.origins
        )
        yield revised(source, module, old, new)
        return
    while block := list(islice(pieces, _PIECES_AT_ONCE)):
        yield "".join(block).encode()


def _module(format: str, side: str) -> Any:
    name = f"{_PACKAGES[format]}.{side}" if format in _PACKAGES else format
    return import_module(f"jtree.formats.{name}")
