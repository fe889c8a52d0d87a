"""Evidence as users write it, turned into one case for a backend."""

from __future__ import annotations

from collections.abc import Mapping, Set
from functools import cached_property
from math import inf, log
from typing import Any

import numpy as np

from jtree.collector import collector_paused
from jtree.domain.cases import Cases
from jtree.domain.cells import UNKNOWN, UNOBSERVED, as_list, state_of
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError
from jtree.floats import flushing, log_of

Evidence = Mapping[Any, Any] | None

_SCALARS, _LISTS, _SHORT_LIST = (str, int, float, np.number), (list, tuple, np.ndarray, dict), 100


class Encoder:
    """Encodes evidence for one domain. The common case costs two dictionary look-ups a finding."""

    @collector_paused
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self._unobserved = np.full(len(domain.names), -1, np.int32)
        self._blank = self._unobserved.data
        indexes = zip(domain.names[: domain.visible], domain.state_indexes, strict=False)
        self._exact = {name: (number, index.exact) for number, (name, index) in enumerate(indexes)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.domain,)

    def encode(self, evidence: Evidence, likelihood: Evidence = None) -> Cases:
        states = self._unobserved.copy()
        cases = Cases(states[None])
        if not self.fill(states.data, evidence):
            states[:] = -1
            self._encode_loosely(evidence, cases)
        if likelihood is not None and not self._weigh_plainly(likelihood, cases):
            for name, weights in _items(likelihood, "likelihood", "{name: weights}"):
                variable = self.domain.variable(name)
                self.weigh(cases, variable, self._log_likelihood(variable, weights))
        return cases

    def fill(self, states: memoryview, evidence: Evidence) -> bool:
        """Write each variable's state, or -1. False unless each exact name has one known value."""
        states[:], exact = self._blank, self._exact
        if evidence is None:
            return True
        try:
            if type(evidence) is not dict:  # A Series may have a name twice.
                count, evidence = len(evidence), dict(evidence.items())
                if len(evidence) < count:
                    return False
            for name, label in evidence.items():
                variable, numbers = exact[name]
                try:
                    states[variable] = numbers[label]
                except KeyError:
                    if label is not None and label == label:
                        states[variable] = self._spelt_otherwise(variable, label)
        except (KeyError, TypeError, AttributeError):
            return False
        return True

    def _spelt_otherwise(self, variable: int, value: object) -> int:
        """The state of one value that is no label, such as a number in a bin."""
        index = self.domain.state_indexes[variable]
        if not isinstance(value, _SCALARS) or (state := state_of(index, value)) == UNKNOWN:
            raise KeyError(value)
        return state

    def _encode_loosely(self, evidence: Evidence, cases: Cases) -> None:
        """Sets of states, names spelt another way, and every error."""
        domain, states, seen, masks = self.domain, cases.states[0], set(), {}
        for name, finding in _items(evidence, "evidence", "{name: state}"):
            variable = domain.variable(name)
            if isinstance(finding, list | tuple) or getattr(finding, "ndim", 0) > 0:
                raise EvidenceError(
                    f"the evidence on {name!r} is a {type(finding).__name__}; give one state, "
                    'a set for "one of these", or weights as likelihood={name: weights}'
                )
            if isinstance(finding, Set):
                allowed = [domain.state(variable, label) for label in finding]
            else:
                allowed = [domain.state(variable, finding, or_missing=True)]
            if UNOBSERVED in allowed:
                continue
            if variable in seen:
                raise EvidenceError(f"the evidence names {domain.names[variable]!r} twice")
            seen.add(variable)
            if len(allowed) == 1:
                states[variable] = allowed[0]
            else:
                masks[variable] = allowed
        if masks:
            cases.log_weights = np.zeros((1, domain.offsets[-1]))
            logs, offsets = cases.log_weights[0], domain.offsets
            for variable, allowed in masks.items():
                logs[offsets[variable] : offsets[variable + 1]] = -inf
                for state in allowed:
                    logs[offsets[variable] + state] = 0

    def weigh(self, cases: Cases, variable: int, log_weights: np.ndarray) -> None:
        """Multiply a likelihood into the cases."""
        offsets = self.domain.offsets
        if cases.log_weights is None:
            cases.log_weights = np.zeros((len(cases.states), offsets[-1]))
        cases.log_weights[:, offsets[variable] : offsets[variable + 1]] += log_weights

    def _weigh_plainly(self, likelihood: Mapping[Any, Any], cases: Cases) -> bool:
        """Weigh by short lists of valid weights, too few for numpy. False if any is otherwise."""
        sizes, offsets = self.domain.sizes, self.domain.offsets
        entries: Any = (logs := np.zeros(offsets[-1])).data
        try:
            for name, weights in likelihood.items():
                variable = self._exact[name][0]
                if (
                    type(weights) not in _LISTS
                    or not len(weights) == sizes[variable] <= _SHORT_LIST
                ):
                    return False
                if type(weights) is dict:
                    weights = map(weights.__getitem__, self.domain.states[variable])
                elif type(weights) is np.ndarray:
                    weights = weights.tolist()
                for at, weight in enumerate(map(float, weights), offsets[variable]):
                    if not 0 <= weight < inf:
                        return False
                    entries[at] += log(weight) if weight else -inf
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
            return False
        if flushing():
            return False
        cases.log_weights = logs[None] if cases.log_weights is None else cases.log_weights + logs
        return True

    def _log_likelihood(self, variable: int, weights: Any) -> np.ndarray:
        domain = self.domain
        size, owner = domain.sizes[variable], f"the likelihood of {domain.names[variable]!r}"
        labelled = weights.to_dict() if hasattr(weights, "to_dict") else weights
        if isinstance(labelled, Mapping):
            by_state = {domain.state(variable, label): w for label, w in labelled.items()}
            if len(by_state) < len(labelled):
                raise EvidenceError(f"{owner} gives one state two weights: {weights!r}")
            weights = [by_state[state] for state in sorted(by_state)]
        try:
            values = np.asarray(as_list(weights) if hasattr(weights, "mask") else weights, float)
        except (TypeError, ValueError, OverflowError):
            raise EvidenceError(f"{owner} must be a list of numbers, not {weights!r}") from None
        if values.shape != (size,):
            raise EvidenceError(f"{owner} needs {size} weights, one a state, not {weights!r}")
        if not (values.min() >= 0 and values.max() < np.inf):
            raise EvidenceError(f"{owner} must be finite and >= 0, not {weights!r}")
        return log_of(values)

    def as_likelihoods(self, cases: Cases) -> np.ndarray:
        """All the findings of each row as log weights, laid out as `Cases.log_weights`."""
        owners, states = self._every_state
        observed = cases.states[:, owners]
        logs = np.where((observed < 0) | (observed == states), 0.0, -np.inf)
        return logs if cases.log_weights is None else logs + cases.log_weights

    @cached_property
    def _every_state(self) -> tuple[np.ndarray, np.ndarray]:
        """For all states end to end, the number of the variable and that of the state."""
        owners = np.repeat(np.arange(len(self.domain.sizes)), self.domain.sizes)
        return owners, np.arange(len(owners)) - np.take(self.domain.offsets, owners)

    def findings(self, case: Cases) -> dict[int, np.ndarray]:
        """The log likelihood of each variable about which one case says something."""
        logs, offsets = self.as_likelihoods(case)[0], self.domain.offsets
        told = np.union1d(self._every_state[0][logs != 0], np.flatnonzero(case.states[0] >= 0))
        return {v: logs[offsets[v] : offsets[v + 1]] for v in told.tolist()}

    def case(self, findings: Mapping[int, np.ndarray]) -> Cases:
        """The reverse of `findings`."""
        case = self.encode(None)
        for variable, logs in findings.items():
            if np.count_nonzero(logs > -np.inf) == 1 and logs.max() == 0:
                case.states[0, variable] = logs.argmax()
            else:
                self.weigh(case, variable, logs)
        return case

    @np.errstate(under="ignore")
    def decode(self, variable: int, logs: np.ndarray) -> Any:
        """A log likelihood as users write it: a state, a set of states, or weights by state."""
        states = self.domain.states[variable]
        if logs[logs > -np.inf].any():
            return dict(zip(states, np.exp(logs).tolist(), strict=True))
        allowed = {states[state] for state in np.flatnonzero(logs == 0).tolist()}
        return allowed.pop() if len(allowed) == 1 else allowed


def _items(mapping: Any, argument: str, form: str) -> Any:
    if not hasattr(mapping, "items"):
        raise EvidenceError(f"{argument} must be a mapping {form}, not {type(mapping).__name__}")
    return mapping.items()
