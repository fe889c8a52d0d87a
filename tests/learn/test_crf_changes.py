"""A fitted CRF whose parameters change, and input at the edge of what float64 holds."""

import pickle

import numpy as np
import pandas as pd
import pytest

import jtree
from tests.learn.test_crf import STRUCTURES, enumerated, random_data, star

X, Y = [[{"word": "a"}, {"word": "b"}]], [["O", "I"]]


@pytest.mark.parametrize("edges", [None, star])
@pytest.mark.parametrize("form", [list, set, np.array])
def test_forbidden_acts_at_once(form, edges):
    crf = jtree.CRF(edges=edges).fit(X, Y)
    assert crf.predict(X) == Y
    crf.forbidden = form([("O", "I")])
    assert crf.predict(X) != Y
    assert crf.span_probability(X[0], 0, Y[0]) == 0
    assert Y[0] not in [best.labels for best in crf.top_k(X[0], 4)]
    assert crf.set_params(forbidden=None).predict(X) == Y


def test_forbidden_may_be_edited_in_place_or_after_loading(tmp_path):
    crf = jtree.CRF(forbidden=[["I", "I"]]).fit(X, Y)
    assert crf.predict(X) == Y
    crf.forbidden[0][0] = "O"
    jtree.save(crf, tmp_path / "crf.jtree")
    for twin in crf, jtree.load(tmp_path / "crf.jtree"), pickle.loads(pickle.dumps(crf)):
        assert twin.predict(X) != Y
        twin.forbidden.clear()
        assert twin.predict(X) == Y


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"order": 2}, "fitted with order=1, not 2"),
        ({"edge_features": ["other"]}, r"fitted with edge_features=\['word'\]"),
        ({"edge_features": None}, "fitted with edge_features"),
        ({"edges": star}, "fitted without edges"),
        ({"backend": "abacus"}, "no backend"),
        ({"threads": 0}, "threads must be"),
        ({"max_seconds": 1e-15}, "max_seconds"),
    ],
)
def test_no_other_change_is_ignored(change, message, tmp_path):
    crf = jtree.CRF(edge_features=["word"]).fit(X, Y)
    jtree.save(crf, tmp_path / "crf.jtree")
    for twin in crf, jtree.load(tmp_path / "crf.jtree"):
        twin.predict(X)
        with pytest.raises(jtree.Error, match=message):
            twin.set_params(**change).predict(X)


def test_a_change_to_the_training_waits_for_the_next_fit_and_says_so():
    crf = jtree.CRF().fit(X, Y).set_params(l2=5)
    with pytest.warns(UserWarning, match=r"fitted with l2=0\.1, not 5"):
        before = crf.predict_marginals(X)
    assert crf.fit(X, Y).predict_marginals(X) != before


def test_masked_features_are_absent_and_masked_labels_are_open():
    rng = np.random.default_rng(0)
    features = np.ma.masked_array(rng.normal(size=(6, 4, 3)), rng.random((6, 4, 3)) < 0.3)
    labels = np.ma.masked_array(rng.integers(2, size=(6, 4)), rng.random((6, 4)) < 0.3)
    plain = jtree.CRF(edge_features=[1]).fit(features.filled(0), labels.tolist())
    expected = plain.predict_proba(features.filled(0), known=labels.tolist())
    rows, cells = [list(x) for x in features], [[dict(enumerate(t)) for t in x] for x in features]
    for form, y in (features, labels), (rows, [list(y) for y in labels]):
        crf = jtree.CRF(edge_features=[1]).fit(form, y)
        np.testing.assert_allclose(crf.predict_proba(form, known=y), expected)
        assert crf.score(form, y) == plain.score(features.filled(0), labels.tolist())
    crf = jtree.CRF(edge_features=[1]).fit(cells, labels)
    np.testing.assert_allclose(crf.predict_proba(cells, known=labels), expected, atol=1e-3)
    assert crf.predict_marginals([[{0: pd.NA}]]) == crf.predict_marginals([[{}]])


def test_a_text_for_missing_can_be_a_label():
    crf = jtree.CRF().fit(X, [["?", "NA"]])
    assert crf.predict(X, known=[["NA", ""]])[0][0] == "NA"
    assert crf.score(X, [["NA", "NA"]]) == 0.5


@pytest.mark.parametrize("name", ["chain", "numpy", "skip chain"])
def test_a_huge_score_gives_the_right_numbers_or_an_error(name):
    parameters = STRUCTURES[name] | {"edge_features": None, "forbidden": []}
    with np.errstate(all="raise"):
        crf = jtree.CRF(**parameters).fit(*random_data(0))
        huge, large = (
            [{"word": "w0", "size": 1}, {"word": "w1", "size": size}, {"word": "w2", "size": -1}]
            for size in (-1e30, -1e4)
        )
        for known in None, [[None, "A", None]], [[None, "B", None]]:
            np.testing.assert_allclose(*(crf.predict_proba([x], known) for x in (huge, large)))
            assert crf.predict([huge], known) == crf.predict([large], known)
        best = crf.predict_single(huge)
        found = crf.span_probability(huge, 0, best)
        assert crf.span_probability(large, 1, [set("ABC") - {best[1]}]) == 0
    assert found == pytest.approx(np.exp(enumerated(crf, large)["".join(best)]))
    crf.forbidden = [(before, best[1]) for before in "ABC"]
    for question in crf.predict_proba, lambda X: crf.log_probability(X, [["A", None, None]]):
        with pytest.raises(jtree.ModelError, match="float64 cannot tell"):
            question([huge])
    with pytest.raises(jtree.EvidenceError, match=r"'size' is 1e\+300"):
        crf.predict([[{"size": 1e300}]])
