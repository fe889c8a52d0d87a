"""Answers by enumeration. It shares no code with the compiler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
from scipy.special import logsumexp

from jtree.domain.labels import Label
from jtree.models import BayesNet, Model


class Oracle:
    """The log weight of every assignment of a small model, given evidence.

    The factor at the position `without` is left out.
    """

    def __init__(
        self,
        model: Model,
        evidence: Mapping[Label, Any] | None = None,
        likelihood: Mapping[Label, Any] | None = None,
        without: int | None = None,
    ) -> None:
        self.variables = dict(model.variables)
        self._names = list(self.variables)
        self.log_weights = np.zeros([len(states) for states in self.variables.values()])
        full = {"full_tables": True} if isinstance(model, BayesNet) else {}
        for position, factor in enumerate(model.to_factor_graph(**full).factors):
            if position != without:
                self._multiply(factor.variables, factor.dense_log_values())
        for name, finding in (evidence or {}).items():
            allowed = finding if isinstance(finding, Set) else {finding}
            self._multiply([name], [0 if s in allowed else -np.inf for s in self.variables[name]])
        for name, weights in (likelihood or {}).items():
            with np.errstate(divide="ignore"):
                self._multiply([name], np.log(weights))
        self.log_partition = float(logsumexp(self.log_weights))

    def _multiply(self, scope: Sequence[Label], logs: Any) -> None:
        states = np.indices(self.log_weights.shape, sparse=True)
        index = tuple(states[self._names.index(name)] for name in scope)
        self.log_weights = self.log_weights + np.asarray(logs)[index]

    def reduce(self, scope: Sequence[Label], maximise: bool = False) -> np.ndarray:
        """Log weights over `scope`, with the other variables summed or maximised out."""
        axes = [self._names.index(name) for name in scope]
        table = np.moveaxis(self.log_weights, axes, range(len(axes)))
        table = table.reshape(*table.shape[: len(axes)], -1)
        return np.asarray(table.max(axis=-1) if maximise else logsumexp(table, axis=-1))

    def posterior(self, scope: Sequence[Label]) -> np.ndarray:
        return np.exp(self.reduce(scope) - self.log_partition)

    def log_weight(self, assignment: Mapping[Label, Label]) -> float:
        """The log weight of some variables' states, with any others summed out."""
        index = tuple(self.variables[name].index(state) for name, state in assignment.items())
        return float(self.reduce(list(assignment))[index])

    def entropy(self, scope: Sequence[Label] | None = None) -> float:
        posterior = self.posterior(self._names if scope is None else scope)
        positive = posterior[posterior > 0]
        return float(-(positive * np.log(positive)).sum())
