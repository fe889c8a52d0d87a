import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sparse
from scipy.special import logsumexp

import jtree
from jtree.formats.document import write_document


def random_hmm(rng, states=3, order=1, symbols=4, **options):
    start = rng.dirichlet(np.ones(states**order)).reshape((states,) * order)
    transition = rng.dirichlet(np.ones(states), (states,) * order)
    return jtree.HMM(start, transition, rng.dirichlet(np.ones(symbols), states), **options)


def enumerated(hmm, symbols):
    """Every path, and its log probability jointly with the symbols."""
    paths = np.array(list(itertools.product(hmm.states, repeat=len(symbols))))
    opening = min(hmm.order, len(symbols))
    start = hmm.start.sum(axis=tuple(range(opening, hmm.order)))
    weights = start[tuple(paths.T[:opening])]
    for step, symbol in enumerate(symbols):
        if step >= hmm.order:
            weights *= hmm.transition[tuple(paths.T[step - hmm.order : step + 1])]
        if symbol is not None:
            weights *= hmm.emission[paths[:, step], symbol]
    return paths, np.log(weights)


@pytest.mark.parametrize("backend", ["auto", "dense", "sparse"])
@pytest.mark.parametrize(("states", "order"), [(3, 1), (3, 2), (1, 1), (1, 2)])
def test_queries_agree_with_enumeration(states, order, backend):
    hmm = random_hmm(np.random.default_rng(order), states, order, backend=backend)
    sequences = [[2], [0, 3], [1, None, 3, 0, 0], [None, None, 2]]
    answers = hmm.posteriors(sequences), hmm.viterbi(sequences), hmm.log_likelihood(sequences)
    for symbols, posteriors, best, total in zip(sequences, *answers, strict=True):
        paths, logs = enumerated(hmm, symbols)
        assert total == pytest.approx(logsumexp(logs))
        assert best.log_weight == pytest.approx(logs.max())
        assert best.path.tolist() == paths[logs.argmax()].tolist()
        expected = [np.bincount(column, np.exp(logs - total)) for column in paths.T]
        np.testing.assert_allclose(posteriors, expected)


def test_the_umbrella_example_of_russell_and_norvig():
    hmm = jtree.HMM(
        [0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]],
        states=["rain", "dry"], symbols="UN",
    )  # fmt: skip
    assert hmm.posteriors("UU")[0, 0] == pytest.approx(0.883, abs=5e-4)
    assert hmm.viterbi("UUNUU").path.tolist() == ["rain", "rain", "dry", "rain", "rain"]
    assert hmm.log_likelihood(["UU", "N"])[1] == pytest.approx(np.log(0.45))


def test_every_form_of_a_sequence_gives_the_same_answer():
    hmm = random_hmm(np.random.default_rng(0))
    expected = hmm.posteriors([1, None, 3])
    for form in (
        (1, -1, 3),
        np.array([1, -1, 3], np.int8),
        np.array([1, 0, -1, 0, 3])[::2],
        np.array([1, np.nan, 3]),
        np.array([[1], [-1], [3]]),
        np.ma.masked_equal([1, 2, 3], 2),
        pd.Series([1, pd.NA, 3], index=[7, 8, 9], dtype="Int64"),
        pd.DataFrame({"symbol": [1, None, 3]}),
    ):
        np.testing.assert_array_equal(hmm.posteriors(form), expected)
    logs = np.log(hmm.emission.T[[1, 0, 3]]) * [[1], [0], [1]]
    np.testing.assert_allclose(hmm.posteriors(log_likelihoods=logs - 5000), expected)
    for many in (
        hmm.posteriors([0, 0, 1, None, 3], lengths=[2, 0, 3]),
        hmm.posteriors(np.array([[0, 0, 0], [1, -1, 3]])),
        hmm.posteriors([np.array([[0]]), np.array([[1], [-1], [3]])]),
        hmm.posteriors([np.array([]), np.array([1, -1, 3])]),
        hmm.posteriors(log_likelihoods=[[], logs[:1], logs]),
    ):
        np.testing.assert_allclose(many[-1], expected)


def test_an_empty_sequence():
    hmm = random_hmm(np.random.default_rng(0))
    assert hmm.posteriors([]).shape == hmm.posteriors(log_likelihoods=[]).shape == (0, 3)
    assert hmm.log_likelihood([]) == 0
    assert [len(best.path) for best in hmm.viterbi([[], [1], []])] == [0, 1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": [0, 4]}, "position 1 holds the unknown symbol 4"),
        ({"observations": np.array([0, -2])}, "position 1 holds the unknown symbol -2"),
        ({"observations": np.array([0.5])}, "unknown symbol 0.5"),
        ({"observations": [[0], [1, "a"]]}, "position 1 of sequence 1"),
        ({"observations": np.zeros((2, 2, 2), int)}, "unknown symbol"),
        ({"observations": [[0], 1]}, "sequence 1 must be a sequence"),
        ({"observations": 3}, "must be a sequence"),
        ({"observations": [0, 1], "lengths": [3]}, "add up to 3"),
        ({"observations": [0, 1], "lengths": [3, -1]}, "whole numbers"),
        ({"log_likelihoods": np.zeros((2, 4))}, r"not \(length, 3\)"),
        ({"log_likelihoods": [[0, 0, 0], [0, np.nan, 0]]}, "position 1 holds"),
        ({}, "either"),
    ],
)
def test_bad_observations_are_named(arguments, message):
    with pytest.raises(jtree.EvidenceError, match=message):
        random_hmm(np.random.default_rng(0)).posteriors(**arguments)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (([1, 0], [[1, 0]], None), "transition has shape"),
        (([1], np.eye(2), None), "start has shape"),
        (([1, 1], np.eye(2), None), "start sums to 2"),
        (([1, 0], [[0.5, 0.9], [0.5, 0.1]], None), "transition sums to"),
        (([1, 0], np.eye(2), np.eye(3)), "emission has shape"),
    ],
)
def test_bad_tables_are_named(tables, message):
    with pytest.raises(jtree.ModelError, match=message):
        jtree.HMM(*tables)


def test_impossible_observations():
    hmm = jtree.HMM([0.5, 0.5], np.eye(2), np.eye(2))
    assert hmm.log_likelihood([[0, 0], [0, 0, 1, 1]]).tolist() == [np.log(0.5), -np.inf]
    for query in hmm.posteriors, hmm.viterbi, partial(hmm.fit, fixed=["transition", "emission"]):
        with pytest.raises(jtree.ImpossibleEvidenceError, match="position 2 of sequence 1"):
            query([[0, 0], [0, 0, 1, 1]])


def test_a_state_far_below_the_range_of_a_float_comes_back():
    hmm = jtree.HMM([0.5, 0.5], np.eye(2), [[0.999, 0.001], [0.001, 0.999]])
    symbols = [0] * 500 + [1] * 501
    np.testing.assert_allclose(hmm.posteriors(symbols), np.tile([0.001, 0.999], (1001, 1)))
    assert hmm.log_likelihood(symbols) == pytest.approx(np.log(0.5) + 500 * np.log(0.000999))
    assert hmm.viterbi(symbols).path.all()


def test_baum_welch_goes_on_as_counts_fall_out_of_range():
    generator = np.random.default_rng(3)
    data = [generator.integers(20, size=generator.integers(3, 20)).tolist() for _ in range(5)]
    tables = [generator.dirichlet(np.ones(size), rows) for size, rows in [(4, ()), (4, 4), (20, 4)]]
    ours, reference = (jtree.HMM(*tables, backend=name).fit(data) for name in ("native", "log"))
    assert ours.history == pytest.approx(reference.history)


def test_long_sequences_agree_with_hmmlearn():
    peer = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(
        5, n_features=4, implementation="scaling", init_params="", n_iter=3, tol=0
    )
    hmm = random_hmm(np.random.default_rng(1), 5)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = hmm.start, hmm.transition, hmm.emission
    column = hmm.sample(30_000, seed=0)[1][:, None]
    np.testing.assert_allclose(hmm.posteriors(column), peer.predict_proba(column), atol=1e-10)
    assert hmm.log_likelihood(column) == pytest.approx(peer.score(column), rel=1e-12)
    assert hmm.viterbi(column).log_weight == pytest.approx(peer.decode(column)[0], rel=1e-11)
    fitted = hmm.fit(column, [10_000, 20_000], max_iter=3, tol=0).model
    peer.fit(column, [10_000, 20_000])
    np.testing.assert_allclose(fitted.start, peer.startprob_, atol=1e-9)
    np.testing.assert_allclose(fitted.transition, peer.transmat_, atol=1e-9)
    np.testing.assert_allclose(fitted.emission, peer.emissionprob_, atol=1e-9)


@pytest.mark.parametrize("order", [1, 2])
def test_baum_welch_recovers_known_tables(order):
    rng = np.random.default_rng(order)
    known = random_hmm(rng, 3, order)
    truth = jtree.HMM(known.start, known.transition, 0.85 * np.eye(3) + 0.05)
    data = [truth.sample(60, seed)[1] for seed in range(500)]
    guess = jtree.HMM(np.ones(3) / 3, np.ones((3,) * (order + 1)) / 3, truth.emission)
    result = guess.fit(data, prior=0.5, fixed="emission")
    fitted = result.model
    assert result.converged
    assert np.diff(result.history).min() > 0
    assert result.log_likelihood == pytest.approx(fitted.log_likelihood(data).sum())
    assert np.abs(fitted.transition - truth.transition).mean() < 0.03
    assert np.abs(fitted.start - truth.start).max() < 0.08
    assert (fitted.emission == truth.emission).all()
    assert (guess.transition == 1 / 3).all()


def banded(states):
    return (np.eye(states) + np.roll(np.eye(states), 1, axis=1)) / 2


@pytest.mark.parametrize("backend", ["native", "sparse"])
def test_sparse_transitions_act_as_dense_ones(backend, tmp_path):
    rng = np.random.default_rng(0)
    other = random_hmm(rng, 5)
    dense = jtree.HMM(other.start, banded(5), other.emission)
    table = scipy.sparse.csr_array(banded(5))
    jtree.save(jtree.HMM(other.start, table, other.emission, backend=backend), tmp_path / "a.jtree")
    hmm, symbols = jtree.load(tmp_path / "a.jtree"), dense.sample(12, seed=0)[1]
    np.testing.assert_allclose(hmm.posteriors(symbols), dense.posteriors(symbols))
    assert hmm.viterbi(symbols).log_weight == pytest.approx(dense.viterbi(symbols).log_weight)
    ours, theirs = (model.fit(symbols, prior=1, max_iter=2).model for model in (hmm, dense))
    np.testing.assert_allclose(ours.transition.todense(), theirs.transition)
    assert (theirs.transition > 0).sum() == 10


def test_a_sparse_trigram():
    rng = np.random.default_rng(0)
    other = random_hmm(rng, 4, order=2)
    table = other.transition * (rng.random((4, 4, 4)) < 0.5) + np.eye(4)[[2, 0, 1, 1]]
    table /= table.sum(axis=2, keepdims=True)
    dense = jtree.HMM(other.start, table, backend="log")
    hmm = jtree.HMM(other.start, sparse.COO.from_numpy(table))
    for spread in 1, 500:
        given = {"log_likelihoods": spread * rng.normal(size=(9, 4))}
        np.testing.assert_allclose(hmm.posteriors(**given), dense.posteriors(**given), atol=1e-12)
        assert hmm.viterbi(**given).path.tolist() == dense.viterbi(**given).path.tolist()
        assert hmm.fit(**given, prior=1, max_iter=2).history == pytest.approx(
            dense.fit(**given, prior=1, max_iter=2).history
        )


def test_sparse_transitions_are_never_made_dense():
    states = 200_000
    shift = scipy.sparse.eye_array(states, k=1) + scipy.sparse.eye_array(states, k=1 - states)
    hmm, logs = jtree.HMM(np.eye(1, states, 7)[0], shift), np.zeros((3, states))
    assert hmm.viterbi(log_likelihoods=logs).path.tolist() == [7, 8, 9]
    assert hmm.posteriors(log_likelihoods=logs)[2, 9] == 1
    with pytest.warns(UserWarning, match="do not tell them apart"):
        assert hmm.fit(log_likelihoods=logs, max_iter=1).model.transition.nnz == states


def test_the_unrolled_net_has_the_same_likelihood():
    hmm = random_hmm(np.random.default_rng(0), order=2)
    evidence = {f"symbol[{step}]": symbol for step, symbol in enumerate([3, 1, 0, 2])}
    total = jtree.compile(hmm.unroll(4), "dense").log_probability(evidence=evidence)
    assert total == pytest.approx(hmm.log_likelihood([3, 1, 0, 2]))


def test_pickles_and_files_keep_the_model(tmp_path):
    tables = random_hmm(np.random.default_rng(0), order=2)
    hmm = jtree.HMM(tables.start, tables.transition, tables.emission, states="xyz", symbols="ACGT")
    expected = hmm.viterbi("GATTACA")
    jtree.save(hmm, tmp_path / "genes.jtree")
    for twin in jtree.load(tmp_path / "genes.jtree"), pickle.loads(pickle.dumps(hmm)):
        assert twin.viterbi("GATTACA").log_weight == expected.log_weight
        assert twin.viterbi("GATTACA").path.tolist() == expected.path.tolist()


@pytest.mark.parametrize("coordinate", [-1, 5])
def test_a_tampered_file_is_refused(coordinate, tmp_path):
    document = jtree.HMM(np.eye(5)[0], scipy.sparse.csr_array(banded(5))).to_document()
    document.arrays["coordinates"][1, 0] = coordinate
    write_document(document, tmp_path / "bad.jtree")
    with pytest.raises(jtree.FormatError, match="outside its table"):
        jtree.load(tmp_path / "bad.jtree")


def test_one_state_with_sparse_transitions():
    hmm = jtree.HMM([1.0], sparse.COO.from_numpy(np.eye(1)), [[0.25, 0.75]])
    assert hmm.posteriors([0, 1]).tolist() == [[1], [1]]
    assert hmm.log_likelihood([0, 1]) == pytest.approx(np.log(0.25 * 0.75))


@pytest.mark.parametrize("order", [1, 2])
def test_a_sparse_transition_draws_the_path_of_a_dense_one(order):
    rng = np.random.default_rng(order)
    table = rng.random((6,) * (order + 1)) * (rng.random((6,) * (order + 1)) < 0.4) + np.eye(6)
    table /= table.sum(axis=-1, keepdims=True)
    hmms = (jtree.HMM(np.ones(6) / 6, form) for form in (table, sparse.COO.from_numpy(table)))
    np.testing.assert_array_equal(*(hmm.sample(200, seed=0)[0] for hmm in hmms))


def test_a_sample_does_not_depend_on_those_before_it():
    generator = np.random.default_rng(0)
    tables = [generator.dirichlet(np.ones(size), rows) for size, rows in [(3, ()), (3, 3), (4, 3)]]
    used = jtree.HMM(*tables, states="abc", symbols="wxyz")
    for seed in range(5):
        fresh = jtree.HMM(*tables, states="abc", symbols="wxyz").sample(20, seed)
        assert np.array_equal(used.sample(20, seed), fresh)
    assert np.array_equal(pickle.loads(pickle.dumps(used)).sample(20, 4), fresh)
