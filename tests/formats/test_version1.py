"""Files of every kind that jtree 0.1.0 saved give the answers that it gave."""

from pathlib import Path

import pytest

import jtree
from tests.formats.models import SAMPLES, assert_same_graph, assert_same_net, garden, mixed_graph


@pytest.fixture(params=[False, True], ids=["as saved", "saved again"])
def opened(request, tmp_path):
    def load(kind):
        found = jtree.load(Path(__file__).parent / "version1" / f"{kind}.jtree")
        if not request.param:
            return found
        jtree.save(found, tmp_path / "again.jtree")
        return jtree.load(tmp_path / "again.jtree")

    return load


def test_markov_net():
    assert_same_graph(jtree.load(SAMPLES / "version1.jtree"), mixed_graph())


def test_bayes_net(opened):
    expected = garden()
    expected.add_variable("slip", ["no", "yes"])
    expected.add_noisy_or("slip", {"rain": 0.25, "wet": 0.5}, leak=0.125)
    assert_same_net(opened("bayes"), expected)
    assert opened("bayes").family("slip").leak.tolist() == [0.875, 0.125]


def test_compiled_model(opened):
    assert opened("compiled").marginals()["slip"]["yes"] == pytest.approx(0.3531015625)


def test_hmm(opened):
    hmm = opened("hmm")
    assert hmm.states == ("wet", "dry")
    assert hmm.log_likelihood(["walk", "shop", "clean"]) == pytest.approx(-3.392872132916165)


def test_dynamic_net(opened):
    found = opened("dbn").log_likelihood({"umbrella": ["yes", "no"]})
    assert found == pytest.approx(-1.616966178854892)


def test_crf(opened):
    ((first, second),) = opened("crf").predict_marginals([[{"w": "the"}, {"w": "dog", "n": 0.5}]])
    assert (first["D"], second["N"]) == pytest.approx((0.9010371078941058, 0.9054869764392192))
