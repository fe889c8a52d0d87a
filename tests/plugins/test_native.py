"""The native engines at sizes where tiles, partial sums and threads come into play."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jtree
from jtree.floats import log_of
from jtree.plugin import Cases, Resources
from jtree.program import Goal, Kind
from jtree.runtime.solvers.solver import MARGINALS
from jtree_plugins.native import algebra
from jtree_plugins.native.code import EMPTY_BATCH, encode
from jtree_plugins.native.constants import convert
from jtree_plugins.native.tiled.engine import TiledEngine
from jtree_plugins.native.tiled.layout import lay_out
from tests.plugins.models import grid, loopy_net, native, tangle, two_layers


def assert_agree(model, evidence, backend="native"):
    ours, reference = (jtree.compile(model, each, threads=3) for each in (backend, "log"))
    asked = list(model.variables)[-2:]
    queries = [
        lambda c: c.marginals(evidence=evidence).to_numpy(),
        lambda c: c.max_marginals(evidence=evidence).to_numpy(),
        lambda c: c.log_partition(evidence),
        lambda c: c.marginal_map(asked, evidence).log_weight,
        lambda c: c.log_partition(c.mpe(evidence).assignment),
    ]
    for query in queries:
        assert_allclose(query(ours), query(reference), rtol=1e-12, atol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_large_steps_agree_with_numpy(seed):
    assert_agree(tangle(seed), {0: 1} if seed % 2 else {})


@pytest.mark.parametrize("strength", [1, 40, 500])
def test_grids_agree_with_numpy_however_strong_their_couplings(strength):
    assert_agree(grid(10, 11, strength=strength), {5: 1, 60: 0})


@pytest.mark.parametrize(("cached", "strength"), [(2**4, 1), (2**6, 300), (2**8, 1)])
def test_fused_steps_agree_with_numpy(cached, strength):
    backend = native(engine="tiled", cached_entries=cached)
    for model in grid(7, 7, 2, strength), grid(4, 6, 5, strength), two_layers(10, 11, strength):
        assert_agree(model, {}, backend)
        assert_agree(model, {1: 0, 8: 1, 20: 0}, backend)


def test_outer_products_are_never_whole():
    program = jtree.compile(two_layers(14, 30, 1)).solver.engine.plan(MARGINALS).program
    fused, whole = (lay_out(program, cached)[1].entries for cached in (2**12, 2**30))
    assert fused < 0.8 * whole


@pytest.mark.parametrize("shift", [-9, -4, 4])
def test_fused_steps_keep_small_and_large_factors_in_range(shift):
    model = two_layers(12, 40, 0.1)
    program = jtree.compile(model).solver.engine.plan(MARGINALS).program
    weights = [f._replace(values=np.exp(f.values + shift), log=False) for f in model.factors]
    constants = convert(encode(program), weights, algebra.PLAIN)
    engine, totals = TiledEngine(program, constants, Resources(1, 1e8), 2**10), np.empty(1)
    states, wanted, values = np.full((1, 52), -1, np.int32), np.arange(52), np.empty((1, 104))
    engine.run(EMPTY_BATCH._replace(states=states, wanted=wanted, totals=totals, values=values))
    assert_allclose(totals, jtree.compile(model, "log").log_partition() + 480 * shift)


@pytest.mark.parametrize("seed", range(12))
def test_pruning_changes_neither_an_answer_nor_the_total(seed):
    generator, model = np.random.default_rng(seed), loopy_net(seed)
    tiled = native(engine="tiled", cached_entries=[4, 16, 2**18][seed % 3])
    solvers = [jtree.compile(model, backend).solver for backend in (tiled, "log")]
    for turn in range(12):
        first, second, weighted, *found = generator.permutation(24)[: 3 + turn % 4].tolist()
        weights = 10.0 ** generator.choice([0, -1, -300], len(model.variables[weighted]))
        cases = solvers[0].encoder.encode(dict.fromkeys(found, 0), {weighted: weights})
        for goal, wanted in [
            (MARGINALS, [first]),
            (MARGINALS, [*found, first, second]),
            (Goal(Kind.JOINT, (first, second)), [0]),
        ]:
            cases.wanted = np.array(wanted)
            ours, reference = (solver.run(goal, cases) for solver in solvers)
            assert_allclose(ours.totals, reference.totals, atol=1e-12)
            assert_allclose(ours.values, reference.values, atol=1e-12)


@pytest.mark.parametrize("states", [3, 9, 21])
@pytest.mark.parametrize("strength", [1, 500])
def test_products_of_matrices_agree_with_numpy(states, strength):
    assert_agree(grid(3, 4, states, strength), {})


def test_sums_run_on_logarithms_where_wide_tables_do_not_fit():
    model = grid(6, 6, 3, strength=500)
    engine = jtree.compile(model).solver.engine
    given = engine.plan(MARGINALS).program, jtree.semirings()["sum-product"], model.factors
    cases = Cases(np.full((1, 36), -1, np.int32))
    tight, roomy = (native().prepare(*given, Resources(1, spare)).run(cases) for spare in (0, 1e8))
    assert_allclose(tight.totals, roomy.totals, rtol=1e-14)
    assert_allclose(tight.values, roomy.values, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("engine", ["circuit", "tiled"])
def test_mild_and_extreme_cases_may_come_in_any_order(engine):
    ours, reference = (jtree.compile(grid(3, 3), b) for b in (native(engine=engine), "log"))
    for tiny in [1e-250] * 6 + [0.5] * 6 + [1e-250, 0.5] * 2:
        likelihood = {node: [1, tiny] for node in range(9)}
        found, expected = (c.marginals(likelihood=likelihood).to_numpy() for c in (ours, reference))
        assert_allclose(found, expected, rtol=1e-11)


def test_one_row_out_of_range_leaves_the_others_exact():
    compiled = jtree.compile(grid(3, 5))
    weights = np.zeros((20, 30))
    weights[11, ::2], weights[11, 1::4] = -900, -1800
    runner = compiled.solver.engine.runner(MARGINALS)
    result = runner.run(Cases(np.full((20, 15), -1, np.int32), weights))
    assert_allclose(np.delete(result.values, 11, 0), [compiled.marginals().to_numpy()] * 19)
    assert_allclose(result.values[11].reshape(15, 2)[:, 0], np.arange(15) % 2 == 0, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 5), (11, 11)])
def test_bad_cases_never_reach_memory(shape):
    count = shape[0] * shape[1]
    runner = jtree.compile(grid(*shape)).solver.engine.runner(MARGINALS)
    with pytest.raises(IndexError):
        runner.run(Cases(np.full((1, count), 2, np.int32)))
    with pytest.raises(ValueError, match="columns"):
        runner.run(Cases(np.zeros((1, count - 1), np.int32)))
    with pytest.raises(ValueError, match="shape"):
        runner.run(Cases(np.zeros((1, count), np.int32), np.zeros((1, 3))))
    assert runner.run(Cases(np.zeros((0, count), np.int32))).values.shape == (0, 2 * count)


def test_the_series_for_logarithms_is_right_to_rounding():
    log = numba.njit(lambda weight: algebra.log(weight))
    weights = [0.0, 5e-324, *np.exp(np.random.default_rng(0).uniform(-740, 709, 500))]
    assert_allclose(list(map(log, weights)), log_of(weights), rtol=5e-16, atol=5e-16)


def test_a_mild_case_stays_plain_whatever_lies_beyond_its_tables():
    """Vectors read past the end of a table, into memory that an earlier case has used."""
    program = jtree.compile(model := grid(4, 4, 3)).solver.engine.plan(MARGINALS).program
    constants = convert(encode(program), model.factors, algebra.PLAIN)
    engine, totals = TiledEngine(program, constants, Resources(1, 1e8), 2**18), np.empty(1)
    mild = EMPTY_BATCH._replace(states=np.full((1, 16), -1, np.int32), totals=totals)
    engine.run(mild._replace(log_weights=np.tile([0.0, -700.0, -700.0], (1, 16))))
    assert np.isnan(totals[0])
    engine.run(mild._replace(log_weights=np.full((1, 48), 1e-9)))
    assert_allclose(totals, jtree.compile(model, "log").log_partition())
