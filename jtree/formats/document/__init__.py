"""jtree's own file: a zip archive of one JSON header and raw arrays. It holds data, never code.

Members are stored uncompressed, so a file cannot need more memory than its size suggests.
"""

from __future__ import annotations

import json
import struct
import zipfile
from io import BytesIO
from typing import IO, Any

import numpy as np

from jtree.errors import Error, FormatError, TooLargeError
from jtree.formats.content import VERSION, Document
from jtree.formats.document.packing import pack, unpack
from jtree.formats.source import FilePath, is_gzipped, naming, read_bytes, writing
from jtree.limits import MAX_FILE_BYTES, MAX_GZIPPED_DOCUMENT_BYTES

_HEADER = "document.json"
_DTYPES = frozenset(
    ["|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"]
)

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""What Python raises on using JSON that does not have the expected structure."""


def write_document(document: Document, path: FilePath) -> None:
    """Write atomically. The same document always gives the same bytes."""
    with naming(path):
        model, tables = (None, {}) if document.model is None else pack(document.model)
        arrays = {f"model/{name}": array for name, array in tables.items()}
        arrays |= {f"arrays/{name}": np.asarray(array) for name, array in document.arrays.items()}
        header = {
            "format": "jtree",
            "version": VERSION,
            "kind": document.kind,
            "meta": document.meta,
            "model": model,
            "arrays": {name: _layout(name, array) for name, array in arrays.items()},
        }
        text = json.dumps(header, separators=(",", ":"), default=_python_scalar).encode()
        if len(text) > MAX_FILE_BYTES:
            raise TooLargeError(f"the names and scopes pass the limit of {MAX_FILE_BYTES:,} bytes")
        with (
            writing(path, MAX_GZIPPED_DOCUMENT_BYTES) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            archive.writestr(zipfile.ZipInfo(_HEADER), text)
            for name, array in arrays.items():
                flat = array.astype(array.dtype.newbyteorder("<"), copy=False).ravel()
                archive.writestr(zipfile.ZipInfo(name), flat.view(np.uint8).data)


def read_document(path: FilePath) -> Document:
    """Read a `.jtree` file. Its model has passed the same checks as one built by hand."""
    with naming(path), open(path, "rb") as file:
        source = BytesIO(read_bytes(path, MAX_GZIPPED_DOCUMENT_BYTES)) if is_gzipped(file) else file
        try:
            return _parse(_members(source))
        except Error:
            raise
        except (zipfile.BadZipFile, struct.error, EOFError, RuntimeError, OSError) as error:
            raise FormatError(f"not a jtree file, or damaged or cut off: {error}") from None
        except MALFORMED as error:
            raise FormatError(f"the file is damaged: {error!r}") from None


def _layout(name: str, array: np.ndarray) -> dict[str, Any]:
    dtype = array.dtype.newbyteorder("<").str
    if dtype not in _DTYPES:
        raise FormatError(f"{name} holds {array.dtype}; only numbers and booleans can be saved")
    return {"dtype": dtype, "shape": array.shape}


def _python_scalar(value: object) -> object:
    if not isinstance(value, np.generic):
        raise FormatError(f"{value!r} cannot be saved as JSON")
    return value.item()


def _members(file: IO[bytes]) -> dict[str, bytes]:
    size = file.seek(0, 2)
    if not size:
        raise FormatError("the file is empty")
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if _HEADER not in archive.namelist():
            raise FormatError(f"not a jtree file: the archive has no {_HEADER}")
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise FormatError("the file is damaged: its members must be stored uncompressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise FormatError("the file is damaged: its members claim more bytes than it has")
        if archive.getinfo(_HEADER).file_size > MAX_FILE_BYTES:
            raise TooLargeError(f"{_HEADER} passes the limit of {MAX_FILE_BYTES:,} bytes")
        return {member.filename: archive.read(member) for member in members}


def _parse(members: dict[str, bytes]) -> Document:
    header = json.loads(members[_HEADER])
    if header["format"] != "jtree":
        raise FormatError("not a jtree file")
    if header["version"] not in range(1, VERSION + 1):
        raise FormatError(
            f"the file has version {header['version']!r} of the format, and this jtree reads "
            f"versions 1 to {VERSION}; upgrade jtree"
        )
    groups: dict[str, dict[str, np.ndarray]] = {"model": {}, "arrays": {}}
    for member, layout in header["arrays"].items():
        if layout["dtype"] not in _DTYPES:
            raise FormatError(f"the file is damaged: {member} does not hold numbers")
        group, name = member.split("/", 1)
        array = np.frombuffer(members[member], layout["dtype"])
        groups[group][name] = array.reshape(layout["shape"])
    model = None if header["model"] is None else unpack(header["model"], groups["model"])
    arrays = {name: array.copy() for name, array in groups["arrays"].items()}
    return Document(str(header["kind"]), header["meta"], arrays, model, header["version"])
