"""Limited-memory BFGS (Nocedal and Wright 2006, section 7.2), for CRFs and Markov nets.

With an L1 penalty it is OWL-QN (Andrew and Gao 2007): a weight that would change its sign stops at
exactly zero. SciPy has no such method, and its bounds take twice the weights and more steps.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from jtree.learn.recording import recording

_CORRECTIONS = 10
"""How many steps are remembered. Each takes two vectors of memory."""

_DECREASE, _CURVATURE = 1e-4, 0.9
"""The constants of the Wolfe conditions."""

_FIRST_STEP = 20.0
"""The most that the first trial moves any weight."""

_TRIALS = 40
"""The most evaluations in one line search."""

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From weights to a value and its gradient."""

Product = Callable[[np.ndarray], np.ndarray]
"""Multiplies a vector by a positive definite matrix."""


class Point(NamedTuple):
    weights: np.ndarray
    value: float
    gradient: np.ndarray
    """Of the objective alone."""
    slope: np.ndarray
    """With the L1 penalty: the shortest subgradient, which is zero at the optimum."""


def minimise(
    objective: Objective,
    start: np.ndarray,
    precondition: Product,
    max_iter: int,
    is_converged: Callable[[Point, float], bool],
    l1: float = 0.0,
) -> tuple[np.ndarray, list[float], bool]:
    """The best weights found, the value after each iteration, and whether they converged.

    The value is that of the objective, plus `l1` times the sum of the absolute weights.
    `precondition` is a first estimate of the inverse Hessian. After each iteration, `is_converged`
    gets the point and how far the value fell.
    """
    values: list[float] = []
    # Idle BLAS threads would spin on the cores that inference needs.
    with (
        threadpool_limits(1, "blas"),
        np.errstate(all="ignore"),
        recording(values, max_iter) as add,
    ):
        point = _evaluate(objective, start, l1)
        hessian = _InverseHessian(precondition, point.slope)
        for _ in range(max_iter):
            earlier, point = point, _search(objective, point, -hessian.times(point.slope), l1)
            add(point.value)
            if is_converged(point, earlier.value - point.value):
                return point.weights, values, True
            if point is earlier:
                break
            step, change = point.weights - earlier.weights, point.gradient - earlier.gradient
            # The weights that rest at zero have no part in the curvature that matters.
            hessian.update(step, change * (step != 0) if l1 else change)
    return point.weights, values, False


class _InverseHessian:
    """A first estimate, corrected by the latest steps and the changes in gradient along them."""

    def __init__(self, first: Product, gradient: np.ndarray) -> None:
        self._first = first
        self._scale = _FIRST_STEP / np.abs(first(gradient)).max(initial=_FIRST_STEP)
        self._corrections = deque[tuple[np.ndarray, np.ndarray, float]](maxlen=_CORRECTIONS)

    def update(self, step: np.ndarray, change: np.ndarray) -> None:
        if (curvature := step @ change) > 0:  # Any other would make the estimate indefinite.
            self._corrections.append((step, change, curvature))
            self._scale = curvature / (change @ self._first(change))

    def times(self, gradient: np.ndarray) -> np.ndarray:
        """The two-loop recursion."""
        vector, shares = gradient.copy(), []
        for step, change, curvature in reversed(self._corrections):
            shares.append(step @ vector / curvature)
            vector -= shares[-1] * change
        vector = self._first(vector)
        vector *= self._scale
        for step, change, curvature in self._corrections:
            vector += (shares.pop() - change @ vector / curvature) * step
        return vector


def _evaluate(objective: Objective, weights: np.ndarray, l1: float) -> Point:
    value, gradient = objective(weights)
    if not l1:
        return Point(weights, value, gradient, gradient)
    pull = np.where(weights == 0, -gradient.clip(-l1, l1), np.copysign(l1, weights))
    return Point(weights, value + l1 * np.abs(weights).sum(), gradient, gradient + pull)


def _search(objective: Objective, origin: Point, direction: np.ndarray, l1: float) -> Point:
    """A point along a direction that meets the Wolfe conditions, or else the last better one."""
    if l1:
        orthant = np.where(origin.weights == 0, -origin.slope, origin.weights)
        direction = direction * ((origin.weights != 0) | (direction * orthant > 0))
    best, descent = origin, origin.slope @ direction
    length, too_short, too_long = 1.0, 0.0, inf
    for _ in range(_TRIALS):
        if not origin.value + length * descent < origin.value:  # Rounding would hide any gain.
            break
        weights = origin.weights + length * direction
        trial = _evaluate(objective, weights * (weights * orthant > 0) if l1 else weights, l1)
        step = trial.weights - origin.weights
        expected = min(origin.slope @ step, 0)
        if not trial.value < origin.value + _DECREASE * expected:
            too_long = length
        elif trial.slope @ step < _CURVATURE * expected:
            best, too_short = trial, length
        else:
            return trial
        length = 4 * length if too_long == inf else too_short + (too_long - too_short) / 3
    return best
