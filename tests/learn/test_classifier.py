"""The classifier, against scikit-learn's checks and its naive Bayes."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import jtree

pytest.importorskip("sklearn")

from sklearn.datasets import load_wine
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import CategoricalNB
from sklearn.utils.estimator_checks import check_estimator

WINE, KIND = load_wine(return_X_y=True, as_frame=True)
THIRDS = WINE.iloc[:, :6].apply(lambda column: pd.qcut(column, 3, labels=False))


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks():
    check_estimator(jtree.Classifier())


def test_naive_bayes_agrees_with_scikit_learn():
    shares = (np.bincount(KIND) + 1) / (len(KIND) + 3)
    expected = CategoricalNB(class_prior=shares).fit(THIRDS, KIND).predict_proba(THIRDS)
    found = jtree.Classifier("naive").fit(THIRDS, KIND).predict_proba(THIRDS)
    np.testing.assert_allclose(found, expected)


def test_the_augmenting_tree_has_the_most_information_given_the_class():
    graph = nx.Graph()
    for a, b in combinations(THIRDS, 2):
        each = (len(rows) * mutual_info_score(rows[a], rows[b]) for _, rows in THIRDS.groupby(KIND))
        graph.add_edge(a, b, weight=sum(each))
    arcs = jtree.Classifier().fit(THIRDS, KIND).net_.to_networkx()
    assert set(arcs["target"]) == set(THIRDS)
    found = {*map(frozenset, arcs.subgraph(THIRDS).edges)}
    assert found == {*map(frozenset, nx.maximum_spanning_tree(graph).edges)}


@pytest.mark.parametrize("structure", ["naive", "tan", "learn"])
def test_cross_validation_with_gaps_and_text(structure):
    X = WINE.assign(hue=np.where(WINE.hue > 0.85, "light", "dark"))
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    assert cross_val_score(jtree.Classifier(structure, 3), X, KIND.map(str), cv=2).mean() > 0.8


def test_a_given_net_is_fitted_and_left_alone():
    net = jtree.load("docs/examples/espresso.bif")
    cases = jtree.compile(net).sample(300, seed=0)
    X, y = cases.drop(columns="grind"), cases["grind"].astype(str)
    classifier = jtree.Classifier(net).fit(X, y.to_numpy())
    expected = jtree.compile(jtree.fit(net, cases).model).predict_proba(X, "grind")["grind"]
    np.testing.assert_allclose(classifier.predict_proba(X), expected[classifier.classes_])
    with pytest.raises(jtree.ModelError, match="which variable of the net is the class"):
        jtree.Classifier(net).fit(X[["taste"]], y.to_numpy())


def test_new_values():
    X = pd.DataFrame({"colour": ["red", "blue"] * 3, "size": [0.5, 1.5] * 3})
    classifier = jtree.Classifier("naive").fit(X, [True, False] * 3)
    with pytest.warns(UserWarning, match="such as 'green'"):
        found = classifier.predict_proba(pd.DataFrame({"colour": ["green"], "size": [1e9]}))
    np.testing.assert_allclose(found, [[0.8, 0.2]])


def test_counts_weigh_the_arcs_as_well_as_the_tables():
    counts = np.where(THIRDS.iloc[:, 0] == THIRDS.iloc[:, 3], 30, 1)
    rows = THIRDS.index.repeat(counts)
    counted = jtree.Classifier().fit(THIRDS.assign(NumCases=counts), KIND)
    repeated = jtree.Classifier().fit(THIRDS.loc[rows], KIND[rows])
    np.testing.assert_allclose(
        counted.predict_proba(THIRDS.assign(NumCases=1)), repeated.predict_proba(THIRDS)
    )


def test_classes_that_differ_only_in_spaces_are_refused():
    with pytest.raises(jtree.EvidenceError, match=r"look the same, \['a', 'a '\]"):
        jtree.Classifier().fit([[0], [1], [1]], ["a", "a ", "b"])
