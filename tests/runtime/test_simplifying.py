"""Models simplified for their evidence give the answers of the whole model."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.domain.cases import Cases
from jtree.program import Goal, Kind
from jtree.runtime.engine import Engine
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.reduction.simplifying import simplify
from jtree.testing import Oracle, random_problem
from jtree.testing.models import Problem, random_evidence
from tests.query.wide_models import check_queries, complete, grid
from tests.strategies import compile_with

SEEDS = range(28)


def constrained_problem(seed):
    """Many permutations and zeros, so that variables merge and states go."""
    generator, model = np.random.default_rng(seed), jtree.MarkovNet()
    for variable in range(7):
        model.add_variable(variable, 3)
    for _ in range(8):
        scope = generator.permutation(7)[: generator.integers(2, 4)].tolist()
        table = generator.random([3] * len(scope))
        if generator.random() < 0.4:
            table *= np.eye(3)[generator.permutation(3)]
        else:
            table *= generator.random(table.shape) < 0.8
        model.add_factor(scope, table)
    return Problem(model, *random_evidence(model, generator))


@pytest.mark.parametrize("make", [random_problem, constrained_problem])
@pytest.mark.parametrize("seed", SEEDS)
def test_answers_match_enumeration(make, seed):
    problem = make(seed)
    check_queries(compile_with(problem.model, "native", once=seed % 2 == 0, simplify=True), problem)


def simplified(sizes, tables, asked):
    factors = [jtree.Factor(scope, values, True) for scope, values in tables]
    graph = NumberedGraph(tuple(sizes), tuple(scope for scope, _ in tables), factors)
    return simplify(graph, Cases(np.full((1, len(sizes)), -1, np.int32)), asked)


def logs(table):
    with np.errstate(divide="ignore"):
        return np.log(np.array(table, float))


def test_impossible_states_go_along_a_chain():
    less = logs(np.triu(np.ones((4, 4)), 1))
    simple = simplified([4] * 3, [((0, 1), less), ((1, 2), less)], range(3))
    assert [states.tolist() for states in simple.states] == [[0, 1], [1, 2], [2, 3]]


def test_variables_that_determine_each_other_merge():
    simple = simplified([2, 2], [((0, 1), logs([[0, 2], [3, 0]]))], range(2))
    assert sorted(simple.graph.sizes) == [1, 2]
    assert simple.stand_in[0] == simple.stand_in[1]
    assert (simple.states[0] != simple.states[1]).all()


def test_barren_variables_go():
    cpt = logs([[0.3, 0.7], [0.1, 0.9]])
    simple = simplified([2] * 3, [((0,), logs([0.2, 0.8])), ((0, 1), cpt), ((1, 2), cpt)], {0})
    assert simple.graph.sizes == (2, 1, 1)
    assert simple.graph.scopes == ((0,), ())


def test_evidence_brings_a_hopeless_model_within_reach():
    model, evidence = complete(70), dict.fromkeys(range(10, 70), 1)
    small = jtree.MarkovNet()
    for variable in range(10):
        small.add_variable(variable, 2)
    for scope, values, *_ in model.factors:
        index = tuple(evidence.get(variable, slice(None)) for variable in scope)
        small.add_factor([v for v in scope if v not in evidence], values[index], log=True)
    oracle, compiled = Oracle(small), jtree.compile(model)
    assert compiled.log_partition(evidence) == pytest.approx(oracle.log_partition)
    np.testing.assert_allclose(
        compiled.marginals(evidence=evidence)[3].values, oracle.posterior([3])
    )
    assert compiled.mpe(evidence).log_weight == pytest.approx(oracle.log_weights.max())
    assert (compiled.sample(3, evidence=evidence)[69] == 1).all()
    assert compiled.evaluate("count", evidence) == 2**10
    with pytest.raises(jtree.TooLargeError):
        compiled.marginals()


def test_copies_and_tables_of_a_hopeless_model_are_within_reach_too():
    compiled, evidence = jtree.compile(complete(70)), dict.fromkeys(range(10, 70), 1)
    rows = [evidence, {**evidence, 1: 0}]
    expected = [compiled.marginals(3, row).to_numpy() for row in rows]
    assert compiled.clique_tree.width == 69
    for copy in pickle.loads(pickle.dumps(compiled)), compiled.anneal(1):
        np.testing.assert_allclose(copy.predict_proba(pd.DataFrame(rows), 3), expected)


def test_a_costly_plan_gives_way_to_one_made_for_the_evidence():
    model = grid(30, 30)
    compiled = jtree.compile(model, order=range(900), max_memory=2**50)
    evidence = {variable: 0 for variable in range(900) if variable // 30 % 5 == 2}
    expected = jtree.compile(model).marginals(evidence=evidence).to_numpy()
    np.testing.assert_allclose(compiled.marginals(evidence=evidence).to_numpy(), expected)
    assert max(kept.seconds for kept in compiled.solver.engine.cache.kept.values()) < 0.1


def test_impossible_states_are_dropped_before_ordering():
    """Of twenty states, the last two are possible. Later questions share one tree for those."""
    model, small = complete(9, states=20), jtree.MarkovNet()
    for variable in range(9):
        small.add_variable(variable, [18, 19])
    for scope, values, *_ in model.factors:
        small.add_factor(scope, values[18:, 18:], log=True)
    for variable in range(9):
        model.add_factor([variable], np.arange(20) >= 18)
    compiled, likelihood = jtree.compile(model, max_seconds=1), np.arange(20.0)
    for evidence in {}, {0: 19}, {1: 18, 2: 19}:
        oracle = Oracle(small, evidence, {3: likelihood[18:]})
        given = {"evidence": evidence, "likelihood": {3: likelihood}}
        assert compiled.log_partition(**given) == pytest.approx(oracle.log_partition)
        joint = compiled.joint([4, 3], **given).values
        np.testing.assert_allclose(joint[18:, 18:], oracle.posterior([4, 3]))
        assert compiled.mpe(**given).log_weight == pytest.approx(oracle.log_weights.max())
    assert not compiled.solver.deferred
    assert compiled.log_partition({0: 5}) == -np.inf


@pytest.mark.parametrize("seed", range(8))
def test_a_graph_simplified_for_no_evidence_takes_any(seed):
    problem = constrained_problem(seed)
    solver = jtree.compile(problem.model).solver
    simple = simplify(solver.numbered, solver.encoder.encode(None), range(7))
    random = np.random.default_rng(seed)
    states = np.where(random.random((20, 7)) < 0.2, random.integers(3, size=(20, 7)), -1)
    cases = Cases(states.astype(np.int32), random.normal(size=(20, 21)))
    for goal in Goal(Kind.MARGINALS, log=True), Goal(Kind.JOINT, (5, 0, 2), log=True):
        found = simple.run(goal, cases, Engine(simple.graph, solver.options).run)
        np.testing.assert_allclose(found.values, solver.run(goal, cases).values, atol=1e-9)


def test_a_bayes_net_drops_the_states_that_its_priors_forbid():
    net, random = jtree.BayesNet(), np.random.default_rng(0)
    for root in range(9):
        net.add_variable(root, 8)
        net.add_cpt(root, [0.5, 0.5, 0, 0, 0, 0, 0, 0])
    for pair in combinations(range(9), 2):
        if pair[1] != pair[0] + 4:
            net.add_variable(str(pair), 2)
            net.add_cpt(str(pair), random.dirichlet([1, 1], (8, 8)), pair)
    compiled = jtree.compile(net)
    for state in 0, 1:
        compiled.marginals(evidence=dict.fromkeys(list(net.variables)[9:], state))
    assert not compiled.solver.has_tree
