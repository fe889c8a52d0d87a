"""Finding the states that no assignment of positive weight has, by arc consistency.

A state is impossible if some factor is zero wherever it holds. Entries with that state can be
dropped, which may make more states impossible. Beliefs and totals do not change; derivatives and
single messages would.

A set of states is a bit mask. An entry's *pattern* holds its states, with the masks of its table's
variables side by side and the last one lowest. So one instruction tests an entry.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_plugins.native.code import Code, entries, scope
from jtree_plugins.native.compiling import entry, inlined, routine

MASK_BITS = 62
"""A table whose variables have more states in all is passed over."""

_MAX_ROUNDS = 6
"""Stopping early only leaves some states in."""


class Support(NamedTuple):
    """The non-zero entries of the constants."""

    firsts: np.ndarray
    """(constants + 1,): where the patterns of each start."""
    patterns: np.ndarray
    tables: np.ndarray
    """The constants that have a zero, and patterns."""
    unions: np.ndarray
    """For each of `tables`, all its patterns together."""


NO_SUPPORT = Support(*(np.zeros(0, np.int64) for _ in Support._fields))


def find_support(code: Code, stored: np.ndarray) -> Support:
    """`stored` holds the rising positions of the non-zero constants, with all laid end to end."""
    firsts = stored.searchsorted(code.starts[: code.first_input + 1])
    support = Support(
        firsts, np.zeros(len(stored), np.int64), *np.zeros((2, len(firsts)), np.int64)
    )
    count = _list_patterns(code, stored, support)
    return support._replace(tables=support.tables[:count], unions=support.unions[:count])


@entry
def _list_patterns(code: Code, stored: np.ndarray, support: Support) -> int:
    count = 0
    for table in range(code.first_input):
        bits, union, first, last = 0, 0, support.firsts[table], support.firsts[table + 1]
        for variable in scope(code, table):
            bits += code.sizes[variable]
        for index in range(first, last if bits <= MASK_BITS else first):
            rest, shift = np.uint32(stored[index] - code.starts[table]), 0
            for variable in scope(code, table)[::-1]:
                size = np.uint32(code.sizes[variable])
                support.patterns[index] |= 1 << shift + np.int64(np.uint32(rest % size))
                rest, shift = np.uint32(rest // size), shift + code.sizes[variable]
            union |= support.patterns[index]
        if union and last - first < entries(code, table):
            support.tables[count], support.unions[count] = table, union
            count += 1
    return count


@inlined
def all_states(code: Code, variable: int) -> int:
    return (1 << min(code.sizes[variable], MASK_BITS)) - 1


@inlined
def _allowed(code: Code, table: int, possible: np.ndarray) -> int:
    allowed = 0
    for variable in scope(code, table):
        allowed = allowed << min(code.sizes[variable], MASK_BITS) | possible[variable]
    return allowed


@routine
def rule_out(
    code: Code, support: Support, needed: np.ndarray, possible: np.ndarray, unions: np.ndarray
) -> None:
    """Take from each variable's `possible` states those that the `needed` tables rule out.

    It stops short of leaving none. `unions` is room for a copy of the support's.
    """
    count = len(support.tables)
    for index in range(count):
        unions[index] = support.unions[index]
    for turn in range(_MAX_ROUNDS):
        changed = False
        for place in range(count):
            index = count - 1 - place if turn & 1 else place
            table = support.tables[index]
            allowed = _allowed(code, table, possible) if needed[table] else unions[index]
            if allowed == unions[index]:
                continue
            union, patterns = 0, support.patterns[support.firsts[table] : support.firsts[table + 1]]
            for at in range(len(patterns)):
                union |= 0 if patterns[at] & ~allowed else patterns[at]
            if not union:
                return
            unions[index], changed = union, changed or union != allowed
            for variable in scope(code, table)[::-1]:
                possible[variable] = union & all_states(code, variable)
                union >>= code.sizes[variable]
        if not changed:
            return


def supported(code: Code, stored: np.ndarray) -> np.ndarray:
    """Those of the `stored` constants that may matter, whatever the evidence."""
    support, kept = find_support(code, stored), np.empty(len(stored), np.bool_)
    needed, possible = np.ones(code.first_input, np.bool_), np.empty_like(code.sizes)
    _keep_supported(code, support, needed, possible, support.unions.copy(), kept)
    return stored[kept]


@entry
def _keep_supported(
    code: Code,
    support: Support,
    needed: np.ndarray,
    possible: np.ndarray,
    unions: np.ndarray,
    kept: np.ndarray,
) -> None:
    for variable in range(len(possible)):
        possible[variable] = all_states(code, variable)
    rule_out(code, support, needed, possible, unions)
    for table in range(code.first_input):
        allowed = _allowed(code, table, possible)
        for index in range(support.firsts[table], support.firsts[table + 1]):
            kept[index] = not support.patterns[index] & ~allowed
