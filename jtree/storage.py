"""Loading and saving anything that jtree can keep in a file."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from jtree.errors import Error, FormatError
from jtree.formats import (
    Document,
    format_of,
    read_document,
    read_model,
    write_document,
    write_model,
)
from jtree.formats.document import MALFORMED
from jtree.formats.source import FilePath, naming
from jtree.models import Model

_CLASSES = {
    "compiled": "jtree.query.compiled:CompiledModel",
    "crf": "jtree.learn.crf:CRF",
    "dbn": "jtree.sequences.dynamic:DynamicBayesNet",
    "hmm": "jtree.sequences.hmm:HMM",
}
"""The class whose `from_document` restores each kind of document. A file can name no other."""


def load(path: FilePath, format: str | None = None, encoding: str | None = None) -> Any:
    """Read a model, or whatever else a `.jtree` file holds. Any file may be gzipped.

    The suffix names the format, in any letter case, unless `format` does. Text is UTF-8, or what
    an XML file declares, unless `encoding` is given.
    """
    with naming(path):
        if format_of(path, format) != "jtree":
            return read_model(path, format, encoding)
        document = read_document(path)
        if document.kind == "model" and document.model is not None:
            return document.model
        if document.kind not in _CLASSES:
            raise FormatError(f"this jtree cannot read a file of the kind {document.kind!r}")
        module, name = _CLASSES[document.kind].split(":")
        restore = getattr(import_module(module), name).from_document
        try:
            return restore(document)
        except Error:
            raise
        except MALFORMED as error:
            raise FormatError(f"the file is damaged: {error!r}") from None


def save(model: Any, path: FilePath, format: str | None = None) -> None:
    """Write a model. A `.jtree` file can also hold a compiled model or a model of sequences.

    The suffix names the format unless `format` does, and `.gz` after it compresses. If writing
    fails, a file that was there stays as it was.
    """
    with naming(path):
        if hasattr(model, "to_document"):
            document = model.to_document()
        elif isinstance(model, Model):
            document = Document("model", model=model)
        else:
            raise FormatError(f"a {type(model).__name__} cannot be saved; call save(model, path)")
        if format_of(path, format) == "jtree":
            write_document(document, path)
        elif document.kind in ("model", "compiled") and document.model is not None:
            write_model(document.model, path, format)
        else:
            raise FormatError(f"only a .jtree file can hold a {type(model).__name__}")
