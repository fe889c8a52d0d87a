"""Learnt arcs, against plain counting, networkx and the enumeration of all graphs."""

from functools import cache
from itertools import combinations, count, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import jtree
from benchmarks.structure import bic
from jtree.learn.structure.scores import Scores
from jtree.learn.structure.search import Search


def sampled(seed, columns, rows=1500, parents=2, states=(2, 3)):
    """The rows of a random net, in which the columns are not in the order of the arcs."""
    generator, net = np.random.default_rng(seed), jtree.BayesNet()
    sizes = generator.choice(states, columns).tolist()
    for child, size in enumerate(sizes):
        chosen = generator.choice(child, min(child, parents), replace=False).tolist()
        net.add_variable(child, size)
        net.add_cpt(child, generator.dirichlet([0.6] * size, [sizes[p] for p in chosen]), chosen)
    df = jtree.compile(net, "dense").sample(rows, seed=seed)
    return df[generator.permutation(columns)].add_prefix("v")


def arcs_of(result):
    return set(result.model.to_networkx().edges)


def best_by_enumeration(df, allows=lambda arcs: True):
    @cache
    def family(child, parents):
        return bic(df[[*parents, child]], [(p, child) for p in parents]) - bic(df[[*parents]], [])

    graphs = {
        frozenset(arc for arc, kept in zip(combinations(order, 2), flags, strict=True) if kept)
        for order in permutations(df)
        for flags in product([0, 1], repeat=6)
    }
    assert len(graphs) == 543
    return max(
        sum(family(child, tuple(sorted(p for p, c in arcs if c == child))) for child in df)
        for arcs in graphs
        if allows(arcs)
    )


def test_every_further_parent_is_scored_as_by_plain_counting():
    df = sampled(0, 6, states=(1, 2, 5)).apply(lambda column: column.factorize()[0])
    scores = Scores(df.to_numpy(np.int8).T, df.nunique().tolist(), np.ones(len(df)))
    for child, parents in [(0, ()), (5, (1,)), (2, (0, 4))]:
        arcs = [(df.columns[parent], df.columns[child]) for parent in parents]
        for other in {*range(6)} - {child, *parents}:
            gain = bic(df, [*arcs, (df.columns[other], df.columns[child])]) - bic(df, arcs)
            assert scores.gains(child, parents)[other] == pytest.approx(gain, abs=1e-7)


def test_a_table_that_outgrows_the_cache_is_counted_alike():
    codes = np.random.default_rng(0).integers(4, size=(100, 60_000), dtype=np.int8)
    sums = Scores(codes, [4] * 100, np.ones(60_000)).rows.n_log_n_with_each((3, 7))
    for column, found in zip(codes, sums, strict=True):
        counts = np.bincount(16 * codes[3] + 4 * codes[7] + column)
        assert found == pytest.approx(counts @ np.log(counts.clip(1)), rel=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_search_finds_the_best_of_all_graphs(seed):
    df = sampled(seed, 4)
    result = jtree.learn_structure(df)
    assert result.bic == pytest.approx(best_by_enumeration(df))
    assert result.bic == pytest.approx(bic(df, arcs_of(result)))
    assert result.log_likelihood == pytest.approx(
        jtree.compile(result.model).score_samples(df).sum()
    )


@pytest.mark.parametrize("width", [None, 1])
def test_the_best_graph_under_constraints(width):
    df, required, forbidden = sampled(5, 4), {("v3", "v0")}, {("v0", "v1"), ("v1", "v2")}

    def allows(arcs):
        is_forest = len({child for _, child in arcs}) == len(arcs)
        return required <= arcs and not forbidden & arcs and (is_forest or not width)

    result = jtree.learn_structure(df, width, required=required, forbidden=forbidden)
    assert allows(arcs_of(result))
    assert result.bic == pytest.approx(best_by_enumeration(df, allows))


def test_width_one_is_the_chow_liu_forest():
    df = sampled(1, 7).assign(noise=np.random.default_rng(0).integers(3, size=1500))
    graph = nx.Graph()
    for a, b in combinations(df, 2):
        if (gain := bic(df[[a, b]], [(a, b)]) - bic(df[[a, b]], [])) > 0:
            graph.add_edge(a, b, weight=gain)
    found = arcs_of(jtree.learn_structure(df, max_width=1))
    assert {*map(frozenset, found)} == {*map(frozenset, nx.maximum_spanning_tree(graph).edges)}
    assert "noise" not in graph


@pytest.mark.parametrize("width", [0, 2, 3, 4])
def test_the_net_compiles_within_the_width_even_from_a_file(width, tmp_path):
    result = jtree.learn_structure(sampled(width, 22, parents=4, states=[2]), width)
    jtree.save(result.model, tmp_path / "net.xdsl")
    for net in result.model, jtree.load(tmp_path / "net.xdsl"):
        assert jtree.compile(net).info.width == width


def test_a_net_that_the_quick_test_lets_through_is_narrowed(monkeypatch):
    monkeypatch.setattr("jtree.learn.structure.graph.is_narrow", lambda *_: True)
    df = sampled(0, 16, parents=3)
    result = jtree.learn_structure(df, 2)
    assert jtree.compile(result.model).info.width == 2
    assert result.bic == pytest.approx(bic(df, arcs_of(result)))


def test_a_seed_gives_the_same_net_from_any_kind_of_table():
    df = sampled(2, 12, parents=3)
    results = [
        jtree.learn_structure(table, 3, seed=7)
        for table in (df, df.astype(str), pytest.importorskip("polars").from_pandas(df))
    ]
    assert arcs_of(results[0]) == arcs_of(results[1]) == arcs_of(results[2])
    assert results[0].history == sorted(results[0].history)


def test_counts_stand_for_repeated_rows():
    df = sampled(3, 4)
    counted = df.value_counts().rename("NumCases").reset_index()
    assert jtree.learn_structure(counted).bic == pytest.approx(jtree.learn_structure(df).bic)
    for name in "n", 7:
        named = jtree.learn_structure(counted.rename(columns={"NumCases": name}), weights=name)
        assert named.bic == jtree.learn_structure(counted).bic


def test_rows_with_gaps_are_used():
    """No row is complete."""
    generator = np.random.default_rng(0)
    flips = generator.random((3000, 5)) < [0.5, 0.1, 0.1, 0.1, 0.1]
    df = pd.DataFrame(flips.cumsum(axis=1) % 2)
    df = df.mask(generator.integers(5, size=(3000, 1)) == np.arange(5))
    result = jtree.learn_structure(df)
    assert {*map(frozenset, arcs_of(result))} == {frozenset([v, v + 1]) for v in range(4)}
    assert result.log_likelihood == pytest.approx(
        jtree.compile(result.model).score_samples(df).sum()
    )
    assert result.bic == pytest.approx(jtree.fit(result.model, df, prior=0).bic, abs=0.05)


def test_no_effort_leaves_the_forest():
    df = sampled(4, 8)
    assert jtree.learn_structure(df, effort=0).bic == jtree.learn_structure(df, 1).bic


def test_ctrl_c_keeps_the_best_net_so_far(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Search, "_strip", interrupt)
    df = sampled(4, 8)
    with pytest.warns(UserWarning, match="interrupted"):
        result = jtree.learn_structure(df, 3, effort=1000)
    assert not result.converged
    assert result.bic == pytest.approx(bic(df, arcs_of(result)))
    assert result.bic > jtree.learn_structure(df, 1).bic


@pytest.mark.filterwarnings("ignore:the search was interrupted")
def test_ctrl_c_in_the_first_climb_keeps_its_arcs(monkeypatch):
    calls = count()

    def interrupt_the_fourth(search, child, parents):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return parents

    monkeypatch.setattr(Search, "_pruned", interrupt_the_fourth)
    df = sampled(4, 8)
    result = jtree.learn_structure(df, forbidden=[("v0", "v1")])
    assert len(arcs_of(result)) == 3
    assert not result.converged
    assert result.bic == pytest.approx(bic(df, arcs_of(result)))


def test_a_round_with_no_time_left_keeps_the_net_of_the_one_before(monkeypatch):
    clock = count(step=1000)
    monkeypatch.setattr("jtree.learn.structure.learner.perf_counter", lambda: next(clock))
    df = sampled(4, 8)
    df = df.mask(np.random.default_rng(0).random(df.shape) < 0.02)
    assert len(arcs_of(jtree.learn_structure(df, effort=100, forbidden=[("v0", "v1")]))) > 7


def test_tables_with_nothing_to_learn():
    for columns in {"a": [1]}, {"a": [0, 1]}, {"a": ["x"] * 9, "b": [0, 1, 2] * 3}:
        assert not arcs_of(jtree.learn_structure(pd.DataFrame(columns), effort=5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("v0", "v1"), ("v1", "v0")]}, "cycle"),
        ({"required": [("v0", "v1")], "forbidden": [("v0", "v1")]}, "both required and forbidden"),
        ({"required": [("v0", "v2"), ("v1", "v2")], "max_width": 1}, "alone have width 2"),
        ({"forbidden": [("v0", "w")]}, "undeclared variable 'w'"),
        ({"required": ("v0", "v1")}, "must list pairs"),
        ({"max_width": -1}, "max_width must be"),
        ({"effort": "much"}, "effort must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(jtree.ModelError, match=message):
        jtree.learn_structure(sampled(0, 3, rows=20), **options)


def test_counted_rows_with_gaps_show_no_arcs_between_independent_columns():
    random = np.random.default_rng(0)
    df = pd.DataFrame(random.integers(2, size=(20_000, 4))).mask(random.random((20_000, 4)) < 0.2)
    counted = df.value_counts(dropna=False).rename("NumCases").reset_index()
    assert not arcs_of(jtree.learn_structure(counted))
