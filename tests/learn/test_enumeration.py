"""Rows with few gaps are counted without a clique tree."""

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.learn.fitting.enumeration import Enumeration
from jtree.learn.fitting.layout import TableLayout
from jtree.testing import Oracle, random_problem


@pytest.mark.parametrize("seed", range(14))
def test_counts_and_weights_match_the_oracle(seed):
    random, graph = np.random.default_rng(seed), random_problem(seed).model.to_factor_graph()
    domain, factors = graph.domain(), graph.factors[:8]
    graph = jtree.FactorGraph.over(graph, factors)
    layout = TableLayout(domain.sizes, graph.scopes(domain))
    logs = np.concatenate([[], *(factor.dense_log_values().ravel() for factor in factors)])
    states = random.integers(domain.sizes, size=(6, len(domain.sizes)), dtype=np.int32)
    in_tables = np.isin(np.arange(len(domain.sizes)), sum(layout.scopes, ()))
    states[(random.random(states.shape) < np.linspace(0, 1, 6)[:, None]) & in_tables] = -1
    given = [
        {name: domain.states[v][row[v]] for v, name in enumerate(domain.names) if row[v] >= 0}
        for row in states
    ]
    for row, oracle in zip(states, (Oracle(graph, each) for each in given), strict=True):
        counts = np.zeros(len(logs))
        total = Enumeration.of(layout, 10**6).add_counts(logs, row[None], np.array([2.5]), counts)
        assert total == pytest.approx([oracle.log_partition])
        for factor, span in zip(factors, layout.spans, strict=True) if total > -np.inf else ():
            assert counts[span] == pytest.approx(2.5 * oracle.posterior(factor.variables).ravel())


def chain(df, parents):
    arcs = [(child - back, child) for child in df for back in range(1, min(parents, child) + 1)]
    return jtree.BayesNet.from_data(df, arcs)


def test_rows_with_few_gaps_and_with_many_fit_as_on_the_tree():
    random = np.random.default_rng(0)
    df = pd.DataFrame(random.integers(12, size=(600, 7)))
    df, weights = df.mask(random.random(df.shape) < 0.3), random.random(600)
    auto, tree = (
        jtree.fit(chain(df, 3), df, max_iter=2, weights=weights, backend=backend)
        for backend in ("auto", "native")
    )
    assert auto.history == pytest.approx(tree.history, rel=1e-12)
    assert np.allclose(auto.model.cpt(6).values, tree.model.cpt(6).values)


def test_a_net_that_is_too_wide_for_a_tree_fits_rows_with_few_gaps():
    random = np.random.default_rng(0)
    df = pd.DataFrame(random.integers(3, size=(200, 150)))
    df = df.mask(random.random(df.shape) < 0.01)
    arcs = [(int(p), child) for child in range(3, 150) for p in random.choice(child, 3, False)]
    result = jtree.fit(jtree.BayesNet.from_data(df, arcs), df, max_iter=3, max_memory=10**6)
    assert result.history == sorted(result.history)
    assert result.log_likelihood > -df.count().sum() * np.log(3)
