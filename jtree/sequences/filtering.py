"""Online inference: one observation at a time, in constant time and memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from jtree.domain.arguments import check_count
from jtree.errors import EvidenceError, TooLargeError
from jtree.models import Factor
from jtree.program.looping import Template
from jtree.runtime import costs
from jtree.runtime.looped import Looped, impossible_step
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE, too_imprecise
from jtree.runtime.runners.stepping import TimeSliceRunner


@dataclass
class Stepper:
    """Runs one time slice at a time, on log weights, so that nothing underflows.

    `findings` are the tables of a step's feeds, end to end, as `read` makes them from what the user
    gives. A posterior is the belief of the one watch, or a dict of beliefs if those have `names`.
    """

    templates: tuple[Template, ...]
    factors: Sequence[Factor]
    options: Options
    read: Callable[..., np.ndarray]
    names: Sequence[Any] | None = None

    @cached_property
    def nothing(self) -> np.ndarray:
        """The findings of a step at which nothing is observed."""
        return np.zeros(sum(self.templates[0].size(scope) for _, scope in self.templates[0].feeds))

    def forward(
        self, step: int, incoming: np.ndarray, findings: np.ndarray, closing: Any = None
    ) -> tuple[float, np.ndarray, Any]:
        """The step's log weight, its outgoing message and its posterior. `closing` is the
        complement of that message, from the steps after it."""
        total, (outgoing, _, *beliefs) = self._run(step, incoming, findings, closing)
        with np.errstate(under="ignore"):
            each = list(map(np.exp, beliefs))
        return total, outgoing, dict(zip(self.names, each, strict=True)) if self.names else each[0]

    def backward(self, step: int, incoming: np.ndarray, findings: np.ndarray, closing: Any) -> Any:
        """The complement of the step's incoming message."""
        return self._run(step, incoming, findings, closing)[1][1][None]

    def _run(self, step: int, incoming: np.ndarray, findings: np.ndarray, closing: Any) -> Any:
        runner = self._runners[min(step, len(self.templates) - 1)]
        totals, outputs = runner.outputs([findings[None], incoming[None]], closing)
        return totals.item(), list(map(outputs[0].__getitem__, runner.spans))

    @cached_property
    def _runners(self) -> list[TimeSliceRunner]:
        return Looped(self.templates, self.factors, self.options).time_slice_runners()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runners"}


class Filter:
    """Follows one sequence as it arrives. `HMM.filter` and `DynamicBayesNet.filter` make one.

    A posterior is an array over an HMM's states, or a dict with an array for each variable of a
    net. A filter can be pickled or copied at any point. It serves one thread at a time.

    >>> from jtree import HMM
    >>> live = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]]).filter(lag=1)
    >>> [live.update(symbol).round(3).tolist() for symbol in (0, 0)]
    [[0.818, 0.182], [0.883, 0.117]]
    >>> live.smoothed().round(3).tolist(), live.predict(1).round(3).tolist()
    ([0.883, 0.117], [0.653, 0.347])
    """

    def __init__(self, stepper: Stepper, lag: int) -> None:
        check_count(lag, "lag")
        self.steps = 0
        """How many observations it has taken."""
        self.log_likelihood = 0.0
        """The log probability of all of them."""
        self._stepper, self._message = stepper, np.zeros(1)
        self._window: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=min(lag + 1, 2**62))
        """The incoming message and the findings of each recent step."""

    def update(self, observation: Any = None, **soft: Any) -> Any:
        """Take the next step, and return its posterior. After an error, the filter is as it was.

        Args:
            observation: A symbol, a set of them or a measurement for an HMM, and a mapping
                {name: state} for a net. None is a missing one.
            soft: `log_likelihoods=` a number for each state of an HMM, in place of the
                observation; or `likelihood={name: weights}` for a net.

        >>> from jtree import HMM
        >>> live = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]]).filter(lag=1)
        >>> live.update(0).round(3).tolist()
        [0.818, 0.182]
        """
        findings = self._stepper.read(observation, **soft)
        total, message, posterior = self._stepper.forward(self.steps, self._message, findings)
        if total < -HUGE:
            if total == -inf:
                raise impossible_step(f"position {self.steps}")
            if findings.max() - total > HUGE:
                raise too_imprecise(total)
        self._window.append((self._message, findings))
        self._message = message
        self.steps += 1
        self.log_likelihood += float(total)
        return posterior

    def smoothed(self) -> Any:
        """The posterior of the step `lag` before the newest, or of the first if there is none.

        >>> from jtree import HMM
        >>> live = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]]).filter(lag=1)
        >>> _ = live.update(0), live.update(1)
        >>> live.smoothed().round(3).tolist()
        [0.703, 0.297]
        """
        return self._smoothed(len(self._window))

    def _smoothed(self, recent: int) -> Any:
        if not self._window:
            raise EvidenceError("the filter has taken no step yet; call update first")
        closing = None
        for back in range(1, recent):
            closing = self._stepper.backward(self.steps - back, *self._window[-back], closing)
        return self._stepper.forward(self.steps - recent, *self._window[-recent], closing)[2]

    def predict(self, steps: int = 1) -> Any:
        """The posterior of the step that lies `steps` after the newest.

        >>> from jtree import HMM
        >>> live = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]]).filter(lag=1)
        >>> _ = live.update(0)
        >>> live.predict(2).round(3).tolist()
        [0.551, 0.449]
        """
        check_count(steps, "steps")
        stepper, message = self._stepper, self._message
        if steps > stepper.options.time_limit / costs.SECONDS_PER_FILTER_STEP:
            raise TooLargeError(f"predicting {steps:,} steps would pass max_seconds")
        if not steps:
            return self._smoothed(1)
        for step in range(self.steps, self.steps + steps):
            total, message, posterior = stepper.forward(step, message, stepper.nothing)
            if total == -inf:
                raise impossible_step(f"position {step}")
        return posterior

    def __copy__(self) -> Filter:
        twin = Filter(self._stepper, 0)
        vars(twin).update(vars(self), _window=self._window.copy())
        return twin

    def __repr__(self) -> str:
        return f"<Filter: {self.steps:,} steps, log likelihood {self.log_likelihood:.8g}>"
