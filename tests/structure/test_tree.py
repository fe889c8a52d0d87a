import random
from math import prod

import numpy as np
import pytest

import jtree
from jtree.structure import build_tree
from tests.structure.graphs import complete, maximal_cliques, random_structure


def test_any_order_gives_a_junction_tree_of_the_maximal_cliques():
    for seed in range(500):
        sizes, scopes = random_structure(seed)
        order = random.Random(seed).sample(range(len(sizes)), len(sizes))
        tree = build_tree(sizes, scopes, order)

        expected = maximal_cliques(scopes, order)
        assert set(map(frozenset, tree.cliques)) == expected
        assert len(tree.cliques) == len(expected)
        assert tree.table_entries == sum(prod(sizes[v] for v in clique) for clique in expected)
        assert tree.width == max(map(len, expected), default=1) - 1
        for i, (clique, parent) in enumerate(zip(tree.cliques, tree.parents, strict=True)):
            assert parent == -1 or parent > i
            above = tree.cliques[parent] if parent >= 0 else ()
            eliminated = [v for v in clique if tree.home[v] == i]
            shared = [v for v in clique if v in above]
            assert eliminated
            assert shared or parent == -1
            assert eliminated + shared == list(clique) == sorted(clique, key=order.index)
        for scope in filter(None, scopes):
            assert set(scope) <= set(tree.cliques[tree.home[min(scope, key=order.index)]])


def test_a_variable_joins_the_latest_clique_that_can_eliminate_it():
    tree = build_tree([2, 2, 2], [(0, 2), (1, 2)], [0, 1, 2])
    assert (tree.cliques, tree.parents, tree.home) == (((0, 2), (1, 2)), (1, -1), (0, 1, 1))


def test_no_variables():
    tree = build_tree([], [()], [])
    assert (tree.cliques, tree.width, tree.table_entries) == ((), 0, 0)


def test_entries_are_exact_past_float_range():
    tree = build_tree(np.full(400, 10), [tuple(range(400))], np.arange(400))
    assert tree.table_entries == 10**400


@pytest.mark.parametrize("order", [[0], [0, 0], [0, 2], [0, 1, 1], [-1, 0]])
def test_an_order_must_be_a_permutation(order):
    with pytest.raises(jtree.ModelError, match="exactly once"):
        build_tree([2, 2], [(0, 1)], order)


def test_a_wide_tree_within_the_limits_is_built():
    assert build_tree(*complete(70), range(70)).table_entries == 2**70


def test_a_star_eliminated_hub_first_is_refused():
    count = 100_000
    with pytest.raises(jtree.TooLargeError, match="100,000 variables"):
        build_tree([2] * count, [(0, leaf) for leaf in range(1, count)], range(count))


def test_many_wide_cliques_are_refused():
    with pytest.raises(jtree.TooLargeError, match="together"):
        build_tree([2] * 7000, [range(v, v + 900) for v in range(0, 6101, 20)], range(7000))
