"""A net's arcs while a search changes them, and the limits that they must keep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod

import numpy as np

from jtree.learn import costs
from jtree.learn.structure.rows import Variables
from jtree.learn.structure.scores import joined
from jtree.learn.structure.width import is_narrow
from jtree.structure import Tree, build_tree, find_order

Parents = Sequence[Variables]
"""Of each variable."""

_MAX_ADDED_PARENTS = 24
"""With two states each, more would pass `MAX_LEARNT_ENTRIES`."""

_FREE_TRIES, _MAX_TRIES, _MAX_NEW_EDGES = 3, 8, 2
"""Few parents keep the width but those that are already beside the family. Past the best three,
only those are tried that add at most two edges to the moral graph, and at most eight in all."""


@dataclass(frozen=True)
class Constraints:
    required: Parents
    forbidden: Parents
    width: int | None = None
    entries: float = inf
    """Of any one clique."""

    @property
    def is_bounded(self) -> bool:
        return self.width is not None or self.entries < inf


def clique_tree(sizes: Sequence[int], parents: Parents, declared: Sequence[int] = ()) -> Tree:
    """The tree that `compile` finds by default, with the variables `declared` in some order."""
    declared = declared or range(len(sizes))
    place = np.argsort(declared).tolist()
    scopes = [tuple([place[v] for v in (*parents[child], child)]) for child in declared]
    order = find_order([sizes[variable] for variable in declared], scopes)
    families = [(*its_parents, child) for child, its_parents in enumerate(parents)]
    return build_tree(sizes, families, [declared[number] for number in order])


class Dag:
    """`seconds` is the nominal time spent on checks."""

    def __init__(self, sizes: Sequence[int], parents: Parents, limits: Constraints) -> None:
        self.limits, self.seconds = limits, 0.0
        self.parents: list[Variables] = [()] * len(sizes)
        self.children: list[set[int]] = [set() for _ in sizes]
        self.former: dict[int, Variables] = {}
        """The parents that have been replaced since this was last cleared."""
        self._sizes = np.array(sizes, np.int64)
        members = max(map(len, parents)) + _MAX_ADDED_PARENTS + 2
        self._families = np.zeros((len(sizes), members), np.int64)
        self._width = len(sizes) if limits.width is None else min(limits.width, len(sizes))
        self._entries = float(limits.entries)
        if self._entries < inf:  # The start is always allowed.
            cliques = clique_tree(sizes, parents).cliques
            self._entries = float(max(self._entries, *(prod(sizes[v] for v in c) for c in cliques)))
        for child, its_parents in enumerate(parents):
            self.set_parents(child, its_parents)

    def set_parents(self, child: int, parents: Variables) -> None:
        self.former.setdefault(child, self.parents[child])
        for parent in self.parents[child]:
            self.children[parent].remove(child)
        for parent in parents:
            self.children[parent].add(child)
        self.parents[child] = parents
        self._write_family(child, parents)

    def _write_family(self, child: int, parents: Variables) -> None:
        if self.limits.is_bounded:
            self._families[child, : len(parents) + 2] = len(parents) + 1, child, *parents

    def undo(self) -> None:
        for child, parents in list(self.former.items()):
            self.set_parents(child, parents)

    def is_narrow(self) -> bool:
        """Whether the clique tree is expected to keep the limits."""
        if not self.limits.is_bounded:
            return True
        self.seconds += costs.width_seconds(len(self.parents))
        return is_narrow(self._families, self._sizes, self._width, self._entries)

    def first_allowed(self, child: int, candidates: Sequence[int], start: int) -> int | None:
        """The position of the first candidate, from `start` on, that may become a parent."""
        self.seconds += costs.TRY_SECONDS
        parents, failures, beside = self.parents[child], 0, None
        if len(parents) >= self._width:
            return None
        barred = self._descendants(child).union(self.limits.forbidden[child])
        for position in range(start, len(candidates)):
            if (candidate := candidates[position]) in barred:
                continue
            if failures and position >= _FREE_TRIES:
                beside = beside or [self._moral_neighbours(v) for v in (child, *parents)]
                self.seconds += costs.VISIT_SECONDS * (2 + len(beside))
                new_edges = [candidate in neighbours for neighbours in beside].count(False)
                if new_edges > min(_MAX_NEW_EDGES, len(parents)):
                    continue
            self._write_family(child, joined(parents, candidate))
            is_allowed = self.is_narrow()
            self._write_family(child, parents)
            if is_allowed:
                return position
            if (failures := failures + 1) == _MAX_TRIES:
                break
        return None

    def _descendants(self, variable: int) -> set[int]:
        found, newest = set(), {variable}
        while newest:
            found |= newest
            newest = set().union(*[self.children[v] for v in newest]) - found
        self.seconds += costs.VISIT_SECONDS * len(found)
        return found

    def _moral_neighbours(self, variable: int) -> set[int]:
        children = self.children[variable]
        return children.union(self.parents[variable], *[self.parents[v] for v in children])
