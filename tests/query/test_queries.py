"""What the conformance suite leaves open: worked examples, and each query's own promises."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import jtree
from jtree.testing import Oracle, random_problem

BAYES_SEEDS = range(4, 60, 7)


def markov_net(sizes, scopes, seed=0):
    generator = np.random.default_rng(seed)
    model = jtree.MarkovNet()
    for name, size in sizes.items():
        model.add_variable(name, size)
    for scope in scopes:
        model.add_factor(scope, 0.1 + generator.random([sizes[name] for name in scope]))
    return model


@pytest.fixture(scope="module")
def espresso():
    return jtree.compile(jtree.load("docs/examples/espresso.bif"))


def test_the_textbook_elimination_costs_75_additions():
    scopes = [(1, 2), (1, 3), (2, 4), (2, 3, 4), (4, 5), (5,)]
    model = markov_net(dict.fromkeys(range(1, 6), 3), scopes)
    result = jtree.eliminate(model, order=[5, 4, 3, 2, 1])
    assert [(step.variable, step.size) for step in result.steps] == [
        (5, 9), (4, 27), (3, 27), (2, 9), (1, 3),
    ]  # fmt: skip
    assert result.cost == 75
    assert_allclose(result.table.values, np.exp(Oracle(model).log_partition))


@pytest.mark.parametrize("seed", range(21))
def test_elimination_leaves_the_weights_of_what_is_kept(seed):
    problem = random_problem(seed)
    names = list(problem.model.variables)
    keep = names[::-3]
    expected = Oracle(*problem).reduce(keep)
    for order in (None, [name for name in names if name not in keep]):
        result = jtree.eliminate(problem.model, order, keep, **problem.given)
        assert_allclose(result.log_table.values, expected, atol=1e-9)


def test_messages_on_a_factor_tree_are_the_sum_product_ones():
    model = markov_net({"a": 2, "b": 3, "c": 4, "d": 2}, [("a", "b"), ("b", "c"), ("c", "d")])
    ab, bc, cd = (factor.values for factor in model.factors)
    calibration = jtree.compile(model).calibrate()
    at = calibration.cliques.index
    expected = {
        (("a", "b"), ("b", "c")): ab.sum(axis=0),
        (("b", "c"), ("c", "d")): ab.sum(axis=0) @ bc,
        (("c", "d"), ("b", "c")): cd.sum(axis=1),
        (("b", "c"), ("a", "b")): bc @ cd.sum(axis=1),
    }
    assert len(calibration.messages) == len(expected)
    for (sender, receiver), message in expected.items():
        edge = at(sender), at(receiver)
        assert_allclose(calibration.log_messages[edge].values, np.log(message))
        assert_allclose(calibration.messages[edge].values, message / message.sum())


def test_cold_beliefs_approach_the_max_marginals(espresso):
    given = {"evidence": {"taste": "sour"}}
    best = np.exp(espresso.max_marginals(["grind"], **given).to_numpy())
    errors = []
    for temperature in (1, 0.1, 0.01):
        cold = espresso.anneal(temperature).marginals(["grind"], **given).to_numpy() ** temperature
        errors.append(np.abs(cold / cold.max() - best / best.max()).max())
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 1e-3


def test_annealing_leaves_plain_weights_plain(espresso):
    warm = espresso.anneal(1)
    for compiled in warm, pickle.loads(pickle.dumps(warm)):
        pump = compiled.with_tables({"pump": [0.75, 0.25]}).marginals("pump")
        assert pump.to_numpy() == pytest.approx([0.75, 0.25])
        slopes = (each.sensitivity("taste", "sour").to_numpy() for each in (compiled, espresso))
        assert next(slopes) == pytest.approx(next(slopes))


def test_annealing_keeps_the_range(espresso):
    frozen = espresso.anneal(1e-4)
    assert_allclose(frozen.log_partition() * 1e-4, espresso.mpe().log_weight)


def test_with_tables_swaps_numbers_and_keeps_the_tree(espresso):
    before = espresso.marginals().to_numpy()
    swapped = espresso.with_tables({"water": [0.0, 1.0]})
    assert swapped.clique_tree.cliques == espresso.clique_tree.cliques
    expected = espresso.marginals(evidence={"water": "hard"}).to_numpy()
    assert_allclose(swapped.marginals().to_numpy(), expected)
    assert_allclose(espresso.marginals().to_numpy(), before)
    assert swapped.with_tables({"water": [1.0, 0.0]}).marginals()["water"]["soft"] == 1
    with pytest.raises(jtree.ModelError, match="water"):
        espresso.with_tables({"water": [0.5, 0.7]})


def test_with_tables_finds_a_factor_by_position_or_scope():
    compiled = jtree.compile(markov_net({"a": 2, "b": 2}, [("a", "b"), ("b",), ("b",)]))
    for key in (0, ("a", "b")):
        swapped = compiled.with_tables({key: [[0, 0], [1, 1]]})
        assert swapped.marginals()["a"][1] == 1
    with pytest.raises(jtree.ModelError, match="2 factors"):
        compiled.with_tables({("b",): [1, 1]})


def nudged_posterior(graph, index, table, target, given):
    graph = graph.copy()
    graph.replace_factor(index, table)
    return Oracle(graph, **given).posterior([target])[0]


@pytest.mark.parametrize("covary", [False, True])
@pytest.mark.parametrize("seed", BAYES_SEEDS)
def test_sensitivity_matches_finite_differences_at_zeros_too(seed, covary):
    model, step = random_problem(seed).model, 1e-8
    compiled, graph = jtree.compile(model), model.to_factor_graph()
    target, *_, last = [*model.variables] * 2
    given = {"evidence": {last: compiled.mpe().assignment[last]}}
    slopes = compiled.sensitivity(target, model.variables[target][0], covary=covary, **given)
    base = Oracle(model, **given).posterior([target])[0]
    for index, factor in enumerate(graph.factors):
        for entry in itertools.islice(np.ndindex(factor.values.shape), 6):
            table = factor.values.copy()
            row, change = table[entry[:-1]], step if table[entry] < 0.5 else -step
            others = np.arange(len(row)) != entry[-1]
            if covary and not others.any():
                continue
            if covary:
                shares = row[others] if row[others].any() else np.ones(others.sum())
                row[others] -= change * shares / shares.sum()
            table[entry] += change
            slope = (nudged_posterior(graph, index, table, target, given) - base) / change
            assert slopes[index].values[entry] == pytest.approx(slope, abs=1e-5, rel=1e-4)


def test_sensitivity_is_found_by_child(espresso):
    slopes = espresso.sensitivity("scale", "heavy")
    assert slopes["scale"].variables == ("water", "scale")
    assert slopes["scale"]["hard", "heavy"] > 0 > slopes["scale"]["hard", "light"]


def test_samples_follow_the_joint_posterior_and_the_seed():
    model = markov_net({"a": 2, "b": 3, "c": 2, "d": 3}, map(tuple, ["ab", "bc", "cd", "da"]))
    compiled, given = jtree.compile(model), {"likelihood": {"b": [1, 2, 3]}}
    samples = compiled.sample(20_000, seed=1, **given)
    counts = np.zeros((2, 3, 2, 3))
    np.add.at(counts, tuple(samples.to_numpy().T), 1)
    expected = len(samples) * Oracle(model, **given).posterior(list("abcd"))
    assert chisquare(counts.ravel(), expected.ravel()).pvalue > 0.001
    assert samples.equals(compiled.sample(20_000, seed=1, **given))
    assert compiled.sample(0).shape == (0, 4)


def test_top_k_lists_every_possible_assignment_and_no_more():
    model = markov_net({"a": 3, "b": 3, "c": 3}, [("a", "b"), ("b", "c")])
    model.add_factor(["a", "c"], np.eye(3))
    ranking = jtree.compile(model).top_k(100)
    assert len(ranking) == 9
    assert_allclose(sum(np.exp(each.log_probability) for each in ranking), 1)
    assert jtree.compile(model).top_k(0) == []


def test_rank_tests_leaves_out_what_is_known(espresso):
    ranking = espresso.rank_tests("scale", evidence={"taste": "sour"})
    assert set(ranking) == set(espresso.variables) - {"scale", "taste"}
    assert list(ranking.values()) == sorted(ranking.values(), reverse=True)


@pytest.mark.parametrize("seed", range(28))
def test_the_tree_covers_every_factor_with_running_intersection(seed):
    model = random_problem(seed).model
    tree = jtree.triangulate(model)
    graph = tree.to_networkx()
    assert nx.is_forest(graph)
    for factor in model.to_factor_graph().factors:
        assert any(set(factor.variables) <= set(clique) for clique in tree.cliques)
    for name in model.variables:
        assert nx.is_connected(graph.subgraph(c for c in tree.cliques if name in c))
    assert jtree.compile(model, order=tree.order).clique_tree.cliques == tree.cliques


def test_a_networkx_graph_can_be_triangulated():
    assert jtree.triangulate(nx.cycle_graph(6)).width == 2
    assert jtree.triangulate(nx.DiGraph([("a", "d"), ("b", "d"), ("c", "d")])).width == 3


@pytest.mark.parametrize("seed", range(14))
def test_any_order_gives_the_same_answers(seed):
    problem = random_problem(seed)
    order = np.random.default_rng(seed).permutation(list(problem.model.variables)).tolist()
    compiled = jtree.compile(problem.model, order=order)
    assert_allclose(
        compiled.log_partition(**problem.given), Oracle(*problem).log_partition, atol=1e-9
    )


@pytest.mark.parametrize("backend", ["native", "dense", "log"])
def test_a_model_with_no_variables(backend):
    model = jtree.FactorGraph()
    assert jtree.compile(model, backend).log_partition() == 0
    model.add_factor([], 3.0)
    compiled = jtree.compile(model, backend)
    assert_allclose(compiled.log_partition(), np.log(3))
    assert dict(compiled.marginals()) == compiled.mpe().assignment == {}
    assert compiled.entropy() == pytest.approx(0)
    assert len(compiled.top_k(3)) == 1
    assert compiled.calibrate().beliefs == []


def test_a_chain_far_deeper_than_the_stack_keeps_its_precision():
    length, model = 5000, jtree.MarkovNet()
    for index in range(length):
        model.add_variable(index, 2)
        if index:
            model.add_factor([index - 1, index], [[3e5, 1e5], [1e5, 3e5]])
    compiled = jtree.compile(model)
    assert_allclose(compiled.log_partition(), np.log(2) + (length - 1) * np.log(4e5), rtol=1e-13)
    assert_allclose(compiled.marginals(evidence={2500: 1})[2502].values, [3 / 8, 5 / 8], rtol=1e-13)
    assert set(compiled.mpe({0: 1}).assignment.values()) == {1}


def test_top_k_refuses_more_assignments_than_could_be_held(monkeypatch):
    monkeypatch.setattr(jtree.query.maxima, "MAX_RANKED_CELLS", 10**5)
    compiled = jtree.compile(markov_net(dict.fromkeys(range(40), 3), []))
    with pytest.raises(jtree.TooLargeError, match="ask for fewer"):
        compiled.top_k(10**9)
    assert len(compiled.top_k(10**9, dict.fromkeys(range(38), 0))) == 9


def test_samples_from_very_many_states_skip_those_of_no_weight():
    model, weights = jtree.MarkovNet(), np.zeros(100_000)
    weights[[0, 777, 99_998]] = 1, 2, 1
    model.add_variable("a", len(weights))
    model.add_factor(["a"], weights)
    model.add_factor(["a"], np.ones(len(weights)))
    for compiled in (jtree.compile(model), jtree.compile(model, max_memory=9e6)):
        shares = compiled.sample(4000, seed=0)["a"].value_counts(normalize=True).sort_index()
        assert shares.index.tolist() == [0, 777, 99_998]
        assert_allclose(shares, [0.25, 0.5, 0.25], atol=0.03)
