"""The CRF as users see it: an estimator in the manner of scikit-learn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from numbers import Integral
from typing import Any, Self

import numpy as np

from jtree.domain.cells import as_list
from jtree.domain.labels import Label
from jtree.domain.sequences import is_series, split
from jtree.errors import EvidenceError, ModelError
from jtree.floats import standard_arithmetic
from jtree.formats import Document
from jtree.learn.crf.corpus import Corpus, Reader
from jtree.learn.crf.features import length_of
from jtree.learn.crf.field import Field, from_version_1
from jtree.learn.crf.inference import Inference
from jtree.learn.crf.labels import accuracy, allowed_labels, distinct_labels, read_labels
from jtree.learn.crf.parameters import Hyperparameters, values_of
from jtree.models import FactorGraph
from jtree.program import Kind
from jtree.query import Explanation


@dataclass(eq=False, repr=False)  # Repeated, so that `help` shows the arguments.
class CRF(Hyperparameters):
    """A conditional random field (Lafferty, McCallum and Pereira 2001).

    `X` is a list of sequences, and `x` is one. A sequence is an array (tokens, features), or a list
    with a dict of features or a list of their names for each token. `y` and `known` have a label
    for each token: None leaves it open, and a set means "one of these".

    Args:
        order: 1 or 2: how many earlier labels a chain joins each label to.
        edges: In place of the chain: a list of edges (i, j) or (i, j, kind), or a function that
            gives those of a sequence. Each kind has transitions of its own.
        l1, l2: `fit` minimises -log likelihood + l1 * sum(|w|) + l2 * sum(w ** 2). With `l1`, many
            weights are exactly zero, and the model drops them.
        min_count: A feature has a weight for a label if it is seen with it so many times.
        max_iter: The most iterations.
        tol: Fitting stops when an iteration gains less than this share of the objective.
        edge_features: Features that weigh pairs of labels: some keys or columns of an edge's
            second token, or a function `(x, i, j)` that gives the features of an edge.
        forbidden: Pairs (label, next label) that no edge without a kind may take. None stands for
            the start or the end of a sequence.
        all_possible_states: Whether a feature has a weight for every label, or only for those
            that it is seen with.
        backend, threads, max_memory, max_seconds: As in `compile`.

    On a fitted CRF, a change to `forbidden`, `edges` or these last four acts at once.

    >>> X = [[{"word": "dogs"}, {"word": "bark"}], [{"word": "cats"}, {"word": "purr"}]]
    >>> crf = CRF().fit(X, [["NOUN", "VERB"], ["NOUN", "VERB"]])
    >>> crf.predict([[{"word": "cats"}, {"word": "sleep"}]])
    [['NOUN', 'VERB']]
    """

    @standard_arithmetic()
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights from the sequences `X` and their labels `y`, and return this CRF.

        >>> CRF().fit([[["dogs"], ["bark"]], [["cats"], ["bark"]]], [["N", "V"], [None, "V"]])
        CRF()
        """
        from jtree.learn.crf import training

        options, reader = self._checked_options(), Reader()
        corpus = reader.read(X, self.edges, self.edge_features)
        items = read_labels(y, corpus.starts, "y")
        if not (labels := distinct_labels(items)):
            raise EvidenceError("there is nothing to fit: no token has a label")
        corpus = corpus._replace(allowed=allowed_labels(items, labels, corpus.starts))
        self.field_ = training.fit_field(labels, reader, corpus, self, options)
        self._fitted_with = self._as_json()
        vars(self).pop("_latest", None)
        return self

    @property
    def _field(self) -> Field:
        if not hasattr(self, "field_"):
            raise NotFittedError("this CRF is not fitted yet; call fit(X, y)")
        return self.field_

    def _inference(self) -> Inference:
        """Under the parameters as they are now, however they came to change."""
        try:
            seen, inference = self._latest
            if seen == values_of(self):
                return inference
        except (AttributeError, ValueError):  # There is none yet, or arrays were compared.
            pass
        field, options = self._field, self._checked_options()
        self._check_changes(self._fitted_with)
        field.check_given(self.edges, self.edge_features)
        inference = field.inference(self.forbidden, options)
        self._latest: tuple[Any, Inference] = self._snapshot(), inference
        return inference

    @property
    def classes_(self) -> list[Label]:
        """The labels, sorted."""
        return list(self._field.labels)

    @property
    def history(self) -> list[float]:
        """The objective after each iteration of `fit`."""
        return list(self._field.history)

    @property
    def converged(self) -> bool:
        """Whether `fit` stopped by meeting `tol`, and not at `max_iter`."""
        return self._field.converged

    @property
    def transition_features_(self) -> dict[tuple[Label, Label], float]:
        """The weight of each pair of labels, on edges without a kind."""
        labels, table = self._field.labels, self._field.weights.transitions[0].tolist()
        return {(a, b): table[i][j] for i, a in enumerate(labels) for j, b in enumerate(labels)}

    @property
    def state_features_(self) -> dict[tuple[Label, Label], float]:
        """The weight of each pair (feature, label) whose weight is not zero."""
        field = self._field
        known, rows = field.reader.tokens.known, field.weights.tokens
        names: Sequence[Label] = range(known) if isinstance(known, int) else known
        entries = rows.row_of_each().tolist(), rows.columns.tolist(), rows.values.tolist()
        return {(names[f], field.labels[k]): w for f, k, w in zip(*entries, strict=True)}

    def _read(self, X: Any, labels: Any = None, name: str = "known") -> Corpus:
        field = self._field
        corpus = field.reader.read(X, self.edges, self.edge_features)
        if labels is None:
            return corpus
        items = read_labels(labels, corpus.starts, name)
        return corpus._replace(allowed=allowed_labels(items, field.labels, corpus.starts))

    def _of_tokens(self, kind: Kind, X: Any, known: Any) -> list[np.ndarray]:
        """For each sequence, the best label of every token, or its beliefs."""
        inference = self._inference()
        is_lone = type(X) is list and len(X) == 1 and type(X[0]) is list
        if is_lone and known is None and self.edges is None and self.edge_features is None:
            return [inference.of_chain(kind, X[0], self.field_.reader.tokens)]
        corpus = self._read(X, known)
        return split(inference.of_tokens(kind, corpus), corpus.starts)

    def predict(self, X: Any, known: Any = None) -> list[list[Label]]:
        """The most probable labels of each sequence in `X`, given those that are `known`.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.predict([[["dogs"], ["run"]], [["bark"]]])
        [['N', 'V'], ['V']]
        """
        found, label = self._of_tokens(Kind.BEST, X, known), self.field_.labels.__getitem__
        return [list(map(label, best.tolist())) for best in found]

    def predict_single(self, x: Any, known: Any = None) -> list[Label]:
        """The most probable labels of the sequence `x`, given those that are `known`.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.predict_single([["dogs"], ["bark"]], known=[None, "N"])
        ['N', 'N']
        """
        (best,) = self._of_tokens(Kind.BEST, [x], None if known is None else [known])
        return list(map(self.field_.labels.__getitem__, best.tolist()))

    def predict_proba(self, X: Any, known: Any = None) -> list[np.ndarray]:
        """For each sequence in `X`, the posteriors (tokens, `classes_`) given `known` labels.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.predict_proba([[["run"]]])
        [array([[0.5, 0.5]])]
        """
        return self._of_tokens(Kind.MARGINALS, X, known)

    def predict_marginals(self, X: Any, known: Any = None) -> list[list[dict[Label, float]]]:
        """For each token of each sequence in `X`, each label's posterior given `known` labels.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.predict_marginals([[["run"]]])
        [[{'N': 0.5, 'V': 0.5}]]
        """
        labels, tables = self._field.labels, self.predict_proba(X, known)
        return [[dict(zip(labels, row, strict=True)) for row in t.tolist()] for t in tables]

    def predict_marginals_single(self, x: Any, known: Any = None) -> list[dict[Label, float]]:
        """For each token of the sequence `x`, each label's posterior given `known` labels.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.predict_marginals_single([["run"]], known=["V"])
        [{'N': 0.0, 'V': 1.0}]
        """
        return self.predict_marginals([x], None if known is None else [known])[0]

    def log_probability(self, X: Any, y: Any) -> np.ndarray:
        """log P(labels | input) for each sequence in `X`. Labels open in `y` are summed out.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.log_probability([[["run"]]], [["V"]]).round(3)
        array([-0.693])
        """
        return self._inference().log_probability(self._read(X, y, "y"))

    def span_probability(self, x: Any, start: int, labels: Sequence[Any]) -> float:
        """The probability that the tokens of the sequence `x` from `start` on have these `labels`.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.span_probability([["so"], ["dogs"], ["bark"]], 1, ["N", "V"]) > 0.5
        True
        """
        if not is_series(labels):
            raise EvidenceError(f"give the labels of a span as a list, not {labels!r}")
        length = length_of(x)
        if not (isinstance(start, Integral) and 0 <= start <= length - len(labels)):
            raise EvidenceError(
                f"a span of {len(labels)} from position {start!r} does not lie in {length} tokens"
            )
        y = [None] * start + as_list(labels) + [None] * (length - start - len(labels))
        return exp(self.log_probability([x], [y])[0])

    def condition(self, x: Any) -> FactorGraph:
        """The factor graph of the sequence `x`. Variable i is the label of token i.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> from jtree import compile
        >>> compile(crf.condition([["dogs"], ["run"]])).mpe().assignment
        {0: 'N', 1: 'V'}
        """
        return self._inference().graph(self._read([x]), self.field_.labels)

    def top_k(self, x: Any, k: int, known: Any = None) -> list[Explanation]:
        """The `k` best labellings of the sequence `x`, given the labels that are `known`.

        Each unpacks as its `labels` and their `log_probability`.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> [best.labels for best in crf.top_k([["dogs"]], 2)]
        [['N'], ['V']]
        """
        inference, corpus = self._inference(), self._read([x], None if known is None else [known])
        return inference.top_k(corpus, self.field_.labels, k)

    def score(self, X: Any, y: Any) -> float:
        """The share of the labels in `y` that `predict` gets right from `X`.

        >>> crf = CRF().fit([[["dogs"], ["bark"]]], [["N", "V"]])
        >>> crf.score([[["dogs"], ["bark"]]], [["N", "N"]])
        0.5
        """
        return accuracy(self.predict(X), y, self.classes_)

    def to_document(self) -> Document:
        """What `jtree.save` keeps: everything but parameters that are functions.

        >>> CRF().fit([[["dogs"]]], [["N"]]).to_document().meta["labels"]
        ['N']
        """
        meta, arrays = self._field.pack()
        self._checked_options()
        self._check_changes(self._fitted_with)
        return Document("crf", meta | {"parameters": self._as_json()}, arrays)

    @staticmethod
    def from_document(document: Document) -> CRF:
        """The CRF that a `document` holds. Nothing in it reaches a kernel unchecked.

        >>> CRF.from_document(CRF(l2=2.0).fit([[["dogs"]]], [["N"]]).to_document())
        CRF(l2=2.0)
        """
        crf = CRF(**document.meta["parameters"])
        crf._checked_options()
        meta = from_version_1(document) if document.version == 1 else document.meta
        crf.field_ = Field.unpack(meta, document.arrays)
        crf._fitted_with = crf._as_json() | {"order": 1 + bool(len(crf.field_.weights.triples))}
        return crf

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_latest"}


class NotFittedError(ModelError, AttributeError):
    """Being an `AttributeError` too, it lets `hasattr(crf, "classes_")` answer."""
