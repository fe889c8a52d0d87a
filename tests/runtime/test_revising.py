"""A model with new numbers answers as one that was compiled with them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jtree
from jtree.runtime.solvers.revising import RevisedSolver
from tests.plugins.models import grid

PARENTS = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["d"]}


def table(generator, name, zeros):
    rows = generator.dirichlet([1] * 3, [3] * len(PARENTS[name]))
    if zeros:
        rows[..., generator.integers(3)] = 0
    return rows / rows.sum(axis=-1, keepdims=True)


def net_of(generator, zeros=False):
    net = jtree.BayesNet()
    for name, parents in PARENTS.items():
        net.add_variable(name, 3)
        net.add_cpt(name, table(generator, name, zeros), parents)
    return net


def answers(compiled, weights):
    given = {"likelihood": weights}
    return np.concatenate(
        [
            compiled.marginals(**given).to_numpy(),
            compiled.joint(list(compiled.variables)[::2], **given).values,
            compiled.calibrate(**given).beliefs[-1].values,
            [best.log_weight for best in compiled.top_k(3, **given)],
            [compiled.log_probability(**given), compiled.entropy(**given)],
        ],
        axis=None,
    )


@pytest.mark.parametrize("backend", ["auto", "dense"])
@pytest.mark.parametrize("zeros", [False, True])
def test_revisions_in_a_row_leave_the_earlier_ones_alone(backend, zeros):
    generator, weights = np.random.default_rng(1), {"e": [1, 2, 3]}
    net = net_of(generator, zeros)
    versions = [(jtree.compile(net, backend), net.copy())]
    for turn, name in enumerate("dadb"):
        net.add_cpt(name, new := table(generator, name, turn % 2), PARENTS[name])
        versions.append((versions[-1][0].with_tables({name: new}), net.copy()))
        assert isinstance(versions[-1][0].solver, RevisedSolver)
    for revised, model in 2 * versions[::-1]:
        assert_allclose(answers(revised, weights), answers(jtree.compile(model), weights))
        assert all(revised.model.cpt(name) == model.cpt(name) for name in PARENTS)


def test_interventions_take_turns_on_one_runner():
    net = net_of(np.random.default_rng(2))
    compiled = jtree.compile(net)
    for do in 2 * [{"b": 0}, {"b": 2}, {"d": 1, "a": 0}]:
        expected = jtree.compile(net.do(do)).marginals(evidence={"e": 1}).to_numpy()
        assert_allclose(compiled.marginals(evidence={"e": 1}, do=do).to_numpy(), expected)


@pytest.mark.parametrize("scale", [1.0, 1e-300])
def test_a_revised_markov_net_has_its_own_total_and_is_saved_whole(scale):
    model = grid(3, 3)
    new = scale * np.random.default_rng(3).uniform(1, 2, model.factors[-1].values.shape)
    compiled = jtree.compile(model)
    compiled.log_probability()
    revised = compiled.with_tables({model.factors[-1].variables: new})
    model.replace_factor(-1, new)
    expected = answers(jtree.compile(model), {0: [1, 2]})
    assert_allclose(answers(revised, {0: [1, 2]}), expected)
    assert_allclose(answers(pickle.loads(pickle.dumps(revised)), {0: [1, 2]}), expected)


def test_a_revision_that_reaches_an_undefined_row_is_refused():
    net = jtree.BayesNet()
    net.add_variable("a", 2)
    net.add_variable("b", 2)
    net.add_cpt("a", [1, 0])
    net.add_cpt("b", [[0.5, 0.5], [0, 0]], ["a"], allow_undefined=True)
    with pytest.raises(jtree.ModelError, match="'b'"):
        jtree.compile(net).with_tables({"a": [0.5, 0.5]})


def test_huge_new_log_weights_are_still_checked_for_precision():
    model = jtree.MarkovNet.from_ising({"a": 1.0}, {("a", "b"): 1.0})
    revised = jtree.compile(model).with_tables({"a": [0, -1e30]})
    with pytest.raises(jtree.ModelError, match="float64"):
        revised.marginals(evidence={"a": 1})
