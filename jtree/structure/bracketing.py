"""Choosing the chains of associative families together with the elimination order.

A family such as an OR can take its inputs in any order. Wherever the model is cut in two, one
running level then crosses the cut for each family, as if the family were a variable beside each of
its inputs. So find a tree for that graph, and walk it: each family takes its inputs as the walk
meets them, and each variable is eliminated when the walk has passed its last factor.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import log2, prod
from typing import NamedTuple

import numpy as np

from jtree.structure.budget import Effort
from jtree.structure.order import find_order
from jtree.structure.tree import Tree, bucket_tree, depth_first, positions

Scope = tuple[int, ...]

_SMALL_PRODUCT = 256
"""A variable whose factors multiply to so few entries is summed out of them at once."""

_WORTH_MOVING = 10**5
"""The entries of a tree whose walk is worth improving."""


class Shape(NamedTuple):
    """A family without its numbers."""

    inputs: Sequence[int]
    output: int
    levels: int


class Chains(NamedTuple):
    sizes: list[int]
    """The state counts of the given variables, and then of the running levels."""
    links: list[list[Scope]]
    """For each input of each family: (input, level before, level after). The first link of a chain
    has no level before it, and the last has the output after it."""
    order: list[int]


def incidence(
    sizes: Sequence[int], scopes: Sequence[Scope], families: Sequence[Shape]
) -> tuple[list[int], list[Scope]]:
    """The graph in which each family is a variable: `scopes`, then all inputs, then outputs."""
    nodes = list(enumerate(families, len(sizes)))
    inputs = [(variable, node) for node, family in nodes for variable in family.inputs]
    outputs = [(family.output, node) for node, family in nodes]
    return [*sizes, *(family.levels for family in families)], [*scopes, *inputs, *outputs]


def bracket(
    sizes: Sequence[int],
    scopes: Sequence[Scope],
    families: Sequence[Shape],
    effort: Effort,
    ceiling: float,
) -> Chains:
    """Chains for the families, and an order for them and the factors over `scopes`.

    Raises `TooLargeError` as `find_order` does.

    >>> bracket([2, 2, 2], [], [Shape([0, 1], 2, 2)], "auto", 1e9).links
    [[(0, 3), (1, 3, 2)]]
    """
    node_sizes, edges = incidence(sizes, scopes, families)
    tree = bucket_tree(node_sizes, edges, find_order(node_sizes, edges, effort, ceiling=ceiling))
    factors, all_sizes = edges[: len(edges) - len(families)], list(sizes)
    buckets: list[list[int]] = [[] for _ in node_sizes]
    for index, scope in enumerate(factors):
        if scope:
            buckets[min(map(tree.home.__getitem__, scope))].append(index)
    walk = [index for step in _rescheduled(tree, _walk(tree)) for index in buckets[step]]

    left = [len(family.inputs) for family in families]
    before: list[Scope] = [()] * len(families)
    for index in walk:
        if index >= len(scopes):
            variable, family = factors[index][0], factors[index][1] - len(sizes)
            left[family] -= 1
            after = len(all_sizes) if left[family] else families[family].output
            if left[family]:
                all_sizes.append(families[family].levels)
            factors[index], before[family] = (variable, *before[family], after), (after,)
    remaining = iter(factors[len(scopes) :])
    links = [[next(remaining) for _ in family.inputs] for family in families]
    return Chains(all_sizes, links, _order(all_sizes, [factors[i] for i in walk], len(sizes)))


def _walk(tree: Tree) -> list[int]:
    """The cliques, children first.

    A branch that hangs by one variable goes before all that is above it, while tables are small.
    Of the others, the largest goes first, and the rest so that new variables come in slowly.
    """
    cliques = tree.cliques
    parents = [up if len(cliques[step]) > 2 else -1 for step, up in enumerate(tree.parents)]
    counts, largest = [1] * (len(cliques) + 1), dict[int, int]()
    for step, parent in enumerate(parents):
        counts[parent] += counts[step]
        largest[parent] = max(largest.get(parent, step), step, key=counts.__getitem__)

    def turn(step: int) -> tuple[bool, list[int]]:
        first = step if parents[step] < 0 else largest[parents[step]]
        return step != first, sorted({*cliques[step][1:]} - {*cliques[first]}, reverse=True)

    return depth_first(parents, positions(sorted(range(len(cliques)), key=turn)[::-1]))[::-1]


def _rescheduled(tree: Tree, walk: list[int]) -> list[int]:
    """The walk, with each leaf moved to the smallest table that holds its separator.

    The table grows as families are opened, and shrinks as they are finished. So a cause goes just
    after the last of its families is opened, or just before the first is finished.
    """
    if tree.table_entries < _WORTH_MOVING:
        return walk
    first, last = dict[int, int](), dict[int, int]()
    for place, step in enumerate(walk):
        last[step] = place
        for variable in tree.cliques[step][1:] if len(tree.cliques[step]) > 2 else ():
            first.setdefault(tree.home[variable], place)
    changes = np.zeros(len(walk) + 1)
    for step, place in first.items():
        changes[[place, last[step]]] += np.array([1, -1]) * log2(tree.sizes[tree.order[step]])
    widths, turns = changes.cumsum(), {step: (place, 0) for place, step in enumerate(walk)}
    for step in set(walk).difference(tree.parents):
        if len(separator := [tree.home[v] for v in tree.cliques[step][1:]]) > 1:
            start, stop = max(first[s] for s in separator), min(last[s] for s in separator)
            best = start + int(widths[start:stop].argmin())
            turns[step] = (best, 1) if widths[best] < widths[last[step]] else turns[step]
    return sorted(walk, key=turns.__getitem__)


def _order(sizes: Sequence[int], walk: Sequence[Scope], given: int) -> list[int]:
    """The variables by their last factors. The first `given` of them are not levels."""
    places: list[list[int]] = [[] for _ in sizes]
    for place, scope in enumerate(walk):
        for variable in scope:
            places[variable].append(place)
    turns = [found[-1] if found else -1 for found in places]
    for variable, found in enumerate(places[:given]):
        if len(found) > 2 and found[-1] - found[0] < len(found):
            others = {other for place in found for other in walk[place]} - {variable}
            if prod([sizes[other] for other in others]) <= _SMALL_PRODUCT:
                turns[variable] = found[0]
    return sorted(range(len(sizes)), key=turns.__getitem__)
