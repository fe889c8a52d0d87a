"""Sensitivity, entropy and factor marginals of noisy families, without their full tables."""

import pickle

import numpy as np
import pytest

import jtree
from benchmarks.diagnosis_models import case, diagnosis_net
from jtree.models import NoisyMax
from jtree.testing import Oracle
from tests.query.noisy_models import findings, small_net, wide_net
from tests.strategies import compile_with


def compiled_and_oracle(seed):
    """Whole or planned for each query, with tables or chains."""
    random = np.random.default_rng(seed)
    net = small_net(random, gates=True)
    while (oracle := Oracle(net, **(given := findings(random, net)))).log_partition == -np.inf:
        pass
    compiled = compile_with(net, once=True, simplify=seed % 2 == 0, chains=seed % 3 > 0)
    return net, compiled, oracle, given


def nudged(family, row, state, step):
    rows = np.vstack([family.leak, *family.effects])
    rows[row, state] += step
    leak, *effects = np.split(rows, np.cumsum([1, *map(len, family.effects[:-1])]))
    return family._replace(leak=leak[0], effects=tuple(effects))


@pytest.mark.parametrize("seed", range(18))
def test_slopes_match_finite_differences(seed):
    net, compiled, oracle, given = compiled_and_oracle(seed)
    with np.errstate(all="raise"):
        slopes = compiled.sensitivity(1, 0, **given)
    assert slopes.posterior == pytest.approx(oracle.posterior([1])[0])
    for name in net.variables:
        if isinstance(family := net.family(name), NoisyMax):
            rows = np.vstack([family.leak, *family.effects])
            for row, state in np.argwhere(rows > 0.01)[::3]:
                ends, other = [], net.copy()
                for step in (1e-6, -1e-6):
                    other.set_family(nudged(family, row, state, step))
                    ends.append(Oracle(other, **given).posterior([1])[0])
                expected = (ends[0] - ends[1]) / 2e-6
                assert slopes[name].values[row, state] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(18))
def test_entropy_and_factor_marginals_match_enumeration(seed):
    net, compiled, oracle, given = compiled_and_oracle(seed)
    with np.errstate(all="raise"):
        entropy, tables = compiled.entropy(**given), compiled.factor_marginals(**given)
    assert entropy == pytest.approx(oracle.entropy(), abs=1e-10)
    for name, table in zip(net.variables, pickle.loads(pickle.dumps(tables)), strict=True):
        expected = oracle.posterior(net.family(name).variables)
        np.testing.assert_allclose(table.values, expected, atol=1e-12)


def test_two_hundred_equal_parents_have_a_binomial_entropy():
    from scipy.special import entr
    from scipy.stats import binom

    compiled, on = jtree.compile(wide_net("level", "equal", leak=1e-9)), np.arange(201)
    present = -np.expm1(np.log1p(-1e-9) + on * np.log(0.99))
    child = binom.pmf(on, 200, 0.495) @ (entr(present) + entr(1 - present))
    assert compiled.entropy() == pytest.approx(200 * entr([0.495, 0.505]).sum() + child, abs=1e-10)
    tables = compiled.factor_marginals({"e0": 1})
    assert tables["c7"][1] == pytest.approx(compiled.marginals("c7", {"e0": 1})["c7"][1])
    assert "c0" in str(tables)
    with pytest.raises(jtree.TooLargeError, match="the answer would hold"):
        tables["e0"]


def test_the_slopes_of_a_noisy_or_are_named_by_cause():
    net = jtree.BayesNet()
    for name in ["flu", "fever"]:
        net.add_variable(name, ["no", "yes"])
    net.add_cpt("flu", [0.9, 0.1])
    net.add_noisy_or("fever", {"flu": 0.8}, leak=0.01)
    slopes = jtree.compile(net).sensitivity("fever", "yes", covary=True)
    assert slopes["fever"]["flu=yes", "yes"] == pytest.approx(0.1 * 0.99)
    assert slopes["fever"]["leak", "yes"] == pytest.approx(1 - 0.1 * 0.8)
    named = {parameter.entry: parameter for parameter in slopes.ranked()}
    assert named["P(fever=yes | flu=yes alone)"].high == pytest.approx(1 - 0.99 * (1 - 0.088))


def test_importance_in_a_gate_of_five_hundred_inputs():
    net, chances = jtree.BayesNet(), np.linspace(1e-4, 1e-2, 500)
    for event, chance in enumerate(chances):
        net.add_variable(event, 2)
        net.add_cpt(event, [1 - chance, chance])
    net.add_variable("top", 2)
    net.add_gate("top", "or", range(500))
    slopes = jtree.compile(net).sensitivity("top", 1, covary=True)
    importances = [slopes[event][1] for event in range(500)]
    np.testing.assert_allclose(importances, np.prod(1 - chances) / (1 - chances))
    assert slopes["top"].values.size == 0
    assert "top" in str(slopes) + str(slopes["top"]) + repr(slopes["top"])


def test_a_wide_net_has_slopes_by_its_links():
    net = diagnosis_net(60, 150, (5, 20))
    compiled, evidence = jtree.compile(net), case(net, 4, 6)
    family = net.family(name := next(iter(evidence)))
    target, links = family.parents[0], {}
    slopes = compiled.sensitivity(target, 1, evidence, covary=True)
    for step in (1e-6, -1e-6):
        net.set_family(nudged(nudged(family, 2, 1, step), 2, 0, -step))
        links[step] = jtree.compile(net).marginals(target, evidence)[target][1]
    assert slopes[name][f"{target}=1", 1] == pytest.approx((links[1e-6] - links[-1e-6]) / 2e-6)
