"""The choice of an elimination order with a small clique tree.

Simplicial variables go first, at no loss. What remains is the core. It gets the better of a
min-fill order and a sweep. Then a cheap tree gets a few more tries of min-fill, still in plain
Python, and a costly one is annealed.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from math import inf, log2, prod
from random import Random

from jtree.collector import collector_paused
from jtree.errors import TooLargeError
from jtree.structure.budget import (
    CHEAP_ENTRIES,
    LARGE_GRAPH_EDGES,
    PYTHON_PASS,
    SHORTEST_ROUND,
    Budget,
    Effort,
    check_effort,
)
from jtree.structure.constrained import Pieces
from jtree.structure.graph import Graph, clique_cover, least_width, moral_graph, peel
from jtree.structure.greedy import check_ceiling, min_fill_order
from jtree.structure.sweep import sweep_order
from jtree.structure.tree import Tree, build_tree, eliminations

MAX_ANNEALED_ENTRIES = 10**100
"""Annealing counts entries in floating point."""


def find_order(
    sizes: Sequence[int],
    scopes: Sequence[tuple[int, ...]],
    effort: Effort = "auto",
    last: Collection[int] = (),
    ceiling: float = inf,
) -> list[int]:
    """Order all the variables for elimination, those in `last` after all the others.

    With `effort="auto"` the search works in proportion to what it could save, and always gives
    the same order. A number is the most seconds to search for; 0 makes one greedy pass. Raises
    `TooLargeError` if the best tree found is past the limits of `build_tree`; and, in time near
    linear in the graph, if the greedy tree of the core has more entries than `ceiling`.

    >>> find_order([2, 2, 2], [(0, 1), (0, 2)], last=[0])
    [1, 2, 0]
    """
    check_effort(effort)
    if len(last) > 0:
        pieces = Pieces(len(sizes), scopes, last)
        scopes = [*scopes, *map(tuple, pieces.boundaries)]
        return pieces.reorder(
            build_tree(sizes, scopes, find_order(sizes, scopes, effort, (), ceiling))
        )

    graph = moral_graph(len(sizes), scopes)
    order, separators = peel(graph)
    core = [variable for variable, adjacent in enumerate(graph) if adjacent]
    if not core:
        return order
    index = {variable: i for i, variable in enumerate(core)}
    rest = order_core(
        [int(sizes[variable]) for variable in core],
        [{index[v] for v in graph[variable]} for variable in core],
        {frozenset([index[v] for v in s]) for s in separators if all(v in index for v in s)},
        effort,
        ceiling,
    )
    return order + [core[i] for i in rest]


def find_tree(
    sizes: Sequence[int],
    scopes: Sequence[tuple[int, ...]],
    effort: Effort = "auto",
    last: Collection[int] = (),
    ceiling: float = inf,
) -> Tree | None:
    """The tree of `find_order`, or None where that gives up."""
    try:
        return build_tree(sizes, scopes, find_order(sizes, scopes, effort, last, ceiling))
    except TooLargeError:
        return None


def order_core(
    sizes: list[int], graph: Graph, free: set[frozenset[int]], effort: Effort, ceiling: float
) -> Sequence[int]:
    """Order a graph with no simplicial variable. The `free` cliques lie inside peeled ones."""
    if ceiling < inf and sum(map(len, graph)) > LARGE_GRAPH_EDGES:
        check_ceiling(least_width(graph), log2(ceiling))
    budget = Budget(effort, len(graph))
    cover = clique_cover(graph)
    entries, order = first_order(sizes, graph, cover, effort != 0, log2(ceiling))
    check_ceiling(entries, ceiling)
    with closing(budget):
        if effort == "auto" and entries < CHEAP_ENTRIES:
            return retry_min_fill(entries, order, sizes, graph, cover, budget)
        if entries > MAX_ANNEALED_ENTRIES or budget.left(entries) < SHORTEST_ROUND * len(cover):
            return order
        try:
            from jtree.structure.search import search
        except ImportError:  # Annealing needs numba.
            return order
        return search(build_tree(sizes, cover, order), cover, free, budget).order


@collector_paused
def first_order(
    sizes: list[int], graph: Graph, cover: list[tuple[int, ...]], try_sweep: bool, widest: float
) -> tuple[int, list[int]]:
    """Min-fill, or a sweep where that is smaller or min-fill gives up; after its tree's entries."""
    try:
        order = min_fill_order(sizes, graph, widest)
        entries, width = measure(sizes, cover, order)
    except TooLargeError:
        order = sweep_order(graph)
        return measure(sizes, cover, order, widest)[0], order
    if try_sweep and width > 2:
        sweep = sweep_order(graph)
        with suppress(TooLargeError):  # Most sweeps are soon far too wide.
            if (swept := measure(sizes, cover, sweep, width + 1)[0]) < entries:
                return swept, sweep
    return entries, order


def measure(
    sizes: list[int], cover: list[tuple[int, ...]], order: list[int], widest: float = inf
) -> tuple[int, int]:
    """The entries and width of an order's tree, which may have cliques of `widest` variables."""
    size, entries, most = [sizes[variable] for variable in order].__getitem__, 0, 0
    for members, within in eliminations(cover, order):
        if within < 0:
            entries += prod(map(size, members))
            if len(members) > most:
                check_ceiling(most := len(members), widest)
    return entries, most - 1


def retry_min_fill(
    entries: int,
    order: list[int],
    sizes: list[int],
    graph: Graph,
    cover: list[tuple[int, ...]],
    budget: Budget,
) -> list[int]:
    """The best of `order` and the min-fill orders for randomly distorted state counts."""
    cost = PYTHON_PASS * len(cover)
    while budget.left(entries) >= cost:
        random = Random(budget.spent)
        try:
            other = min_fill_order([size * random.randint(7, 13) for size in sizes], graph)
            fewer, _ = measure(sizes, cover, other)
        except TooLargeError:  # One-state variables can make a cheap tree very wide.
            break
        if fewer < entries:
            entries, order = fewer, other
        budget.spend(cost, entries)
    return order
