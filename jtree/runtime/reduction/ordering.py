"""A graph made for one query: a quick tree to judge it by, and a search only if that pays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from math import inf
from operator import attrgetter

from jtree.errors import TooLargeError
from jtree.runtime import costs
from jtree.runtime.cache import RunnerCache
from jtree.runtime.engine import Engine
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Options
from jtree.structure import Tree, build_tree, find_tree
from jtree.structure.budget import HOPELESS_ENTRIES, UNREACHABLE_ENTRIES, worthwhile_seconds


class Candidate:
    """A graph with the better of a suggested order and a greedy one.

    If the order `is_good`, as one made with the graph's chains is, a far worse greedy one is given
    up, and no search starts from it.
    """

    def __init__(self, graph: NumberedGraph, order: Sequence[int] | None, is_good: bool) -> None:
        self.graph, self.tree, self._greedy = graph, None, None
        self.is_good = is_good
        self._engine: Engine | None = None
        self._ordering_entries = ordering_entries(graph)
        with suppress(TooLargeError):
            self.tree = None if order is None else build_tree(graph.sizes, graph.scopes, order)
        if not self.is_cheap():
            ceiling = min(costs.SEARCH_GAIN * self.entries, costs.WIDEST_PLAN_ENTRIES)
            ceiling = ceiling if is_good else UNREACHABLE_ENTRIES
            self._greedy = find_tree(graph.sizes, graph.scopes, 0, ceiling=ceiling)
            self.tree = _smaller(self.tree, self._greedy)

    @property
    def entries(self) -> float:
        return inf if self.tree is None else self.tree.table_entries

    def is_cheap(self, rows: int = 1) -> bool:
        """Whether running so many rows takes less time than looking for a smaller tree."""
        return rows * self.entries <= self._ordering_entries

    def seconds(self, rows: int) -> float:
        """A rough time for planning, and for running so many rows."""
        entries = min(self.entries, 1e300)
        planning = costs.SECONDS_PER_PLANNED_FACTOR * len(self.graph.scopes)
        return planning + self.search_seconds + rows * entries * costs.SECONDS_PER_ENTRY

    @property
    def search_seconds(self) -> float:
        return (
            worthwhile_seconds(self._greedy.table_entries)
            if self._greedy and self.entries > costs.SEARCHED_ENTRIES
            else 0.0
        )

    @property
    def has_engine(self) -> bool:
        return self._engine is not None

    def engine(self, options: Options, cache: RunnerCache, search: bool) -> Engine:
        """With `search`, its tree is the best that the options' effort finds."""
        if self._engine is None:
            graph, tree = self.graph, self.tree
            if search and self._greedy:
                tree = _smaller(tree, find_tree(graph.sizes, graph.scopes, options.effort))
            self._engine = Engine(graph, options, tree, cache)
        return self._engine


def ordering_entries(graph: NumberedGraph) -> int:
    """The size of a tree that runs in the time that it takes to simplify and order the graph."""
    numbers = sum([factor.values.size for factor in graph.factors])
    return (
        costs.ENTRIES_PER_ORDERED_FACTOR * len(graph.scopes)
        + costs.ENTRIES_PER_SIMPLIFIED_ENTRY * numbers
    )


def narrow_entries(graph: NumberedGraph, entries: float) -> float:
    """A tree that is small for the size of the graph is narrow, however many entries it has."""
    return max(entries, costs.NARROW_GROWTH * ordering_entries(graph))


def greedy_entries(graph: NumberedGraph, ceiling: float = HOPELESS_ENTRIES) -> float:
    """The size of the greedy tree; inf if it was given up at the ceiling."""
    tree = find_tree(graph.sizes, graph.scopes, 0, ceiling=ceiling)
    return inf if tree is None else tree.table_entries


def _smaller(*trees: Tree | None) -> Tree | None:
    return min(filter(None, trees), key=attrgetter("table_entries"), default=None)
