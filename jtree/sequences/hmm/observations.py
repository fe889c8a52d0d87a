"""What an HMM has observed, in whichever form its emission takes."""

from __future__ import annotations

from collections.abc import Sequence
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
        self._states = tables.states
        self._emission: Any = tables.emission
        """An `Emission`, or a table of log probabilities."""
        self._numbers: dict[Any, int] = {}
        if isinstance(tables.emission, np.ndarray):
            self._alphabet = Alphabet(tables.emission.shape[1], symbols, "symbol", unknown)
            self._numbers, self._emission = self._alphabet.index.exact, log_of(tables.emission)
            self._plain = self._alphabet.read([]).feed(self._emission)
            """Its tables serve any sequence that holds no set."""
        elif unknown is not None:
            raise ModelError("unknown is for an HMM that emits symbols")

    def read(self, observations: Any, lengths: Any, log_likelihoods: Any) -> Observed:
        if (observations is None) == (log_likelihoods is None):
            raise EvidenceError("give either observations or log_likelihoods")
        if observations is None:
            return read_log_likelihoods(log_likelihoods, lengths, self._states)
        if self._emission is None:
            raise EvidenceError("this HMM has no emission; give log_likelihoods=array")
        if isinstance(self._emission, Emission):
            return read_measurements(observations, lengths, self._emission.shape, self._states)
        return self._alphabet.read(observations, lengths)

    def feed(self, observed: Observed) -> Feed:
        if isinstance(observed, Symbols) and not observed.reader.sets:
            return self._plain._replace(lines=observed.numbers)
        return observed.feed(self._emission)

    def read_step(self, observation: Any, log_likelihoods: Any = None) -> np.ndarray:
        """The log likelihoods of the states at one step."""
        if log_likelihoods is None:
            try:
                line = self._numbers[observation]
                return self._plain.log_weights[line]
            except (KeyError, TypeError):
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
