"""Families are found in plain tables, and only where they give the same numbers."""

import os
from pathlib import Path

import numpy as np
import pytest

import jtree
from jtree.models import Gate, NoisyMax
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.reduction.recognising import recognise

DATA = Path(os.environ.get("JTREE_DATA", "absent"))


def found(table):
    scope = tuple(range(table.ndim))
    return recognise(NumberedGraph(table.shape, (scope,), [jtree.Factor(scope, table)])).get(0)


def noisy_max(seed):
    """Any state of a parent may be the one with no effect, and the levels may descend."""
    random = np.random.default_rng(seed)
    size = int(random.integers(2, 5))
    levels = tuple(range(size)[:: random.choice([1, -1])])
    effects = [random.dirichlet(np.ones(size), states) for states in random.integers(2, 4, 4)]
    for effect in effects:
        effect[random.integers(len(effect))] = np.eye(size)[levels[0]]
    family = NoisyMax(4, (0, 1, 2, 3), tuple(effects), random.dirichlet(np.ones(size)), levels)
    return family.full_factor().values


@pytest.mark.parametrize("seed", range(12))
def test_a_noisy_max_is_found_with_its_child_first_or_last(seed):
    table = noisy_max(seed)
    for given, child in (table, 4), (np.moveaxis(table, -1, 0), 0):
        scope, combination = found(given)
        assert scope[-1] == child
        np.testing.assert_allclose(combination.table(scope).values, table, rtol=1e-12)


@pytest.mark.parametrize("at_least", range(1, 7))
def test_gates_are_found(at_least):
    table = Gate.of(at_least, range(7), [0, 1, 1, 0, 1, 0, at_least % 2]).full_factor().values
    scope, combination = found(table)
    np.testing.assert_array_equal(combination.table(scope).values, table)


def test_near_misses_are_left_alone():
    table = noisy_max(0).copy()
    row = table.reshape(-1, table.shape[-1])[-1]
    row[:2] += np.array([1, -1]) * 1e-10 * row[:2].min()
    assert found(table) is None
    either = Gate.of("or", range(3), [1, 1, 1]).full_factor().values.copy()
    assert found(either) is not None
    either[1, 1, 0] = 1e-200
    assert found(either) is None
    assert found(np.eye(2)[np.indices([2] * 4).sum(axis=0) % 2]) is None


def test_a_cycle_of_gates_does_not_sum_to_one():
    model, either = jtree.MarkovNet(), Gate.of("or", range(3), [1, 1, 1]).full_factor().values
    for variable in range(80):
        model.add_variable(variable, 2)
    for gate in range(40):
        model.add_factor([40 + gate, (gate + 1) % 40, gate], either)
    assert jtree.compile(model).log_partition() == pytest.approx(np.log(2**40 + 1), abs=1e-13)


@pytest.mark.skipif(not DATA.is_dir(), reason="needs JTREE_DATA")
def test_published_answers_within_a_limit_that_the_plain_tables_pass():
    path = DATA / "uai2022" / "or_chain_128.fg.uai"
    model = jtree.load(f"{path}.gz")
    evidence = jtree.load_evidence(f"{path}.evid", model)
    total = jtree.compile(model, max_seconds=0.005).log_partition(evidence)
    assert total / np.log(10) == pytest.approx(-10.91, abs=0.005)
