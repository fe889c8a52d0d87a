"""What an HMM has observed, in whichever form its emission takes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf, isfinite
from typing import Any

import numpy as np

from jtree.contract import Feed
from jtree.domain.labels import Label
from jtree.errors import EvidenceError, ModelError
from jtree.floats import log_of, standard_arithmetic
from jtree.sequences.emissions.base import Emission
from jtree.sequences.findings import Packing, log_feed
from jtree.sequences.hmm.measurements import (
    Likelihoods,
    Measurements,
    read_log_likelihoods,
    read_measurements,
)
from jtree.sequences.hmm.parameters import HMMTables
from jtree.sequences.hmm.symbols import Alphabet, Symbols

Observed = Symbols | Measurements | Likelihoods

_NUMBERS = frozenset([float, int, np.float64, np.int64, np.ndarray])


class Observer:
    """Reads the observations of one HMM, and gives the likelihood of its states at each step."""

    def __init__(
        self, tables: HMMTables, symbols: Sequence[Label] | None, unknown: Label | None
    ) -> None:
        self._states, self._emission, self._alphabet = tables.states, tables.emission, None
        self._rows: dict[Any, np.ndarray] = {}
        """The log likelihoods of each symbol that a filter has met."""
        if isinstance(tables.emission, np.ndarray):
            self._alphabet = Alphabet(tables.emission.shape[1], symbols, "symbol", unknown)
        elif unknown is not None:
            raise ModelError("unknown is for an HMM that emits symbols")

    @cached_property
    def _logs(self) -> np.ndarray:
        return log_of(self._emission)

    @cached_property
    @standard_arithmetic()
    def _plain(self) -> Feed:
        """Its tables serve any sequence of symbols that holds no set."""
        return self.read([], None, None).feed(self._logs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": {}}

    def read(self, observations: Any, lengths: Any, log_likelihoods: Any) -> Observed:
        if (observations is None) == (log_likelihoods is None):
            raise EvidenceError("give either observations or log_likelihoods")
        if observations is None:
            return read_log_likelihoods(log_likelihoods, lengths, self._states)
        if self._alphabet:
            return self._alphabet.read(observations, lengths)
        if not isinstance(self._emission, Emission):
            raise EvidenceError("this HMM has no emission; give log_likelihoods=array")
        return read_measurements(observations, lengths, self._emission.shape, self._states)

    def feed(self, observed: Observed) -> Feed:
        if not isinstance(observed, Symbols):
            return observed.feed(self._emission)
        if observed.reader.sets:
            return observed.feed(self._logs)
        return self._plain._replace(lines=observed.numbers)

    def read_step(self, observation: Any, log_likelihoods: Any = None) -> np.ndarray:
        """The log likelihoods of the states at one step."""
        if log_likelihoods is None:
            try:
                if (row := self._rows.get(observation)) is not None:
                    return row
                if self._alphabet:
                    line = self._alphabet.index.exact[observation]
                    return self._rows.setdefault(observation, self._plain.log_weights[line])
            except (KeyError, TypeError):
                pass
            if observation is None:
                return np.zeros(self._states)
        with standard_arithmetic():
            logs = self._score(observation) if log_likelihoods is None else None
            return self._read_step(observation, log_likelihoods) if logs is None else logs

    def _score(self, observation: Any) -> np.ndarray | None:
        """The log likelihoods of a measurement, unless anything about it needs a closer look."""
        emission = self._emission
        if isinstance(emission, Emission) and type(observation) in _NUMBERS:
            values = np.array([observation])
            is_plain = values.dtype.kind in "iuf" and values.shape[1:] == emission.shape
            if is_plain and isfinite(values.sum()):
                logs = np.array(emission.log_likelihoods(values.astype(float)), float)
                if logs.shape == (1, self._states) and logs.item(logs.argmax()) < inf:
                    return logs[0]
        return None

    def _read_step(self, observation: Any, log_likelihoods: Any) -> np.ndarray:
        steps = (None if given is None else [given] for given in (observation, log_likelihoods))
        observed = self.read(next(steps), None, next(steps))
        if observed.packing.many:
            raise EvidenceError(f"a filter takes one step at a time, not {observation!r:.100}")
        feed = self.feed(observed)
        return feed.log_weights[feed.lines[0]].copy()


def ending(packing: Packing, log_end: np.ndarray) -> Feed:
    """The feed that weighs the last step of each sequence by the chance of ending there."""
    lines = np.zeros(packing.steps, np.int64)
    lines[packing.starts[1:][packing.lengths > 0] - 1] = 1
    return log_feed(np.vstack([np.zeros(len(log_end)), log_end]), lines)
