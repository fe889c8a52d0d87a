"""The best assignments of a few variables, where a tree that sums the rest first is too wide."""

import numpy as np
import pytest

import jtree
from benchmarks.diagnosis_models import fault_tree
from jtree.query.maxima import Maxima
from jtree.testing import Oracle
from tests.query.noisy_models import findings, small_net
from tests.strategies import compile_with


@pytest.mark.parametrize("seed", range(30))
def test_prefixes_match_enumeration(seed):
    random = np.random.default_rng(seed)
    net = small_net(random, gates=True)
    given, k = findings(random, net), int(random.integers(1, 9))
    asked = random.permutation(len(net.variables))[: random.integers(1, 6)].tolist()
    solver = compile_with(net, once=True, simplify=seed % 2 == 0, chains=True).solver
    found = Maxima(solver)._by_prefixes(asked, k, solver.encoder.encode(**given))
    table = Oracle(net, **given).reduce(asked)
    best = np.sort(table[table > -np.inf])[::-1][:k]
    if not len(best):
        assert found is None
        return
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
    assert Maxima(solver)._by_prefixes(range(19), 1, solver.encoder.encode(None)) is None
