"""The checks that a semiring must pass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jtree.contract import Semiring
from jtree.query import compile
from jtree.runtime.engine import as_semiring
from jtree.testing.models import STYLES, random_problem
from jtree.testing.oracle import Oracle

_MODERATE_SEEDS = [seed for seed in range(42) if STYLES[seed % len(STYLES)] in STYLES[:3]]


def check_semiring(semiring: str | Semiring, seeds: Iterable[int] = _MODERATE_SEEDS) -> None:
    """Raise `AssertionError` unless the laws hold, and compiled totals equal plain ones.

    `semiring` is one, or its name. Each of `seeds` gives one model.

    >>> check_semiring("min-sum", seeds=[0])
    """
    algebra = as_semiring(semiring)
    _check_laws(algebra)
    for seed in seeds:
        model = random_problem(seed).model
        states = np.indices(Oracle(model).log_weights.shape).reshape(len(model.variables), -1)
        columns = dict(zip(model.variables, states[:, None], strict=True))
        product = algebra.encode(np.zeros((1, states.shape[1])))
        for factor in model.to_factor_graph().factors:
            logs = np.asarray(factor.log_values())[tuple(columns[v] for v in factor.variables)]
            product = algebra.multiply(product, algebra.encode(np.atleast_2d(logs)))
        expected = algebra.decode(algebra.reduce(product, (1,)).reshape(()))
        for backend in ("dense", "auto"):
            actual = compile(model, backend).evaluate(algebra)
            _same(actual, expected, f"{algebra.name!r} gives a wrong total on seed {seed}")


def _check_laws(algebra: Semiring) -> None:
    a, b, c = (algebra.encode(logs) for logs in np.random.default_rng(0).normal(size=(3, 16)))
    times = algebra.multiply
    zero, one = (np.broadcast_to(value, a.shape) for value in (algebra.zero, algebra.one))

    def plus(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return algebra.reduce(np.stack([x, y], axis=1), (1,))

    laws = {
        "multiplication commutes": (times(a, b), times(b, a)),
        "multiplication associates": (times(a, times(b, c)), times(times(a, b), c)),
        "addition commutes": (plus(a, b), plus(b, a)),
        "addition associates": (plus(a, plus(b, c)), plus(plus(a, b), c)),
        "multiplication distributes": (times(a, plus(b, c)), plus(times(a, b), times(a, c))),
        "one is neutral": (times(a, one), a),
        "zero is neutral": (plus(a, zero), a),
        "zero annihilates": (times(a, zero), zero),
    }
    for law, sides in laws.items():
        left, right = (
            [algebra.decode(side[i : i + 1].reshape(())) for i in range(16)] for side in sides
        )
        _same(left, right, f"{algebra.name!r} breaks the law that {law}")


def _same(actual: Any, expected: Any, message: str) -> None:
    if np.asarray(expected).dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, err_msg=message)
    else:
        np.testing.assert_equal(actual, expected, err_msg=message)
