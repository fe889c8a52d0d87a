"""Every query and table call, under every way of compiling, on noisy and sparse factors at once."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import sparse
from numpy.testing import assert_allclose

import jtree
from jtree.runtime.options import Forced, Options
from jtree.testing import Oracle
from jtree.testing.models import Problem
from tests.query.wide_models import check_queries, grid

CAUSES = [f"c{number}" for number in range(12)]
SEMIRINGS = ["sum-product", "expectation", "min-sum"]
ROWS = pd.DataFrame({"c0": [1, None, 0], "effect": [1, 1, None], "copy": [None, 0, 0]})


def net(noisy, is_sparse):
    generator, model = np.random.default_rng(0), jtree.BayesNet()
    for name in [*CAUSES, "effect", "copy"]:
        model.add_variable(name, 2)
    for name in CAUSES:
        model.add_cpt(name, generator.dirichlet([2, 2]))
    model.add_noisy_or("effect", {c: generator.random() for c in CAUSES[: 12 if noisy else 3]}, 0.1)
    table = np.array([[[1, 0], [0.3, 0.7]], [[0.2, 0.8], [0.6, 0.4]]])
    model.add_cpt("copy", sparse.COO(table) if is_sparse else table, ["c1", "effect"])
    return model


@pytest.mark.parametrize(
    ("once", "max_memory", "noisy", "is_sparse"),
    list(product([False, True], [None, 2**22], [False, True], [False, True])),
)
def test_options_and_factors_together(once, max_memory, noisy, is_sparse):
    model = net(noisy, is_sparse)
    options = Options(once=once, max_memory=max_memory, forced=Forced(simplify=once or None))
    compiled = jtree.CompiledModel(model, options)
    check_queries(compiled, Problem(model, {"copy": 1}, {"c2": [0.5, 2]}))
    posteriors, scores = compiled.predict_proba(ROWS, "c1"), compiled.score_samples(ROWS)
    whole, some = compiled.predict(ROWS), compiled.predict(ROWS, ["c1", "c2"])
    for index, row in ROWS.iterrows():
        oracle = Oracle(model, row.dropna().to_dict())
        assert_allclose(posteriors.loc[index], oracle.posterior(["c1"]))
        assert_allclose(scores[index], oracle.log_partition)
        for best in whole.loc[index].to_dict(), some.loc[index].to_dict():
            assert_allclose(oracle.log_weight(best), oracle.reduce(list(best)).max())


@pytest.mark.parametrize("backend", ["native", "dense", "sparse"])
@pytest.mark.parametrize("once", [False, True])
def test_numpy_set_to_raise_changes_nothing(backend, once):
    options = Options(backend, once=once, forced=Forced(simplify=once))
    model, given = grid(2, 3), {"likelihood": {0: [1e-300, 1], 1: [1, 1e-300]}}
    model.add_factor([2, 4], [[0, -740], [-2000, -np.inf]], log=True)

    def answers():
        compiled = jtree.CompiledModel(model, options)
        tables = [compiled.joint([0, 4], **given), *compiled.calibrate(**given).beliefs]
        numbers = [compiled.entropy(**given), *compiled.rank_tests(0, **given).values()]
        numbers += [best.log_probability for best in compiled.top_k(3, **given)]
        numbers += [jtree.compile(model).evaluate(name, **given) for name in SEMIRINGS]
        arrays = [compiled.sample(5, 0, **given), compiled.sensitivity(4, 1, **given)]
        arrays += [compiled.marginals(**given), compiled.anneal(1e-3).factor_marginals(**given)]
        parts = [*(t.values for t in tables), *numbers, *(a.to_numpy() for a in arrays)]
        return np.concatenate(parts, axis=None)

    expected = answers()
    with np.errstate(all="raise"):
        found = answers()
    assert_allclose(found, expected)


def test_a_huge_k_is_refused_at_once_unless_few_assignments_are_possible():
    compiled = jtree.compile(grid(6, 6))
    with pytest.raises(jtree.TooLargeError, match="ask for fewer"):
        compiled.top_k(10**9)
    assert len(compiled.top_k(10**9, dict.fromkeys(range(33), 0))) == 8


def test_a_log_cpt_is_replaced_by_log_weights():
    model = jtree.BayesNet()
    model.add_variable("a", 2)
    model.add_cpt("a", np.log([0.5, 0.5]), log=True)
    changed = jtree.compile(model).with_tables({"a": np.log([0.2, 0.8])})
    assert_allclose(changed.marginals().to_numpy(), [0.2, 0.8])
