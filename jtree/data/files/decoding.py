"""The encoding of a table of text."""

from __future__ import annotations

import logging
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import IO
from unicodedata import normalize

from jtree.data.files.base import CaseOptions
from jtree.data.files.delimited import DelimitedReader
from jtree.domain.variables import Domain
from jtree.errors import FormatError

ENCODING_ADVICE = "save it as UTF-8, or name its encoding as encoding= or --encoding"

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
"""Those that are recognised. A table has too few words to tell one code page from another."""

_SAMPLE_BYTES = 2**16


def open_text(
    file: IO[bytes], domain: Domain, options: CaseOptions, suffix: str
) -> DelimitedReader:
    """The reader of a table of text. No column is lost to a wrong guess at its encoding."""
    encoding, foreign = options.encoding or _detect(file), []
    if not (options.encoding or encoding.lower().startswith("utf")):
        logging.getLogger("jtree").info("Reading the cases as %s text.", encoding)
        names = (normalize("NFC", str(name)) for name in domain.shown.labels)
        foreign = [name for name in names if len(name.encode(encoding, "ignore")) < len(name)]
    with suppress(FormatError) if foreign else nullcontext():
        reader = DelimitedReader(file, domain, replace(options, encoding=encoding), suffix)
        if not foreign or all(name.isascii() for name in reader.names):
            return reader
    raise FormatError(
        f"the text is not Unicode, and {encoding} cannot spell the variable {foreign[0]!r}; "
        + ENCODING_ADVICE
    )


def _detect(file: IO[bytes]) -> str:
    """The encoding of a file, judged by its first block that is not plain ASCII."""
    blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
    sample = next((block for block in blocks if not block.isascii()), None)
    file.seek(0)
    if sample is None:
        return "utf-8"
    import chardet

    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
