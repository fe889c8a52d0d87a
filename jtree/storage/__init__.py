"""Loading and saving anything that jtree can keep in a file."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from jtree.collector import collector_paused
from jtree.errors import Error, FormatError, ModelError
from jtree.floats import standard_arithmetic
from jtree.formats import WRITABLE, Document, format_of, module_of
from jtree.formats.content import FileContent
from jtree.formats.source import FilePath, SourceFile, as_text, naming, read_bytes
from jtree.models import Model

_CLASSES = {
    "compiled": "jtree.query.compiled:CompiledModel",
    "crf": "jtree.learn.crf:CRF",
    "dbn": "jtree.sequences.dynamic:DynamicBayesNet",
    "hmm": "jtree.sequences.hmm:HMM",
}
"""The class whose `from_document` restores each kind of document. A file can name no other."""


@collector_paused
def load(
    path: FilePath,
    format: str | None = None,
    encoding: str | None = None,
    *,
    allow_undefined: bool = False,
) -> Any:
    """Read a model, or whatever else a `.jtree` file holds. Any file may be gzipped.

    Args:
        path: The file. Its suffix names the format, in any letter case.
        format: The format, if the suffix does not name it.
        encoding: Of a text file. By default it is UTF-8, or what an XML file declares.
        allow_undefined: Whether to accept a row of zeros that can occur, so as to fit or edit
            the model. It does not compile until that row has probabilities.

    >>> import tempfile
    >>> from jtree.testing import garden
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(garden().model, f"{folder}/garden.bif")
    ...     list(load(f"{folder}/garden.bif").variables)
    ['rain', 'hose', 'wet']
    """
    with naming(path):
        format = format_of(path, format)
        if format == "jtree":
            return _restored(path)
        data = read_bytes(path)
        if format in ("xdsl", "xmlbif"):
            encoding = encoding or import_module("jtree.formats.elements").declared_encoding(data)
        with standard_arithmetic():
            model, plate, details = module_of(format).read(as_text(data, encoding))
        if not (allow_undefined or details.get("unfinished")):
            _check_defined(model)
        if plate:
            model = _plates().as_dynamic_net(model, plate)
        if format in WRITABLE and format != "uai":
            model.source = SourceFile(format, data, encoding, details, model.copy(), {})
        return model


def save(model: Any, path: FilePath, format: str | None = None) -> None:
    """Write a model. If that fails, a file that was there stays as it was.

    In the format that the model was loaded from, only what has changed is written anew.
    A warning names whatever the format cannot hold.

    Args:
        model: Any model. A `.jtree` file can also hold a compiled model, an HMM or a CRF.
        path: The file. Its suffix names the format, and `.gz` after that compresses.
        format: The format, if the suffix does not name it.

    >>> import pathlib, tempfile, jtree
    >>> net = jtree.BayesNet()
    >>> net.add_variable("rain", ["no", "yes"])
    >>> net.add_cpt("rain", [0.8, 0.2])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(net, path := pathlib.Path(folder, "rain.dne"))
    ...     load(path).cpt("rain")["yes"]
    0.2
    """
    from jtree.formats.output import write_network
    from jtree.formats.output.extras import warn_of_extras

    with naming(path):
        format = format_of(path, format)
        if hasattr(model, "to_document"):
            document = model.to_document()
        elif isinstance(model, Model):
            document = Document("model", model=model)
        else:
            raise FormatError(f"a {type(model).__name__} cannot be saved; call save(model, path)")
        if document.kind == "compiled":
            model = document.model
        if format == "jtree":
            import_module("jtree.formats.document").write_document(document, path)
        elif isinstance(model, Model):
            source = model.source
            original = _content(source.model) if source and source.format == format else None
            write_network(_content(model), path, format, original)
        else:
            raise FormatError(f"only a .jtree file can hold a {type(model).__name__}")
        warn_of_extras(getattr(model, "source", None), format)


def _check_defined(model: Any) -> None:
    """Refuse an undefined row that can occur."""
    if getattr(model, "undefined_rows", None):
        try:
            model.validate()
        except ModelError as error:
            advice = "in the file or with `jtree fit`, or load it with allow_undefined=True"
            raise ModelError(str(error).replace("with set_row", advice)) from None


def _restored(path: FilePath) -> Any:
    from jtree.formats.document import MALFORMED, read_document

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


def _content(model: Model) -> FileContent:
    return _plates().as_network(model) if hasattr(model, "static") else FileContent(model)


def _plates() -> Any:
    """Imported on demand, since it brings in the whole of inference."""
    return import_module("jtree.storage.plates")
