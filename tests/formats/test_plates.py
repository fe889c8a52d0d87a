"""GeNIe's temporal plates, as dynamic Bayes nets."""

import numpy as np
import pytest

import jtree
from tests.formats.models import SAMPLES, load_text

PUMP = (SAMPLES / "pump.xdsl").read_text()


def test_a_plate_with_parents_outside_it():
    net = jtree.load(SAMPLES / "pump.xdsl")
    assert (set(net.static), net.metadata["Pump"]["title"]) == ({"Water", "Bought"}, "Well pump")
    worn = net.posteriors([{}] * 3)["Pump"][:, 1]
    np.testing.assert_allclose(
        worn, 1 - 0.8 * (0.75 * 0.9 ** np.arange(3) + 0.25 * 0.5 ** np.arange(3))
    )


def test_a_plate_is_written_back_with_only_its_changes(tmp_path):
    net, path = jtree.load(SAMPLES / "pump.xdsl"), tmp_path / "m.xdsl"
    jtree.save(net, path)
    assert path.read_text() == PUMP
    table = net.cpt("Pump").copy()
    table[0, 1] = 0.25, 0.75
    net.add_cpt("Pump", table, parents=["Water"], previous=["Pump"])
    jtree.save(net, path)
    assert path.read_text() == PUMP.replace("0.50 0.50", "0.25 0.75")


def test_any_dynamic_net_has_a_plate_with_the_same_likelihoods(tmp_path):
    rng, net = np.random.default_rng(0), jtree.DynamicBayesNet()
    net.add_variable("site", 2, static=True)
    net.add_variable("a", bins=[0, 1, 2, 3])
    net.add_variable("b", 2)
    net.add_cpt("site", [0.25, 0.75])
    net.add_initial_cpt("a", rng.dirichlet([1] * 3))
    net.add_cpt("a", rng.dirichlet([1] * 3, (2, 3, 2)), parents=["site"], previous=["b", "a"])
    net.add_initial_cpt("b", rng.dirichlet([1] * 2, 2), parents=["site"])
    net.add_cpt("b", rng.dirichlet([1] * 2, 3), parents=["a"])
    net.metadata["a"]["title"] = "Level"
    steps = [{"a": 0.5, "b": 1}, {"b": 0}, {"a": 2.5, "b": 0}]
    for suffix in "xdsl", "jtree":
        jtree.save(net, tmp_path / f"m.{suffix}")
        found = jtree.load(tmp_path / f"m.{suffix}")
        assert found.log_likelihood(steps) == pytest.approx(net.log_likelihood(steps), abs=1e-12)
        assert found.metadata["a"]["title"] == "Level"
    with pytest.raises(jtree.FormatError, match=r"only \.xdsl and \.jtree"):
        jtree.save(net, tmp_path / "m.net")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('order="1"', 'order="2"', "line 28: 'Pump' has arcs of order 2.* unroll"),
        ('"Noise" dynamic="plate"', '"Noise" dynamic="terminal"', "terminal node.* unroll"),
        ('"Pump" order', '"Water" order', "must be nodes of the plate"),
        ("0.90 0.10 0 1", "0.9 0.1 1e-400 1", "beyond float64's range"),
        ("0.50 0.50 0 1", "", "lists 4 numbers, but needs 8"),
    ],
)
def test_what_a_dynamic_net_cannot_hold(tmp_path, old, new, message):
    with pytest.raises(jtree.FormatError, match=message):
        load_text(tmp_path, "xdsl", PUMP.replace(old, new))
