"""Huge log weights give the right numbers or an error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jtree

BACKENDS = ["native", "dense", "sparse"]


def masked(*masks):
    net = jtree.MarkovNet()
    net.add_variable("a", 2)
    net.add_variable("b", 2)
    for mask in masks:
        net.add_factor(["a"], mask, log=True)
    net.add_factor(["a", "b"], np.log([[0.3, 0.7], [0.1, 0.9]]), log=True)
    return net


QUERIES = [
    lambda compiled, **given: compiled.marginals(**given),
    lambda compiled, **given: compiled.joint(["a", "b"], **given),
    lambda compiled, **given: compiled.mpe(**given),
    lambda compiled, **given: compiled.top_k(2, **given),
    lambda compiled, **given: compiled.marginal_map("b", **given),
    lambda compiled, **given: compiled.sample(2, **given),
    lambda compiled, **given: compiled.entropy(**given),
    lambda compiled, **given: compiled.calibrate(**given),
    lambda compiled, **given: compiled.sensitivity("b", 0, **given),
    lambda compiled, **given: compiled.rank_tests("b", **given),
    lambda compiled, evidence: compiled.predict_proba(pd.DataFrame([{}, evidence])),
]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("mask", [[0, -1e9], [0, -1e30], [0, np.finfo(float).min]])
def test_a_mask_is_refused_only_where_it_is_forced(query, mask):
    compiled = jtree.compile(masked(mask))
    query(compiled, evidence={"a": 0})
    with pytest.raises(jtree.ModelError, match="-inf"):
        query(compiled, evidence={"a": 1})


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mask", [[0, -1e30], [1e30, 0]])
def test_a_mask_that_can_be_avoided_works(backend, mask):
    compiled = jtree.compile(masked(mask), backend)
    assert_allclose(compiled.marginals("b").to_numpy(), [0.3, 0.7])
    assert compiled.mpe().assignment == {"a": 0, "b": 1}
    assert "log weight" in str(compiled.mpe())


def test_the_weight_of_a_forced_mask_is_right_to_rounding():
    compiled = jtree.compile(masked([0, -1e30]))
    assert_allclose(compiled.log_probability({"a": 1}), -1e30, rtol=1e-15)
    assert compiled.sensitivity("a", 1).to_numpy().tolist() == [0] * 6


@pytest.mark.parametrize("masks", [[[0, -1e30], [-1e30, 0]], [[1e30, 0], [-1e30, 0]]])
def test_masks_that_contradict_or_cancel_each_other(masks):
    compiled = jtree.compile(masked(*masks))
    for query in compiled.marginals, lambda: compiled.log_probability({"b": 0}):
        with pytest.raises(jtree.ModelError, match="float64"):
            query()


def test_a_cold_model_with_one_best_assignment_is_answered():
    cold = jtree.compile(masked([0, -3.0])).anneal(1e-20)
    assert cold.marginals(evidence={"a": 1}).to_numpy().tolist() == [0, 1, 0, 1]


def test_a_conditional_table_does_not_pass_through_a_mask():
    compiled = jtree.compile(masked([0, -1e30]))
    assert_allclose(compiled.joint("a", given="b").values, [[1, 0], [1, 0]])
    assert_allclose(compiled.joint("b", {"a": 0}, given="a").values, [[0.3, 0.7], [np.nan] * 2])
    with pytest.raises(jtree.ModelError, match="-inf"):
        compiled.joint("b", given="a")


def test_decisions_do_not_pass_through_a_mask():
    diagram = jtree.InfluenceDiagram()
    diagram.add_variable("a", 2)
    diagram.add_variable("b", 2)
    diagram.add_cpt("a", [0.3, 0.7])
    diagram.add_cpt("b", [[0, -1e30]] * 2, ["a"], log=True)
    diagram.add_decision("d", 2, ["b"])
    diagram.add_utility("u", [[0, 0], [0, 1]], ["d", "a"])
    assert_allclose(jtree.solve(diagram).expected_utility, 0.7)
    with pytest.raises(jtree.ModelError, match="-inf"):
        jtree.solve(diagram, {"b": 1})

    diagram.add_utility("v", [[0, 0], [0, 1]], ["d", "b"])
    assert_allclose(jtree.solve(diagram).utilities("d").values, [[0, 0.7], [np.nan] * 2])


@pytest.mark.parametrize("mask", [[0, -1e30, -1e30], [1e30, 0, 0]])
def test_sequences(mask):
    hmm = jtree.HMM([0, 0.9, 0.1], np.full((3, 3), 1 / 3))
    assert_allclose(hmm.posteriors(log_likelihoods=np.array([[0, 0, 0], mask]))[1], [1, 0, 0])
    for query in hmm.posteriors, hmm.viterbi:
        with pytest.raises(jtree.ModelError, match="-inf"):
            query(log_likelihoods=np.array([mask, [0, 0, 0]]))


@pytest.mark.parametrize("outlier", [[-1e30, -2e30], [1e30, 0]])
def test_a_huge_step_does_not_round_away_its_neighbours(outlier):
    hmm = jtree.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]])
    steps = np.array([[0, 0.1], outlier, [0, 0]])
    before = np.array([0.9, 0.2 * np.exp(0.1)])
    expected = [before / before.sum(), [1, 0], [0.9, 0.1]]
    assert_allclose(hmm.posteriors(log_likelihoods=steps), expected)
    assert hmm.log_likelihood(log_likelihoods=steps) == outlier[0]
