"""Arithmetic on weights, for floats and vectors alike.

An algebra is an integer of two bits: LOG if tables hold logarithms, MAX if reducing keeps the
largest. Hot loops are called with a constant, so that the tests on it compile away.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jtree_plugins.native.compiling import inlined
from jtree_plugins.native.simd import (
    first_lane,
    larger,
    smaller,
    swap_halves,
    swap_neighbours,
    swap_pairs,
)

PLAIN, LOG, MAX = 0, 1, 2
LOG_MAX = LOG | MAX

_EXPM1_SERIES = tuple(1 / math.factorial(power) for power in range(9, 0, -1))
_ATANH_SERIES = tuple(2 / power for power in range(31, 0, -2))
_NEAR_ATANH_SERIES = _ATANH_SERIES[-11:]
"""The whole series is exact to rounding for arguments up to 1/3, and this part up to 0.18."""

_HALVINGS = 6
_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))


@inlined
def zero(algebra: int) -> float:
    return -np.inf if algebra & LOG else 0.0


@inlined
def one(algebra: int) -> float:
    return 0.0 if algebra & LOG else 1.0


@inlined
def times(algebra: int, a: Any, b: Any) -> Any:
    return a + b if algebra & LOG else a * b


@inlined
def plus(algebra: int, a: Any, b: Any) -> Any:
    if algebra & MAX:
        return larger(a, b)
    return _log_add(a, b) if algebra & LOG else a + b


@inlined
def plus_lanes(algebra: int, lanes: Any) -> float:
    """Reduce the eight lanes of a vector."""
    lanes = plus(algebra, lanes, swap_halves(lanes))
    lanes = plus(algebra, lanes, swap_pairs(lanes))
    return first_lane(plus(algebra, lanes, swap_neighbours(lanes)))


@inlined
def _log_add(a: Any, b: Any) -> Any:
    """log(e^a + e^b), to 2e-16 absolute. It uses series because libm has no vector forms."""
    high = larger(a, b)
    small = larger(smaller(a, b) - high, -50.0) * 0.5**_HALVINGS
    expm1 = _polynomial(small, _EXPM1_SERIES) * small
    for _ in range(_HALVINGS):
        expm1 = expm1 * (expm1 + 2.0)
    tanh = (expm1 + 1.0) / (expm1 + 3.0)
    return high + _polynomial(tanh * tanh, _ATANH_SERIES) * tanh


@inlined
def log(weight: float) -> float:
    """As `math.log`, but without a call, so that a loop over a table is vectorised."""
    tiny = weight < 2.0**-1000
    bits = np.float64(weight * (2.0**64 if tiny else 1.0)).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    tanh = (mantissa - 1) / (mantissa + 1)
    whole = (exponent - 64 * tiny) * math.log(2)
    return whole + _polynomial(tanh * tanh, _NEAR_ATANH_SERIES) * tanh if weight > 0 else -np.inf


@inlined
def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    value = x * coefficients[0] + coefficients[1]
    for index in range(2, len(coefficients)):
        value = value * x + coefficients[index]
    return value
