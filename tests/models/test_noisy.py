"""The tables and chains of gates, against their definition."""

from itertools import product

import numpy as np
import pytest

import jtree
from jtree.models import Gate


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_gate_counts_its_present_parents(count):
    random = np.random.default_rng(count)
    for kind in ["or", "AND", *range(1, count + 1)]:
        present = random.integers(2, size=count + 1).tolist()
        gate = Gate.of(kind, range(count + 1), present)
        needed = {"or": 1, "AND": count}.get(kind, kind)
        table = gate.full_factor().values
        for states in product(range(2), repeat=count):
            holds = sum(np.equal(states, present[:-1])) >= needed
            assert table[states].tolist() == np.eye(2)[present[-1] ^ (not holds)].tolist()
        if needed in (1, count):
            np.testing.assert_array_equal(gate.as_noisy_max().full_factor().values, table)
        else:
            assert gate.as_noisy_max() is None


@pytest.mark.parametrize("at_least", [1, 3, 38, 40])
def test_the_chain_of_a_wide_gate_is_binomial(at_least):
    from scipy.stats import binom

    net = jtree.BayesNet()
    for name in range(41):
        net.add_variable(name, 2)
        net.add_cpt(name, [0.7, 0.3])
    net.set_family(Gate.of(at_least, range(41), [1] * 41))
    chance = jtree.compile(net.to_factor_graph()).marginals(40)[40][1]
    assert chance == pytest.approx(binom.sf(at_least - 1, 40, 0.3), rel=1e-12)


@pytest.mark.parametrize("kind", ["xor", 0, 3, 1.5, True, None])
def test_an_unknown_kind_of_gate_is_refused(kind):
    with pytest.raises(jtree.ModelError, match='"or", "and" or a whole number from 1 to 2'):
        Gate.of(kind, ["a", "b", "top"], [1, 1, 1])
