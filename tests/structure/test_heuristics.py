"""The parts of the search, each against its definition."""

import io
from itertools import combinations
from math import prod

import numpy as np
import pytest

from jtree.structure import build_tree
from jtree.structure.budget import Budget, worthwhile_seconds
from jtree.structure.graph import clique_cover, moral_graph
from jtree.structure.greedy import min_fill_order
from jtree.structure.jointree import elimination_order, join_tree
from jtree.structure.pool import Pool
from jtree.structure.rotations import anneal
from jtree.structure.sweep import sweep_order
from jtree.structure.tree import NO_LIMIT
from tests.structure.graphs import grid, random_structure


def test_min_fill_always_takes_a_lightest_fill():
    for seed in range(100):
        sizes, scopes = random_structure(seed, most=20)
        graph = moral_graph(len(sizes), scopes)
        left = set(range(len(sizes)))
        for variable in min_fill_order(sizes, [*map(sorted, graph)], NO_LIMIT):
            fill = {
                v: sum(
                    sizes[a] * sizes[b]
                    for a, b in combinations(graph[v] & left, 2)
                    if a not in graph[b]
                )
                for v in left
            }
            assert fill[variable] == min(fill.values())
            left.remove(variable)
            for v in graph[variable] & left:
                graph[v] |= graph[variable]
        assert not left


def test_a_clique_cover_has_exactly_the_graphs_edges():
    for seed in range(100):
        sizes, scopes = random_structure(seed, most=20)
        graph = moral_graph(len(sizes), scopes)
        assert moral_graph(len(sizes), clique_cover(graph)) == graph


@pytest.mark.parametrize(("rows", "columns"), [(4, 50), (7, 30), (12, 12), (30, 30), (40, 9)])
def test_a_sweep_of_a_grid_has_the_least_width(rows, columns):
    for seed in range(5):
        sizes, scopes = grid(rows, columns, seed)
        order = sweep_order([*map(sorted, moral_graph(len(sizes), scopes))])
        assert build_tree(sizes, scopes, order).width == min(rows, columns)


@pytest.mark.parametrize("temperature", [0.0, 0.3, 100.0])
def test_rotations_keep_separators_and_entries_right(temperature):
    _, scopes = grid(7, 7)
    sizes = [1 + v % 3 for v in range(49)]
    tree = join_tree(build_tree(sizes, scopes, range(49)), scopes)
    before = tree.children.copy()
    anneal(tree, np.full(200, temperature), np.uint64(0x9E3779B97F4A7C15))
    assert (tree.children != before).any()

    def check(node):
        separator = tree.separator[node, : tree.length[node]].tolist()
        below = {node}
        if node >= tree.leaves:
            (left, a), (right, b) = map(check, tree.children[node].tolist())
            below = left | right
            assert tree.product_entries[node] == pytest.approx(prod(sizes[v] for v in {*a, *b}))
        inside = {v for leaf in below for v in scopes[leaf]}
        outside = {v for leaf, scope in enumerate(scopes) if leaf not in below for v in scope}
        assert sorted(separator) == sorted(inside & (outside | {48}))
        assert tree.separator_entries[node] == pytest.approx(prod(sizes[v] for v in separator))
        return below, separator

    assert check(int(tree.roots[0]))[0] == set(range(len(scopes)))
    cliques = build_tree(sizes, scopes, elimination_order(tree)).cliques
    largest = max(prod(sizes[v] for v in clique) for clique in cliques)
    assert largest <= tree.product_entries.max() * (1 + 1e-12)


def test_the_pool_takes_the_better_half_of_each_tree():
    # Two squares that meet at variable 0. Each is cheaper with its chord at 0.
    sizes = [2, 9, 2, 9, 9, 2, 9]
    scopes = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (4, 5), (5, 6), (6, 0)]
    pool = Pool(free=())
    pool.add(build_tree(sizes, scopes, [1, 3, 2, 5, 4, 6, 0]))
    pool.add(build_tree(sizes, scopes, [2, 1, 3, 4, 6, 5, 0]))
    entries, order = pool.best()
    assert entries == build_tree(sizes, scopes, order).table_entries == 4 * 36


def test_auto_spends_more_on_larger_trees_until_they_are_hopeless():
    seconds = [worthwhile_seconds(10**power) for power in (3, 7, 9, 11)]
    assert seconds == sorted(set(seconds))
    assert worthwhile_seconds(10**400) < worthwhile_seconds(10**15) < worthwhile_seconds(10**9)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal_and_after_a_second(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr("jtree.structure.budget.perf_counter", lambda: 0.0)
    budget = Budget("auto", variables=1000)
    budget.spend(1000, entries=10**9)
    assert not stream.getvalue()
    monkeypatch.setattr("jtree.structure.budget.perf_counter", lambda: 2.0)
    budget.spend(1000, entries=10**9)
    budget.close()
    assert ("1e+09 entries" in stream.getvalue()) == terminal
