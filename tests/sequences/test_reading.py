"""What an HMM takes for a sequence, for a missing step and for an unknown symbol."""

import pickle
from collections import deque

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jtree

START, STICKY = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
BASES = [[0.3, 0.2, 0.2, 0.3], [0.15, 0.35, 0.35, 0.15]]


def genes(symbols="ACGT", **options):
    return jtree.HMM(START, STICKY, BASES, symbols=symbols, **options)


@pytest.mark.parametrize(
    "form",
    [
        "aC?G",
        deque(["a", "C", "", "G"]),
        ["A ", "c", "NA", "G"],
        np.ma.array(list("ACTG"), mask=[0, 0, 1, 0]),
        pd.Series(["a", "C", None, "G"], dtype="string"),
        pa.array(["a", "C", None, "G"]),
        ["A", {"C"}, set("ACGT"), "G"],
    ],
)
def test_one_sequence_however_it_is_spelt(form):
    assert genes().log_likelihood(form) == pytest.approx(
        genes().log_likelihood(["A", "C", None, "G"])
    )


def test_texts_of_several_letters_are_many_sequences():
    assert [len(best.path) for best in genes().viterbi(["a", "", "CG"])] == [1, 0, 2]
    assert genes().log_likelihood(["", "A", "C"]) == genes().log_likelihood([None, "A", "C"])
    assert len(genes("ACGN").log_likelihood(["NA", "C"])) == 2
    with pytest.raises(jtree.EvidenceError, match=r"position 3 holds the unknown symbol '\\n'"):
        genes().viterbi("ACG\n")


def test_a_set_is_any_of_its_symbols():
    each = genes().log_likelihood(["AAC", "AGC"])
    assert genes().log_likelihood(["A", {"a", "G"}, "C"]) == pytest.approx(np.logaddexp(*each))
    with pytest.raises(jtree.EvidenceError, match="position 1 holds the unknown symbol 'U'"):
        genes().log_likelihood(["A", {"A", "U"}])


def test_unknown_symbols_are_treated_as_stated(tmp_path):
    assert genes(unknown="missing").log_likelihood("ANC") == genes().log_likelihood("A?C")
    jtree.save(genes(unknown="T"), tmp_path / "genes.jtree")
    hmm = jtree.load(tmp_path / "genes.jtree")
    assert hmm.log_likelihood("AUC?") == genes().log_likelihood("ATC?")
    assert hmm.filter().update("U") == pytest.approx([2 / 3, 1 / 3])
    with pytest.raises(jtree.ModelError, match="unknown must be"):
        genes(unknown="U")


def test_masked_log_likelihoods_are_missing():
    hmm, logs = jtree.HMM(START, STICKY), np.ma.array([[0, -30.0], [0, 0]], mask=[[1, 1], [0, 0]])
    assert hmm.posteriors(log_likelihoods=logs)[0] == pytest.approx(START)
    assert hmm.posteriors(log_likelihoods=[logs])[0][0] == pytest.approx(START)
    assert hmm.posteriors(log_likelihoods=list(logs))[0] == pytest.approx(START)
    assert hmm.filter().update(log_likelihoods=logs[0]) == pytest.approx(START)
    logs[1, 0] = np.ma.masked
    with pytest.raises(jtree.EvidenceError, match=r"position 1 .* masked as a whole"):
        hmm.posteriors(log_likelihoods=logs)


def test_a_trigram_start_keeps_its_range(tmp_path):
    with np.errstate(all="raise"):
        hmm = jtree.HMM([1e-200, 1], np.full((2, 2, 2), 0.5), np.eye(2), backend="log")
        jtree.save(hmm, tmp_path / "trigram.jtree")
        fitted = hmm.fit([1, 1, 0, 1], prior=1, max_iter=1, fixed="emission").model
        for twin in hmm, jtree.load(tmp_path / "trigram.jtree"), pickle.loads(pickle.dumps(hmm)):
            assert twin.log_likelihood([0, 0]) == pytest.approx(-400 * np.log(10))
        assert fitted.log_likelihood([0, 0]) == pytest.approx(np.log(2 / 3) - 400 * np.log(10))


def test_a_best_path_is_an_explanation():
    symbols = np.array([0, 1, 1])
    hmm = genes(None)
    best, total = hmm.viterbi(symbols), hmm.log_likelihood(symbols)
    symbols[:] = 3
    assert isinstance(best, jtree.Explanation)
    assert best.log_probability == pytest.approx(best.log_weight - total)


def test_huge_requests_are_refused_at_once():
    hmm, net = genes(), jtree.DynamicBayesNet()
    net.add_variable("coin", 2)
    net.add_cpt("coin")
    for call in hmm.sample, hmm.unroll, net.unroll, hmm.filter().predict, net.filter().predict:
        with pytest.raises(jtree.TooLargeError):
            call(10**12)
    with pytest.raises(jtree.TooLargeError):
        jtree.HMM.learn([0.0, 1.0], states=10**7)


def test_the_limits_of_compile_hold():
    with pytest.raises(jtree.TooLargeError, match="max_seconds"):
        genes(max_seconds=1e-9).log_likelihood("ACGT")
    with pytest.raises(jtree.TooLargeError, match="limit is 8"):
        pickle.loads(pickle.dumps(genes(max_memory=8))).fit("ACGT")


@pytest.mark.parametrize("gap", [None, np.nan])
def test_numbers_with_a_gap_in_place_of_vectors_are_refused_by_their_shape(gap):
    hmm = jtree.HMM([1.0], [[1.0]], jtree.Gaussian([[0, 0]], [[1, 1]]))
    with pytest.raises(jtree.EvidenceError, match=r"shape \(2,\), not \(length, 2\)"):
        hmm.log_likelihood([1.0, gap])
    assert hmm.log_likelihood([[0, 0], gap]) == pytest.approx(-np.log(2 * np.pi))
    assert hmm.log_likelihood([gap, gap]) == 0
