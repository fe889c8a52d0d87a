"""The built-in semirings, against enumeration and closed forms."""

import math

import numpy as np
import pytest

import jtree
from jtree.testing import Oracle, random_problem
from tests.plugins.models import tangle


@pytest.mark.parametrize("backend", ["auto", "dense", "sparse"])
@pytest.mark.parametrize("seed", range(21))
def test_totals(seed, backend):
    problem = random_problem(seed)
    oracle, compiled = Oracle(*problem), jtree.compile(problem.model, backend)
    logs = oracle.log_weights[oracle.log_weights > -np.inf]
    total, best = oracle.log_partition, oracle.log_weights.max()
    with np.errstate(over="ignore"):
        expected = {
            "sum-product": np.exp(total),
            "max-product": np.exp(best),
            "log-sum-product": total,
            "log-max-product": best,
            "min-sum": -best,
            "expectation": (total, np.exp(logs - total) @ logs),
        }
    for name, value in expected.items():
        assert compiled.evaluate(name, **problem.given) == pytest.approx(value, rel=1e-9), name
    assert compiled.evaluate("boolean", **problem.given) is (len(logs) > 0)
    count = compiled.evaluate("count", **problem.given)
    assert (type(count), count) == (int, len(logs))


@pytest.mark.parametrize("backend", ["auto", "dense", "sparse"])
@pytest.mark.parametrize("length", [39, 40, 41, 130])
def test_counts_are_exact_on_both_sides_of_int64(length, backend):
    """A cycle of n nodes has 3^n + 3 (-1)^n proper colourings with four colours."""
    cycle = jtree.MarkovNet()
    for node in range(length):
        cycle.add_variable(node, 4)
    for node in range(length):
        cycle.add_factor([node, (node + 1) % length], 1 - np.eye(4))
    assert jtree.compile(cycle, backend).evaluate("count") == 3**length + 3 * (-1) ** length


def test_counting_skips_the_zeros_of_a_wide_model():
    """The dense tables of the nine queens' clique would hold 9^9 entries."""
    board, (a, b) = jtree.MarkovNet(), np.indices((9, 9))
    for row in range(9):
        board.add_variable(row, 9)
        for above in range(row):
            board.add_factor([above, row], (a != b) & (abs(a - b) != row - above))
    assert jtree.compile(board).evaluate("count") == 352


@pytest.mark.parametrize("backend", ["dense", "log"])
@pytest.mark.parametrize("seed", range(3))
def test_large_numpy_tables_agree_with_the_native_backend(seed, backend):
    """Their axes are merged before they are multiplied."""
    model = tangle(seed)
    ours, other = jtree.compile(model, backend), jtree.compile(model, "native")
    assert ours.marginals().to_numpy() == pytest.approx(other.marginals().to_numpy(), rel=1e-9)
    assert ours.mpe().assignment == other.mpe().assignment
    if backend == "dense":
        assert ours.evaluate("count") == math.prod(map(len, model.variables.values()))
        log_z, mean = ours.evaluate("expectation")
        assert log_z - mean == pytest.approx(other.entropy())
