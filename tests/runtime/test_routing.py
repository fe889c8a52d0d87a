"""Under default settings, answers do not depend on the route that a wide model's query takes."""

import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import jtree
from benchmarks.diagnosis_models import diagnosis_net
from jtree.runtime.options import Forced, Options
from jtree.runtime.reduction import reducing
from jtree.runtime.solvers.families import FamilySolver
from jtree.runtime.solvers.solver import GraphSolver
from jtree.testing import Oracle
from jtree.testing.models import Problem
from tests.query import noisy_models
from tests.query.wide_models import check_queries, grid
from tests.strategies import compile_with

EVIDENCE = dict.fromkeys(range(0, 121, 3), 0)


@pytest.fixture(scope="module")
def lattice():
    """A grid whose zeros and width defer it, and its ten best assignments."""
    random, model = np.random.default_rng(0), jtree.MarkovNet()
    cells = np.arange(121).reshape(11, 11)
    for cell in range(121):
        model.add_variable(cell, 3)
    for line in [*cells.tolist(), *cells.T.tolist()]:
        for edge in pairwise(line):
            model.add_factor(edge, random.random((3, 3)) * [[1, 1, 1], [1, 1, 1], [1, 0, 1]])
    return model, jtree.compile(model, effort=0).top_k(10, EVIDENCE)


def check_ranking(found, expected):
    assert [dict(one.assignment) for one in found] == [dict(one.assignment) for one in expected]
    assert [one.log_weight for one in found] == pytest.approx([one.log_weight for one in expected])


def test_a_repeated_question_keeps_its_own_plan(lattice):
    model, expected = lattice
    compiled = jtree.compile(model)
    for _ in range(3):
        check_ranking(compiled.top_k(10, EVIDENCE), expected)
    assert compiled.solver.deferred


def test_new_questions_buy_the_tree_and_rankings_stay_right(lattice):
    model, expected = lattice
    compiled = jtree.compile(model)
    for variable in range(8):
        compiled.marginals([variable], EVIDENCE)
        check_ranking(compiled.top_k(10, EVIDENCE), expected)
    assert not compiled.solver.deferred


def test_a_small_query_imports_no_routing():
    code = (
        "import sys; from jtree.testing import garden; garden().marginals(); garden().mpe();"
        "print([name for name in sys.modules if '.reduction' in name or 'query.noisy' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize("backend", ["auto", "dense"])
@pytest.mark.parametrize("rounds", [1, 2])
def test_a_ranking_survives_another_thread_ordering_the_whole(
    lattice, monkeypatch, backend, rounds
):
    model, expected = lattice
    compiled, runs = jtree.compile(model, backend), []

    def run(*arguments):
        if len(runs) == rounds:
            assert compiled.solver.router.settles(np.inf)
        runs.append(arguments)
        return GraphSolver.run(compiled.solver, *arguments)

    monkeypatch.setattr(compiled.solver, "run", run)
    check_ranking(compiled.top_k(10, EVIDENCE), expected)
    assert not compiled.solver.deferred


@pytest.mark.parametrize("as_tables", [False, True])
def test_rows_with_empty_cells_share_the_whole_tree(monkeypatch, as_tables):
    net = diagnosis_net(24, 30, (7, 9))
    reference = jtree.compile(net.to_factor_graph(full_tables=True), order=[*net.variables][::-1])
    compiled = jtree.compile(reference.model if as_tables else net)
    assert compiled.solver.deferred
    random = np.random.default_rng(0)
    rows = reference.sample(150, 0, dict.fromkeys(["f0", "f1", "f2"], 1)).drop(columns="d0")
    rows = rows.mask(random.random(rows.shape) < 0.3)
    rows.iloc[70, :-2] = np.nan  # It leaves the whole tree, and so needs a plan of its own.

    plans, chained = [], reducing.Chained
    monkeypatch.setattr(reducing, "Chained", lambda *given: plans.append(0) or chained(*given))
    np.testing.assert_allclose(compiled.score_samples(rows), reference.score_samples(rows))
    asked = ["d0", "f5"]
    found = compiled.predict_proba(rows, asked)
    np.testing.assert_allclose(found, reference.predict_proba(rows, asked))
    assert 0 < len(plans) < 20

    for _, row in rows[:40].iterrows():
        given = row.dropna().to_dict(), {"d0": [1, 50]}
        found = compiled.marginals(None, *given).to_numpy()
        np.testing.assert_allclose(found, reference.marginals(None, *given).to_numpy())

    assert compiled.predict(rows, asked).equals(reference.predict(rows, asked))
    assert compiled.predict(rows).equals(reference.predict(rows))
    check_ranking(compiled.top_k(5, *given), reference.top_k(5, *given))
    assert compiled.entropy(*given) == pytest.approx(reference.entropy(*given))


def test_a_short_table_does_not_pay_for_a_long_search():
    net = diagnosis_net(26, 30, (7, 9))
    rows = [{f"f{row}": 1, f"f{row + 1}": 0} for row in range(20)]
    compiled, reference = jtree.compile(net), jtree.compile(net, once=True)
    found = compiled.score_samples(pd.DataFrame(rows))
    np.testing.assert_allclose(found, list(map(reference.log_probability, rows)))
    assert not compiled.solver._router._is_bought


@pytest.fixture(scope="module", params=["declared", "tables"])
def cheap(request):
    """A model that its families defer though its tree is cheap, and that tree's answers."""
    net = diagnosis_net(23, 24, (7, 9))
    tables = net.to_factor_graph(full_tables=True)
    model = net if request.param == "declared" else tables
    assert jtree.compile(model).solver.deferred
    return model, jtree.compile(tables, order=[*net.variables][::-1])


def findings(seed):
    """They include most diseases, so that little of the tree is left."""
    random = np.random.default_rng(seed)
    names = [f"d{i}" for i in range(6, 23)] + [f"f{i}" for i in range(24)]
    return {name: int(random.random() < 0.3) for name in names if random.random() < 0.8}


def test_a_cheap_tree_ends_planning_after_a_few_questions(cheap, monkeypatch):
    model, reference = cheap
    compiled, plans, chained = jtree.compile(model), [], reducing.Chained
    monkeypatch.setattr(reducing, "Chained", lambda *given: plans.append(0) or chained(*given))
    for given in map(findings, range(20)):
        found = compiled.marginals(["d0", "d1"], given).to_numpy()
        np.testing.assert_allclose(found, reference.marginals(["d0", "d1"], given).to_numpy())
        found = compiled.factor_marginals(given)[2].values
        np.testing.assert_allclose(found, reference.factor_marginals(given)[2].values)
    assert 0 < len(plans) < 10


def test_rankings_agree_before_and_after_the_move_to_a_cheap_tree(cheap):
    model, reference = cheap
    compiled = jtree.compile(model)
    for given in map(findings, range(8)):
        check_ranking(compiled.top_k(6, given), reference.top_k(6, given))


def test_samples_on_a_cheap_tree_depend_on_the_seed_alone(cheap):
    (model, reference), given = cheap, findings(0)
    first, used = jtree.compile(model).sample(4000, 0, given), jtree.compile(model)
    for other in map(findings, range(12)):
        used.marginals("d0", other)
    assert used.sample(4000, 0, given).equals(first)
    assert pickle.loads(pickle.dumps(used)).sample(4000, 0, given).equals(first)
    expected = [table[1] for table in reference.marginals(list(first), given).values()]
    np.testing.assert_allclose((first == 1).mean(), expected, atol=0.04)


def test_a_pattern_with_a_chain_is_planned_beside_the_whole_order():
    """The whole's order has no place for a chain's levels."""
    model = grid(4, 4)
    model.add_variable("any", 2)
    model.add_factor([0, 3, 12, 15, "any"], np.eye(2)[np.indices([2] * 4).max(axis=0)])
    found = compile_with(model, simplify=True).marginals(5, {"any": 1})[5].values
    np.testing.assert_allclose(found, Oracle(model, {"any": 1}).posterior([5]))


@pytest.mark.parametrize("seed", range(12))
def test_a_bought_tree_of_chains_matches_enumeration(seed):
    random, options = np.random.default_rng(seed), Options(forced=Forced(chains=True))
    net = noisy_models.small_net(random, gates=True)
    compiled = jtree.CompiledModel(net, options, like=FamilySolver(net, options))
    problem = Problem(net, **noisy_models.findings(random, net))
    expected = jtree.compile(net).sensitivity(0, 0).to_numpy()
    for _ in range(2):
        check_queries(compiled, problem)
        np.testing.assert_allclose(compiled.sensitivity(0, 0).to_numpy(), expected, atol=1e-12)
