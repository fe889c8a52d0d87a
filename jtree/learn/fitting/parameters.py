"""The parameters of an undirected model: as many as the cases can inform.

A parameter is a number that is added to some entries. Entries whose ratios the cases say nothing
about share one parameter, so those ratios stay as they were.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from jtree.learn.fitting.layout import TableLayout

HELD = -1
"""The owner of an entry that stays as it is."""


class ParameterMap:
    """Entries that have the same owner share a parameter. Zeros, and held entries, have none."""

    def __init__(self, owners: np.ndarray, logs: np.ndarray) -> None:
        self._entries = np.flatnonzero((owners != HELD) & (logs > -np.inf))
        _, self._numbers, self.sizes = np.unique(
            owners[self._entries], return_inverse=True, return_counts=True
        )

    def added(self, logs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """New log weights, with each parameter's value added to its entries."""
        logs = logs.copy()
        logs[self._entries] += values[self._numbers]
        return logs

    def sums(self, vector: np.ndarray) -> np.ndarray:
        """Over the entries of each parameter."""
        return np.bincount(self._numbers, vector[self._entries], len(self.sizes))

    def peaks(self, vector: np.ndarray) -> np.ndarray:
        peaks = np.full(len(self.sizes), -np.inf)
        np.maximum.at(peaks, self._numbers, vector[self._entries])
        return peaks


class Barren:
    """The latent variables that one table cuts off from everything observed.

    Summed out, they leave a function of that table's other variables, which the table can match by
    itself. So nothing is lost by keeping their distribution given those.
    """

    def __init__(
        self, layout: TableLayout, observed: Collection[int], free: Collection[int]
    ) -> None:
        """Only a table in `free` can stand in for others."""
        self._observed = set(observed)
        self._neighbours: list[set[int]] = [set() for _ in layout.sizes]
        for scope in layout.scopes:
            for variable in scope:
                self._neighbours[variable].update(scope)
        self._forest = _SearchForest(self._neighbours, self._observed)
        self.variables: set[int] = set()
        remaining: dict[int, set[int]] = {}
        for table in free:
            own = set(layout.scopes[table])
            if own.isdisjoint(self.variables) and (found := self._cut_off(own)):
                self.variables |= found
                remaining[table] = own - found
        informed = {t for t, rest in remaining.items() if rest and rest.isdisjoint(self.variables)}
        touched = {t for t, scope in enumerate(layout.scopes) if self.variables.intersection(scope)}
        self.tables = touched - informed
        """The tables that the cases say nothing about."""

    def _cut_off(self, scope: set[int]) -> set[int]:
        """The latent variables, in a scope or beyond it, that reach no finding but through it."""
        found: set[int] = set()
        for variable in scope:
            is_needed = variable in self._observed
            for neighbour in self._neighbours[variable] - self.variables - scope:
                if neighbour not in found:
                    found |= (region := self._latent_region(neighbour, scope))
                    is_needed |= not region
            if not is_needed:
                found.add(variable)
        return found

    def _latent_region(self, start: int, fence: set[int]) -> set[int]:
        """All that a variable reaches inside a fence, or nothing if any of that is observed."""
        region, pending = {start}, [start]
        for variable in pending:
            if variable in self._observed or self._forest.leads_out(variable, fence):
                return set()
            new = self._neighbours[variable] - region - fence - self.variables
            region |= new
            pending += new
        return region


class _SearchForest:
    """A depth-first search from the observed variables, whose paths spare most other searches."""

    def __init__(self, neighbours: list[set[int]], observed: set[int]) -> None:
        parents: dict[int, int] = {}
        pending = [(root, root) for root in observed]
        while pending:
            variable, parent = pending.pop()
            if variable not in parents:
                parents[variable] = parent
                pending += [(neighbour, variable) for neighbour in neighbours[variable]]
        sizes, self._above_findings = dict.fromkeys(parents, 1), set(observed)
        for variable, parent in reversed(parents.items()):
            sizes[parent] += sizes[variable] * (parent != variable)
            if variable in self._above_findings:
                self._above_findings.add(parent)
        self._subtrees = {v: range(at, at + sizes[v]) for at, v in enumerate(parents)}

    def leads_out(self, variable: int, fence: set[int]) -> bool:
        """Whether the path up from a variable, or one down, reaches a finding and not the fence."""
        if not (own := self._subtrees.get(variable)):
            return False
        others = [self._subtrees[other] for other in fence]
        return not any(own.start in other for other in others) or (
            variable in self._above_findings and not any(other.start in own for other in others)
        )


def owners_of(
    layout: TableLayout, tables: Collection[int], barren: Collection[int], used: np.ndarray
) -> np.ndarray:
    """For each entry of some tables, the first entry that shares its parameter; otherwise HELD.

    Entries share one along the axes of barren variables, and if they lie in rows or columns of
    which no entry is `used` by a case.
    """
    owners, positions = np.full(layout.entries, HELD), np.arange(layout.entries)
    for table in tables:
        scope, own = layout.scopes[table], layout.table(owners, table)
        own[...] = layout.table(positions, table)
        if summed := tuple(axis for axis, variable in enumerate(scope) if variable in barren):
            own[...] = own.min(axis=summed, keepdims=True)
        seen = np.logical_or.reduce(layout.table(used, table), axis=summed, keepdims=True)
        if not seen.all():
            unseen = np.zeros(own.shape, bool)
            for axis in set(range(len(scope))).difference(summed):
                unseen |= ~seen.any(axis=axis, keepdims=True)
            own[unseen] = own[unseen].min(initial=layout.entries)
    return owners
