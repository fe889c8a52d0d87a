"""Gaussian, Poisson and a user's own emissions, against SciPy and hmmlearn."""

import pickle
import subprocess
import sys
from collections import deque

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jtree

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:hmmlearn")

START, STICKY = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]
MEANS = np.array([[0.0, 1, 2], [3, 1, -1]])
COVARIANCES = {
    "spherical": np.array([1.0, 2]),
    "diag": np.array([[1.0, 2, 3], [0.5, 1, 2]]),
    "full": np.array([np.eye(3) + 1, np.diag([1, 2, 3]) - 0.4]),
}


def chain(emission):
    return jtree.HMM(START, STICKY, emission)


def with_gaps(values, share=0.3):
    return np.where(np.random.default_rng(0).random(values.shape) < share, np.nan, values)


@pytest.mark.parametrize("form", COVARIANCES)
def test_a_missing_part_is_summed_out(form):
    hmm = chain(jtree.Gaussian(MEANS, COVARIANCES[form]))
    values, logs = with_gaps(hmm.sample(40, seed=0)[1], 0.5), np.zeros((40, 2))
    for state, given in enumerate(COVARIANCES[form]):
        full = given if form == "full" else np.eye(3) * given
        for step, row in enumerate(values):
            if (seen := ~np.isnan(row)).any():
                part = MEANS[state, seen], full[seen][:, seen]
                logs[step, state] = stats.multivariate_normal.logpdf(row[seen], *part)
    assert hmm.log_likelihood(values) == pytest.approx(hmm.log_likelihood(log_likelihoods=logs))


@pytest.mark.parametrize("form", COVARIANCES)
def test_gaussian_em_agrees_with_hmmlearn(form):
    peer = pytest.importorskip("hmmlearn.hmm").GaussianHMM(
        2, form, covars_prior=0, init_params="", n_iter=3, tol=0
    )
    hmm = chain(jtree.Gaussian(MEANS, COVARIANCES[form]))
    peer.startprob_, peer.transmat_ = hmm.start, hmm.transition
    peer.n_features, peer.means_, peer.covars_ = 3, MEANS, COVARIANCES[form]
    values = hmm.sample(700, seed=0)[1]
    fitted = hmm.fit(values, [300, 400], max_iter=3, tol=0).model
    peer.fit(values, [300, 400])
    np.testing.assert_allclose(fitted.emission.means, peer.means_)
    assert fitted.emission.covariances.shape == COVARIANCES[form].shape
    assert fitted.log_likelihood(values) == pytest.approx(peer.score(values))


@pytest.mark.parametrize("form", COVARIANCES)
def test_parameters_are_recovered_despite_gaps_and_a_far_origin(form):
    truth = chain(jtree.Gaussian(MEANS + 1e9, COVARIANCES[form]))
    guess = chain(jtree.Gaussian(MEANS / 2 + 1e9, 2 * COVARIANCES[form]))
    result = guess.fit(with_gaps(truth.sample(6000, seed=0)[1]))
    assert np.diff(result.history).min() > 0
    np.testing.assert_allclose(result.model.emission.means - 1e9, MEANS, atol=0.15)
    np.testing.assert_allclose(result.model.emission.covariances, COVARIANCES[form], atol=0.25)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_collapsing_variance_is_floored(scale):
    values = scale * np.append(np.random.default_rng(0).normal(size=100), [8] * 20)
    result = chain(jtree.Gaussian([0, 8 * scale], [scale**2] * 2)).fit(values)
    assert result.converged
    assert 0 < result.model.emission.covariances[1] / scale**2 < 1e-4
    twins = np.column_stack([values, 2 * values, 0 * values])
    assert np.isfinite(jtree.HMM.learn(twins, restarts=1).log_likelihood)
    floored = chain(jtree.Gaussian([0, 8 * scale], [scale**2] * 2, 0.1 * scale**2)).fit(values)
    assert floored.model.emission.covariances[1] == 0.1 * scale**2


def test_states_that_lie_far_apart_keep_their_own_spread():
    truth = chain(jtree.Gaussian([0, 1e7], [1, 4]))
    with np.errstate(all="raise"):
        states, values = truth.sample(2000, seed=0)
        assert truth.fit(values).model.emission.covariances == pytest.approx([1, 4], rel=0.15)
        assert truth.posteriors(values)[:, 1] == pytest.approx(states)
        assert truth.posteriors([0, -9e9])[1] == pytest.approx([0, 1])


def test_a_state_that_is_never_reached_stays():
    for emission in jtree.Gaussian(MEANS, COVARIANCES["full"]), jtree.Poisson(MEANS + 2):
        hmm = jtree.HMM([1, 0], np.eye(2), emission)
        fitted = hmm.fit(hmm.sample(20, seed=0)[1]).model.emission
        for name in {"means", "covariances", "rates"}.intersection(dir(emission)):
            assert getattr(fitted, name)[1].tolist() == getattr(emission, name)[1].tolist()


def test_nested_lists_mark_missing_parts_and_steps_as_arrays_do():
    hmm = jtree.HMM([0.5, 0.5], np.eye(2), jtree.Gaussian([[0, 1], [2, 3]], [1, 2]))
    expected = hmm.log_likelihood(np.array([[0.5, np.nan], [1, 2]]))
    for steps in [[0.5, None], (1, np.float64(2))], [[0.5, "?"], None, [1, 2]]:
        assert hmm.log_likelihood(steps) == pytest.approx(expected)


def test_poisson_counts():
    rates = np.array([[0, 3], [5, 0.5]])
    hmm, values = chain(jtree.Poisson(rates)), np.array([[0, 2], [4, np.nan], [np.nan, 300]])
    logs = np.nansum(stats.poisson.logpmf(values[:, None], rates), axis=2)
    assert hmm.log_likelihood(values) == pytest.approx(hmm.log_likelihood(log_likelihoods=logs))
    fitted = chain(jtree.Poisson([[0, 2], [3, 1]])).fit(with_gaps(hmm.sample(4000, seed=0)[1]))
    np.testing.assert_allclose(fitted.model.emission.rates, rates, rtol=0.1)


def test_every_form_of_a_sequence_gives_the_same_answer():
    hmm = chain(jtree.Gaussian([0, 2], [1, 1]))
    expected = hmm.posteriors(np.array([0.5, np.nan, 2]))
    for form in (
        deque([0.5, None, 2]),
        ["0,5", "?", "2"],
        np.array([[0.5], [np.nan], [2]], np.float32),
        np.ma.masked_equal([0.5, -999, 2], -999),
        pd.Series([0.5, pd.NA, 2], dtype="Float64"),
        pd.DataFrame({"level": [0.5, None, 2]}),
    ):
        np.testing.assert_allclose(hmm.posteriors(form), expected)
        np.testing.assert_allclose(hmm.posteriors([[], form])[1], expected)
        np.testing.assert_allclose(hmm.posteriors([form, form])[1], expected)
    pairs = chain(jtree.Gaussian([[0, 0], [2, 2]], [1, 1]))
    np.testing.assert_allclose(pairs.posteriors([[0.5, None], None, [np.nan, 2]]), expected)


class Exponential(jtree.Emission):
    parameters = 2

    def __init__(self, rates):
        self.rates = np.asarray(rates)

    def log_likelihoods(self, observations):
        return np.log(self.rates) - observations[:, None] * self.rates

    def fit(self, observations, weights):
        return Exponential(weights.sum(axis=0) / (observations @ weights))

    def sample(self, states, generator):
        return generator.exponential(1 / self.rates[states])


def test_a_family_of_ones_own(tmp_path):
    values = with_gaps(chain(Exponential([1, 20])).sample(3000, seed=0)[1], 0.1)
    hmm = jtree.HMM.learn(values, 2, Exponential([1, 1]), restarts=2).model
    assert sorted(hmm.emission.rates) == pytest.approx([1, 20], rel=0.1)
    assert pickle.loads(pickle.dumps(hmm)).log_likelihood(values) == hmm.log_likelihood(values)
    with pytest.raises(jtree.FormatError, match="pickle this HMM"):
        jtree.save(hmm, tmp_path / "own.jtree")


def test_files_keep_the_family(tmp_path):
    for emission in jtree.Gaussian(MEANS, COVARIANCES["full"], 0.5), jtree.Poisson([1, 4]):
        hmm = jtree.HMM(START, STICKY, emission, end=[0.01, 0.02])
        jtree.save(hmm, tmp_path / "hmm.jtree")
        twin, values = jtree.load(tmp_path / "hmm.jtree"), hmm.sample(9, seed=0)[1]
        assert twin.log_likelihood(values) == hmm.log_likelihood(values)
        assert getattr(twin.emission, "min_variance", 0) == getattr(emission, "min_variance", 0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jtree.Gaussian([0, 1], [1, 0]), "above zero"),
        (lambda: jtree.Gaussian([0, np.nan], [1, 1]), "means must be finite"),
        (lambda: jtree.Gaussian(MEANS, np.ones((2, 2))), r"means need \(2, 3\)"),
        (lambda: jtree.Gaussian([[0, 0]], [[[1, 2], [2, 1]]]), "state 0 is not positive definite"),
        (lambda: jtree.Gaussian([[0, 0]], [[[1, 0.5], [0, 1]]]), "state 0 is not symmetric"),
        (lambda: jtree.Poisson([1, -1]), "from 0 to"),
        (lambda: chain(jtree.Poisson([1, 2])).fit([1, 2], experience={"emission": 1}), "no such"),
        (lambda: chain(jtree.Poisson([1, 2, 3])), "3 states"),
        (lambda: chain(Exponential([1, 2, 3])).viterbi([1]), r"gave the shape \(1, 3\)"),
        (lambda: chain(jtree.Poisson([1, 2])).viterbi([None, -1]), "position 1 holds -1"),
        (lambda: chain(jtree.Poisson([1, 2])).viterbi([1, np.inf]), "position 1 holds inf"),
        (lambda: chain(jtree.Poisson([1, 2])).viterbi([1, "few"]), "array of numbers"),
        (lambda: chain(jtree.Poisson(MEANS + 1)).viterbi([1, 2, 3]), r"not \(length, 3\)"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(jtree.Error, match=message):
        make()


def test_a_missing_part_is_fitted_as_what_the_seen_ones_expect():
    rng = np.random.default_rng(0)
    mean, root, weights = rng.normal(size=10), rng.normal(size=(10, 30)), rng.random(200)
    covariance = root @ root.T / 30
    values = np.where(rng.random((200, 10)) < 0.1, np.nan, rng.normal(size=(200, 10)))
    filled, doubt = values.copy(), np.zeros((10, 10))
    for row, weight in zip(filled, weights, strict=True):
        seen = ~np.isnan(row)
        slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen])
        row[:] = mean + (row - mean)[seen] @ slopes
        doubt += weight * (covariance - covariance[:, seen] @ slopes)
    fitted = jtree.Gaussian([mean], [covariance]).fit(values, weights[:, None])
    scatter = np.cov(filled.T, aweights=weights, bias=True)
    assert fitted.means[0] == pytest.approx(np.average(filled, axis=0, weights=weights))
    assert fitted.covariances[0] == pytest.approx(scatter + doubt / weights.sum())


@pytest.mark.parametrize("odd", [3, 2.5, np.nan, -1])
def test_counts_that_repeat_score_as_they_do_alone(odd):
    family, counts = jtree.Poisson([0, 2, 7]), np.array([0, 1, 4] * 10 + [odd], float)
    alone = np.vstack([family.log_likelihoods(count[None]) for count in counts])
    np.testing.assert_allclose(family.log_likelihoods(counts), alone)


def test_a_small_first_question_waits_for_no_compiler():
    script = """
import sys, jtree
hmm = jtree.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], jtree.Gaussian([0, 5], [1, 1]))
live = hmm.filter()
live.update(0.0)
print(hmm.log_likelihood([0.0]), live.log_likelihood, int("numba" in sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    expected = np.log((1 + np.exp(-12.5)) / 2 / np.sqrt(2 * np.pi))
    assert list(map(float, printed.split())) == pytest.approx([expected, expected, 0])
