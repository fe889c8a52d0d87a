"""Writing other tools' formats: a model as parts, written whole or merged into its own file."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import islice

from jtree.errors import FormatError, TooLargeError
from jtree.floats import standard_arithmetic
from jtree.formats import WRITABLE, module_of
from jtree.formats.content import FileContent
from jtree.formats.output.draft import Draft
from jtree.formats.output.parts import Part, written
from jtree.formats.output.revising import revised
from jtree.formats.source import FilePath, writing
from jtree.limits import MAX_FILE_BYTES, MAX_FILE_WORDS

_PIECES_AT_ONCE = 1024


def write_network(
    content: FileContent, path: FilePath, format: str, original: FileContent | None
) -> None:
    """Write a file. With the `original` content of the model's source, revise that."""
    if format not in WRITABLE:
        raise FormatError(f"jtree only reads {format}; it writes {', '.join(WRITABLE)}")
    if content.plate and format != "xdsl":
        raise FormatError("only .xdsl and .jtree files can hold a dynamic net; or unroll it")
    lost: dict[str, None] = {}
    size = words = 0
    with standard_arithmetic(), writing(path) as file:
        for data in _blocks(content, format, original, lost):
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


def _blocks(
    content: FileContent, format: str, original: FileContent | None, lost: dict[str, None]
) -> Iterator[bytes]:
    writer, source = module_of(format, ".writing"), content.model.source
    arranged = getattr(writer, "arranged", lambda content: content)
    if original is not None:
        old = Draft(original._replace(details=source.details), format, arranged, {})
        new = Draft(content._replace(details=source.details), format, arranged, lost, old)
        yield revised(source, writer, old, new)
        return
    if format == "uai":
        pieces = writer.write(content.model, lost)
    else:
        pieces = written(Part(None, "", writer.parts(Draft(content, format, arranged, lost))))
    while block := list(islice(pieces, _PIECES_AT_ONCE)):
        yield "".join(block).encode()
