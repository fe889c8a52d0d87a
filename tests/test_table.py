import numpy as np
import pytest

import jtree
from jtree.testing import random_problem

TABLE = jtree.Table(["a", "b"], [("no", "yes"), (2, 1, 0)], np.arange(6.0).reshape(2, 3))


def test_a_state_is_a_label_and_never_an_index():
    assert (TABLE["yes", 0], TABLE["no", 2], TABLE["YES", "1"]) == (5, 0, 4)
    with pytest.raises(jtree.EvidenceError, match="'a' has no state 0; the choices are 'no'"):
        TABLE[0, 0]
    with pytest.raises(jtree.EvidenceError, match="one state for each"):
        TABLE["yes"]


def test_conversions():
    assert TABLE.to_dict()["yes", 2] == TABLE.to_pandas()["yes", 2] == 3
    assert np.asarray(TABLE).shape == (2, 3)
    single = jtree.Table(["a"], [("no", "yes")], np.array([0.25, 0.75]))
    assert single.to_dict() == single.to_pandas().to_dict() == {"no": 0.25, "yes": 0.75}
    assert jtree.Table([], [], np.array(2.0))[()] == 2


def test_one_state_axes_may_be_absent():
    table = jtree.Table(["a", "b"], [("only",), (0, 1)], np.array([0.25, 0.75]))
    assert table["only", 1] == 0.75


def test_equal_results_compare_equal():
    assert jtree.Table(TABLE.variables, TABLE.states, TABLE.values.copy()) == TABLE
    assert jtree.Table(TABLE.variables, TABLE.states, TABLE.values + 1) != TABLE
    assert jtree.Table(["x", "b"], TABLE.states, TABLE.values) != TABLE
    compiled = jtree.compile(random_problem(0).model, backend="dense")
    for query in (compiled.marginals, compiled.factor_marginals, compiled.calibrate):
        assert query() == query()


def prior(probabilities, *states, **scale):
    net = jtree.BayesNet()
    net.add_variable("x", *states, **scale)
    net.add_cpt("x", probabilities)
    return net.cpt("x")


@pytest.mark.parametrize("shift", [0, 1e9])
def test_moments_are_uniform_within_a_bin(shift):
    table = prior([0.2, 0.1, 0.7, 0], bins=np.array([0, 2, 2, 10, np.inf]) + shift)
    mean = 0.2 * 1 + 0.1 * 2 + 0.7 * 6
    square = 0.2 * 4 / 3 + 0.1 * 4 + 0.7 * (4 + 20 + 100) / 3
    for same in table, table.ranked():
        assert same.mean() - shift == pytest.approx(mean)
        assert same.std() == pytest.approx((square - mean**2) ** 0.5)
        assert same[shift + 3] == 0.7


def test_moments_of_values_and_of_numeric_labels():
    for table in prior([0.5, 0.5], ["a", "b"], values=[4, 1.5]), prior([0.5, 0.5], ["4", "1.5"]):
        assert (table.mean(), table.std()) == pytest.approx((2.75, 1.25))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (prior([0.5, 0.5], ["a", "b"]), "bins= or values="),
        (prior([0.5, 0.5], bins=[0, 1, np.inf]), "'1 to inf' is possible and has no bound"),
        (jtree.Table(["x"], [(0, 1)], np.array([-1.0, 0])), "sum to 1"),
        (TABLE, "one variable"),
    ],
)
def test_a_table_with_no_mean(table, message):
    with pytest.raises(jtree.EvidenceError, match=message):
        table.mean()
