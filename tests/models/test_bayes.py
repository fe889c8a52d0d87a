import pickle
from itertools import product

import numpy as np
import pytest
import sparse

import jtree
from jtree.domain.labels import Auxiliary


def declared(**sizes):
    net = jtree.BayesNet()
    for name, size in sizes.items():
        net.add_variable(name, size)
    return net


@pytest.mark.parametrize("rows", [1, 100])
def test_rounded_rows_are_normalised_and_exact_ones_keep_their_bits(rows):
    net = declared(a=rows, b=3)
    net.add_cpt("b", [[0.3333] * 3] * rows, "a")
    np.testing.assert_allclose(net.cpt("b").values, 1 / 3, rtol=1e-15)
    net.add_cpt("b", [[0.7, 0.2, 0.1]] * rows, "a")
    assert net.cpt("b").values.tolist() == [[0.7, 0.2, 0.1]] * rows


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.5, 0.4], "sums to 0.9"),
        ([0, 0], "sums to 0"),
        ([1e308, 1e308], "sums to inf"),
        ([1.5, -0.5], "holds -0.5"),
        ([1, np.nan], "holds nan"),
        ([np.inf, 0], "holds inf"),
        ([1, 0, 0], "has shape"),
        (["a", "b"], "is not a rectangular table"),
    ],
)
def test_a_bad_cpt_names_its_variable(rows, row, message):
    with pytest.raises(jtree.ModelError, match=f"the CPT of 'b' {message}"):
        declared(a=rows, b=2).add_cpt("b", [row] * rows, ["a"])


def test_log_and_sparse_cpts():
    net = declared(a=2, b=2)
    net.add_cpt("a", [0.01, -2000], log=True)
    assert net.family("a").values.tolist() == pytest.approx([0, -2000.01])
    assert net.cpt("a").values.tolist() == pytest.approx([1, 0])
    net.add_cpt("b", sparse.COO([[0, 1], [1, 0]], [0.99, 1], (2, 2)), ["a"])
    assert net.family("b").is_sparse
    assert net.cpt("b").to_dict() == {(0, 0): 0, (0, 1): 1, (1, 0): 1, (1, 1): 0}


def test_missing_cpts_and_cycles():
    net = declared(a=1, b=1)
    net.add_cpt("a", [[1]], ["b"])
    with pytest.raises(jtree.ModelError, match="'b' has no CPT"):
        net.to_factor_graph()
    net.add_cpt("b", [[1]], ["a"])
    with pytest.raises(jtree.ModelError, match="cycle: 'a' -> 'b' -> 'a'"):
        net.to_factor_graph()


def test_copies_are_independent():
    net, table = declared(a=2), np.array([0.25, 0.75])
    net.add_cpt("a", table)
    twin, graph, unpickled = net.copy(), net.to_factor_graph(), pickle.loads(pickle.dumps(net))
    table[:] = 0
    net.add_cpt("a", [1, 0])
    net.add_variable("b", 2)
    assert list(twin.variables) == list(graph.variables) == ["a"]
    assert twin.cpt("a")[1] == graph.factors[0].values[1] == unpickled.cpt("a")[1] == 0.75


def test_moral_graph_marries_parents():
    net = declared(a=1, b=1, c=1)
    net.add_cpt("c", [[[1]]], ["a", "b"])
    assert set(net.to_networkx().edges) == {("a", "c"), ("b", "c")}
    assert net.moral_graph().has_edge("a", "b")


def test_noisy_or():
    net = declared(flu=2, cold=2, fever=2, other=3)
    net.add_noisy_or("fever", {"flu": 0.8, "cold": 0.3}, leak=0.01)
    expected = 0.99 * np.outer([1, 0.2], [1, 0.7])
    np.testing.assert_allclose(net.cpt("fever").values[..., 0], expected)
    with pytest.raises(jtree.ModelError, match="two states in 'other'"):
        net.add_noisy_or("fever", {"other": 0.5})
    with pytest.raises(jtree.ModelError, match=r"'flu' the probability 1\.5"):
        net.add_noisy_or("fever", {"flu": 1.5})


def test_noisy_max_against_enumeration():
    rng, levels = np.random.default_rng(0), [1, 2, 0]
    first, second, leak = [rng.dirichlet(np.ones(3), rows) for rows in (2, 4, None)]
    net = declared(a=2, b=4, child=3)
    net.add_noisy_max("child", {"a": first, "b": second}, leak, levels)
    expected = np.zeros((2, 4, 3))
    for x, y, z in product(range(3), repeat=3):
        highest = max(x, y, z, key=levels.index)
        expected[..., highest] += np.outer(first[:, x], second[:, y]) * leak[z]
    np.testing.assert_allclose(net.cpt("child").values, expected)


def test_a_large_noisy_or_becomes_an_equivalent_chain():
    parents = {f"p{index}": 0.05 * (index + 1) for index in range(13)}
    net = declared(**dict.fromkeys(parents, 2), child=2)
    for parent in parents:
        net.add_cpt(parent, [0.5, 0.5])
    net.add_noisy_or("child", parents, leak=0.1)
    graph = net.to_factor_graph()
    assert sum(isinstance(name, Auxiliary) for name in graph.variables) == 12
    axis = {name: index for index, name in enumerate(graph.variables)}
    operands = [x for f in graph.factors[13:] for x in (f.values, [axis[v] for v in f.variables])]
    summed = np.einsum(*operands, list(range(14)), optimize="greedy")
    np.testing.assert_allclose(summed, net.cpt("child").values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.add_noisy_or("b", ["a"]), "as a mapping"),
        (lambda net: net.add_noisy_max("b", ["a"]), "as a mapping"),
        (lambda net: net.add_noisy_or("b", {"a": "0.5"}), "probability '0.5'"),
        (lambda net: net.add_noisy_or("b", {"a": 0.5}, leak=None), "probability None"),
        (lambda net: net.cpt(["a"]), "undeclared variable"),
        (lambda net: net.add_cpt("b", sparse.COO(np.eye(2) * 1j), ["a"]), "complex"),
    ],
)
def test_arguments_of_the_wrong_type(call, message):
    net = jtree.BayesNet()
    net.add_variable("a", 2)
    net.add_variable("b", 2)
    with pytest.raises(jtree.ModelError, match=message):
        call(net)


def test_a_sparse_cpt_with_empty_rows_is_refused_however_many_there_are():
    net = jtree.BayesNet()
    for name in "abcd":
        net.add_variable(name, 10**4)
    with pytest.raises(jtree.ModelError, match="1,000,000,000,000 rows"):
        net.add_cpt("d", sparse.COO([[0]] * 4, [1.0], (10**4,) * 4), list("abc"))


def test_parents_in_the_wrong_container():
    net = declared(a=2, b=2, c=2)
    with pytest.raises(jtree.ModelError, match="not as a set"):
        net.add_cpt("c", np.full((2, 2, 2), 0.5), {"a", "b"})
    with pytest.raises(jtree.ModelError, match="as a mapping"):
        net.add_noisy_or("c", ["a"])
    with pytest.raises(jtree.ModelError, match="'leak' the probability None"):
        net.add_noisy_or("c", {"a": 0.5}, leak=None)


@pytest.mark.parametrize("log", [False, True])
def test_no_table_means_uniform_rows(log):
    net = declared(a=2, only=1, b=3, wide=2**15, wider=2**15)
    net.add_cpt("b", None, ["a", "only"], log)
    np.testing.assert_allclose(net.cpt("b").values, np.full((2, 1, 3), 1 / 3), strict=True)
    with pytest.raises(jtree.TooLargeError, match="the CPT of 'wider'"):
        net.add_cpt("wider", parents="wide")
