"""Reading and writing a file, gzipped or not, within the limits, and naming it in errors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from typing import IO, Any, NamedTuple, TypeAlias

from jtree.domain.labels import Label
from jtree.errors import FormatError, ModelError, TooLargeError
from jtree.limits import MAX_FILE_BYTES

FilePath: TypeAlias = str | os.PathLike[str]

ENCODING_HINT = "give its encoding (encoding=, or --encoding), such as"

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 2**16


class SourceFile(NamedTuple):
    """The file that a model came from. Saving in the same format revises it."""

    format: str
    data: bytes
    encoding: str | None
    details: Mapping[str, Any]
    """Those of its `FileContent`."""
    model: Any
    """A copy of the model as it was loaded."""
    origins: Mapping[Label, Label]
    """The name in the file of each node that has been renamed."""

    def renamed(self, names: Mapping[Label, Label]) -> SourceFile:
        """The source of the model in which the keys of `names` have become its values."""
        taken = set(self.origins.values())
        origins = {new: old for new, old in self.origins.items() if new not in names}
        for old, new in names.items():
            origins[new] = self.origins.get(old, f"new {new}" if old in taken else old)
        return self._replace(origins=origins)

    def text(self) -> str:
        return as_text(self.data, self.encoding)

    def encoded(self, text: str) -> bytes:
        """A revised text with the file's encoding, byte order mark and line ends."""
        encoding = self.encoding or "utf-8"
        start = self.data[:_CHUNK_BYTES].decode(encoding, "ignore")
        if (newline := re.search(r"\r\n?|\n", start)) and newline[0] != "\n":
            text = text.replace("\n", newline[0])
        try:
            return ("\ufeff" * start.startswith("\ufeff") + text).encode(
                encoding, "surrogateescape"
            )
        except UnicodeEncodeError as error:
            raise FormatError(
                f"the model's file is in {encoding}, which cannot hold "
                f"{error.object[error.start : error.end]!r}; to write it anew, in UTF-8, "
                "set model.source = None"
            ) from None

    def __repr__(self) -> str:
        return f"<SourceFile: {len(self.data):,} bytes of {self.format}>"


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Put the file's name into every error raised while it is read or written."""
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"give the path of a file, not a {type(path).__name__}")
    try:
        yield
    except FormatError as error:
        error.path = error.path or os.fspath(path)
        raise
    except ModelError as error:
        raise FormatError(str(error), os.fspath(path)) from None
    except TooLargeError as error:
        place = f"{os.fspath(path)}: "
        raise TooLargeError(place + str(error).removeprefix(place)) from None
    except OSError as error:
        raise FormatError(f"cannot read: {error.strerror or error}", os.fspath(path)) from error


def is_gzipped(file: BufferedReader) -> bool:
    return file.peek(2).startswith(_GZIP_MAGIC)


def read_bytes(path: FilePath, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file, decompressed if it is gzipped, whatever its name."""
    with open(path, "rb", buffering=0) as file:
        data = _rest(file, limit)
    if not data.startswith(_GZIP_MAGIC):
        return data
    import gzip
    import zlib

    try:
        return _rest(gzip.open(BytesIO(data)), limit)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise FormatError(f"the gzip data is damaged or cut off: {error}") from None


def _rest(file: Any, limit: int) -> bytes:
    chunks, size = [], 0
    while chunk := file.read(_CHUNK_BYTES):
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise TooLargeError(f"the content passes the limit of {limit:,} bytes")
    return b"".join(chunks)


@contextmanager
def writing(path: FilePath, gzip_limit: int = MAX_FILE_BYTES) -> Iterator[IO[bytes]]:
    """A file that replaces `path` when the block succeeds, gzipped if the name ends in `.gz`."""
    from jtree.files import atomic_write

    with atomic_write(path) as temporary, open(temporary, "wb") as file:
        if not os.fspath(path).lower().endswith(".gz"):
            yield file
            return
        import gzip

        # The content waits in memory because a zip archive is written with seeks.
        with BytesIO() as content:
            yield content
            if content.tell() > gzip_limit:
                raise TooLargeError(f"a gzipped file is limited to {gzip_limit:,} bytes of content")
            file.write(gzip.compress(content.getvalue(), compresslevel=6, mtime=0))


def as_text(data: bytes, encoding: str | None = None) -> str:
    """The text of a file, UTF-8 by default. Bytes that do not fit become lone surrogates."""
    try:
        text = data.decode(encoding or "utf-8", "surrogateescape")
    except (LookupError, TypeError):
        raise FormatError(f"there is no text encoding {encoding!r}") from None
    except UnicodeError as error:
        raise FormatError(f"the file is not {encoding} text: {error}") from None
    if "\0" in text:
        raise FormatError(f"the file is not {encoding or 'UTF-8'} text; {ENCODING_HINT} 'utf-16'")
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
