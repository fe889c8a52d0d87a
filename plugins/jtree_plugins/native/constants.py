"""A program's factors as the values of one algebra."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import is_not
from typing import NamedTuple

import numpy as np

from jtree import Factor
from jtree.factors import FactorList
from jtree.floats import tie_margin
from jtree.plugin import stored_logs
from jtree_plugins.native.algebra import LOG, PLAIN
from jtree_plugins.native.code import Code
from jtree_plugins.native.compiling import direct, entry
from jtree_plugins.native.processor import range_flags, take_flags
from jtree_plugins.native.weights import from_logs, rescale, take_logs

_NOTHING = np.empty(0)


class Constants(NamedTuple):
    """The factors end to end. For a wide algebra the values are still logarithms."""

    factors: Sequence[Factor]
    values: np.ndarray
    scales: np.ndarray
    algebra: int
    flags: int
    """The processor's flags that show a loss in this algebra."""
    tie_margin: float

    def are_positive(self, positions: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.values[positions] > (-np.inf if self.algebra & LOG else 0)


def convert(
    code: Code, factors: Sequence[Factor], algebra: int, like: Constants | None = None
) -> Constants | None:
    """None if a factor is beyond the algebra's range. Those that `like` holds are copied."""
    if like is None:
        changed, which = FactorList.of(factors), np.arange(len(factors))
        values, scales = np.empty(code.starts[code.first_input]), np.empty(len(factors))
        given, are_logs = (
            np.asarray(changed.entries(), np.float64),
            np.array(changed.logs, np.bool_),
        )
    else:
        numbers = list(compress(count(), map(is_not, factors, like.factors)))
        values, scales, which = like.values.copy(), like.scales.copy(), np.array(numbers, np.int64)
        given = np.concatenate([_NOTHING, *[factors[n].values for n in numbers]], axis=None)
        are_logs = np.array([factors[n].log for n in numbers], np.bool_)
    flags = range_flags() if algebra == PLAIN else 0
    arguments = given, which, are_logs, code.starts, algebra, flags, values, scales
    if direct(_convert, *arguments)(*arguments):
        return None
    margin = 0.0
    if code.chooses and like is None:
        margin = tie_margin(_log_tables(given, are_logs, code.starts))
    elif code.chooses:
        margin = tie_margin(stored_logs(factor)[1] for factor in factors)
    return Constants(factors, values, scales, algebra, flags, margin)


def _log_tables(
    given: np.ndarray, are_logs: np.ndarray, starts: np.ndarray
) -> Iterator[np.ndarray]:
    """The log weights of factors that are `given` end to end. It makes no `Factor` of them."""
    if are_logs.all():
        yield given
        return
    for factor, is_log in enumerate(are_logs):
        table = given[starts[factor] : starts[factor + 1]]
        yield table if is_log else np.log(table[table > 0])


@entry
def _convert(
    given: np.ndarray,
    numbers: np.ndarray,
    are_logs: np.ndarray,
    starts: np.ndarray,
    algebra: int,
    flags: int,
    values: np.ndarray,
    scales: np.ndarray,
) -> int:
    """Put some factors, which are `given` end to end, in their places. Returns the flags raised."""
    take_flags(flags)
    for index, factor in enumerate(numbers):
        table = values[starts[factor] : starts[factor + 1]]
        for position in range(len(table)):
            table[position] = given[position]
        given = given[len(table) :]
        if are_logs[index]:
            scales[factor] = from_logs(table, algebra)
            continue
        if algebra & LOG:
            take_logs(table)
        scales[factor] = rescale(table, algebra)
    return take_flags(flags)
