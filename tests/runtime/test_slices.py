"""Sliced and checkpointed plans give the answers of whole ones, here and on a cluster."""

import os
import random

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.program import Goal, Kind
from jtree.program.checkpointing import checkpoint
from jtree.program.slicing import lower_slice, sliceable
from jtree.runtime.slices import _Slices
from jtree.testing import Oracle, random_problem
from jtree_plugins.native import NativeBackend
from tests.query.wide_models import check_queries, complete
from tests.strategies import compile_with

MARGINALS = Goal(Kind.MARGINALS)


def squeezed(count, room=None, seed=0):
    """A lowering that slices on `count` arbitrary variables, and keeps `room` entries."""

    def lower(skeleton, goal):
        sizes = skeleton.tree.sizes
        allowed = sliceable(goal, len(sizes))
        candidates = [v for v, size in enumerate(sizes) if 1 < size < 6 and v in allowed]
        fixed = random.Random(seed).sample(candidates, min(count, len(candidates)))
        program = lower_slice(skeleton, goal, frozenset(fixed))
        return program if room is None else checkpoint(program, room, np.inf)

    return lower


@pytest.mark.parametrize("seed", range(42))
def test_answers_match_enumeration(seed):
    lower = squeezed(seed % 3, [None, 0, 20, 60][seed % 4], seed)
    problem = random_problem(seed)
    check_queries(
        compile_with(problem.model, "dense" if seed % 5 == 0 else "native", lower=lower), problem
    )


@pytest.mark.parametrize("seed", [0, 4, 8, 11])
def test_other_queries_match_a_whole_plan(seed):
    model = random_problem(seed).model
    name, states = next(iter(model.variables.items()))

    def answers(lower):
        compiled = compile_with(model, lower=lower)
        tables = [*compiled.calibrate().beliefs, *compiled.factor_marginals()]
        tables += compiled.sensitivity(name, states[0])
        return np.concatenate([compiled.evaluate("count"), *(t.values for t in tables)], axis=None)

    np.testing.assert_allclose(answers(squeezed(2, 10)), answers(None), atol=1e-10)


def test_rows_with_and_without_findings_on_the_sliced_variables():
    model = complete(16)
    cases = pd.DataFrame(np.random.default_rng(0).choice([0, 1, np.nan, np.nan], (6, 16)))
    whole, sliced = jtree.compile(model), jtree.compile(model, max_memory=200_000)
    assert sliced.solver.engine.plan(MARGINALS).slices > 1
    pd.testing.assert_frame_equal(sliced.predict_proba(cases), whole.predict_proba(cases))
    pd.testing.assert_frame_equal(sliced.predict(cases), whole.predict(cases))
    pd.testing.assert_series_equal(sliced.score_samples(cases), whole.score_samples(cases))


def test_findings_skip_slices(monkeypatch):
    compiled = jtree.compile(complete(16), max_memory=200_000)
    plan, visits, at = compiled.solver.engine.plan(MARGINALS), [], _Slices.at
    monkeypatch.setattr(_Slices, "at", lambda *given: visits.append(given) or at(*given))
    compiled.marginals(evidence={min(plan.program.fixed): 1})
    assert len(visits) == plan.slices // 2


def test_a_cluster_gives_the_answers_of_one_process(client):
    problem = random_problem(7)
    spread = compile_with(problem.model, "dense", executor=client, lower=squeezed(3))
    check_queries(spread, problem)
    alone = compile_with(problem.model, "dense", lower=squeezed(3))
    pd.testing.assert_frame_equal(spread.sample(50, seed=1), alone.sample(50, seed=1))


@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_a_long_query_is_sliced_for_the_cluster_alone(client, backend):
    alone = jtree.compile(complete(18), "dense")
    spread = compile_with(complete(18), backend, executor=client, spread=True)
    assert [compiled.solver.engine.plan(MARGINALS).slices for compiled in (alone, spread)] == [1, 2]
    np.testing.assert_allclose(spread.marginals().to_numpy(), alone.marginals().to_numpy())


def test_a_worker_killed_in_mid_run(client, tmp_path):
    marker, home = tmp_path / "killed", os.getpid()

    class Fatal(NativeBackend):
        """Ends the first worker that prepares a program."""

        def prepare(self, *given):
            if os.getpid() != home and not marker.exists():
                marker.touch()
                os._exit(1)
            return super().prepare(*given)

    model = complete(16)
    compiled = jtree.compile(model, Fatal(), max_memory=200_000, executor=client)
    marginals, oracle = compiled.marginals(), Oracle(model)
    assert marker.exists()
    for name, table in marginals.items():
        np.testing.assert_allclose(table.values, oracle.posterior([name]))
