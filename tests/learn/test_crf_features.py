"""The forms that a CRF's features take, and which of them keep a weight."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.formats import Document
from tests.learn.test_crf import STRUCTURES, enumerated, random_data


@pytest.mark.parametrize(
    "form", [np.array, list, tuple, pd.Series, np.float32, lambda v: np.ma.masked_equal([*v, 9], 9)]
)
def test_a_vector_is_a_feature_for_each_number(form, tmp_path):
    rng = np.random.default_rng(0)
    vectors, y = (rng.integers(-4, 5, (8, 3, 2)) / 4).tolist(), rng.integers(3, size=(8, 3))
    spelt = [[{"v:0": a, "v:1": b, "w": "x"} for a, b in x] for x in vectors]
    X = [[{"v": form(vector), "w": "x"} for vector in x] for x in vectors]
    expected, crf = jtree.CRF(l1=0.3).fit(spelt, y), jtree.CRF(l1=0.3).fit(X, y)
    assert crf.state_features_ == pytest.approx(expected.state_features_)
    jtree.save(crf, tmp_path / "crf.jtree")
    loaded = jtree.load(tmp_path / "crf.jtree")
    np.testing.assert_allclose(loaded.predict_proba(X), expected.predict_proba(spelt))
    assert loaded.converged
    with pytest.raises(jtree.EvidenceError, match="position 0: the feature 'v' has 5 numbers"):
        loaded.predict_single([{"v": np.ones(5)}])


def test_every_spelling_of_a_token_is_alike():
    token = {"w": "é", "up": True, "low": False, "n": 2, "in": {"tags": ["a", "b"]}}
    crf = jtree.CRF().fit([[token, {"low": True}]], [["A", "B"]])
    spellings = [
        {b"w": "é".encode(), "up": 1.0, "n": np.float32(2), b"in": {b"tags": {b"b", "a"}}},
        {"w": np.str_("é"), "up": np.True_, "n": np.array(2), "in:tags": np.array(["a", "b"])},
        {"w:é": 1, "up": 1, "low": 0.0, "n": 2.0, "in:tags": ("a", "b"), "new": [1.0], "x": None},
        ["w:é".encode(), "up", "n", "n", "in:tags:a", "in:tags:b", "new"],
    ]
    expected = crf.predict_marginals_single([token])[0]
    for spelling in [*spellings, token, ["w:é", "up", "n", "n", "in:tags:a", "in:tags:b"]] * 2:
        assert crf.predict_marginals_single([spelling])[0] == pytest.approx(expected)
        assert crf.predict_marginals([[spelling], []])[0][0] == pytest.approx(expected)


def test_long_input_is_read_as_short_input_is():
    X, y = random_data(0)
    crf = jtree.CRF().fit(X * 60, y * 60)
    assert crf.state_features_ == pytest.approx(
        jtree.CRF(l2=0.1 / 60).fit(X, y).state_features_, abs=0.05
    )
    assert crf.predict(X * 60) == [crf.predict_single(x) for x in X] * 60


def test_threads_may_tag_single_sentences_at_once():
    crf = jtree.CRF(forbidden=[(None, "B")]).fit(*random_data(0))
    X, _ = random_data(1, [*range(9), 256, 257] * 10)
    X[3][1]["size"], X[4][1]["size"] = 1e5, 1e30  # They leave the range of plain weights.
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(crf.predict_single, X)) == crf.predict(X)
        found = pool.map(lambda x: crf.predict_proba([x])[0], X)
        np.testing.assert_allclose(np.vstack(list(found)), np.vstack(crf.predict_proba(X)))
    crf.set_params(forbidden=list(product("ABC", "ABC"))).predict_single(X[1])
    with pytest.raises(jtree.ImpossibleEvidenceError, match="no possible labelling"):
        crf.predict_single(X[2])


@pytest.mark.parametrize("name", ["chain", "forbidden", "edge features", "skip chain"])
def test_l1_reaches_its_optimum_with_exact_zeros(name):
    X, y = random_data(3)
    crf = jtree.CRF(l1=0.4, l2=0.05, tol=1e-14, max_iter=300, **STRUCTURES[name]).fit(X, y)
    vector = crf.field_.weights.vector()
    pairs = [(x, "".join(labels)) for x, labels in zip(X, y, strict=True) if x]
    loss = -sum(enumerated(crf, x)[labels] for x, labels in pairs)
    assert crf.history[-1] == pytest.approx(
        loss + 0.4 * np.abs(vector).sum() + 0.05 * vector @ vector
    )
    assert crf.converged
    assert 0 not in crf.state_features_.values()
    dense = jtree.CRF(**STRUCTURES[name]).fit(X, y)
    assert 0 < len(crf.state_features_) < len(dense.state_features_)
    assert set(crf.field_.reader.tokens.known) == {name for name, _ in crf.state_features_}
    table = crf.field_.weights.transitions
    for entry in np.ndindex(table.shape):
        own, slopes = table[entry], []
        for table[entry] in own + 1e-5, own - 1e-5, own:
            crf.set_params(threads=len(slopes) + 1)  # Any change makes it read the weights again.
            slopes.append(-crf.log_probability(X, y).sum() / 2e-5)
        slope = slopes[0] - slopes[1] + 0.1 * own
        assert abs(slope + 0.4 * np.sign(own)) < (1e-4 if own else 0.4 + 1e-4)


def test_a_penalty_that_removes_every_weight_leaves_a_working_model(tmp_path):
    X, y = random_data(0)
    jtree.save(jtree.CRF(l1=100, edge_features="word").fit(X, y), tmp_path / "crf.jtree")
    crf = jtree.load(tmp_path / "crf.jtree")
    assert (crf.state_features_, crf.converged) == ({}, True)
    np.testing.assert_allclose(np.concatenate(crf.predict_proba(X)), 1 / 3)


@pytest.mark.parametrize(
    ("every", "expected"), [(False, {("a", "A")}), (True, set(zip("aabb", "ABAB", strict=True)))]
)
def test_min_count(every, expected):
    X = [[{"a": 1, "b": 1, "off": 0}, {"a": 1, "c": 1, "off": 0}, {"b": 2, "off": 1}]]
    crf = jtree.CRF(min_count=2, all_possible_states=every).fit(X, [["A", "A", "B"]])
    assert crf.state_features_.keys() == expected


def test_crfsuites_arguments_are_translated():
    message = (
        r"'algorithm' \(leave it out.*'c1' \(call it l1\), 'max_iterations' \(call it max_iter"
    )
    for call in jtree.CRF, jtree.CRF().set_params:
        with pytest.raises(jtree.ModelError, match=message):
            call(algorithm="lbfgs", c1=0.1, max_iterations=5)

    class Ported(jtree.CRF):
        def __init__(self, c1):
            super().__init__(l1=c1)

    assert Ported(c1=2).l1 == 2


def test_a_key_in_bytes_from_version_1_keeps_its_weights():
    X, y = random_data(0)
    crf = jtree.CRF().fit(X, y)
    _, meta, arrays, *_ = crf.to_document()
    del meta["vectors"], meta["converged"], meta["parameters"]["l1"]
    meta["features"][0] = [name.replace("word", "b'word'") for name in meta["features"][0]]
    old = jtree.CRF.from_document(Document("crf", meta, arrays, version=1))
    assert (old.state_features_, old.converged) == (crf.state_features_, True)


def test_features_far_from_zero_need_no_centring():
    random = np.random.default_rng(0)
    y = random.integers(3, size=(40, 10))
    X = random.normal(size=(3, 30))[y] * 0.3 + random.normal(size=(40, 10, 30)) + 5
    brief, long = (jtree.CRF(max_iter=n).fit(list(X), y.tolist()) for n in (25, 300))
    assert brief.history[-1] < 1.02 * long.history[-1]
