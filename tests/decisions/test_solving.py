import json
import pickle
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import jtree
from jtree.cli import main
from jtree.decisions.evaluation import Evaluator
from jtree.testing import Oracle
from tests.decisions.diagrams import (
    best_with_forgetting,
    best_with_recall,
    expected_utility,
    hidden_chain,
    oil_wildcatter,
    pig_farm,
    random_diagram,
    total_utility,
)
from tests.published import DATA, needs_data

BACKENDS = ["native", "dense", "sparse", "log"]


def early_findings(diagram, seed):
    """On variables that depend on no decision."""
    late, generator, evidence = set(diagram.decisions), np.random.default_rng(seed), {}
    for name, states in diagram.variables.items():
        if late.intersection(diagram.parents(name)):
            late.add(name)
        elif name not in late and generator.random() < 0.3:
            evidence[name] = set(states[-2:]) if len(states) > 2 else states[0]
    return evidence if Oracle(diagram.to_bayes_net(), evidence).log_partition > -np.inf else {}


def check(diagram, strategy, evidence, best):
    net, names = strategy.to_bayes_net(), list(diagram.variables)
    assert strategy.optimal
    assert strategy.expected_utility == pytest.approx(best, abs=1e-9)
    assert expected_utility(diagram, net, evidence) == pytest.approx(best, abs=1e-9)
    for decision in set(diagram.decisions) - set(evidence):
        worths, free = strategy.utilities(decision), net.copy()
        free.add_cpt(decision)
        chance = Oracle(free, evidence).posterior(names)
        axes = [names.index(name) for name in worths.variables]
        p, pu = (
            np.einsum(t, range(len(names)), axes) for t in (chance, chance * total_utility(diagram))
        )
        assert_allclose(worths.values[p > 0], pu[p > 0] / p[p > 0], atol=1e-9)
        taken = (worths.values * strategy.policy(decision).values).sum(axis=-1)
        assert not (taken < worths.values.max(axis=-1) - 1e-9).any()


@pytest.mark.parametrize("seed", range(100))
def test_with_recall_it_agrees_with_the_decision_tree(seed):
    diagram = random_diagram(seed, ordered=True)
    evidence = early_findings(diagram, seed)
    if seed % 5 == 0:
        evidence[next(iter(diagram.decisions))] = 0
    strategy = jtree.solve(diagram, evidence, backend=BACKENDS[seed % 4])
    check(diagram, strategy, evidence, best_with_recall(diagram, evidence))


@pytest.mark.parametrize("seed", range(100))
def test_with_forgetting_it_agrees_with_trying_every_strategy(seed):
    diagram = random_diagram(seed, ordered=False)
    evidence = early_findings(diagram, seed)
    strategy = jtree.solve(diagram, evidence, forgetting=True, backend=BACKENDS[seed % 4])
    check(diagram, strategy, evidence, best_with_forgetting(diagram, evidence))
    for name, parents in diagram.decisions.items():
        assert set(strategy.policy(name).variables) <= {*parents, name}


def test_the_oil_wildcatter():
    strategy = jtree.solve(oil_wildcatter())
    assert strategy.expected_utility == pytest.approx(22.5)
    assert strategy.policy("test").choose() == "yes"
    assert strategy.policy("drill").choose({"test": "yes", "result": "diffuse"}) == "no"
    assert_allclose(strategy.utilities("test").values, [20, 22.5])
    assert strategy.utilities("drill")["yes", "closed", "yes"] == pytest.approx(77.5)
    later = jtree.solve(oil_wildcatter(), {"test": "yes", "result": "closed"})
    assert (later.expected_utility, later.policy("drill").variables) == (
        pytest.approx(77.5),
        ("drill",),
    )
    assert jtree.value_of_information(oil_wildcatter(), "oil", "drill") == pytest.approx(55 - 22.5)


def test_the_pig_farm():
    limited = jtree.solve(pig_farm(), forgetting=True)
    assert (limited.expected_utility, limited.optimal) == (pytest.approx(726.8121, abs=5e-5), True)
    assert jtree.solve(pig_farm()).expected_utility == pytest.approx(729.225, abs=5e-4)


def test_a_local_optimum_is_not_called_the_best():
    farm = pig_farm(14)
    strategy = jtree.solve(farm, forgetting=True)
    assert not strategy.optimal
    assert "not proven" in str(strategy)
    compiled = jtree.compile(strategy.to_bayes_net())
    parts = [(compiled.joint(ps).values * values).sum() for ps, values in farm.utilities.values()]
    assert strategy.expected_utility == pytest.approx(sum(parts))
    with pytest.raises(jtree.ModelError, match="too many strategies"):
        jtree.value_of_information(farm, "h1", "d1", forgetting=True)


@pytest.mark.parametrize(("seed", "discount"), [(0, 1), (1, 1), (2, 0.5)])
def test_no_single_policy_of_a_long_strategy_can_be_improved(seed, discount):
    """However little the late stages are worth beside the early ones."""
    chain = hidden_chain(stages := 100, seed, discount)
    strategy = jtree.solve(chain, forgetting=True)
    beliefs, later = jtree.compile(strategy.to_bayes_net()), np.zeros((3, 2))
    for t in reversed(range(1, stages)):
        worths = chain.utilities[f"u{t}"][1] + later
        chance = beliefs.joint([f"o{t}", f"d{t - 1}", f"s{t}"]).values
        options, policy = chance @ worths, strategy.policy(f"d{t}").values
        assert_allclose((options * policy).sum(axis=-1), options.max(axis=-1), rtol=1e-9)
        moves, signs = (chain.cpt(name).values for name in (f"s{t}", f"o{t}"))
        later = np.einsum("ras,so,oad,sd->ra", moves, signs, policy, worths)


def test_a_sweep_takes_no_more_propagations_for_more_stages(monkeypatch):
    runs, run = [], Evaluator._run
    monkeypatch.setattr(
        Evaluator, "_run", lambda *given, **how: runs.append(1) or run(*given, **how)
    )
    jtree.solve(hidden_chain(600, seed=0), forgetting=True)
    assert len(runs) < 600


def test_decisions_that_undo_each_other_come_to_rest():
    """Each is paid to differ from the one that shares its propagation."""
    diagram = jtree.InfluenceDiagram()
    for name in range(64):
        diagram.add_decision(name, 2)
    for name in range(32):
        diagram.add_utility(f"u{name}", 1 - np.eye(2), [name, name + 32])
    assert jtree.solve(diagram, forgetting=True).expected_utility == pytest.approx(32)


@pytest.mark.parametrize("forgetting", [False, True])
def test_a_long_problem_whose_state_is_seen(forgetting):
    generator, diagram, stages = np.random.default_rng(0), jtree.InfluenceDiagram(), range(300)
    wear, reward = generator.dirichlet([1] * 3, (3, 2)), generator.normal(size=(3, 2))
    for stage in stages:
        diagram.add_variable(stage, 3)
        diagram.add_decision(f"d{stage}", 2, [stage])
        diagram.add_utility(f"u{stage}", reward, [stage, f"d{stage}"])
    diagram.add_cpt(0)
    for stage, later in pairwise(stages):
        diagram.add_cpt(later, wear, [stage, f"d{stage}"])
    value = np.zeros(3)
    for _ in stages:
        value = (reward + wear @ value).max(axis=1)
    strategy = jtree.solve(diagram, forgetting=forgetting)
    assert (strategy.expected_utility, strategy.optimal) == (pytest.approx(value.mean()), True)
    assert strategy.policy("d150").variables == (150, "d150")


def test_a_huge_penalty_costs_no_precision():
    oil = oil_wildcatter()
    oil.add_decision("cheat", ["yes", "no"], ["drill"])
    oil.add_utility("penalty", [[-1e30, 0], [-1e30, 0]], ["drill", "cheat"])
    strategy = jtree.solve(oil)
    assert strategy.expected_utility == pytest.approx(22.5)
    assert (
        strategy.policy("drill").choices()
        == jtree.solve(oil_wildcatter()).policy("drill").choices()
    )


def test_evidence_far_outside_the_range_of_float64():
    oil = oil_wildcatter()
    for number in range(4):
        oil.add_variable(number, 2)
        oil.add_cpt(number, [[1e-200, 1]] * 3, ["oil"])
    assert jtree.solve(oil, dict.fromkeys(range(4), 0)).expected_utility == pytest.approx(22.5)


@pytest.mark.parametrize("values", [[0, 0], [-3, 2], [-1e30, 1]])
def test_a_diagram_with_no_decision_gives_its_expected_utility(values):
    diagram = jtree.InfluenceDiagram()
    diagram.add_variable("a", 2)
    diagram.add_cpt("a", [0, 1])
    diagram.add_utility("u", values, ["a"])
    assert jtree.solve(diagram).expected_utility == pytest.approx(values[1])
    with pytest.raises(jtree.ImpossibleEvidenceError, match="a=0"):
        jtree.solve(diagram, {"a": 0})


def test_errors_name_the_cause():
    oil = oil_wildcatter()
    with pytest.raises(jtree.EvidenceError, match="'result' depends on the decision 'test'"):
        jtree.solve(oil, {"result": "open"})
    with pytest.raises(jtree.EvidenceError, match="'result' cannot be known before 'test'"):
        jtree.value_of_information(oil, "result", "test")
    oil.add_decision("sell", 2)
    with pytest.raises(jtree.ModelError, match=r"'(test|sell)' or '(test|sell)' is decided first"):
        jtree.solve(oil)
    with pytest.raises(jtree.TooLargeError, match="limit"):
        jtree.solve(pig_farm(40))


def test_the_command(tmp_path):
    jtree.save(oil_wildcatter(), path := str(tmp_path / "oil.jtree"))
    printed = CliRunner().invoke(main, ["solve", path]).stdout
    assert printed.strip() == str(jtree.solve(oil_wildcatter())).strip()
    found = json.loads(CliRunner().invoke(main, ["solve", path, "-e", "test=no", "--json"]).stdout)
    assert found["expected_utility"] == pytest.approx(20)
    assert {rule["choice"] for rule in found["policies"]["drill"]} == {"yes"}


@needs_data
@pytest.mark.parametrize(
    ("name", "forgetting", "published"),
    [("agrum__OilWildcatter.xml", False, 22.5), ("pig4.bifxml", True, 726.8121)],
)
def test_published_optima(name, forgetting, published):
    strategy = jtree.solve(jtree.load(DATA / "decisions" / name), forgetting=forgetting)
    assert strategy.expected_utility == pytest.approx(published, abs=5e-5)


def test_a_strategy_can_be_pickled_after_it_was_printed():
    strategy = jtree.solve(oil_wildcatter())
    printed = str(strategy)
    assert str(pickle.loads(pickle.dumps(strategy))) == printed


def test_absent_findings_do_not_tie_their_causes_together():
    generator, diagram = np.random.default_rng(0), jtree.InfluenceDiagram()
    causes, findings = [f"c{i}" for i in range(60)], [f"f{i}" for i in range(30)]
    for name in [*causes, *findings]:
        diagram.add_variable(name, ["no", "yes"])
    for cause in causes:
        diagram.add_cpt(cause, [0.8, 0.2])
    for finding in findings:
        parents = ["c0", *generator.choice(causes[1:], 19, replace=False).tolist()]
        diagram.add_noisy_or(finding, dict.fromkeys(parents, 0.05), leak=0.01)
    case = dict.fromkeys(findings[1:], "no") | {"f1": "yes", "c1": "yes"}
    joint = jtree.compile(diagram.to_bayes_net()).joint(["f0", "c0"], case).values
    payoffs = np.array([[0, -100], [-7, -10]])
    diagram.add_decision("treat", ["no", "yes"], ["f0"])
    diagram.add_utility("health", payoffs, ["treat", "c0"])
    strategy, worths = jtree.solve(diagram, case), joint @ payoffs.T
    assert strategy.expected_utility == pytest.approx(worths.max(axis=1).sum())
    assert_allclose(strategy.utilities("treat").values, worths / joint.sum(axis=1, keepdims=True))
