"""Writing the arithmetic of an algebra. Every engine's inner loops are made of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from jtree_plugins.native.algebra import ATANH_SERIES, LN4, LOG, MAX, WIDE
from jtree_plugins.native.llvm import FLOAT, INTEGER, Value, ir
from jtree_plugins.native.writing import Wide, Writer, constant, width_of

_EXP_SERIES = [1 / math.factorial(power) for power in range(12, -1, -1)]
_LN4_HIGH, _LN4_LOW = 2 * 0.6931471803691238, 2 * 1.9082149292705877e-10

_FRACTION_BITS, _BIAS = 52, 1023
"""Of a float64."""

_ROUNDER = 0.75 * 2**_FRACTION_BITS
"""Adding this rounds a number to halves, whose count is left in the low bits of the sum."""


class Arithmetic(Writer):
    """A function body in one algebra. A weight is a vector, or a `Wide` pair of them."""

    def __init__(self, function: ir.Function, algebra: int) -> None:
        super().__init__(function)
        self.is_plain, self.is_wide = not algebra & LOG, bool(algebra & WIDE)
        self.in_logs, self.maximises = not (self.is_plain or self.is_wide), bool(algebra & MAX)

    def weights_at(self, pointer: Value, plane: int | Value) -> Value:
        """The pointer to a table, whose exponents, if it has any, lie `plane` entries on."""
        return Wide(pointer, self.further(pointer, plane)) if self.is_wide else pointer

    def zero(self, width: int) -> Value:
        return self._of_log(-math.inf, width)

    def one(self, width: int) -> Value:
        return self._of_log(0.0, width)

    def _of_log(self, log: float, width: int) -> Value:
        if self.is_wide:
            return Wide(constant(1.0, width), constant(log, width))
        return constant(log if self.in_logs else math.exp(log), width)

    def times(self, a: Value, b: Value) -> Value:
        if self.is_wide:
            return Wide(self.multiply(a.mantissa, b.mantissa), self.add(a.exponent, b.exponent))
        return self.add(a, b) if self.in_logs else self.multiply(a, b)

    def plus(self, *weights: Value) -> Value:
        combine = self.larger if self.maximises else self._log_add if self.in_logs else self.add
        if not self.is_wide:
            return reduce(combine, weights)
        top = reduce(self.larger, [weight.exponent for weight in weights])
        return Wide(reduce(combine, [self.aligned(weight, top) for weight in weights]), top)

    def aligned(self, weight: Wide, exponent: Value) -> Value:
        """The mantissa that a weight has under an exponent at least as large as its own."""
        return self.plain(Wide(weight.mantissa, self.subtract(weight.exponent, exponent)))

    def inverse(self, weight: Value) -> Value:
        """What a weight of one lane must be multiplied by to make it one."""
        if self.is_wide:
            mantissa, exponent = weight
            return Wide(self.code.fdiv(constant(1.0), mantissa), self.code.fneg(exponent))
        return self.code.fdiv(constant(1.0), weight)

    def normalised(self, weight: Value) -> Value:
        """The same weight, with any mantissa from 1 up to 2.

        Sums align terms by their exponents alone, so no mantissa may stray far from one.
        """
        if not self.is_wide:
            return weight
        code, width, bits = self.code, width_of(weight), self._bits(weight.mantissa)
        biased = code.lshr(bits, constant(_FRACTION_BITS, width, INTEGER))
        exponent = self._float(code.or_(biased, self._bits(constant(_ROUNDER, width))))
        fraction = code.and_(bits, constant(2**_FRACTION_BITS - 1, width, INTEGER))
        return Wide(
            self._float(code.or_(fraction, self._bits(constant(1.0, width)))),
            self.add(weight.exponent, self.subtract(exponent, constant(_ROUNDER + _BIAS / 2))),
        )

    def plain(self, weight: Value) -> Value:
        """A wide weight as a float64, or zero if it is below the normal range."""
        if not self.is_wide:
            return weight
        return self.multiply(weight.mantissa, self._power(weight.exponent))

    def from_logs(self, logs: Value) -> Value:
        """The weights for logarithms below 709. A plain one that underflows raises the flag."""
        width = width_of(logs)
        possible = self.code.fcmp_ordered(">", logs, constant(-math.inf, width))
        mantissa, exponent = self._exp(self.finite(logs))
        if self.is_wide:
            return Wide(mantissa, self.code.select(possible, exponent, logs))
        # 4**exponent may be out of range, and two factors of it are not.
        first = self.larger(exponent, constant(-500.0, width))
        second = self.larger(self.subtract(exponent, first), constant(-500.0, width))
        for part in first, second:
            mantissa = self.code.fmul(mantissa, self._power(part))
        return self.code.select(possible, mantissa, constant(0.0, width))

    def finite(self, logs: Value) -> Value:
        """Zero in place of -inf."""
        possible = self.code.fcmp_ordered(">", logs, constant(-math.inf, width_of(logs)))
        return self.code.select(possible, logs, constant(0.0, width_of(logs)))

    def add(self, a: Value, b: Value) -> Value:
        return self.code.fadd(a, b, flags=["contract"])

    def subtract(self, a: Value, b: Value) -> Value:
        """The second may have one lane, for all of the first."""
        return self.code.fsub(a, self.spread(b, width_of(a)))

    def multiply(self, a: Value, b: Value) -> Value:
        return self.code.fmul(a, b, flags=["contract"])

    def larger(self, a: Value, b: Value) -> Value:
        """Where the first is NaN, the second."""
        return self.code.select(self.code.fcmp_ordered(">", a, b), a, b)

    def _smaller(self, a: Value, b: Value) -> Value:
        return self.code.select(self.code.fcmp_ordered("<", a, b), a, b)

    def _bits(self, floats: Value) -> Value:
        return self.code.bitcast(floats, ir.VectorType(INTEGER, width_of(floats)))

    def _float(self, bits: Value) -> Value:
        return self.code.bitcast(bits, ir.VectorType(FLOAT, width_of(bits)))

    def _power(self, exponents: Value) -> Value:
        """Four to some exponents, up to 511. It is zero for NaN, and below the normal range."""
        width = width_of(exponents)
        clipped = self.larger(exponents, constant(-_BIAS / 2, width))
        biased = self._bits(self.add(clipped, constant(_ROUNDER + _BIAS / 2, width)))
        return self._float(self.code.shl(biased, constant(_FRACTION_BITS, width, INTEGER)))

    def _exp(self, logs: Value) -> Wide:
        """e to finite powers, with mantissas from 0.7 to 1.5."""
        width = width_of(logs)
        rounder = constant(_ROUNDER, width)
        exponent = self.add(self.multiply(logs, constant(1 / LN4, width)), rounder)
        exponent = self.subtract(exponent, rounder)
        for part in _LN4_HIGH, _LN4_LOW:
            logs = self.add(self.multiply(exponent, constant(-part, width)), logs)
        # Past 2**52 a logarithm has no fraction, and what is left of it here is rounding error.
        rest = self._smaller(self.larger(logs, constant(-0.35, width)), constant(0.35, width))
        # The even and the odd terms are two series that do not wait for each other.
        square = self.multiply(rest, rest)
        even, odd = (self._polynomial(square, _EXP_SERIES[first::2]) for first in (0, 1))
        return Wide(self.add(self.multiply(odd, rest), even), exponent)

    def _log_add(self, a: Value, b: Value) -> Value:
        """log(e^a + e^b), to 3e-16 absolute. It uses series because libm has no vector forms."""
        width, high = width_of(a), self.larger(a, b)
        below = self.larger(self.subtract(self._smaller(a, b), high), constant(-50.0, width))
        mantissa, exponent = self._exp(below)
        share = self.multiply(mantissa, self._power(exponent))
        tanh = self.code.fdiv(share, self.add(share, constant(2.0, width)))
        series = self._polynomial(self.multiply(tanh, tanh), ATANH_SERIES)
        return self.add(self.multiply(series, tanh), high)

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        value, *rest = (constant(coefficient, width_of(x)) for coefficient in coefficients)
        for coefficient in rest:
            value = self.add(self.multiply(value, x), coefficient)
        return value
