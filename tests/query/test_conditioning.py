"""The best assignments of a few variables, where a tree that sums the rest first is too wide."""

import numpy as np
import pandas as pd
import pytest

import jtree
from benchmarks.diagnosis_models import fault_tree
from jtree.query.conditioning import PrefixSearch, TreeSearch
from jtree.testing import Oracle
from tests.query.noisy_models import findings, small_net
from tests.strategies import compile_with


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("on_tree", [False, True])
def test_prefixes_match_enumeration(seed, on_tree):
    random = np.random.default_rng(seed)
    net = small_net(random, gates=True)
    given, k = findings(random, net), int(random.integers(1, 9))
    asked = random.permutation(len(net.variables))[: random.integers(1, 6)].tolist()
    solver = compile_with(net, once=True, simplify=seed % 2 == 0, chains=True).solver
    solver = solver.whole if on_tree else solver
    search = TreeSearch(solver, tuple(asked), np.inf) if on_tree else PrefixSearch(solver, asked)
    found = search.best(k, solver.encoder.encode(**given))
    table = Oracle(net, **given).reduce(asked)
    best = np.sort(table[table > -np.inf])[::-1][:k]
    assert found[0] == pytest.approx(best)
    assert table[tuple(found[1][:, asked].T)] == pytest.approx(best)
    assert len(np.unique(found[1], axis=0)) == len(best)


def test_forty_events_of_a_fault_tree_are_ranked():
    compiled, events = jtree.compile(fault_tree(200, 20, 2)), [f"e{5 * i}" for i in range(40)]
    ranked = compiled.top_k(4, {"top": 1}, variables=events)
    assert ranked[0] == compiled.marginal_map(events, {"top": 1})
    for assignment, log_weight in ranked:
        assert log_weight == pytest.approx(compiled.log_probability({**assignment, "top": 1}))
    others = [{**ranked[0].assignment, event: 1 - ranked[0].assignment[event]} for event in events]
    weights = [compiled.log_probability({**other, "top": 1}) for other in others]
    assert ranked[1].log_weight == pytest.approx(max(weights))


def test_a_flat_posterior_is_left_to_the_tree():
    model = jtree.MarkovNet.from_ising({i: 0.01 * (i + 1) for i in range(20)}, {})
    solver = jtree.compile(model).solver
    case = solver.encoder.encode(None)
    assert PrefixSearch(solver, range(19)).best(1, case) is None


def test_rows_are_predicted_where_summing_first_would_join_fifty_causes():
    """The best causes under each state of their one parent are rivals that must be beaten."""
    random, net, causes = np.random.default_rng(0), jtree.BayesNet(), list(range(50))
    net.add_variable("hub", 2)
    net.add_cpt("hub")
    for cause in causes:
        net.add_variable(cause, 2)
        net.add_variable(f"s{cause}", 2)
        net.add_cpt(cause, random.dirichlet([3, 3], 2), ["hub"])
        net.add_cpt(f"s{cause}", [[0.6, 0.4], [0.4, 0.6]] if cause else [[1, 0]] * 2, [cause])
    compiled = jtree.compile(net)
    rows = compiled.sample(3, seed=0)[[f"s{cause}" for cause in causes]]
    rows.loc[1, "s0"] = 1
    predicted = compiled.predict(rows, causes)
    assert predicted.loc[1].isna().all()
    for row in 0, 2:
        seen, found = rows.loc[row].to_dict(), predicted.loc[row].to_dict()
        best = compiled.marginal_map(causes, seen)
        assert best.assignment == found
        assert best.log_weight == pytest.approx(compiled.log_probability(seen | found))
        for hub in 0, 1:
            rival = compiled.mpe(seen | {"hub": hub}).assignment
            del rival["hub"]
            assert best.log_weight >= compiled.log_probability(rival) - 1e-12
    with pytest.raises(jtree.ImpossibleEvidenceError):
        compiled.top_k(2, rows.loc[1].to_dict(), variables=causes)


def latent_class(columns):
    """Its two classes mirror each other, so the best states are tied."""
    net, chances = jtree.BayesNet(), np.random.default_rng(0).uniform(0.45, 0.55, columns)
    for name in "class", *range(columns):
        net.add_variable(name, 2)
    net.add_cpt("class")
    for column, chance in enumerate(chances):
        net.add_cpt(column, [[chance, 1 - chance], [1 - chance, chance]], ["class"])
    return jtree.compile(net)


def test_rows_take_the_search_or_the_tree_each_by_itself():
    compiled, columns = latent_class(23), list(range(23))
    rows = compiled.sample(6, seed=0)[columns]
    rows = rows.mask(np.arange(23) < np.array([[23], [3], [22], [0], [23], [10]]))
    for (_, row), (_, found) in zip(
        rows.iterrows(), compiled.predict(rows, columns).iterrows(), strict=True
    ):
        assert compiled.marginal_map(columns, row).assignment == found.to_dict()


def test_a_rows_tie_does_not_depend_on_whether_other_rows_settle_the_gates():
    net, events = jtree.BayesNet(), list(range(8))
    for name in *events, "y", "some", "top":
        net.add_variable(name, 2)
    for name in *events, "y":
        net.add_cpt(name, [0.9, 0.1])
    net.add_gate("some", 2, [5, 2, 7, 0, 3, 6])
    net.add_gate("top", "or", ["some", "y"])
    compiled, rows = jtree.compile(net), pd.DataFrame({"some": [1, 1], "y": [0, None]})
    alone = pd.concat([compiled.predict(rows.iloc[[row]], events) for row in range(2)])
    assert compiled.predict(rows, events).equals(alone)


def test_gates_below_the_findings_call_for_no_search(monkeypatch):
    net, events = jtree.BayesNet(), list(range(48))
    for event in events:
        net.add_variable(event, 2)
        net.add_cpt(event, [0.9 - event / 200, 0.1 + event / 200])
    for gate in range(24):
        net.add_variable(f"g{gate}", 2)
        net.add_gate(f"g{gate}", "or", [2 * gate, 2 * gate + 1, f"g{gate - 1}"][: 2 + (gate > 0)])
    net.add_variable("alarm", 2)
    net.add_cpt("alarm", [[0.9, 0.1], [0.2, 0.8]], ["g23"])
    compiled = jtree.compile(net)
    # A likelihood at the bottom needs every gate.
    loud = compiled.marginal_map(events, likelihood={"g23": [0, 1]})
    assert [event for event in events if loud.assignment[event]] == [47]
    monkeypatch.delattr(PrefixSearch, "best")
    ranked = compiled.top_k(2, {"g1": 1}, variables=events)
    assert [[event for event in events if best.assignment[event]] for best in ranked] == [[3], [2]]
