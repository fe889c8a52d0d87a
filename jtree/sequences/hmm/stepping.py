"""A filter's step for an HMM with one dense transition matrix, in a single compiled call.

The step is so little work that a general runner would spend all its time on being called.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from jtree.jit import kernel
from jtree.sequences.filtering import Stepper

_SAFE_SUM = 1e-280
"""A sum of plain weights above this has lost nothing that matters to underflow."""


@dataclass
class MatrixStepper(Stepper):
    def __post_init__(self) -> None:
        self._size = size = len(self.nothing)
        self._first, self._later = (
            np.stack([factor.weights(), factor.log_values()]).reshape(2, -1, size)
            for factor in self.factors
        )
        self._reversed = np.ascontiguousarray(self._later.mT)

    def forward(
        self, step: int, incoming: np.ndarray, findings: np.ndarray, closing: Any = None
    ) -> tuple[float, np.ndarray, Any]:
        outgoing, posterior = np.empty(self._size), np.empty(self._size)
        findings = findings if closing is None else findings + closing
        matrix = self._later if step else self._first
        return _advance(incoming, matrix, findings, outgoing, posterior), outgoing, posterior

    def backward(self, step: int, incoming: np.ndarray, findings: np.ndarray, closing: Any) -> Any:
        complement, unused = np.empty((2, self._size))
        message = findings if closing is None else findings + closing
        _advance(message, self._reversed, self.nothing, complement, unused)
        return complement


@kernel(steps=lambda _, matrix, *rest: matrix.size)
def _advance(
    message: np.ndarray,
    matrix: np.ndarray,
    findings: np.ndarray,
    logs: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Fill in (message @ matrix) * findings, normalised, as `logs` and as `weights`, and return the
    log of its total. `matrix` is (2, rows, columns): the weights, and then their logarithms."""
    top, peak = message.max(), findings.max()
    if peak == -np.inf:
        return peak
    weights[:] = 0.0
    for row in range(len(message)):
        weight = np.exp(message[row] - top)
        for column in range(len(weights)):
            weights[column] += weight * matrix[0, row, column]
    for column in range(len(weights)):
        if weights[column] > _SAFE_SUM:
            arriving = np.log(weights[column])
        else:
            arriving = -np.inf
            for row in range(len(message)):
                if matrix[1, row, column] > -np.inf:
                    arriving = np.logaddexp(arriving, message[row] - top + matrix[1, row, column])
        logs[column] = arriving + (findings[column] - peak)
    largest, total = logs.max(), 0.0
    if largest == -np.inf:
        return largest
    for column in range(len(weights)):
        weights[column] = np.exp(logs[column] - largest)
        total += weights[column]
    log_total = largest + np.log(total)
    for column in range(len(weights)):
        weights[column] /= total
        logs[column] -= log_total
    return log_total + top + peak
