"""The check of a backend on loops: chains of first and second order, against enumeration."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from jtree.contract import BaseBackend, Feed, Sequences
from jtree.models import Factor, FactorGraph
from jtree.program import Kind
from jtree.runtime.looped import Looped, chain
from jtree.runtime.options import Options
from jtree.testing.oracle import Oracle

_STARTS = np.array([0, 4, 4, 5, 10])
"""Sequences of four steps, none, one and five."""


def check_loop(backend: BaseBackend, kind: Kind, seed: int) -> None:
    """Odd seeds have weights far outside float64's range."""
    generator, states, order = np.random.default_rng(seed), 3, 1 + seed // 2 % 2
    tables = [generator.normal(size=[states] * (step + 1)) for step in range(order + 1)]
    tables[1][0, 1] = -np.inf
    logs = generator.normal(size=(_STARTS[-1], states))
    logs += seed % 2 * generator.choice([0, -900], logs.shape)
    factors = [Factor((), table, True) for table in tables]
    sequences = Sequences(_STARTS, [Feed(logs, np.arange(len(logs)))])
    result = Looped(chain(states, order), factors, Options(backend)).run(kind, sequences)

    counts = [np.zeros_like(table) for table in tables]
    for total, first, stop in zip(result.totals, _STARTS, _STARTS[1:], strict=False):
        steps = range(first, stop)
        scopes = [range(max(first, step - order), step + 1) for step in steps]
        graph = FactorGraph()
        for step, scope in zip(steps, scopes, strict=True):
            graph.add_variable(step, states)
            graph.add_factor(scope, tables[len(scope) - 1] + logs[step], log=True)
        oracle = Oracle(graph)
        if kind is Kind.BEST:
            path: dict[Any, Any] = dict(
                zip(steps, result.watches[0][first:stop].tolist(), strict=True)
            )
            for found in total, oracle.log_weight(path):
                assert_allclose(found, oracle.log_weights.max(), atol=1e-9)
            continue
        assert_allclose(total, oracle.log_partition, atol=1e-9)
        for step, scope in zip(steps, scopes, strict=True):
            counts[len(scope) - 1] += oracle.posterior(scope)
            if kind is not Kind.TOTAL:
                assert_allclose(result.watches[0][step], oracle.posterior([step]), atol=1e-9)
    for found, expected in zip(result.counts, counts, strict=kind is Kind.FACTOR_BELIEFS):
        assert_allclose(found, expected.ravel(), atol=1e-9)
