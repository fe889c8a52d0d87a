"""Expected counts from rows with few gaps, by listing every way to fill them.

Gaps that share a table form a group, and given the rest of the row the groups are independent. So a
row costs what its own groups do, however large the tables and the clique tree are.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import exp, inf, log, nan, prod
from typing import NamedTuple

import numpy as np

from jtree.jit import kernel
from jtree.learn.fitting.layout import TableLayout


class Incidence(NamedTuple):
    """A link joins a table to one of its variables. Each side lists its links end to end."""

    first: np.ndarray
    """(owners + 1,): where the links of each table, or of each variable, start."""
    other: np.ndarray
    """The link's variable, or its table."""
    stride: np.ndarray
    """How far apart the variable's states lie in the table."""

    @classmethod
    def of(cls, lists: Sequence[Iterable[tuple[int, int]]]) -> Incidence:
        owned = [list(links) for links in lists]
        links = np.array([link for links in owned for link in links], np.uint32).reshape(-1, 2)
        first = np.cumsum([0, *map(len, owned)], dtype=np.uint32)
        return cls(first, links[:, 0].copy(), links[:, 1].copy())


class Enumeration(NamedTuple):
    sizes: np.ndarray
    first_entries: np.ndarray
    of_tables: Incidence
    of_variables: Incidence
    most_terms: int
    """A row is left out, with NaN, if its groups have more settings times tables."""

    @classmethod
    def of(cls, layout: TableLayout, most_terms: int) -> Enumeration:
        of_tables = [
            [(variable, prod(shape[axis + 1 :])) for axis, variable in enumerate(scope)]
            for scope, shape in zip(layout.scopes, layout.shapes, strict=True)
        ]
        of_variables: list[list[tuple[int, int]]] = [[] for _ in layout.sizes]
        for table, links in enumerate(of_tables):
            for variable, stride in links:
                of_variables[variable].append((table, stride))
        sizes, starts = np.array(layout.sizes), np.array([span.start for span in layout.spans])
        return cls(sizes, starts, Incidence.of(of_tables), Incidence.of(of_variables), most_terms)

    def add_counts(
        self, logs: np.ndarray, states: np.ndarray, weights: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Add the rows' weighted beliefs to `counts`. Returns their log weights, or NaN."""
        totals = np.full(len(states), nan)
        _count(self, logs, states, weights, counts, totals)
        return totals


class _Groups(NamedTuple):
    """Those of one row. Group g has the items from `first_...[g]` to `first_...[g + 1]`."""

    gaps: np.ndarray
    first_gap: np.ndarray
    tables: np.ndarray
    first_table: np.ndarray
    settings: np.ndarray
    gap_rows: np.ndarray
    table_rows: np.ndarray
    """The last row in which each variable, and each table, joined a group."""


@kernel(error_model="numpy")
def _count(
    plan: Enumeration,
    logs: np.ndarray,
    states: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    variables, tables = len(plan.sizes), len(plan.first_entries)
    lists = np.zeros((7, max(variables, tables) + 1), np.uint32)
    groups = _Groups(lists[0], lists[1], lists[2], lists[3], lists[4], lists[5], lists[6])
    entries, digits = np.empty(tables, np.uint32), np.zeros(variables, np.int64)
    shares = np.empty(plan.most_terms)
    for row in range(len(states)):
        count = _find_groups(plan, states[row], row + 1, groups)
        if count < 0:
            continue
        total, links = 0.0, plan.of_tables
        for table in range(tables):
            entry = plan.first_entries[table]
            for link in range(links.first[table], links.first[table + 1]):
                entry += max(states[row, links.other[link]], 0) * links.stride[link]
            entries[table] = entry
            if groups.table_rows[table] != row + 1:
                total += logs[entries[table]]
                counts[entries[table]] += weights[row]
        for group in range(count):
            own, peak = range(groups.first_table[group], groups.first_table[group + 1]), -inf
            for setting in range(groups.settings[group]):
                share = 0.0
                for at in own:
                    share += logs[entries[groups.tables[at]]]
                shares[setting], peak = share, max(peak, share)
                _advance(plan, groups, group, digits, entries)
            mass = 0.0
            for setting in range(groups.settings[group]):
                shares[setting] = exp(shares[setting] - peak)
                mass += shares[setting]
            total += peak + log(mass) if peak > -inf else -inf
            for setting in range(groups.settings[group]):
                share = shares[setting] * (weights[row] / mass)
                for at in own:
                    counts[entries[groups.tables[at]]] += share
                _advance(plan, groups, group, digits, entries)
        totals[row] = total


@kernel(_nrt=False)
def _find_groups(plan: Enumeration, states: np.ndarray, row: int, groups: _Groups) -> int:
    """Write the groups of a row, breadth first, and count them; -1 if they cost too much."""
    count = gaps = tables = searched = 0
    terms, up, down = 0.0, plan.of_variables, plan.of_tables
    for first in range(len(states)):
        if states[first] >= 0 or groups.gap_rows[first] == row:
            continue
        groups.gaps[gaps], groups.gap_rows[first] = first, row
        gaps, settings = gaps + 1, 1.0
        while searched < gaps:
            gap = groups.gaps[searched]
            searched, settings = searched + 1, settings * plan.sizes[gap]
            for link in range(up.first[gap], up.first[gap + 1]):
                table = up.other[link]
                if groups.table_rows[table] == row:
                    continue
                groups.tables[tables], groups.table_rows[table] = table, row
                tables += 1
                for member in range(down.first[table], down.first[table + 1]):
                    other = down.other[member]
                    if states[other] < 0 and groups.gap_rows[other] != row:
                        groups.gaps[gaps], groups.gap_rows[other] = other, row
                        gaps += 1
            if terms + settings * (tables - groups.first_table[count]) > plan.most_terms:
                return -1
        terms += settings * (tables - groups.first_table[count])
        groups.settings[count] = settings
        count += 1
        groups.first_gap[count], groups.first_table[count] = gaps, tables
    return count


@kernel(_nrt=False, forceinline=True)
def _advance(
    plan: Enumeration, groups: _Groups, group: int, digits: np.ndarray, entries: np.ndarray
) -> None:
    """Move a group's `entries` on to its next setting, or from the last back to the first."""
    links = plan.of_variables
    for at in range(groups.first_gap[group], groups.first_gap[group + 1]):
        gap = groups.gaps[at]
        step = 1 if digits[gap] + 1 < plan.sizes[gap] else -digits[gap]
        digits[gap] += step
        for link in range(links.first[gap], links.first[gap + 1]):
            entries[links.other[link]] += step * links.stride[link]
        if step > 0:
            return
