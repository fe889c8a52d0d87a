"""The sparse backend: against enumeration on small models, and scipy on huge ones."""

import subprocess
import sys
import tracemalloc
from functools import reduce
from itertools import combinations
from operator import matmul

import numpy as np
import pytest
import scipy.sparse
import sparse
from numpy.testing import assert_allclose

import jtree
from jtree.testing import CHECKS, Oracle, check_backend, random_problem
from jtree_plugins.sparse import JoinSizes, SparseBackend
from jtree_plugins.sparse.grouping import Groups
from jtree_plugins.sparse.runner import SparseRunner

STATES = 100_000
SMALL_BLOCKS = SparseBackend(JoinSizes(block=20))


def coo(table, log=False):
    fill = -np.inf if log else 0.0
    stored = table != fill
    return sparse.COO(np.argwhere(stored).T, table[stored], table.shape, fill_value=fill)


def with_sparse_factors(model):
    twin = jtree.MarkovNet()
    for name, states in model.variables.items():
        twin.add_variable(name, states)
    for scope, values, log, _ in model.to_factor_graph().factors:
        twin.add_factor(scope, coo(values, log) if scope else values, log=log)
    return twin


def model_of(edges, matrices):
    model = jtree.MarkovNet()
    for name in sorted({name for edge in edges for name in edge}):
        model.add_variable(name, matrices[0].shape[0])
    for edge, matrix in zip(edges, matrices, strict=True):
        model.add_factor(edge, sparse.COO.from_scipy_sparse(matrix))
    return model


def scattered(generator, size=STATES, per_row=2):
    """Weights on the diagonal, so that a loop can close, and at random places."""
    rows = np.tile(np.arange(size), per_row)
    columns = np.concatenate([rows[:size], generator.integers(size, size=len(rows) - size)])
    return scipy.sparse.csr_array(
        (0.1 + generator.random(len(rows)), (rows, columns)), (size, size)
    )


@pytest.fixture(scope="module")
def loop():
    generator = np.random.default_rng(0)
    matrices = [scattered(generator) for _ in range(4)]
    return jtree.compile(model_of([(0, 1), (1, 2), (2, 3), (3, 0)], matrices)), matrices


def test_conformance():
    check_backend("sparse", range(13))


def test_conformance_when_joins_are_made_in_blocks():
    backend = SparseBackend(JoinSizes(block=6, filtered=0))
    backend.name = "small joins"
    check_backend(backend, [seed for seed in range(14, 35) if seed % 7 < 5])


@pytest.mark.parametrize("seed", [1, 3, 4, 5, 8, 9, 10, 17, 22, 24])
def test_factors_given_as_coo(seed):
    problem = random_problem(seed)
    if (oracle := Oracle(*problem)).log_partition == -np.inf:
        problem = problem._replace(evidence={}, likelihood={})
        oracle = Oracle(*problem)
    compiled = jtree.compile(with_sparse_factors(problem.model))
    assert compiled.info.backend == "sparse" or not any(f.is_sparse for f in compiled.model.factors)
    for check in CHECKS.values():
        check(compiled, problem, oracle)


@pytest.mark.parametrize("seed", range(12))
def test_loopy_models_that_are_mostly_zero(seed):
    """Here masks and constraints drop entries, and products stay factored."""
    generator, model = np.random.default_rng(seed), jtree.MarkovNet()
    for name in "abcdefg":
        model.add_variable(name, ["x", "y", "z", "w"])
    for edge in generator.permutation(list(combinations("abcdefg", 2)))[:11].tolist():
        model.add_factor(
            edge, generator.random((4, 4)) * (generator.random((4, 4)) < 0.4) + np.eye(4)
        )
    compiled = jtree.compile(model, SparseBackend(JoinSizes(filtered=0)))
    problem = jtree.testing.Problem(model, {}, {})
    for name, check in CHECKS.items():
        if name != "batches":
            check(compiled, problem, Oracle(model))


@pytest.mark.parametrize("spread", [1, 400, 2000])
def test_matrix_products_are_used_only_within_range(spread):
    generator, model = np.random.default_rng(0), jtree.MarkovNet()
    for node in range(5):
        model.add_variable(node, 6)
    for node in range(5):
        model.add_factor([node, (node + 1) % 5], spread * generator.random((6, 6)), log=True)
    for belief in jtree.compile(model, SMALL_BLOCKS).calibrate().log_beliefs:
        assert_allclose(belief.values, Oracle(model).reduce(belief.variables), rtol=1e-12)


def test_counts_stay_exact_in_matrix_products():
    """A cycle of n nodes has 4^n + 4 (-1)^n proper colourings with five colours."""
    cycle = model_of(
        [(n, (n + 1) % 45) for n in range(45)], 45 * [scipy.sparse.csr_array(1 - np.eye(5))]
    )
    assert jtree.compile(cycle, SMALL_BLOCKS).evaluate("count") == 4**45 - 4


def test_a_sparse_cpt():
    table = np.array([[0.5, 0, 0.5], [0, 1, 0], [0, 0.25, 0.75]])
    network = jtree.BayesNet()
    network.add_variable("a", 3)
    network.add_variable("b", 3)
    network.add_cpt("a", [0.2, 0.3, 0.5])
    network.add_cpt("b", coo(table), parents=["a"])
    compiled = jtree.compile(network)
    assert compiled.info.backend == "sparse"
    assert compiled.log_probability({"b": 2}) == pytest.approx(np.log(0.475))
    assert_allclose(
        compiled.marginals(evidence={"b": 2})["a"].values, [0.1 / 0.475, 0, 0.375 / 0.475]
    )


def test_totals_and_marginals_of_a_huge_loop(loop):
    compiled, matrices = loop
    weights = reduce(matmul, matrices).diagonal()
    assert compiled.info.backend == "sparse"
    assert compiled.log_partition() == pytest.approx(np.log(weights.sum()), rel=1e-12)
    assert_allclose(compiled.marginals()[0].values, weights / weights.sum(), rtol=1e-10)
    assert compiled.log_partition({0: {5, 6}}) == pytest.approx(np.log(weights[5:7].sum()))
    supports = [(matrix > 0).astype(int) for matrix in matrices]
    assert compiled.evaluate("count") == reduce(matmul, supports).trace()


def test_assignments_of_a_huge_loop(loop):
    compiled, matrices = loop

    def weights(states):
        return np.prod([m[states[i], states[(i + 1) % 4]] for i, m in enumerate(matrices)], axis=0)

    best = compiled.mpe()
    assert np.log(weights(best.assignment)) == pytest.approx(best.log_weight)
    diagonals = np.prod([matrix.diagonal() for matrix in matrices], axis=0)
    assert best.log_weight >= np.log(diagonals.max()) - 1e-12
    assert weights(compiled.sample(200, seed=0).to_numpy().T).min() > 0


def test_large_answers_are_sparse(loop):
    compiled, matrices = loop
    beliefs = [
        matrices[i] * reduce(matmul, matrices[i + 1 :] + matrices[:i]).T.tocsr() for i in range(4)
    ]
    total = beliefs[0].sum()
    for table in (compiled.joint([0, 1]), compiled.factor_marginals()[0]):
        assert abs(table.values.tocsr() - beliefs[0] / total).max() < 1e-15
    mean = sum(
        belief.data @ np.log(matrix[belief.nonzero()])
        for belief, matrix in zip(beliefs, matrices, strict=True)
    )
    assert compiled.entropy() == pytest.approx(np.log(total) - mean / total)
    for belief in compiled.calibrate().beliefs:
        assert belief.values.data.sum() == pytest.approx(1)
    pair = (beliefs[0] / total).tocoo()
    apart = pair.sum(axis=1)[pair.row] * pair.sum(axis=0)[pair.col]
    assert compiled.rank_tests(0, [1])[1] == pytest.approx(pair.data @ np.log(pair.data / apart))
    with pytest.raises(jtree.TooLargeError, match="would hold"):
        compiled.sensitivity(0, 0)


def test_ranking_tests_where_some_probabilities_underflow():
    compiled = jtree.compile(model_of([(0, 1)], [scipy.sparse.eye_array(STATES).tocsr()]))
    weights = np.exp(-0.5 * ((np.arange(STATES) - 500) / 5) ** 2)
    entropy = 0.5 * np.log(2 * np.pi * np.e * 25)
    assert compiled.rank_tests(0, likelihood={0: weights})[1] == pytest.approx(entropy)


def test_a_clique_whose_dense_size_passes_int64():
    weights = 0.5 + np.random.default_rng(0).random(STATES)
    edges = list(combinations(range(4), 2))
    compiled = jtree.compile(model_of(edges, 6 * [scipy.sparse.diags_array(weights).tocsr()]))
    assert compiled.info.table_entries > 2**63
    assert_allclose(compiled.marginals([3])[3].values, weights**6 / (weights**6).sum())
    assert set(compiled.mpe().assignment.values()) == {weights.argmax()}
    with pytest.raises(jtree.TooLargeError, match=r"2\^63"):
        compiled.calibrate()


def test_a_join_that_would_blow_up_is_refused_before_it_is_made():
    star = scipy.sparse.csr_array(
        (np.ones(STATES), (np.zeros(STATES, int), np.arange(STATES))), (STATES, STATES)
    )
    compiled = jtree.compile(model_of([(0, 1), (0, 2)], [star, star]))
    assert compiled.log_partition() == pytest.approx(2 * np.log(STATES))
    tracemalloc.start()
    try:
        with pytest.raises(jtree.TooLargeError, match="10,000,000,000 entries"):
            compiled.joint([1, 2])
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_long_loop_is_eliminated_in_pairs():
    generator = np.random.default_rng(0)
    matrices = [scattered(generator, 2000) for _ in range(12)]
    model = model_of([(i, (i + 1) % 12) for i in range(12)], matrices)
    compiled = jtree.compile(model, max_memory=30e6)
    assert compiled.log_partition() == pytest.approx(np.log(reduce(matmul, matrices).trace()))


def test_groups_tell_apart_states_that_no_machine_integer_could():
    columns = np.random.default_rng(0).choice([0, 2**20], (9, 3000))
    groups = Groups(list(columns[:, :300]), 300)
    expected = {tuple(states): n for states, n in zip(columns.T, groups.numbers, strict=False)}
    assert len(set(expected.values())) == len(expected)
    found = groups.find(list(columns), 3000)
    assert found.tolist() == [expected.get(tuple(states), groups.bound) for states in columns.T]


def test_loading_the_plugins_imports_nothing_slow():
    code = (
        "import jtree, sys; jtree.backends(); print({'sparse', 'numba', 'scipy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_impossible_state_has_derivatives():
    model = jtree.MarkovNet()
    model.add_variable("a", 2)
    model.add_factor("a", coo(np.array([1.0, 0])))
    assert_allclose(jtree.compile(model).sensitivity("a", 1)[0].values, [0, 1])


def test_the_suite_notices_missing_derivatives_of_an_impossible_state(monkeypatch):
    run = SparseRunner.run

    def blank_if_impossible(runner, cases):
        result = run(runner, cases)
        result.values[result.totals == -np.inf] = -np.inf
        return result

    monkeypatch.setattr(SparseRunner, "run", blank_if_impossible)
    with pytest.raises(AssertionError, match="'sensitivity_at_zeros'"):
        check_backend("sparse", checks=["sensitivity_at_zeros"])
