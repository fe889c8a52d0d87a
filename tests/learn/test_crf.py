import inspect
import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
from scipy.special import logsumexp

import jtree
from jtree.formats.document import write_document
from jtree.learn.crf import products
from jtree.learn.crf.labels import allowed_labels
from jtree.learn.crf.rows import SparseRows
from jtree.learn.crf.training import Loss
from jtree.runtime.options import Forced, Options

LABELS = "ABC"


def skip_chain(x):
    return [(i, i + 1) for i in range(len(x) - 1)] + [(i + 2, i, "skip") for i in range(len(x) - 2)]


def star(x):
    return [(0, leaf) for leaf in range(1, len(x))]


def gap(x, i, j):
    return {"gap": x[j]["size"] - x[i]["size"]}


STRUCTURES = {
    "chain": {},
    "second order": {"order": 2},
    "edge features": {"edge_features": ["word"]},
    "second order, edge features": {"order": 2, "edge_features": gap},
    "forbidden": {"order": 2, "forbidden": [("A", "C"), (None, "B"), ("A", None)]},
    "skip chain": {"edges": skip_chain, "edge_features": gap, "forbidden": [("A", "C")]},
    "tree": {"edges": star},
    "numpy": {"order": 2, "edge_features": gap, "backend": "dense"},
}


def random_data(seed, lengths=(4, 1, 0, 2, 5, 4, 3)):
    rng = np.random.default_rng(seed)
    X = [[{"word": f"w{rng.integers(4)}", "size": rng.normal()} for _ in range(n)] for n in lengths]
    y = [list(labels[:n]) for n, labels in zip(lengths, itertools.cycle(["CABCB", "CBBCB"]))]
    return X, y


def enumerated(crf, x):
    """Every labelling and its log probability, from the definition of the model."""
    field, tokens = crf.field_, crf.state_features_
    weights, forbidden = field.weights, set(crf.forbidden or ())
    edges = crf.edges(x) if crf.edges else list(itertools.pairwise(range(len(x))))
    pairs = {}
    if crf.edge_features:
        rows, names = weights.edges, field.reader.edges.known
        keys = list(itertools.product(field.reader.kinds, names))
        for row, column, value in zip(rows.row_of_each(), rows.columns, rows.values, strict=True):
            pairs[*keys[row], *divmod(column, 3)] = value
    scores = {}
    for states in itertools.product(range(3), repeat=len(x)):
        y = [LABELS[state] for state in states]
        score = -np.inf if {(None, y[0]), (y[-1], None)} & forbidden else 0.0
        for token, label in zip(x, y, strict=True):
            score += tokens.get((f"word:{token['word']}", label), 0)
            score += token["size"] * tokens.get(("size", label), 0)
        for i, j, kind in [(*edge, None)[:3] for edge in edges]:
            score += weights.transitions[field.reader.kinds.index(kind), states[i], states[j]]
            score -= np.inf if kind is None and (y[i], y[j]) in forbidden else 0
            for name, value in {**gap(x, i, j), f"word:{x[j]['word']}": 1}.items():
                score += value * pairs.get((kind, name, states[i], states[j]), 0)
        if crf.order == 2:
            score += sum(weights.triples[states[t : t + 3]] for t in range(len(x) - 2))
        scores["".join(y)] = score
    total = logsumexp(list(scores.values()))
    return {y: score - total for y, score in scores.items()}


@pytest.mark.parametrize("parameters", STRUCTURES.values(), ids=STRUCTURES)
def test_every_structure_agrees_with_enumeration(parameters):
    X, y = random_data(0)
    crf = jtree.CRF(max_iter=4, **parameters).fit(X, y)
    loss = -sum(enumerated(crf, x)["".join(labels)] for x, labels in zip(X, y, strict=True) if x)
    assert crf.history[-1] == pytest.approx(loss + 0.1 * (crf.field_.weights.vector() ** 2).sum())

    X, _ = random_data(1, (4, 1, 4, 2))
    for x, best, marginals in zip(X, crf.predict(X), crf.predict_marginals(X), strict=True):
        logs = enumerated(crf, x)
        assert "".join(best) == "".join(crf.predict_single(x)) == max(logs, key=logs.get)
        assert crf.predict_marginals_single(x) == [pytest.approx(row) for row in marginals]
        for token, label in itertools.product(range(len(x)), LABELS):
            expected = sum(np.exp(log) for y, log in logs.items() if y[token] == label)
            assert marginals[token][label] == pytest.approx(expected)

    x, logs = X[0], enumerated(crf, X[0])
    span = sum(np.exp(log) for y, log in logs.items() if y[1:3] == "AB")
    assert crf.span_probability(x, 1, ["A", "B"]) == pytest.approx(span)
    graph = jtree.compile(crf.condition(x), "dense")
    assert graph.joint([1, 2])["A", "B"] == pytest.approx(span)
    known = [None, "A", {"A", "B"}, None]
    agreeing = sorted((y for y in logs if y[1] == "A" and y[2] in "AB"), key=logs.get)[::-1]
    assert "".join(crf.predict_single(x, known)) == agreeing[0]
    total, top = logsumexp([logs[y] for y in agreeing]), crf.top_k(x, 3, known)
    assert crf.log_probability([x], [known])[0] == pytest.approx(total)
    assert [logs["".join(y)] - total for y, _ in top] == pytest.approx([log for _, log in top])
    assert [log for _, log in top] == pytest.approx([logs[y] - total for y in agreeing[:3]])


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("parameters", STRUCTURES.values(), ids=STRUCTURES)
def test_gradients_match_finite_differences(parameters, partial):
    X, y = random_data(2)
    if partial:
        y[0][1], y[4][2] = None, {"A", "B"}
    crf = jtree.CRF(max_iter=0, **parameters).fit(X, y)
    field, options = crf.field_, Options(crf.backend, forced=Forced(block_rows=5))
    corpus = field.reader.read(X, crf.edges, crf.edge_features)
    allowed = allowed_labels([label for labels in y for label in labels], LABELS, corpus.starts)
    inference = field.inference(crf.forbidden, options)
    assert len(inference.shards(corpus)) > 2
    objective = Loss(inference, corpus._replace(allowed=allowed), 0.1)
    point, *directions = np.random.default_rng(0).normal(size=(3, objective.size))
    gradient = objective(point)[1]
    for direction in directions:
        above, below = (objective(point + step * direction)[0] for step in (1e-5, -1e-5))
        assert (above - below) / 2e-5 == pytest.approx(gradient @ direction, rel=1e-6)


@pytest.mark.parametrize("width", [3, 8, 17, 40])
def test_padded_products_agree_with_numpy(width):
    rng = np.random.default_rng(width)
    features = rng.normal(size=(30, 20)) * (rng.random((30, 20)) < 0.3)
    weights = rng.normal(size=(20, width)) * (rng.random((20, width)) < rng.random((20, 1)) ** 3)
    layout = products.Padded(SparseRows.from_scipy(scipy.sparse.csr_array(weights)))
    split = layout.split(SparseRows.from_scipy(scipy.sparse.csr_array(features))).between(5, 30)
    beliefs, values = rng.random((25, width)), layout.weights.values
    values[layout.places] = weights[weights != 0]
    assert products.scores(split, layout.weights) == pytest.approx(features[5:] @ weights)
    values[:] = 0
    products.add_counts(split, beliefs, layout.weights)
    assert values[layout.places] == pytest.approx((features[5:].T @ beliefs)[weights != 0])


def test_known_weights_are_recovered_from_samples():
    rng = np.random.default_rng(0)
    states, transitions = rng.normal(size=(2, 3)), rng.normal(size=(3, 3))
    X, paths = rng.normal(size=(4000, 3, 2)), np.array(list(itertools.product(range(3), repeat=3)))
    scores = (X @ states)[:, range(3), paths].sum(axis=2)
    scores += transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    y = paths[(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)]
    crf = jtree.CRF(l2=0.01).fit(X, y)
    assert np.diff(crf.history).max() <= 0
    found = np.reshape(list(crf.state_features_.values()), (2, 3))
    np.testing.assert_allclose(found, states - states.mean(axis=1, keepdims=True), atol=0.1)
    found = np.reshape(list(crf.transition_features_.values()), (3, 3))
    np.testing.assert_allclose(found, transitions - transitions.mean(), atol=0.2)


@pytest.mark.parametrize("l1", [0, 0.5])
def test_the_optimum_is_that_of_crfsuite(l1, tmp_path):
    crfsuite = pytest.importorskip("pycrfsuite")
    rng = np.random.default_rng(0)
    X = [
        [{"w": str(rng.integers(30)), "up": bool(rng.integers(2)), "n": {"a": ["b", "c"]}}] * 2
        + [
            ["p", str(rng.integers(9))],
            {b"size": float(rng.integers(2)), "raw": b"%d" % rng.integers(3)},
        ]
        for _ in range(60)
    ]
    y = rng.choice(list("ABCDEFGHIJ"), (60, 4)).tolist()
    settings = {"c2": 0.1, "feature.possible_transitions": True, "delta": 1e-9, "epsilon": 1e-7}
    settings |= {"c1": l1, "max_linesearch": 100}
    trainer, tagger = crfsuite.Trainer("lbfgs", settings, verbose=False), crfsuite.Tagger()
    for x, labels in zip(X, y, strict=True):
        trainer.append(x, labels)
    trainer.train(str(tmp_path / "model"))
    tagger.open(str(tmp_path / "model"))
    crf = jtree.CRF(l1=l1, max_iter=500, tol=1e-13).fit(X, y)
    assert crf.converged
    assert crf.history[-1] == pytest.approx(trainer.logparser.last_iteration["loss"], rel=1e-6)
    assert crf.state_features_ == pytest.approx(tagger.info().state_features, abs=1e-3)
    assert [crf.predict_single(x) for x in X] == crf.predict(X) == [tagger.tag(x) for x in X]


def test_arrays_sparse_matrices_and_dicts_are_alike():
    rng = np.random.default_rng(0)
    X = [rng.random((n, 3)) for n in (3, 0, 5, 4)]
    y = [rng.integers(2, size=len(x)) for x in X]
    forms = (
        X,
        [x.tolist() for x in X],
        [scipy.sparse.csr_matrix(x) for x in X],
        [[dict(enumerate(row)) for row in x] for x in X],
    )
    answers = [
        np.concatenate(jtree.CRF(edge_features=[0, 2]).fit(form, y).predict_proba(form))
        for form in forms
    ]
    np.testing.assert_allclose(answers, [answers[0]] * 4, atol=1e-6)
    crf = jtree.CRF().fit(X, y)
    with pytest.raises(jtree.EvidenceError, match="2 features, but 3"):
        crf.predict([np.ones((1, 2))])
    with pytest.raises(jtree.EvidenceError, match="arrays of numbers"):
        crf.predict(forms[3])


@pytest.mark.parametrize("name", ["chain", "edge features", "skip chain"])
def test_empty_input_and_unseen_features(name):
    crf = jtree.CRF(max_iter=3, **STRUCTURES[name]).fit(*random_data(0))
    assert crf.predict([]) == crf.predict_marginals([]) == []
    assert crf.predict([[]]) == crf.predict_marginals([[]]) == [[]]
    assert list(map(tuple, crf.top_k([], 2))) == [([], 0)]
    assert list(crf.predict_marginals_single([{"word": "new"}])[0].values()) == [1 / 3] * 3


@pytest.mark.parametrize("size", [1e4, 1.7e9])
def test_a_feature_with_large_values_does_not_stall_the_fit(size):
    generator = np.random.default_rng(0)
    y = generator.choice(list("abc"), (40, 10)).tolist()
    X = [[{"word": label, "size": size * (1 + generator.random())} for label in row] for row in y]
    without = jtree.CRF().fit([[{"word": label} for label in row] for row in y], y)
    assert jtree.CRF(edge_features=["size"]).fit(X, y).history[-1] <= without.history[-1]


def test_a_feature_with_tiny_values_is_learnt():
    X = [[{"bias": 1, "size": 1e-9}], [{"bias": 1, "size": -1e-9}]]
    assert jtree.CRF(l2=0).fit(X, [["A"], ["B"]]).predict_proba(X)[1][0, 1] > 0.999


def test_huge_scores_lose_nothing():
    X, y = random_data(0)
    crf = jtree.CRF(forbidden=[("A", "A")]).fit(X, y)
    x = [{"word": "w0", "size": size} for size in (3e4, 3e4, -2e4, -2e4)]
    logs = enumerated(crf, x)
    ours = crf.log_probability([x] * len(logs), list(map(list, logs)))
    np.testing.assert_allclose(ours, list(logs.values()), atol=1e-8)


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, [[{}]], [], "X has 1 sequences, but y has 0"),
        ({}, [[{}], [{}]], [["A"], ["A", "B"]], "sequence 1 has 1 tokens, but 2 labels"),
        ({}, [[]], [[]], "nothing to fit"),
        ({}, [{"a": 1}], ["A"], "a list of its own"),
        ({}, [["word"]], [["A"]], "position 0 holds 'word'"),
        ({}, [[{}, {"a": np.nan}]], [["A", "B"]], "position 1: the feature 'a' is nan"),
        ({}, [[{"a": [[1, 2]]}]], [["A"]], "the feature 'a' is"),
        ({}, [[{"a": ["b", 2]}]], [["A"]], "the feature 'a' is"),
        ({}, [[{"a": {"b": 10**400}}]], [["A"]], "position 0: the feature 'a:b' is 1000"),
        ({}, [[{}] * 1500 + [{"a": [1, np.inf]}]], [["A"]], "position 1500: the feature 'a:1' is"),
        ({}, [[{"a": [1]}], [{"a": [1, 2]}]], [["A"]] * 2, "sequence 1: .* 2 numbers, not 1"),
        ({"l1": -1}, [[{}]], [["A"]], "l1 must be"),
        ({"min_count": 1.5}, [[{}]], [["A"]], "min_count must be"),
        ({}, [[{}]], [[["A"]]], "a label must be"),
        ({}, [np.ones((1, 2)), np.ones((1, 3))], [["A"], ["B"]], "all as wide"),
        ({"forbidden": [("A", "B")]}, [[{}], [{}, {}]], [["A"], ["A", "B"]], "sequence 1 are imp"),
        ({"forbidden": ["AB"]}, [[{}]], [["A"]], "must list pairs"),
        ({"edges": [(0, 2)]}, [[{}, {}]], [["A", "B"]], r"the edge \(0, 2\)"),
        ({"edges": star, "order": 2}, [[{}]], [["A"]], "order=2"),
        ({"order": 3}, [[{}]], [["A"]], "order must be"),
        ({"l2": -1}, [[{}]], [["A"]], "l2 must be"),
        ({"backend": "abacus"}, [[{}]], [["A"]], "no backend"),
    ],
)
def test_bad_training_input_is_named(parameters, X, y, message):
    with pytest.raises(jtree.Error, match=message):
        jtree.CRF(**parameters).fit(X, y)


def test_bad_questions_are_named():
    X, y = random_data(0)
    with pytest.raises(jtree.ModelError, match="not fitted"):
        jtree.CRF().predict(X)
    crf = jtree.CRF(forbidden=[("A", "C")]).fit(X, y)
    with pytest.raises(jtree.EvidenceError, match="position 1 has the label 'Q'"):
        crf.predict_single(X[3], [None, "Q"])
    with pytest.raises(jtree.ImpossibleEvidenceError, match="no possible labelling"):
        crf.predict_single(X[3], ["A", "C"])
    with pytest.raises(jtree.EvidenceError, match="does not lie in 2 tokens"):
        crf.span_probability(X[3], 1, ["A", "B"])
    assert crf.span_probability(X[3], 0, ["A", "C"]) == 0
    assert crf.score([X[1]], [["Q"]]) == 0


def test_a_forbidden_label_that_is_not_in_the_data_is_reported():
    with pytest.warns(UserWarning, match=r"not in y: \['Z'\]"):
        jtree.CRF(forbidden=[("Z", "A")], max_iter=0).fit(*random_data(0))


def test_a_graph_that_is_too_wide_is_refused():
    crf = jtree.CRF(edges=list(itertools.combinations(range(45), 2)))
    with pytest.raises(jtree.TooLargeError, match="a graph of 45 tokens"):
        crf.fit([[{}] * 45], [["A", "B", "A"] * 15])


def test_limits_on_memory_and_time_hold():
    rng = np.random.default_rng(0)
    X, y = [rng.normal(size=(16, 2))], [rng.integers(2, size=16)]
    crf = jtree.CRF(edges=list(itertools.combinations(range(16), 2)), max_iter=2).fit(X, y)
    small = jtree.CRF(**crf.get_params() | {"max_memory": 1e6}).fit(X, y)
    np.testing.assert_allclose(small.predict_proba(X), crf.predict_proba(X))
    assert small.predict(X) == crf.predict(X)
    for edges in None, crf.edges:
        with pytest.raises(jtree.TooLargeError, match="max_seconds"):
            jtree.CRF(edges=edges, max_seconds=1e-12).fit(X, y)


def test_scikit_learn_can_search_its_parameters():
    selection = pytest.importorskip("sklearn.model_selection")
    y = [["A", "B", "B"], ["B", "A"]] * 4
    X = [[{"word": label} for label in labels] for labels in y]
    search = selection.GridSearchCV(jtree.CRF(max_iter=20), {"l2": [0.01, 1]}, cv=2).fit(X, y)
    assert search.best_score_ == 1
    assert search.predict(X) == y
    assert repr(search.best_estimator_) == "CRF(l2=0.01, max_iter=20)"
    assert not hasattr(jtree.CRF(), "classes_")
    assert inspect.signature(jtree.CRF).parameters.keys() == jtree.CRF().get_params().keys()


@pytest.mark.parametrize("name", ["forbidden", "edge features", "skip chain"])
def test_pickles_and_files_keep_the_model(name, tmp_path):
    X, y = random_data(0)
    crf = jtree.CRF(max_iter=3, **STRUCTURES[name]).fit(X, y)
    expected = crf.predict_marginals(X)
    jtree.save(crf, tmp_path / "tagger.jtree")
    loaded = jtree.load(tmp_path / "tagger.jtree")
    if name == "skip chain":
        with pytest.raises(jtree.ModelError, match=r"set_params\(edges="):
            loaded.predict(X)
        loaded.set_params(edges=skip_chain, edge_features=gap)
    for twin in loaded, pickle.loads(pickle.dumps(crf)):
        assert twin.predict_marginals(X) == expected
        assert (twin.history, twin.converged) == (crf.history, False)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tokens.columns", lambda array: array + 1),
        ("tokens.columns", lambda array: -array.astype(int)),
        ("tokens.columns", lambda array: array * 0),
        ("tokens.starts", lambda array: array[::-1]),
        ("tokens.starts", lambda array: np.delete(array, 1)),
        ("edges.starts", lambda array: np.where(array == array[1], 999, array)),
        ("edges.values", lambda array: array[1:]),
        ("tokens.values", lambda array: array * np.nan),
        ("transitions", lambda array: array[:, 1:]),
        ("triples", lambda array: np.zeros((2, 3, 3))),
    ],
)
def test_a_tampered_file_is_refused(name, change, tmp_path):
    document = jtree.CRF(edge_features="word", max_iter=1).fit(*random_data(0)).to_document()
    document.arrays[name] = change(document.arrays[name])
    write_document(document, tmp_path / "bad.jtree")
    with pytest.raises(jtree.FormatError, match="damaged"):
        jtree.load(tmp_path / "bad.jtree")
