"""A Bayes net as a scikit-learn classifier."""

from __future__ import annotations

import warnings
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from jtree.data.columns import pandas_states
from jtree.data.matching import match_columns
from jtree.data.states import ColumnReader
from jtree.domain.cells import UNKNOWN, states_of
from jtree.domain.frames import as_frame
from jtree.domain.labels import Label
from jtree.errors import EvidenceError, ModelError
from jtree.factors.base import as_label
from jtree.floats import log_of, standard_arithmetic
from jtree.learn.fitting import fit
from jtree.learn.structure.learner import Learner
from jtree.models import BayesNet
from jtree.models.columns import state_label
from jtree.query import compile
from jtree.structure import Effort, check_effort

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError('to use jtree.Classifier, run: pip install "jtree-pgm[sklearn]"') from error

_STRUCTURES = ("naive", "tan", "learn")


class Classifier(ClassifierMixin, BaseEstimator):
    """Predicts a class from columns of labels and numbers, any of which may be empty.

    After `fit`, `net_` is the `BayesNet`, `target_` the class's variable in it, and `classes_` the
    sorted classes. A value that no training row had counts as empty, with a warning.

    Args:
        structure: "naive" for naive Bayes, "tan" for tree-augmented naive Bayes, "learn" for the
            arcs of `learn_structure`, or a `BayesNet` whose tables are to be fitted. In that net,
            the class is the variable that `y` is named after, or else the one with no column.
        bins: As in `BayesNet.from_data`. They are found from the training rows alone.
        prior: As in `fit`.
        max_width, effort: For "learn", as in `learn_structure`.
        random_state: The seed.

    >>> X = pd.DataFrame({"kilos": [3.5, 4.1, 22.0, 31.5], "barks": ["no", "no", "yes", None]})
    >>> classifier = Classifier(bins=2).fit(X, ["cat", "cat", "dog", "dog"])
    >>> classifier.predict(pd.DataFrame({"kilos": [40], "barks": [None]})).tolist()
    ['dog']
    """

    def __init__(
        self,
        structure: str | BayesNet = "tan",
        bins: Any = "auto",
        *,
        prior: float = 1.0,
        max_width: int | None = 5,
        effort: Effort = "auto",
        random_state: Any = 0,
    ) -> None:
        self.structure, self.bins, self.prior = structure, bins, prior
        self.max_width, self.effort, self.random_state = max_width, effort, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a table or array `X` and each row's class `y`, and return this classifier.

        >>> classifier = Classifier().fit([["a"], ["a"], ["b"], ["b"]], [0, 0, 1, 1])
        >>> classifier.classes_.tolist()
        [0, 1]
        """
        if not isinstance(self.structure, BayesNet) and self.structure not in _STRUCTURES:
            raise ModelError(
                f"structure must be one of {_STRUCTURES} or a BayesNet, not {self.structure!r}"
            )
        if y is None:
            raise EvidenceError("Classifier requires y to be passed, but the target y is None")
        table, name = self._table(X, reset=True), getattr(y, "name", None)
        y = column_or_1d(y, warn=True)
        check_consistent_length(table, y)
        if pd.isna(y).any():
            raise EvidenceError(f"y is missing (NaN) at position {pd.isna(y).argmax()}")
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        labels = list(map(state_label, self.classes_))
        if len(set(labels)) < len(labels):
            alike = [c for c in self.classes_.tolist() if labels.count(state_label(c)) > 1]
            raise EvidenceError(f"y has classes that look the same, {alike!r:.100}; merge them")
        self.target_ = self._target(table, name)
        table[self.target_] = pd.Categorical.from_codes(classes, labels)
        with standard_arithmetic():
            self.net_ = fit(self._start(table), table, self.prior, tol=1e-5).model
        domain = self.net_.domain()
        index = domain.state_indexes[domain.variable(self.target_)]
        self._states = states_of(index, labels, lambda _, label: EvidenceError(f"no class {label}"))
        self._compiled = compile(self.net_)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the posterior of each class of `classes_`, given each row of `X`.

        >>> classifier = Classifier().fit([["a"], ["a"], ["b"], ["b"]], [0, 0, 1, 1])
        >>> classifier.predict_proba([["b"]]).shape
        (1, 2)
        """
        check_is_fitted(self)
        posteriors = self._compiled.predict_proba(self._known(X), self.target_).to_numpy()
        if np.isnan(posteriors).any():
            row = np.isnan(posteriors).any(axis=1).argmax()
            raise EvidenceError(f"row {row} is impossible under the net; fit with a prior above 0")
        posteriors = posteriors[:, self._states]
        return posteriors / posteriors.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba(X)`.

        >>> classifier = Classifier().fit([["a"], ["a"], ["b"], ["b"]], [0, 0, 1, 1])
        >>> classifier.predict_log_proba([["b"]]).shape
        (1, 2)
        """
        return log_of(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of `X`.

        >>> classifier = Classifier().fit([["a"], ["a"], ["b"], ["b"]], [0, 0, 1, 1])
        >>> classifier.predict([["b"]]).tolist()
        [1]
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """The columns by their names in `fit`. Those of an array are numbered from 0."""
        if isinstance(nw.from_native(X, pass_through=True), nw.DataFrame):
            table = as_frame(X).to_pandas()
            validate_data(self, table, reset=reset, skip_check_array=True)
        else:
            is_text = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
            kind = object if is_text else None  # Numbers beside text stay numbers.
            cells = validate_data(self, X, reset=reset, dtype=kind, ensure_all_finite=False)
            if cells.dtype == object and not all(map(pd.api.types.is_scalar, cells.flat)):
                raise TypeError("each cell of the argument must be a string or a number")
            table = pd.DataFrame(cells)
        if reset:
            self._columns = list(map(as_label, table.columns))
        return table.set_axis(self._columns, axis=1)

    def _target(self, table: pd.DataFrame, name: Any) -> Label:
        name = None if name is None else as_label(name)
        if not isinstance(self.structure, BayesNet):
            name = "class" if name in (None, "") else name
            while name in table.columns:
                name = f"{name}'"
            return name
        domain = self.structure.domain()
        observed = match_columns(domain, table.columns, as_frame(table))
        absent = [other for v, other in enumerate(domain.names) if v not in observed]
        if name not in absent and len(absent) != 1:
            raise ModelError(
                "cannot tell which variable of the net is the class: leave it out of X, and give y "
                f"as a Series of that name; those without a column are {absent!r:.200}"
            )
        return name if name in absent else absent[0]

    def _start(self, table: pd.DataFrame) -> BayesNet:
        """The net to fit."""
        if isinstance(self.structure, BayesNet):
            return self.structure
        net = BayesNet.from_data(table, bins=self.bins)
        label = len(net.variables) - 1
        if self.structure == "naive":
            for name in list(net.variables)[:label]:
                net.add_cpt(name, parents=[self.target_])
            return net
        learner = Learner(net, table, None, self.random_state)
        if self.structure == "tan":
            return learner.net(learner.augmented_tree(label))
        check_effort(self.effort)
        limits = learner.limits(self.max_width)
        *_, (parents, _) = learner.improvements(limits, self.effort)
        return learner.net(learner.narrowed(parents, limits))

    def _known(self, X: Any) -> pd.DataFrame:
        """The rows as states, with empty cells for the values that the net does not have."""
        table, domain = self._table(X, reset=False), self._compiled.domain
        frame = as_frame(table)
        columns = {v: c for c in table.columns if (v := domain.shown.find(c)) is not None}
        codes = np.empty((len(columns), len(table)), np.int32)
        for out, (variable, name) in zip(codes, columns.items(), strict=True):
            ColumnReader(domain.state_indexes[variable]).read(frame.get_column(name), out)
            if out.min(initial=0) == UNKNOWN:
                warnings.warn(
                    f"the column {name!r} has values that the net does not, such as "
                    f"{table[name].tolist()[out.argmin()]!r:.100}; they count as empty",
                    stacklevel=3,
                )
        return pandas_states(domain, list(columns), codes.clip(-1), table.index)
