"""The CRF as users see it: an estimator in the manner of scikit-learn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from jtree.domain.labels import Label, nearest
from jtree.domain.sequences import check_amount, check_count, is_missing, is_series, split
from jtree.errors import EvidenceError, ModelError
from jtree.formats import Document
from jtree.learn.crf.corpus import Corpus, Reader, allowed_labels, distinct_labels, read_labels
from jtree.learn.crf.features import length_of
from jtree.learn.crf.field import Field
from jtree.learn.crf.weights import read_forbidden
from jtree.models import FactorGraph
from jtree.program import Kind
from jtree.query import compile
from jtree.runtime.options import Options


class Labelling(NamedTuple):
    """The labels of a sequence, and the log of their probability."""

    labels: list[Label]
    log_probability: float


@dataclass(eq=False, repr=False)
class CRF:
    """A conditional random field (Lafferty, McCallum and Pereira 2001).

    `fit` minimises -log likelihood + l2 * |w|^2. A sequence is a list of feature dicts, or an
    array (tokens, features). A label in `y` or `known` may be None, or a set for "one of these".

    >>> X = [[{"word": "dogs"}, {"word": "bark"}], [{"word": "cats"}, {"word": "purr"}]]
    >>> crf = CRF().fit(X, [["NOUN", "VERB"], ["NOUN", "VERB"]])
    >>> crf.predict([[{"word": "cats"}, {"word": "sleep"}]])
    [['NOUN', 'VERB']]
    """

    order: int = 1
    """1 or 2: how many earlier labels a chain joins each label to."""
    edges: Any = None
    """In place of the chain: a list of edges (i, j) or (i, j, kind), or a function that gives that
    of a sequence. Each kind has transitions of its own."""
    l2: float = 0.1
    max_iter: int = 100
    tol: float = 1e-8
    """Fitting stops when an iteration gains less than this share of the objective."""
    edge_features: Any = None
    """Features that weigh pairs of labels: some keys or columns of an edge's second token, or a
    function `(x, i, j)` that gives the features of an edge."""
    forbidden: Iterable[Sequence[Label | None]] | None = None
    """Pairs (label, next label) that no edge without a kind may take. None is a sequence's end."""
    all_possible_states: bool = False
    """Whether a feature has a weight for every label, or only for those that it is seen with."""
    backend: str = "auto"
    threads: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights from sequences and their labels."""
        from jtree.learn.crf import training

        self._check_parameters()
        options, reader = Options(self.backend, threads=self.threads), Reader()
        corpus = reader.read(X, self.edges, self.edge_features)
        items = read_labels(y, corpus.starts, "y")
        if not (labels := distinct_labels(items)):
            raise EvidenceError("there is nothing to fit: no token has a label")
        corpus = corpus._replace(allowed=allowed_labels(items, labels, corpus.starts))
        blank = training.blank_weights(
            corpus, len(reader.kinds), self.order, self.all_possible_states
        )
        forbidden = read_forbidden(self.forbidden, labels)
        field = Field(labels, reader, blank, forbidden, self.edges is None, options)
        objective = training.Objective(field, corpus, self.l2)
        curvatures = training.curvatures(blank, corpus, self.l2)
        vector, history = training.descend(objective, curvatures, self.max_iter, self.tol)
        self.field_ = field.with_weights(blank.over(vector), history)
        return self

    def _check_parameters(self) -> None:
        if not (isinstance(self.order, Integral) and self.order in (1, 2)):
            raise ModelError(
                f"order must be 1 or 2, not {self.order!r}; use edges for other graphs"
            )
        if self.order == 2 and self.edges is not None:
            raise ModelError("edges takes the place of the chain, so it cannot go with order=2")
        for name in "edges", "edge_features", "forbidden":
            value = getattr(self, name)
            function = callable(value) and name != "forbidden"
            if not (value is None or function or hasattr(value, "__len__")):
                raise ModelError(
                    f"{name} must be a list{' or a function' * (name[0] == 'e')}, not {value!r}"
                )
        check_amount(self.l2, "l2")
        check_amount(self.tol, "tol")
        check_count(self.max_iter, "max_iter")

    @property
    def _field(self) -> Field:
        if not hasattr(self, "field_"):
            raise NotFittedError("this CRF is not fitted yet; call fit(X, y)")
        return self.field_

    @property
    def classes_(self) -> list[Label]:
        """The labels, sorted."""
        return list(self._field.labels)

    @property
    def history(self) -> list[float]:
        """The objective after each iteration of `fit`."""
        return list(self._field.history)

    @property
    def transition_features_(self) -> dict[tuple[Label, Label], float]:
        """The weight of each pair of labels, on edges without a kind."""
        labels, table = self._field.labels, self._field.weights.transitions[0].tolist()
        return {(a, b): table[i][j] for i, a in enumerate(labels) for j, b in enumerate(labels)}

    @property
    def state_features_(self) -> dict[tuple[Label, Label], float]:
        """The weight of each pair (feature, label) that has one."""
        field = self._field
        assert field.reader.tokens is not None
        known, rows = field.reader.tokens.known, field.weights.tokens
        names: Sequence[Label] = range(known) if isinstance(known, int) else known
        entries = rows.row_of_each().tolist(), rows.columns.tolist(), rows.values.tolist()
        return {(names[f], field.labels[k]): w for f, k, w in zip(*entries, strict=True)}

    def _read(self, X: Any, labels: Any = None, name: str = "known") -> Corpus:
        field = self._field
        fitted = {"edges": not field.is_chain, "edge_features": field.reader.edges is not None}
        for parameter, needed in fitted.items():
            if needed != (getattr(self, parameter) is not None):
                raise ModelError(
                    f"this CRF was fitted with {parameter}, and a file cannot hold a function; "
                    f"give it again with set_params({parameter}=...)"
                    if needed
                    else f"this CRF was fitted without {parameter}; fit it again"
                )
        corpus = field.reader.read(X, self.edges, self.edge_features)
        if labels is None:
            return corpus
        items = read_labels(labels, corpus.starts, name)
        return corpus._replace(allowed=allowed_labels(items, field.labels, corpus.starts))

    def predict(self, X: Any, known: Any = None) -> list[list[Label]]:
        """The most probable labels of each sequence, given those that are `known`."""
        corpus, field = self._read(X, known), self._field
        best = field.of_tokens(Kind.BEST, corpus)
        return split(np.array(field.labels, object)[best].tolist(), corpus.starts)

    def predict_proba(self, X: Any, known: Any = None) -> list[np.ndarray]:
        """For each sequence, an array (tokens, labels) of posteriors, ordered as `classes_`."""
        corpus = self._read(X, known)
        return split(self._field.of_tokens(Kind.MARGINALS, corpus), corpus.starts)

    def predict_marginals(self, X: Any, known: Any = None) -> list[list[dict[Label, float]]]:
        """For each token of each sequence, the posterior of each label."""
        labels, tables = self._field.labels, self.predict_proba(X, known)
        return [[dict(zip(labels, row, strict=True)) for row in t.tolist()] for t in tables]

    def predict_single(self, x: Any, known: Any = None) -> list[Label]:
        return self.predict([x], None if known is None else [known])[0]

    def predict_marginals_single(self, x: Any, known: Any = None) -> list[dict[Label, float]]:
        return self.predict_marginals([x], None if known is None else [known])[0]

    def log_probability(self, X: Any, y: Any) -> np.ndarray:
        """log P(labels | input) for each sequence. Labels that are left open are summed out."""
        return self._field.log_probability(self._read(X, y, "y"))

    def span_probability(self, x: Any, start: int, labels: Sequence[Any]) -> float:
        """The probability that the tokens of a sequence from `start` on have these labels."""
        if not is_series(labels):
            raise EvidenceError(f"give the labels of a span as a list, not {labels!r}")
        length = length_of(x)
        if not (isinstance(start, Integral) and 0 <= start <= length - len(labels)):
            raise EvidenceError(
                f"a span of {len(labels)} from position {start!r} does not lie in {length} tokens"
            )
        y = [None] * start + list(labels) + [None] * (length - start - len(labels))
        return float(np.exp(self.log_probability([x], [y])[0]))

    def condition(self, x: Any) -> FactorGraph:
        """The factor graph of one sequence. Variable i is the label of token i."""
        return self._field.graph(self._read([x]))

    def top_k(self, x: Any, k: int, known: Any = None) -> list[Labelling]:
        """The k most probable labellings of a sequence, given the labels that are `known`."""
        corpus, field = self._read([x], None if known is None else [known]), self._field
        likelihood = None if corpus.allowed is None else dict(enumerate(corpus.allowed))
        compiled = compile(field.graph(corpus), field.options.backend)
        return [
            Labelling(list(best.assignment.values()), best.log_probability)
            for best in compiled.top_k(k, likelihood=likelihood)
        ]

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled tokens that `predict` gets right."""
        predicted = self.predict(X)
        wanted = read_labels(y, np.cumsum([0, *map(len, predicted)]), "y")
        pairs = zip((label for labels in predicted for label in labels), wanted, strict=True)
        right = [a in b if isinstance(b, Set) else a == b for a, b in pairs if not is_missing(b)]
        if not right:
            raise EvidenceError("there is nothing to score: no token has a label")
        return sum(map(bool, right)) / len(right)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {parameter.name: getattr(self, parameter.name) for parameter in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        for name in parameters.keys() - (names := self.get_params()).keys():
            raise ModelError(f"a CRF has no parameter {name!r}; {nearest(name, names)}")
        vars(self).update(parameters)
        return self

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this. A CRF is no classifier to it: a sample has many labels."""
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))

    def to_document(self) -> Document:
        """What `jtree.save` keeps: everything but parameters that are functions."""
        meta, arrays = self._field.pack()
        meta["parameters"] = {name: _as_json(value) for name, value in self.get_params().items()}
        return Document("crf", meta, arrays)

    @staticmethod
    def from_document(document: Document) -> CRF:
        """The saved CRF. Nothing saved reaches a kernel unchecked."""
        crf = CRF(**document.meta["parameters"])
        crf._check_parameters()
        options = Options(crf.backend, threads=crf.threads)
        crf.field_ = Field.unpack(document.meta, document.arrays, options)
        return crf

    def __repr__(self) -> str:
        changed = [f for f in fields(self) if repr(getattr(self, f.name)) != repr(f.default)]
        return f"CRF({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in changed)})"


class NotFittedError(ModelError, AttributeError):
    """Being an `AttributeError` too, it lets `hasattr(crf, "classes_")` answer."""


def _as_json(value: Any) -> Any:
    if callable(value):
        return None
    return list(map(_as_json, value)) if is_series(value) or isinstance(value, Set) else value
