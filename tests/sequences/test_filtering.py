"""Filters, against the queries on each prefix of a sequence."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import jtree

pytestmark = pytest.mark.filterwarnings("error")


def hmm_of(form):
    rng, order = np.random.default_rng(0), 1 + (form == "trigram")
    start, transition = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), (3,) * order)
    emission = rng.dirichlet(np.ones(4), 3)
    if form == "sparse":
        transition = scipy.sparse.csr_array((np.eye(3) + np.eye(3)[[1, 2, 0]]) / 2)
    if form == "gaussian":
        emission = jtree.Gaussian([0, 1, 3], [1, 2, 1])
    return jtree.HMM(start, transition, emission, backend="dense" if form == "trigram" else "auto")


@pytest.mark.parametrize("form", ["dense", "trigram", "sparse", "gaussian"])
def test_a_filter_agrees_with_each_prefix(form):
    hmm, symbols = hmm_of(form), [2, 0, None, 3, 1]
    live, filtered = hmm.filter(lag=2), hmm.posteriors(symbols, smooth=False)
    assert live.predict(1) == pytest.approx(hmm.posteriors([None])[0])
    for step, symbol in enumerate(symbols):
        live = pickle.loads(pickle.dumps(live)) if step == 3 else live
        newest, ahead = live.update(symbol), hmm.posteriors([*symbols[: step + 1], None, None])
        for ours in newest, filtered[step], live.predict(0):
            assert ours == pytest.approx(ahead[step])
        newest[:] = 0
        assert live.smoothed() == pytest.approx(ahead[max(step - 2, 0)])
        assert live.predict(2) == pytest.approx(ahead[-1])
        assert live.log_likelihood == pytest.approx(hmm.log_likelihood(symbols[: step + 1]))


def test_a_filter_does_not_take_the_newest_step_for_the_last():
    hmm = jtree.HMM([0.5, 0.5], np.eye(2), [[1], [1]], end=[0.5, 0.75], backend="dense")
    live = hmm.filter()
    expected = np.array([[1 / 2, 1 / 2], [2 / 3, 1 / 3]])
    assert np.array([live.update(0), live.update(0)]) == pytest.approx(expected)
    assert hmm.posteriors([0, 0], smooth=False) == pytest.approx(expected)
    assert live.log_likelihood == pytest.approx(np.log(0.375))


@pytest.mark.parametrize("backend", ["auto", "dense"])
def test_a_bad_observation_leaves_the_filter_as_it_was(backend):
    live = jtree.HMM([0.5, 0.5], np.eye(2), np.eye(2), backend=backend).filter(lag=1)
    with pytest.raises(jtree.EvidenceError, match="no step yet"):
        live.smoothed()
    live.update(1)
    with pytest.raises(jtree.ImpossibleEvidenceError, match="position 1 is impossible"):
        live.update(0)
    for bad in 7, [0, 1], set():
        with pytest.raises(jtree.EvidenceError):
            live.update(bad)
    with pytest.raises(jtree.ModelError, match=r"1e\+30"):
        live.update(log_likelihoods=[0, -1e30])
    copy.copy(live).update({0, 1})
    assert (live.steps, live.log_likelihood) == (1, pytest.approx(np.log(0.5)))
    assert live.smoothed().tolist() == live.update(None).tolist() == [0, 1]


def test_a_state_far_below_the_range_of_a_float_comes_back():
    hmm = jtree.HMM([0.5, 0.5], np.eye(2), [[0.999, 0.001], [0.001, 0.999]])
    live, symbols = hmm.filter(lag=3), [0] * 500 + [1] * 501
    with np.errstate(all="raise"):
        for symbol in symbols[:10]:
            live.update(symbol)
        size = len(pickle.dumps(live))
        *_, newest = map(live.update, symbols[10:])
        for ours in newest, live.smoothed(), hmm.posteriors(symbols, smooth=False)[-1]:
            assert ours == pytest.approx([0.001, 0.999])
    assert len(pickle.dumps(live)) < size + 10
