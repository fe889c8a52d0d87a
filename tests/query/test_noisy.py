"""Queries on noisy-MAX families that compile as chains."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.testing import Oracle
from tests.query.noisy_models import LINKS, PRIORS, findings, small_net, wide_net
from tests.strategies import compile_with

CAUSES = [f"c{index}" for index in range(200)]


def check_maxima(compiled, oracle, given, asked):
    best = np.sort(oracle.log_weights, axis=None)[::-1][:7]
    assert compiled.evaluate("min-sum", **given) == pytest.approx(-best[0])
    if best[0] == -np.inf:
        with pytest.raises(jtree.ImpossibleEvidenceError):
            compiled.mpe(**given)
        return
    with np.errstate(all="raise"):
        explanation, most = compiled.mpe(**given), compiled.marginal_map(asked, **given)
    assert list(explanation.assignment) == list(oracle.variables)
    assert oracle.log_weight(explanation.assignment) == pytest.approx(best[0])
    assert explanation.log_probability == pytest.approx(best[0] - oracle.log_partition, abs=1e-9)
    top = compiled.top_k(7, **given)
    assert [e.log_weight for e in top] == pytest.approx(best[best > -np.inf])
    assert [oracle.log_weight(e.assignment) for e in top] == pytest.approx(best[best > -np.inf])
    assert len({tuple(e.assignment.values()) for e in top}) == len(top)
    for name, table in compiled.max_marginals(**given).items():
        assert table.values == pytest.approx(oracle.reduce([name], maximise=True))
    assert list(most.assignment) == asked
    assert most.log_weight == pytest.approx(oracle.reduce(asked).max())
    assert most.log_weight == pytest.approx(oracle.log_weight(most.assignment))


def check_small_net(seed, as_graph=False, backend="auto", **strategy):
    random = np.random.default_rng(seed)
    net = small_net(random)
    given, count = findings(random, net), len(net.variables)
    asked = random.permutation(count)[: random.integers(1, count + 1)].tolist()
    compiled = compile_with(
        net.to_factor_graph(largest=0) if as_graph else net, backend, chains=True, **strategy
    )
    check_maxima(compiled, Oracle(net, **given), given, asked)


@pytest.mark.parametrize("seed", range(80))
def test_search_matches_enumeration(seed):
    check_small_net(seed, seed % 8 == 0, "log" if seed % 7 == 0 else "auto", search=True)


@pytest.mark.parametrize("seed", range(12))
def test_full_tables_match_enumeration(seed):
    check_small_net(seed)


def test_a_search_sums_the_one_parent_of_a_family_with_many_states():
    random, net = np.random.default_rng(0), jtree.BayesNet()
    for name in "abc":
        net.add_variable(name, 9)
    net.add_cpt("a", random.dirichlet([1] * 9))
    net.add_noisy_max("b", {"a": random.dirichlet([1] * 9, 9)})
    net.add_noisy_max("c", {name: random.dirichlet([1] * 9, 9) for name in "ab"})
    given = {"evidence": {"c": 4}}
    check_maxima(compile_with(net, chains=True, search=True), Oracle(net, **given), given, ["b"])


@pytest.mark.parametrize(("priors", "links"), list(product(PRIORS, LINKS)))
@pytest.mark.parametrize("levels", [2, 3])
def test_shared_parents_match_enumeration(priors, links, levels):
    net = wide_net(priors, links, children=3, levels=levels, parents=10, share=0.8)
    given = {
        "evidence": {"e0": 1},
        "likelihood": {"e1": [0.01, 1, 3][:levels], "e2": [2, 1, 9][:levels]},
    }
    asked = CAUSES[: 7 if links == "strong" else 10]
    check_maxima(compile_with(net, chains=True, search=True), Oracle(net, **given), given, asked)


def pareto_best(net, summed=()):
    """Nemhauser and Ullmann's knapsack recursion on (cost, chance that nothing fires)."""
    family = net.family("e0")
    front, base = [(0.0, family.leak[0])], 0.0
    for name, effect in zip(family.parents, family.effects, strict=True):
        prior = net.cpt(name).values
        if name in summed:
            options = np.array([[0, prior @ effect[:, 0]]])
        else:
            options = np.column_stack([np.log(prior.max() / prior), effect[:, 0]])
            base += np.log(prior.max())
        points = sorted((c + cost, q * miss) for cost, miss in options.tolist() for c, q in front)
        front, affordable = points[:1], -np.log1p(-points[0][1])
        for cost, miss in points:
            if miss < front[-1][1] and cost < affordable:
                front.append((cost, miss))
    return base + max(np.log1p(-miss) - cost for cost, miss in front)


@pytest.mark.parametrize(("priors", "links"), list(product(PRIORS, LINKS)))
def test_two_hundred_parents_match_a_knapsack(priors, links):
    net = wide_net(priors, links, leak=0.05)
    compiled, present = jtree.compile(net), {"e0": 1}
    explanation = compiled.mpe(present)
    assert explanation.log_weight == pytest.approx(pareto_best(net), abs=1e-9)
    assert explanation.log_weight == pytest.approx(compiled.log_partition(explanation.assignment))
    most = compiled.marginal_map(CAUSES[:190], present).log_weight
    assert most == pytest.approx(pareto_best(net, CAUSES[190:]), abs=1e-9)

    family = net.family("e0")
    each = [net.cpt(name).values * e[:, 0] for name, e in zip(CAUSES, family.effects, strict=True)]
    absent = np.log(family.leak[0]) + np.log(np.max(each, axis=1)).sum()
    assert compiled.mpe({"e0": 0}).log_weight == pytest.approx(absent, abs=1e-9)
    assert compiled.mpe().log_weight == pytest.approx(max(absent, explanation.log_weight), abs=1e-9)


def test_identical_parents_tie():
    compiled, present = jtree.compile(wide_net("level", "equal")), {"e0": 1}
    on = np.arange(201)
    by_count = on * np.log(0.495) + (200 - on) * np.log(0.505) + np.log1p(-0.999 * 0.99**on)
    top = compiled.top_k(5, present)
    assert [e.log_weight for e in top] == pytest.approx([by_count.max()] * 5, abs=1e-9)
    assert len({tuple(e.assignment.values()) for e in top}) == 5
    values = compiled.max_marginals(CAUSES[::50], present).to_numpy()
    assert values == pytest.approx([by_count.max()] * 8, abs=1e-9)


def test_no_single_change_improves_on_three_children():
    compiled = jtree.compile(wide_net("middling", "weak", children=3, levels=3, share=0.6))
    best = compiled.mpe({"e0": 1, "e1": 2, "e2": 1})
    cases = pd.DataFrame([best.assignment] * 201)
    cases[CAUSES] ^= np.eye(201, 200, dtype=int)
    *changed, same = compiled.score_samples(cases)
    assert max(changed) < same == pytest.approx(best.log_weight)


def test_predict_explains_each_row():
    compiled = jtree.compile(wide_net("small", "strong", leak=0))
    cases = pd.DataFrame([{"e0": 1}, {"e0": 0, "c7": 1}, {"e0": 1, **dict.fromkeys(CAUSES, 0)}])
    predicted = compiled.predict(cases)
    assert predicted.iloc[0].to_dict() == compiled.mpe({"e0": 1}).assignment
    assert predicted.iloc[1].to_dict() == compiled.mpe({"e0": 0, "c7": 1}).assignment
    assert predicted.iloc[2].isna().all()


@pytest.mark.parametrize(("option", "limit"), [("max_seconds", 0.002), ("max_memory", 2_000_000)])
def test_a_search_keeps_to_the_limits(option, limit):
    net, present = wide_net("middling", "weak", children=3), {"e0": 1, "e1": 1, "e2": 1}
    compiled = jtree.compile(net, **{option: limit})
    assert compiled.log_probability(present) < 0
    with pytest.raises(jtree.TooLargeError, match=f"limit of {limit:,} .* raise {option}"):
        compiled.top_k(100, present)


@pytest.mark.parametrize("seed", range(8))
def test_sums_match_enumeration(seed):
    net = small_net(np.random.default_rng(seed))
    names, oracle = list(net.variables), Oracle(net)
    compiled = compile_with(net, chains=True)
    assert list(compiled.marginals()) == names == list(compiled.sample(1))
    assert compiled.joint(names).values == pytest.approx(oracle.posterior(names))
    assert compiled.entropy() == pytest.approx(oracle.entropy())
    assert compiled.calibrate().log_partition == pytest.approx(0, abs=1e-12)
    assert compiled.evaluate("count") == np.isfinite(oracle.log_weights).sum()
    for name, information in compiled.rank_tests(0).items():
        expected = oracle.entropy([0]) + oracle.entropy([name]) - oracle.entropy([0, name])
        assert information == pytest.approx(expected, abs=1e-9)


def test_sums_over_two_hundred_parents():
    net = wide_net("small", "strong")
    compiled = jtree.compile(net, order=list(net.variables)[::-1])
    family = net.family("e0")
    misses = [net.cpt(n).values @ e[:, 0] for n, e in zip(CAUSES, family.effects, strict=True)]
    absent = family.leak[0] * np.prod(misses)
    for twin in [compiled, pickle.loads(pickle.dumps(compiled))]:
        assert twin.marginals("e0")["e0"][0] == pytest.approx(absent)
    assert compiled.joint(["c0", "c199", "e0"]).values[..., 0].sum() == pytest.approx(absent)
    assert (compiled.sample(4000, seed=0)["e0"] == 0).mean() == pytest.approx(absent, abs=0.03)
    assert set(compiled.rank_tests("e0")) == set(CAUSES)
    assert compiled.calibrate({"e0": 0}).log_partition == pytest.approx(np.log(absent))
    edited = compiled.with_tables({"c0": [0, 1]})
    expected = absent / misses[0] * family.effects[0][1, 0]
    assert edited.marginals("e0")["e0"][0] == pytest.approx(expected)
    assert edited.mpe().assignment["c0"] == 1


@pytest.mark.parametrize(("query", "arguments"), [("anneal", (2,)), ("evaluate", ("count",))])
def test_queries_that_need_the_full_table_say_so(query, arguments):
    compiled = jtree.compile(wide_net("small", "strong"))
    with pytest.raises(jtree.TooLargeError, match="full CPT of 'e0', with 200 parents"):
        getattr(compiled, query)(*arguments)


def almost_certain(count):
    """Each of the causes, and the leak, fails with probability 1e-200."""
    net = jtree.BayesNet()
    for name in [*CAUSES[:count], "effect"]:
        net.add_variable(name, 2)
        net.add_cpt(name, [0.5, 0.5])
    effects = dict.fromkeys(CAUSES[:count], ((1, 0), (1e-200, 1)))
    net.add_noisy_max("effect", effects, leak=[1e-200, 1])
    return net


@pytest.mark.parametrize("count", [1, 3, 12])
def test_products_of_tiny_probabilities_do_not_underflow(count):
    compiled = jtree.compile(almost_certain(count))
    given = {"evidence": {**dict.fromkeys(CAUSES[:count], 1), "effect": 0}}
    expected = (count + 1) * np.log(1e-200) + count * np.log(0.5)
    assert compiled.log_probability(**given) == pytest.approx(expected)
    assert compiled.mpe(**given).log_weight == pytest.approx(expected)
    assert compiled.entropy(**given) == pytest.approx(0, abs=1e-9)
    assert compiled.evaluate("count") == 2 ** (count + 1)


def test_a_factor_graph_of_chains_refuses_what_they_would_change():
    net = jtree.BayesNet()
    for name in range(13):
        net.add_variable(name, 2)
        net.add_cpt(name)
    net.add_noisy_or(12, dict.fromkeys(range(12), 0.3), leak=0.01)
    chained = jtree.compile(net.to_factor_graph())
    for query in chained.entropy, lambda: chained.evaluate("count"), lambda: chained.anneal(2):
        with pytest.raises(jtree.ModelError, match="full_tables=True"):
            query()
    assert jtree.compile(net.to_factor_graph(full_tables=True)).evaluate("count") == 2**13


@pytest.mark.parametrize("inputs", [4, 20])
def test_the_likeliest_failures_of_a_fault_tree(inputs):
    tree, events = jtree.BayesNet(), [f"e{index}" for index in range(5 * 4 * inputs)]
    chances = np.random.default_rng(0).uniform(0.001, 0.01, len(events))
    for event, chance in zip(events, chances, strict=True):
        tree.add_variable(event, 2)
        tree.add_cpt(event, [1 - chance, chance])
    level = events
    for depth, width in enumerate([inputs, 4, 5]):
        groups = {f"g{depth} {at}": level[at : at + width] for at in range(0, len(level), width)}
        for gate, parents in groups.items():
            tree.add_variable(gate, 2)
            tree.add_gate(gate, "or", parents)
        level = list(groups)
    compiled, failed, order = jtree.compile(tree), {level[0]: 1}, chances.argsort()[::-1][:3]
    best = compiled.top_k(3, failed, variables=events)
    assert [[e for e in events if b.assignment[e]] for b in best] == [[events[i]] for i in order]
    logs = np.log1p(-chances).sum() + np.log(chances / (1 - chances))[order]
    assert [b.log_weight for b in best] == pytest.approx(logs)
    assert compiled.marginal_map(events, failed).assignment == best[0].assignment
