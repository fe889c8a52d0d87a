"""The forms in which tables hold weights, and scalar arithmetic on them for kernels.

An algebra is an integer of three bits. MAX: reducing keeps the largest weight. LOG: tables hold
logarithms. WIDE: tables hold a mantissa and, in a second plane, a float64 exponent. That has the
range of logarithms, and its sums need no exponential. Weights enter and leave a wide table as
logarithms, so WIDE always comes with LOG.

An exponent is a power of four, in halves. One of two would overflow for the least log weights.
"""

from __future__ import annotations

import math

import numpy as np

from jtree_plugins.native.compiling import inlined

PLAIN, LOG, MAX, WIDE = 0, 1, 2, 4
LOG_MAX, WIDE_SUM = LOG | MAX, LOG | WIDE

LN2, LN4 = math.log(2), math.log(4)
ATANH_SERIES = tuple(2 / power for power in range(31, 0, -2))
"""2 atanh(x) / x in powers of x squared, the highest first. It is exact to rounding up to 1/3."""

_SHORT_ATANH_SERIES = ATANH_SERIES[-11:]
"""Enough up to 0.18."""

_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))


@inlined
def zero(algebra: int) -> float:
    return -np.inf if algebra & LOG else 0.0


@inlined
def one(algebra: int) -> float:
    return 0.0 if algebra & LOG else 1.0


@inlined
def times(algebra: int, a: float, b: float) -> float:
    """A product; in a wide algebra, of mantissas."""
    return a + b if algebra & (LOG | WIDE) == LOG else a * b


@inlined
def larger(a: float, b: float) -> float:
    """One instruction, unlike `max`. If the first is NaN it gives the second."""
    return a if a > b else b


@inlined
def log(weight: float) -> float:
    """As `math.log`, but without a call, so that a loop over a table is vectorised."""
    tiny = weight < 2.0**-1000
    bits = np.float64(weight * (2.0**64 if tiny else 1.0)).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    tanh, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _SHORT_ATANH_SERIES:
        series = series * (tanh * tanh) + coefficient
    return (exponent - 64 * tiny) * LN2 + series * tanh if weight > 0 else -np.inf
