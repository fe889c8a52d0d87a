"""Rounds of annealing, each from the best tree so far. Importing this module imports numba."""

from __future__ import annotations

from collections.abc import Container, Sequence
from copy import deepcopy
from itertools import cycle
from math import isclose

import numpy as np

from jtree.jit import load_numba
from jtree.structure.budget import PYTHON_PASS, SHORTEST_ROUND, Budget
from jtree.structure.jointree import elimination_order, join_tree
from jtree.structure.pool import Pool
from jtree.structure.rotations import anneal
from jtree.structure.tree import Tree, build_tree

load_numba()

TEMPERATURES = (0.3, 0.45, 0.2, 0.6)
"""Where the rounds start, in turn. At t, a move that doubles the cost has odds of 2 ** (-1 / t)."""

FIRST_SWEEPS = 200
"""The length of the first round."""

GROWTH = 8
"""A round gets one part in so many of the moves spent before it, so rounds grow longer."""

SETTLED = 2 * len(TEMPERATURES)
"""With "auto", stop once so many rounds in a row end at the size that they began with."""

FRUITLESS = 2 * SETTLED
"""Or once so many have left the first tree as good as it was. A gain mostly comes in the first."""

MOVES_PER_CALL = 1_000_000
"""Python sees Ctrl-C only between calls of a kernel."""


def search(
    tree: Tree, cover: Sequence[Sequence[int]], free: Container[frozenset[int]], budget: Budget
) -> Tree:
    """A tree no larger than `tree`, for the graph that `cover` covers with cliques.

    The graph must have no simplicial variable. Cliques in `free` cost nothing.
    """
    random = np.random.default_rng(0)
    pool = Pool(free)
    pool.add(tree)
    entries, _ = pool.best()
    start = join_tree(tree, cover)
    try:
        with budget.paused():  # The first call of a kernel loads or compiles it.
            anneal(start, np.zeros(0), np.uint64(1))
    except Exception:  # A broken numba or LLVM can raise anything.
        return tree
    repeats, first = 0, entries
    for rounds, temperature in enumerate(cycle(TEMPERATURES)):
        affordable = budget.left(tree.table_entries) / len(cover)
        is_done = repeats == SETTLED or (rounds == FRUITLESS and entries > 0.99 * first)
        if affordable < SHORTEST_ROUND or (budget.seconds is None and is_done):
            break
        sweeps = int(
            min(FIRST_SWEEPS + budget.spent / len(cover) / GROWTH, affordable - PYTHON_PASS)
        )
        # The end of each round, at zero, only descends.
        schedule = np.linspace(temperature, -temperature / 20, sweeps).clip(min=0)
        annealed = deepcopy(start)
        for part in np.array_split(schedule, sweeps * len(cover) // MOVES_PER_CALL + 1):
            anneal(annealed, part, random.integers(1, 2**64, dtype=np.uint64))
            budget.spend(len(part) * len(cover), tree.table_entries)
        found = build_tree(tree.sizes, cover, elimination_order(annealed))
        repeats = (
            repeats + 1 if isclose(found.table_entries, tree.table_entries, rel_tol=0.01) else 0
        )
        pool.add(found)
        fewest, order = pool.best()
        if fewest < entries:
            entries, tree = fewest, build_tree(tree.sizes, cover, order)
            start = join_tree(tree, cover)
        budget.spend(PYTHON_PASS * len(cover), tree.table_entries)
    return tree
