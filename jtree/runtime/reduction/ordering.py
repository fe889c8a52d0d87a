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
from jtree.runtime.width import ordering_entries
from jtree.structure import Tree, build_tree, find_tree
from jtree.structure.budget import UNREACHABLE_ENTRIES, worthwhile_seconds


class Candidate:
    """A graph with the better of a suggested order and a greedy one.

    If the order `is_good`, as one made with the graph's chains is, a far worse greedy one is given
    up, and no search starts from it.
    """

    def __init__(self, graph: NumberedGraph, order: Sequence[int] | None, is_good: bool) -> None:
        self.graph, self.tree, self._greedy = graph, None, None
        self.is_good = is_good
        self.engine: Engine | None = None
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

    def repays_search(self, rows: int) -> bool:
        return rows * self.entries > costs.SEARCHED_ENTRIES and not self.is_cheap(rows)

    def seconds(self, rows: int) -> float:
        """A rough time for planning, and for running so many rows."""
        entries, greedy = min(self.entries, 1e300), self._greedy
        seconds = costs.SECONDS_PER_PLANNED_FACTOR * len(self.graph.scopes)
        if greedy and entries > costs.SEARCHED_ENTRIES:
            seconds += worthwhile_seconds(greedy.table_entries)
        return seconds + rows * entries * costs.SECONDS_PER_ENTRY

    def settle(self, options: Options, cache: RunnerCache, search: bool) -> float:
        """Make `engine`; with `search`, on the best tree found. Returns the search's seconds."""
        graph, found = self.graph, None
        if search and self._greedy:
            found = find_tree(graph.sizes, graph.scopes, options.effort)
        self.engine = Engine(graph, options, _smaller(self.tree, found), cache)
        return worthwhile_seconds(found.table_entries) if found else 0.0


def _smaller(*trees: Tree | None) -> Tree | None:
    return min(filter(None, trees), key=attrgetter("table_entries"), default=None)
