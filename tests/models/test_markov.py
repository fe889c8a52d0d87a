import networkx as nx
import numpy as np
import pytest
import sparse
from scipy.special import logsumexp

import jtree


def log_weights(model):
    """The log weight of every assignment."""
    graph = model.to_factor_graph()
    grid = np.indices([len(states) for states in graph.variables.values()])
    state = dict(zip(graph.variables, grid, strict=True))
    total = np.zeros(grid.shape[1:])
    for factor in graph.factors:
        values = factor.log_values().todense() if factor.is_sparse else factor.log_values()
        total += values[tuple(state[name] for name in factor.variables)]
    return total


def random_forest(rng, scale):
    sizes = rng.integers(1, 4, 6)
    net = jtree.MarkovNet()
    scopes = [[], [0], [3], [3]]
    for name, size in enumerate(sizes):
        net.add_variable(name, size)
        if name:
            parent = int(rng.integers(name))
            scopes += [[parent, name], [name, parent]][: rng.integers(3)]
    for scope in scopes:
        scores = rng.uniform(-scale, scale, sizes[scope])
        scores = np.where(rng.random(scores.shape) < 0.1, -np.inf, scores)
        net.add_factor(scope, scores if scale > 1 else np.exp(scores), log=scale > 1)
    return net


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("seed", range(20))
def test_a_forest_becomes_the_same_distribution_from_any_root(seed, scale):
    net = random_forest(np.random.default_rng(seed), scale)
    weights = log_weights(net)
    for root in net.variables:
        if weights.max() == -np.inf:
            with pytest.raises(jtree.ModelError, match="weight zero"):
                net.to_bayes_net(root)
            continue
        bayes = net.to_bayes_net(root)
        assert bayes.parents(root) == ()
        np.testing.assert_allclose(log_weights(bayes), weights - logsumexp(weights), atol=1e-9)


def test_a_long_chain_needs_no_recursion():
    net = jtree.MarkovNet.from_networkx(nx.path_graph(3000), edge_table=[[3e9, 1e9], [1e9, 3e9]])
    bayes = net.to_bayes_net(1500)
    assert (bayes.parents(0), bayes.parents(2999)) == ((1,), (2998,))
    np.testing.assert_allclose(bayes.cpt(1499).values, [[0.75, 0.25], [0.25, 0.75]])


def test_sparse_edges_loops_and_unknown_roots():
    swap = sparse.COO([[0, 1], [1, 0]], [2.0, 2.0], (2, 2))
    net = jtree.MarkovNet.from_networkx(nx.path_graph(3), edge_table=swap)
    assert net.to_bayes_net().cpt(2).values.tolist() == [[0, 1], [1, 0]]
    with pytest.raises(jtree.ModelError, match="the root 5 is not a variable"):
        net.to_bayes_net(5)
    net.add_factor([0, 2], np.ones((2, 2)))
    with pytest.raises(jtree.ModelError, match="lie on a loop"):
        net.to_bayes_net(0)


def test_from_a_grid():
    grid = nx.grid_2d_graph(2, 2)
    grid.nodes[0, 1]["table"] = [0, 5]
    net = jtree.MarkovNet.from_networkx(grid, ["down", "up"], [0, 1], np.eye(2), log=True)
    assert net.variables["(0, 1)"] == ("down", "up")
    assert log_weights(net)[1, 1, 1, 1] == 3 + 5 + 4
    assert nx.is_isomorphic(net.to_networkx(), grid)


def test_the_direction_of_an_edge_table_is_never_guessed():
    graph = nx.Graph()
    graph.add_nodes_from("ab")
    graph.add_edge("b", "a")
    with pytest.raises(jtree.ModelError, match="no attribute 'table'"):
        jtree.MarkovNet.from_networkx(graph)
    graph.edges["b", "a"]["table"] = table = [[1, 2], [3, 4]]
    with pytest.raises(jtree.ModelError, match="not symmetric"):
        jtree.MarkovNet.from_networkx(graph)
    graph.edges["b", "a"]["variables"] = ["b", "a"]
    for source in graph, nx.DiGraph([("b", "a", {"table": table})]):
        (factor,) = jtree.MarkovNet.from_networkx(source).factors
        assert (factor.variables, factor.values.tolist()) == (("b", "a"), table)
    unequal = nx.Graph([("a", "b", {"table": np.ones((3, 2))})])
    unequal.nodes["b"]["states"] = 3
    assert jtree.MarkovNet.from_networkx(unequal).factors[0].variables == ("b", "a")


def test_evidence_can_revive_a_state_too_unlikely_for_float64():
    net = jtree.MarkovNet.from_networkx(nx.path_graph(2), edge_table=np.eye(2) * 1000, log=True)
    net.add_factor([0], [1000, -1000], log=True)
    compiled = jtree.compile(net.to_bayes_net(1))
    assert compiled.log_probability(evidence={0: 1}) == pytest.approx(-2000)


def test_from_networkx_needs_a_graph():
    with pytest.raises(jtree.ModelError, match="a networkx graph, not int"):
        jtree.MarkovNet.from_networkx(3)


@pytest.mark.parametrize("spins", [False, True])
def test_ising_and_qubo_weights_are_negated_energies(spins):
    h, J = {"a": 0.5, "c": -2}, {("a", "b"): 1.5, ("b", "a"): -0.25, ("c", "c"): 3, ("b", "c"): 1}
    net = jtree.MarkovNet.from_ising(h, J) if spins else jtree.MarkovNet.from_qubo(J)
    for best in jtree.compile(net, backend="dense").top_k(8):
        x = best.assignment
        energy = sum(number * x[i] * x[j] for (i, j), number in J.items())
        energy += spins * sum(number * x[i] for i, number in h.items())
        assert best.log_weight == pytest.approx(-energy)


@pytest.mark.parametrize(
    ("scopes", "entry", "message"),
    [
        ([(0, 1), (1, 1)], 1, "twice"),
        ([(0, 1), (1, 2)], 1, r"over \[1, 2\] has shape"),
        ([(0, 1), (1, 9)], 1, "undeclared variable 9"),
        ([(0, 1), (1, 0)], -1, "holds -1"),
        ([(0, 1)], 1, "1 scopes"),
    ],
)
def test_many_factors_are_added_all_or_none(scopes, entry, message):
    net = jtree.MarkovNet()
    for name, size in enumerate([2, 2, 3]):
        net.add_variable(name, size)
    with pytest.raises(jtree.ModelError, match=message):
        net.add_factors(scopes, np.full((2, 2, 2), entry))
    assert not net.factors


def test_a_qubo_matrix_keeps_its_variables_and_drops_its_zeros():
    net = jtree.MarkovNet.from_qubo([[0, 0, 0], [0, 1, -3], [0, 0, 1]])
    assert [factor.variables for factor in net.factors] == [(0,), (1,), (2,), (1, 2)]
    assert jtree.compile(net, backend="dense").mpe().log_weight == pytest.approx(1)
