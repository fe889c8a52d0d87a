"""The choice of an elimination order with a small clique tree.

Simplicial variables go first, at no loss. What remains is the core. It gets the better of a
min-fill order and a sweep. Then a cheap tree gets a few more tries of min-fill, and a costly one is
annealed.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from math import inf, log2
from random import Random

from jtree.errors import TooLargeError
from jtree.rows import Rows
from jtree.structure.budget import (
    CHEAP_ENTRIES,
    DENSE_DEGREE,
    DENSE_EDGES,
    PYTHON_PASS,
    SHORTEST_ROUND,
    Budget,
    Effort,
    check_effort,
)
from jtree.structure.constrained import Pieces
from jtree.structure.graph import Adjacency, clique_cover, find_core, least_width
from jtree.structure.greedy import min_fill_order
from jtree.structure.sweep import sweep_order
from jtree.structure.tree import NO_LIMIT, Scopes, Tree, build_tree, check_ceiling

MAX_ANNEALED_ENTRIES = 10**100
"""Annealing counts entries in floating point."""


def best_tree(
    sizes: Sequence[int],
    scopes: Scopes,
    effort: Effort = "auto",
    last: Collection[int] = (),
    ceiling: float = inf,
) -> Tree:
    """A tree that eliminates the variables in `last` after all the others.

    With `effort="auto"` the search works in proportion to what it could save, and always gives
    the same tree. A number is the most seconds to search for; 0 makes one greedy pass. Raises
    `TooLargeError` if the best tree found is past the limits of `build_tree`; and, in time near
    linear in the graph, if the greedy tree of the core has more entries than `ceiling`.

    >>> best_tree([2, 2, 2], [(0, 1), (0, 2)], last=[0]).order
    (1, 2, 0)
    """
    order, tree = _search(sizes, scopes, effort, last, ceiling)
    return tree or build_tree(sizes, scopes, order)


def find_tree(
    sizes: Sequence[int],
    scopes: Scopes,
    effort: Effort = "auto",
    last: Collection[int] = (),
    ceiling: float = inf,
) -> Tree | None:
    """`best_tree`, or None where that gives up."""
    try:
        return best_tree(sizes, scopes, effort, last, ceiling)
    except TooLargeError:
        return None


def find_order(
    sizes: Sequence[int],
    scopes: Scopes,
    effort: Effort = "auto",
    last: Collection[int] = (),
    ceiling: float = inf,
) -> list[int]:
    """The order of `best_tree`."""
    return _search(sizes, scopes, effort, last, ceiling)[0]


def _search(
    sizes: Sequence[int], scopes: Scopes, effort: Effort, last: Collection[int], ceiling: float
) -> tuple[list[int], Tree | None]:
    """An order, and its tree if the search has built that."""
    check_effort(effort)
    if len(last) > 0:
        pieces = Pieces(len(sizes), scopes, last)
        joined = [*scopes, *map(tuple, pieces.boundaries)]
        return pieces.reorder(best_tree(sizes, joined, effort, (), ceiling)), None
    order, core, graph, parts, free = find_core(len(sizes), scopes)
    if not core:
        return order, None
    tree = order_core([int(sizes[v]) for v in core], graph, parts, free, effort, ceiling)
    return (order + [core[i] for i in tree.order], None) if order else ([*tree.order], tree)


def order_core(
    sizes: list[int], graph: Adjacency, scopes: Scopes, free: Scopes, effort: Effort, ceiling: float
) -> Tree:
    """The tree of a graph with no simplicial variable. The `free` cliques lie in peeled ones."""
    widest = int(min(log2(ceiling), NO_LIMIT))
    if ceiling < inf and len(Rows.of(graph).values) > max(DENSE_EDGES, DENSE_DEGREE * len(graph)):
        check_ceiling(least_width(graph), widest)
    tree = first_tree(sizes, graph, scopes, effort != 0, widest)
    check_ceiling(entries := tree.table_entries, ceiling)
    with closing(Budget(effort, len(graph))) as budget:
        # A cover has a clique for each variable, and none of those is wider than the tree.
        if budget.left(entries) < PYTHON_PASS * len(graph) / (tree.width + 1):
            return tree
        cover = clique_cover(graph)
        if effort == "auto" and entries < CHEAP_ENTRIES:
            return retry_min_fill(tree, graph, cover, budget)
        if entries > MAX_ANNEALED_ENTRIES or budget.left(entries) < SHORTEST_ROUND * len(cover):
            return tree
        try:
            from jtree.structure.search import search
        except ImportError:  # Annealing needs numba.
            return tree
        return search(tree, cover, set(map(frozenset, free)), budget)


def first_tree(
    sizes: list[int], graph: Adjacency, scopes: Scopes, try_sweep: bool, widest: int
) -> Tree:
    """That of min-fill, or of a sweep where that is smaller or min-fill gives up."""
    try:
        tree = build_tree(sizes, scopes, min_fill_order(sizes, graph, widest))
    except TooLargeError:
        return build_tree(sizes, scopes, sweep_order(graph), widest)
    if try_sweep and tree.width > 2:
        with suppress(TooLargeError):  # Most sweeps are soon far too wide.
            swept = build_tree(sizes, scopes, sweep_order(graph), tree.width + 1)
            return swept if swept.table_entries < tree.table_entries else tree
    return tree


def retry_min_fill(tree: Tree, graph: Adjacency, cover: Scopes, budget: Budget) -> Tree:
    """The best of `tree` and the min-fill trees for randomly distorted state counts."""
    cost = PYTHON_PASS * len(cover)
    while budget.left(tree.table_entries) >= cost:
        random = Random(budget.spent)
        distorted = [size * random.randint(7, 13) for size in tree.sizes]
        try:
            other = build_tree(tree.sizes, cover, min_fill_order(distorted, graph, NO_LIMIT))
        except TooLargeError:  # One-state variables can make a cheap tree very wide.
            break
        tree = other if other.table_entries < tree.table_entries else tree
        budget.spend(cost, tree.table_entries)
    return tree
