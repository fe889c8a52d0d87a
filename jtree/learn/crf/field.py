"""What fitting leaves behind, and how a file holds it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import FormatError, ModelError
from jtree.formats import Document
from jtree.learn.crf.corpus import Reader
from jtree.learn.crf.features import Vocabulary
from jtree.learn.crf.graphs import Graphs
from jtree.learn.crf.inference import Inference
from jtree.learn.crf.weights import Weights, read_forbidden
from jtree.models import Model
from jtree.runtime.options import Options


class Field(NamedTuple):
    """A conditional random field with its weights."""

    labels: list[Label]
    reader: Reader
    weights: Weights
    is_chain: bool
    history: Sequence[float] = ()
    converged: bool = False

    def inference(self, forbidden: Any, options: Options) -> Inference:
        labels, kinds = self.labels, self.reader.kinds
        graphs = None if self.is_chain else Graphs(len(labels), len(kinds), options)
        return Inference(self.weights, read_forbidden(forbidden, labels), graphs, options)

    def check_given(self, edges: Any, edge_features: Any) -> None:
        """Refuse parameters that were given to `fit` and are None now, or the other way round."""
        for name, given, needed in (
            ("edges", edges, not self.is_chain),
            ("edge_features", edge_features, self.reader.edges.known is not None),
        ):
            if needed and given is None:
                raise ModelError(
                    f"this CRF was fitted with {name}, and a file cannot hold a function; "
                    f"give it again with set_params({name}=...)"
                )
            if given is not None and not needed:
                raise ModelError(f"this CRF was fitted without {name}; fit it again")

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON and arrays, for a document."""
        reader = self.reader
        meta = {"labels": self.labels, "kinds": reader.kinds[1:], "is_chain": self.is_chain}
        meta["features"] = [reader.tokens.known, reader.edges.known]
        meta["vectors"] = [reader.tokens.vectors, reader.edges.vectors]
        meta["converged"] = self.converged
        return meta, self.weights.to_arrays() | {"history": np.array(self.history, np.float64)}

    @staticmethod
    def unpack(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Field:
        holder = Model()
        holder.add_variable("labels", list(meta["labels"]))
        labels, kinds = list(holder.variables["labels"]), [None, *meta["kinds"]]
        tokens, edges = map(Vocabulary, meta["features"], meta["vectors"])
        if tokens.known is None or min(tokens.width, edges.width) < 0:
            raise FormatError("the file is damaged: it does not list its features")
        weights = Weights.from_arrays(arrays, len(labels), len(kinds), tokens.width, edges.width)
        if len(weights.triples) and not meta["is_chain"]:
            raise FormatError("the file is damaged: its transitions do not fit its structure")
        reader, history = Reader(tokens, edges, kinds), arrays["history"].ravel().tolist()
        return Field(
            labels, reader, weights, bool(meta["is_chain"]), history, bool(meta["converged"])
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Field.unpack, self.pack()


def from_version_1(document: Document) -> dict[str, Any]:
    """What a file of version 1 would hold today. It spelt a key in bytes as Python prints it."""

    def decoded(name: str) -> str:
        return re.sub(r"^b'([^'\\]*)'(?=:|$)", r"\1", name)

    meta, arrays = document.meta, document.arrays
    features = [
        list(map(decoded, known)) if isinstance(known, list) else known
        for known in meta["features"]
    ]
    converged = 0 < arrays["history"].size < meta["parameters"]["max_iter"]
    return {**meta, "features": features, "vectors": [None, None], "converged": converged}
