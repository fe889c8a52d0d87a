"""Simulated annealing on a binary join tree, by rotations.

The leaves are cliques that cover the graph, and each inner node multiplies its two children. A
rotation turns `(kept * moved) * uncle` into `(kept * uncle) * moved`. It changes two products and
one separator, so it takes time in proportion to the width. It is judged by the ratio of those
products' entries after and before, which lets one temperature suit tables of every size (Kalachev,
Panteleev and Yung 2021, "Multi-tensor contraction for XEB verification of quantum circuits").
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jtree.jit import kernel

# A first process waits for this file to compile, since the tree must not depend on the cache. So
# kernels allocate nothing, and have only the wrappers that are called.
_LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_routine = kernel(no_cpython_wrapper=True, **_LEAN)


class JoinTree(NamedTuple):
    """A binary forest. The leaves are numbered first, and roots stay roots."""

    sizes: NDArray[np.float64]
    """(variables,) state counts."""
    roots: NDArray[np.uint32]
    """(components,)"""
    leaves: int
    children: NDArray[np.uint32]
    """(nodes, 2); unused for a leaf."""
    separator: NDArray[np.uint32]
    """(nodes, capacity) the variables that occur both under a node and elsewhere."""
    length: NDArray[np.uint32]
    """(nodes,) how much of each row of `separator` is in use."""
    separator_entries: NDArray[np.float64]
    """(nodes,) the entries of a table over the separator."""
    product_entries: NDArray[np.float64]
    """(nodes,) the entries of a table over both children's separators."""


def anneal(tree: JoinTree, temperatures: NDArray[np.float64], seed: np.uint64) -> None:
    """For each temperature, sweep over the inner nodes and try one rotation at each."""
    _anneal(tree, temperatures, seed, *np.zeros((2, len(tree.sizes)), np.int64))


@kernel(**_LEAN)
def _anneal(
    tree: JoinTree,
    temperatures: NDArray[np.float64],
    seed: np.uint64,
    lower_marks: NDArray[np.int64],
    upper_marks: NDArray[np.int64],
) -> None:
    children, product_entries = tree.children, tree.product_entries
    random, stamp = seed, np.int64(0)
    for temperature in temperatures:
        for node in range(tree.leaves, len(children)):
            random = next_random(random)
            side, grandside = np.int64(random) & 1, np.int64(random) >> 1 & 1
            if children[node, side] < tree.leaves:
                side = 1 - side
            child, uncle = children[node, side], children[node, 1 - side]
            if child < tree.leaves:
                continue
            moved, kept = children[child, grandside], children[child, 1 - grandside]

            stamp += 1
            lower = mark_union(tree, kept, uncle, lower_marks, stamp)
            upper = mark_union(tree, np.uint32(node), moved, upper_marks, stamp)
            ratio = (lower + upper) / (product_entries[child] + product_entries[node])
            if ratio > 1 and ratio * (random / 2.0**64) ** temperature > 1:
                continue
            if tree.length[kept] + tree.length[uncle] > tree.separator.shape[1]:
                continue
            set_separator(tree, child, kept, uncle, upper_marks, stamp)
            children[child, grandside], children[node, 1 - side] = uncle, moved
            product_entries[child], product_entries[node] = lower, upper


@_routine
def next_random(state: np.uint64) -> np.uint64:
    """Marsaglia's xorshift generator. The state is never zero."""
    state ^= state << np.uint64(13)
    state ^= state >> np.uint64(7)
    return state ^ state << np.uint64(17)


@_routine
def mark_union(tree: JoinTree, a: int, b: int, marks: NDArray[np.int64], stamp: int) -> float:
    """Stamp the variables of two separators, and return the entries of a table over them all."""
    if tree.length[a] < tree.length[b]:
        a, b = b, a
    for i in range(tree.length[a]):
        marks[tree.separator[a, i]] = stamp
    entries = tree.separator_entries[a]
    for i in range(tree.length[b]):
        variable = tree.separator[b, i]
        size = tree.sizes[variable]
        entries *= 1.0 if marks[variable] == stamp else size
        marks[variable] = stamp
    return entries


@_routine
def set_separator(
    tree: JoinTree, node: int, a: int, b: int, marks: NDArray[np.int64], stamp: int
) -> None:
    """Give `node` the stamped variables of the separators of `a` and `b`, and unstamp them."""
    length, entries = 0, 1.0
    for source in (a, b):
        for i in range(tree.length[source]):
            variable = tree.separator[source, i]
            if marks[variable] == stamp:
                marks[variable] = 0
                tree.separator[node, length] = variable
                entries *= tree.sizes[variable]
                length += 1
    tree.length[node], tree.separator_entries[node] = length, entries
