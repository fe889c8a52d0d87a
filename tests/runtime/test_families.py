"""Noisy families and gates, planned for each query's evidence."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest

import jtree
from benchmarks.diagnosis_models import case, diagnosis_net, fault_tree, recursion
from jtree.runtime.reduction import reducing
from jtree.testing import Oracle
from jtree.testing.models import Problem
from tests.query.noisy_models import findings, small_net
from tests.query.wide_models import check_queries, grid
from tests.strategies import compile_with

DISEASES = [f"d{index}" for index in range(100)]


def per_query(model, backend="auto", **strategy):
    return compile_with(model, backend, once=True, simplify=True, **strategy)


def as_tables(net, child_first):
    """The same weights as a Markov net, as a UAI file would give them."""
    model = jtree.MarkovNet()
    for name, states in net.variables.items():
        model.add_variable(name, states)
    for name in net.variables:
        table = net.cpt(name)
        scope, values = table.variables, table.values
        if child_first:
            scope, values = (scope[-1], *scope[:-1]), np.moveaxis(values, -1, 0)
        model.add_factor(scope, values)
    return model


@pytest.fixture(scope="module")
def clinic():
    net = diagnosis_net(100, 300, (5, 30))
    return net, jtree.compile(net)


@pytest.mark.parametrize("seed", range(36))
def test_answers_match_enumeration(seed):
    random = np.random.default_rng(seed)
    net = small_net(random, gates=True)
    model = as_tables(net, seed % 2) if seed % 3 == 0 else net
    backend = "log" if seed % 5 == 0 else "native"
    compiled = per_query(model, backend, chains=seed % 4 > 0, pieces=seed % 2 == 1)
    check_queries(compiled, Problem(net, **findings(random, net)))


@pytest.mark.parametrize("seed", range(10))
def test_rows_of_many_patterns_match_the_whole_tree(seed):
    random = np.random.default_rng(seed)
    net = small_net(random, gates=True)
    whole, compiled = jtree.compile(net), per_query(net, chains=True)
    rows = whole.sample(12, seed=0).apply(random.permutation)
    rows = rows.mask(random.random(rows.shape) < [0.2, 0.7][seed % 2])
    with np.errstate(all="raise"):
        scores, posteriors = compiled.score_samples(rows), compiled.predict_proba(rows)
    np.testing.assert_allclose(scores, whole.score_samples(rows), atol=1e-12)
    np.testing.assert_allclose(posteriors, whole.predict_proba(rows), atol=1e-12)


def test_a_wide_net_matches_the_recursion(clinic):
    net, compiled = clinic
    evidence = {**case(net, 12, 30), "d3": 1}
    total = recursion(net, evidence)
    assert compiled.log_probability(evidence) == pytest.approx(total, abs=1e-11)
    posteriors = compiled.marginals(DISEASES, evidence)
    for name in DISEASES[::33]:
        expected = np.exp(recursion(net, {**evidence, name: 1}) - total)
        assert posteriors[name][1] == pytest.approx(expected, rel=1e-10)
    assert compiled.evaluate("sum-product", evidence) == pytest.approx(np.exp(total), rel=1e-9)
    forced = compiled.marginals(DISEASES, evidence, do={"d3": 1}).to_numpy()
    np.testing.assert_allclose(forced, posteriors.to_numpy())
    best = compiled.marginal_map(DISEASES, evidence)
    assert best.log_weight == pytest.approx(recursion(net, {**evidence, **best.assignment}))


def test_every_finding_has_a_marginal_and_a_sample(clinic):
    net, compiled = clinic
    evidence = case(net, 4, 10)
    total, posteriors = recursion(net, evidence), compiled.marginals(evidence=evidence)
    for name in {f"f{index}" for index in range(0, 300, 23)} - evidence.keys():
        expected = np.exp(recursion(net, {**evidence, name: 1}) - total)
        assert posteriors[name][1] == pytest.approx(expected, rel=1e-9)
    samples = compiled.sample(4000, seed=0, evidence=evidence)
    shares = samples.astype(int).mean().to_numpy()
    np.testing.assert_allclose(shares, posteriors.to_numpy()[1::2], atol=0.035)
    assert samples.equals(compiled.sample(4000, seed=0, evidence=evidence))


def test_only_a_query_that_is_too_wide_is_refused(clinic):
    net, compiled = clinic
    with pytest.raises(jtree.TooLargeError, match="ties 200 noisy families"):
        compiled.log_probability(case(net, 200, 0))
    copy, evidence = pickle.loads(pickle.dumps(compiled)), case(net, 0, 300)
    assert copy.log_probability(evidence) == pytest.approx(recursion(net, evidence))


def test_a_hopeless_whole_is_refused_at_once():
    net = diagnosis_net(300, 700, (60, 80))
    for whole in lambda: jtree.triangulate(net), lambda: jtree.compile(net).info:
        with pytest.raises(jtree.TooLargeError, match="tree for the whole net"):
            whole()


def test_plain_tables_are_planned_as_families():
    net, plain = diagnosis_net(50, 150, (7, 9)), jtree.BayesNet()
    for name in net.variables:
        plain.add_variable(name, 2)
        plain.add_cpt(name, net.cpt(name).values, net.parents(name))
    evidence = case(net, 8, 142)
    total = jtree.compile(plain, max_seconds=0.1).log_probability(evidence)
    assert total == pytest.approx(recursion(net, evidence), abs=1e-10)


def test_rows_with_the_same_positive_findings_share_a_plan(clinic, monkeypatch):
    net, plans, make = clinic[0], [], reducing.Chained
    monkeypatch.setattr(reducing, "Chained", lambda *given: plans.append(1) or make(*given))
    rows = [{**case(net, 0, 20, seed), f"f{seed % 2}": 1, "f2": 1} for seed in range(8)]
    scores = jtree.compile(net).score_samples(pd.DataFrame(rows))
    np.testing.assert_allclose(scores, [recursion(net, row) for row in rows])
    assert len(plans) == 2


@pytest.mark.parametrize("seed", range(24))
def test_cases_with_few_gaps_match_enumeration(seed):
    random = np.random.default_rng(seed)
    net = small_net(random, gates=True)
    model = as_tables(net, seed % 2) if seed % 3 == 0 else net
    compiled = per_query(model, chains=True, pieces=seed % 2 == 1)
    rows = jtree.compile(net).sample(8, seed=0).astype(float)
    rows[4:] = random.permuted(rows[4:], axis=0)
    rows = rows.mask(random.random(rows.shape) < 0.2)
    cases = [row.dropna().astype(int).to_dict() for _, row in rows.iterrows()]
    with np.errstate(all="raise"):
        scores = compiled.score_samples(rows)
    expected = [Oracle(net, evidence=evidence).log_partition for evidence in cases]
    np.testing.assert_allclose(scores, expected, atol=1e-11)
    likelihood = findings(random, net)["likelihood"]
    check_queries(compiled, Problem(net, evidence=cases[0], likelihood=likelihood))


def test_rows_with_known_causes_share_a_plan(clinic, monkeypatch):
    net, plans, make = clinic[0], [], reducing.Chained
    monkeypatch.setattr(reducing, "Chained", lambda *given: plans.append(1) or make(*given))
    states = np.random.default_rng(0).integers(2, size=(4, len(net.variables)))
    rows = pd.DataFrame(states, columns=list(net.variables))
    compiled = jtree.compile(net)
    off, on = (compiled.score_samples(rows.assign(d0=state)) for state in (0, 1))
    scores = compiled.score_samples(rows.drop(columns="d0"))
    np.testing.assert_allclose(scores, np.logaddexp(off, on), rtol=1e-12)
    assert len(plans) == 2


@pytest.mark.parametrize("levels", [2, 3])
def test_findings_with_known_causes_keep_their_range(levels):
    """Fifty weak causes give one finding the chance 5e-299, and strong ones leave it 1e-500."""
    net, causes = jtree.BayesNet(), range(50)
    for name in causes:
        net.add_variable(name, 2)
        net.add_cpt(name, [0.5, 0.5])
    quiet, rare = [1, 0, 0][:levels], [1, 1e-300, 0][:levels]
    strong = [0, 1e-10, 1 - 1e-10] if levels == 3 else [1e-10, 1 - 1e-10]
    for name, effect in [("weak", rare), ("strong", strong)]:
        net.add_variable(name, levels)
        net.add_noisy_max(name, {cause: [quiet, effect] for cause in causes})
    evidence = {**dict.fromkeys(causes, 1), "weak": 1, "strong": levels - 2}
    compiled, expected = per_query(net), np.log(50) - 50 * np.log(2) - 800 * np.log(10)
    assert compiled.log_probability(evidence) == pytest.approx(expected, rel=1e-13)
    del evidence[7]
    assert compiled.marginals(7, evidence)[7][1] == pytest.approx(50 / 49 * 1e-10, rel=1e-9, abs=0)


def test_rows_of_a_wide_grid_share_a_plan(monkeypatch):
    plans, make = [], reducing.Chained
    monkeypatch.setattr(reducing, "Chained", lambda *given: plans.append(1) or make(*given))
    compiled, seen = jtree.compile(grid(40, 40)), [v for v in range(1600) if v // 40 % 3 == 0]
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(5, len(seen))), columns=seen)
    posteriors = compiled.predict_proba(rows, [41]).to_numpy()
    assert len(plans) == 1
    np.testing.assert_allclose(posteriors[4], compiled.marginals(41, dict(rows.iloc[4])).to_numpy())


@pytest.mark.parametrize("backend", ["native", "dense", "log"])
def test_present_findings_keep_their_range(backend):
    """Each finding has the chance 3e-200, which no subtraction from one could give."""
    net = jtree.BayesNet()
    for name in "abcuvw":
        net.add_variable(name, 2)
        net.add_cpt(name, [1, 1e-100])
    for name, causes in zip("uvw", ["abc", "cab", "bca"], strict=True):
        net.add_noisy_or(name, dict.fromkeys(causes, 1e-150))
    compiled, evidence = per_query(net, backend, chains=True), dict.fromkeys("uvw", 1)
    assert compiled.log_probability(evidence) == pytest.approx(np.log(3) - 550 * np.log(10))
    assert compiled.marginals("a", evidence)["a"][1] == pytest.approx(1 / 3)


def test_a_fault_tree_has_importances_and_a_likeliest_cut_set():
    net = fault_tree(120, 12, 2)
    compiled, whole = per_query(net, chains=True), jtree.compile(net)
    slopes = compiled.sensitivity("top", 1, covary=True)
    for event in ["e0", "e57", "e119"]:
        on, off = (whole.marginals("top", {event: state})["top"][1] for state in (1, 0))
        assert slopes[event][1] == pytest.approx(on - off, abs=1e-14)
    assert compiled.mpe({"top": 1}).log_weight == pytest.approx(whole.mpe({"top": 1}).log_weight)
    assert compiled.evaluate("count") == 2**120


@pytest.mark.parametrize(("seed", "child_first"), list(product(range(3), [False, True])))
def test_trees_of_two_input_gates_match_enumeration(seed, child_first):
    random, net = np.random.default_rng(seed), jtree.BayesNet()
    for cause in range(5):
        net.add_variable(cause, 2)
        net.add_cpt(cause, random.dirichlet([1, 1]))
    for finding in "ab":
        last, *rest = random.permutation(5).tolist()
        for cause in rest:
            net.add_variable(name := f"{finding}{len(net.variables)}", 2)
            strengths = {cause: random.random(), last: 1 if isinstance(last, str) else 0.3}
            net.add_noisy_or(last := name, strengths, leak=random.choice([0, 0.1]))
    net.add_variable("copy", 2)
    net.add_gate("copy", "or", ["a8"])
    evidence = {"copy": 1, "b12": [1, 0, None][seed]}
    compiled = per_query(as_tables(net, child_first) if seed else net, pieces=True)
    oracle = Oracle(net, {name: state for name, state in evidence.items() if state is not None})
    assert compiled.log_partition(evidence) == pytest.approx(oracle.log_partition, abs=1e-13)
    for name, table in compiled.marginals(evidence=evidence).items():
        np.testing.assert_allclose(table.values, oracle.posterior([name]), rtol=1e-12)
