"""Whole-table routines that both engines use: in, rescaled, chosen from, and out.

A table's true log weights are those it holds plus its *scale*.
"""

from __future__ import annotations

import math

import numpy as np

from jtree.floats import TIE_SHARE
from jtree.plugin import Op
from jtree_plugins.native.algebra import LN4, LOG, PLAIN, larger, log, one, zero
from jtree_plugins.native.compiling import entry, inlined, routine

DRAW, BEST = int(Op.DRAW), int(Op.BEST)

_TINY, _HUGE, _FAR = 2.0**-40, 2.0**40, 30.0
"""A table is left as it is while its largest weight, or log weight, is within these."""

_PROBES = 61
_LEAST = float(np.finfo(float).min)


@inlined
def _peak(table: np.ndarray, algebra: int, step: int) -> float:
    """The largest of every `step`th entry. Comparing floats as integers vectorises."""
    peak = _in_order(np.float64(zero(algebra)).view(np.int64))
    for index in range(-(-len(table) // step)):
        peak = max(peak, _in_order(np.float64(table[np.uint64(index * step)]).view(np.int64)))
    return np.int64(_in_order(peak)).view(np.float64)


@inlined
def _in_order(bits: int) -> int:
    """Between the bits of a float and an integer that rises with it, in either direction."""
    return bits ^ (bits >> 63 & 2**63 - 1)


@inlined
def _is_moderate(peak: float, algebra: int) -> bool:
    return abs(peak) < _FAR if algebra & LOG else _TINY < peak < _HUGE


@routine
def rescale(table: np.ndarray, algebra: int) -> float:
    """Bring the largest weight near one if it has drifted, and return the scale taken out.

    Any scale is correct, since the range flags catch a loss. So a table is left as it is if a few
    of its entries show a moderate weight.
    """
    if _is_moderate(_peak(table, algebra, len(table) // _PROBES | 1), algebra):
        return 0.0
    peak = _peak(table, algebra, 1)
    return 0.0 if _is_moderate(peak, algebra) else _divide(table, algebra, peak)


@routine
def rescale_fully(table: np.ndarray, algebra: int) -> float:
    """As `rescale`, however little the table has drifted."""
    return _divide(table, algebra, _peak(table, algebra, 1))


@inlined
def _divide(table: np.ndarray, algebra: int, peak: float) -> float:
    if peak == zero(algebra):
        return 0.0
    if algebra & LOG:
        for index in range(len(table)):
            table[index] -= peak
        return peak
    inverse = 1 / peak
    for index in range(len(table)):
        table[index] *= inverse
    return math.log(peak)


@routine
def from_logs(table: np.ndarray, algebra: int) -> float:
    """Turn log weights into the algebra's values, in place, and return their scale."""
    peak = _peak(table, LOG, 1)
    scale = peak if peak > -np.inf else 0.0
    for index in range(len(table)):
        shifted = table[index] - scale
        table[index] = shifted if algebra & LOG else math.exp(shifted) if shifted else 1.0
    return scale


@routine
def take_logs(table: np.ndarray) -> None:
    for index in range(len(table)):
        table[index] = log(table[index])


@entry
def widen(mantissas: np.ndarray, exponents: np.ndarray) -> None:
    """Turn logarithms, which `mantissas` holds, into wide weights."""
    for index in range(len(mantissas)):
        value = mantissas[index]
        exponent = value / LN4
        exponents[index] = exponent = np.floor(2 * exponent) / 2 if exponent > -1e300 else exponent
        # Past 2**52 a logarithm has no fraction, and the difference is rounding error.
        rest = value - exponent * LN4
        mantissas[index] = math.exp(rest) if 0 < rest < 1 else 1.0


@inlined
def _log_of_power(exponent: float) -> float:
    """Rounding must not take the least finite logarithm to -inf."""
    return larger(exponent * LN4, _LEAST) if exponent > -np.inf else exponent


@routine
def narrow(mantissas: np.ndarray, exponents: np.ndarray) -> float:
    """Turn wide weights into logarithms, in `mantissas`, and return the scale taken out."""
    peak = _peak(exponents, LOG, 1)
    top = peak if peak > -np.inf else 0.0
    for index in range(len(mantissas)):
        mantissas[index] = log(mantissas[index]) + _log_of_power(exponents[index] - top)
    return _log_of_power(top)


@inlined
def to_log_at(memory: np.ndarray, index: int, plane: int, algebra: int) -> float:
    """The logarithm of an entry. `plane` is the distance to its exponent, or 0 if it has none."""
    if plane:
        return math.log(memory[index]) + _log_of_power(memory[index + plane])
    return to_log(memory[index], algebra)


@inlined
def to_log(value: float, algebra: int) -> float:
    return value if algebra & LOG else math.log(value)


@inlined
def finish(table: np.ndarray, algebra: int, normalise: bool, scale: float) -> float:
    """Turn the algebra's values into probabilities or true log weights, in place.

    For probabilities, it returns the value by which they were divided.
    """
    if not normalise:
        if not algebra & LOG:
            take_logs(table)
        for index in range(len(table)):
            table[index] += scale
        return one(algebra)
    shift, total = from_logs(table, PLAIN) if algebra & LOG else 0.0, 0.0
    for index in range(len(table)):
        total += table[index]
    for index in range(len(table)):
        table[index] /= total
    return shift + math.log(total) if algebra & LOG else total


@inlined
def pick(
    options: np.ndarray, algebra: int, op: int, number: float, margin: float
) -> tuple[int, float]:
    """The option that a DRAW or BEST step takes, and its gap.

    Every engine lists options in one order, with the lowest variable slowest, so all take the same.
    The options are overwritten: by DRAW with running sums, from which `locate` can draw again.
    """
    if op == BEST:
        return _ranked(options, algebra, int(number), margin)
    if algebra & LOG:
        from_logs(options, PLAIN)
    total = 0.0
    for index in range(len(options)):
        total += options[index]
        options[index] = total
    return locate(options, number), np.inf


@inlined
def locate(sums: np.ndarray, uniform: float) -> int:
    """The first running sum above a share of the total, or the first that reaches the total."""
    total = sums[len(sums) - 1]
    threshold, taken, span = uniform * total, 0, len(sums)
    while span > 1:
        half = span // 2
        probe = sums[np.uint64(taken + half - 1)]
        taken, span = taken + half * ((probe <= threshold) & (probe < total)), span - half
    return taken


@inlined
def _ranked(options: np.ndarray, algebra: int, rank: int, margin: float) -> tuple[int, float]:
    """Strike out the heaviest option `rank` times. Among tied ones the first comes first."""
    nothing = zero(algebra)
    taken, best, second, tied = 0, nothing, nothing, nothing
    for _ in range(rank + 1):
        taken, best, second = 0, nothing, nothing
        for index in range(len(options)):
            weight = options[index]
            second = larger(best if weight > best else weight, second)
            taken = index if weight > best else taken
            best = larger(weight, best)
        tied = best - margin - TIE_SHARE * abs(best) if algebra & LOG else best * (1 - margin)
        if second >= tied:
            taken = 0
            while options[taken] < tied:
                taken += 1
        options[taken] = nothing
    if second == nothing:
        return taken, np.inf
    return taken, to_log(best, algebra) - to_log(second, algebra) if second < tied else 0.0
