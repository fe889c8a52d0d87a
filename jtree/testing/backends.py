"""The checks that a backend must pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_equal

from jtree.contract import BaseBackend
from jtree.contract.registry import backends, look_up
from jtree.domain.cases import Cases
from jtree.domain.labels import Label
from jtree.errors import ImpossibleEvidenceError
from jtree.program import Kind
from jtree.query import CompiledModel, compile
from jtree.runtime.selection import DeclinedError
from jtree.runtime.solvers.solver import MARGINALS
from jtree.testing.loops import check_loop
from jtree.testing.models import Problem, random_evidence, random_problem
from jtree.testing.oracle import Oracle

Check = Callable[[CompiledModel, Problem, Oracle], None]

CHECKS: dict[str, Check] = {}
"""Each check by name. It is given a problem whose evidence is possible."""

_LOOP_KINDS = (Kind.TOTAL, Kind.MARGINALS, Kind.FACTOR_BELIEFS, Kind.BEST)


def check_backend(
    backend: str | BaseBackend,
    seeds: Iterable[int] = range(42),
    checks: Iterable[str] | None = None,
    **options: Any,
) -> None:
    """Raise `AssertionError` unless the backend agrees with enumeration on all that it accepts.

    It may decline any query but `marginals`, through `supports` or `supports_loop`. Each of
    `seeds` gives one model. `checks` names some of `CHECKS`, or "loops". The options go to
    `compile`.

    >>> check_backend("dense", seeds=[0], checks=["marginals", "loops"])
    """
    if not isinstance(backend, BaseBackend):
        backend = look_up(backend, backends(), "backend")
    names = list(checks or [*CHECKS, "loops"])
    for seed in seeds:
        problem = random_problem(seed)
        oracle, compiled = Oracle(*problem), compile(problem.model, backend, **options)
        asked = {name: CHECKS[name] for name in names if name != "loops"}
        if oracle.log_partition == -np.inf:
            asked = {"impossible": _impossible}
        for name, check in asked.items():
            with _reported(backend, name, seed):
                check(compiled, problem, oracle)
        for kind in _LOOP_KINDS if "loops" in names else ():
            with _reported(backend, "loops", seed):
                check_loop(backend, kind, seed)


@contextmanager
def _reported(backend: BaseBackend, check: str, seed: int) -> Iterator[None]:
    try:
        yield
    except DeclinedError:
        pass
    except Exception as error:
        place = f"backend {backend.name!r} fails the check {check!r} on seed {seed}"
        raise AssertionError(f"{place}: {error}") from error


def _check(function: Check) -> Check:
    CHECKS[function.__name__.lstrip("_")] = function
    return function


def _close(actual: Any, expected: Any) -> None:
    assert_equal(np.shape(actual), np.shape(expected))
    assert_allclose(actual, expected, rtol=1e-10, atol=1e-9, equal_nan=False)


def _some(problem: Problem) -> list[Label]:
    """About half the variables, out of order."""
    return list(problem.model.variables)[::-2]


def _impossible(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    assert_equal(compiled.log_partition(**problem.given), -np.inf)
    queries: list[Callable[..., Any]] = [compiled.marginals, compiled.mpe]
    for query in [*queries, lambda **given: compiled.marginals(_some(problem)[:1], **given)]:
        try:
            query(**problem.given)
        except ImpossibleEvidenceError:
            continue
        raise AssertionError("impossible evidence was answered")


@_check
def _marginals(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    for asked in (None, _some(problem), _some(problem)[:1]):
        marginals = compiled.marginals(asked, **problem.given)
        assert_equal(list(marginals), asked or list(problem.model.variables))
        for name, table in marginals.items():
            _close(table.values, oracle.posterior([name]))


@_check
def _log_partition(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    _close(compiled.log_partition(**problem.given), oracle.log_partition)
    expected = oracle.log_partition - Oracle(problem.model).log_partition
    _close(compiled.log_probability(**problem.given), expected)


@_check
def _joint(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    _close(compiled.joint(_some(problem), **problem.given).values, oracle.posterior(_some(problem)))


@_check
def _factor_marginals(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    factors = problem.model.to_factor_graph().factors
    for factor, table in zip(factors, compiled.factor_marginals(**problem.given), strict=True):
        _close(table.values, oracle.posterior(factor.variables))
    _close(compiled.entropy(**problem.given), oracle.entropy())


@_check
def _calibrate(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    calibration = compiled.calibrate(**problem.given)
    for belief, logs in zip(calibration.beliefs, calibration.log_beliefs, strict=True):
        _close(belief.values, oracle.posterior(belief.variables))
        _close(logs.values, oracle.reduce(logs.variables))
    for (sender, receiver), there in calibration.log_messages.items():
        back = calibration.log_messages[receiver, sender]
        _close(there.values + back.values, oracle.reduce(there.variables))


@_check
def _max_marginals(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    for name, table in compiled.max_marginals(**problem.given).items():
        _close(table.values, oracle.reduce([name], maximise=True))


@_check
def _best_assignments(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    weights = np.sort(oracle.log_weights[oracle.log_weights > -np.inf])[::-1][:12]
    best, ranking = compiled.mpe(**problem.given), compiled.top_k(12, **problem.given)
    _close([best.log_weight, best.log_probability], [weights[0], weights[0] - oracle.log_partition])
    _close([explanation.log_weight for explanation in ranking], weights)
    assert_equal(len({tuple(each.assignment.values()) for each in ranking}), len(ranking))
    for explanation in [best, *ranking]:
        _close(oracle.log_weight(explanation.assignment), explanation.log_weight)


@_check
def _marginal_map(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    best = compiled.marginal_map(_some(problem), **problem.given)
    _close(best.log_weight, oracle.reduce(_some(problem)).max())
    _close(oracle.log_weight(best.assignment), best.log_weight)


@_check
def _sample(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    """No impossible sample, and neighbouring pairs within six standard errors."""
    count, names = 600, list(problem.model.variables)
    samples = compiled.sample(count, seed=0, **problem.given)
    counts = np.zeros(oracle.log_weights.shape)
    np.add.at(counts, tuple(samples[name].cat.codes for name in names), 1)
    assert_equal(counts[oracle.log_weights == -np.inf].sum(), 0)
    for first in range(len(names)):
        others = tuple(axis for axis in range(len(names)) if not first <= axis <= first + 1)
        expected = count * oracle.posterior(names[first : first + 2])
        error = np.abs(counts.sum(axis=others) - expected)
        np.testing.assert_array_less(error, 6 * np.sqrt(expected) + 3)


@_check
def _rank_tests(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    target, *others = problem.model.variables
    for name, information in compiled.rank_tests(target, others, **problem.given).items():
        apart = oracle.entropy([target]) + oracle.entropy([name])
        _close(information, apart - oracle.entropy([target, name]))


@_check
def _sensitivity(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    """An entry times its derivative is the covariance of that entry's event with the state's."""
    target, states = next(iter(problem.model.variables.items()))
    slopes = compiled.sensitivity(target, states[0], **problem.given)
    allowed = problem.evidence.get(target, set(states))
    allowed = {states[0]} & (allowed if isinstance(allowed, set) else {allowed})
    both = Oracle(problem.model, {**problem.evidence, target: allowed}, problem.likelihood)
    chance = oracle.posterior([target])[0]
    for factor, table in zip(problem.model.to_factor_graph().factors, slopes, strict=True):
        together = np.exp(both.reduce(factor.variables) - oracle.log_partition)
        expected = together - chance * oracle.posterior(factor.variables)
        finite = np.isfinite(table.values)
        scaled = np.where(finite, table.values, 0) * (1 if factor.log else factor.values)
        _close(scaled, expected * finite)


@_check
def _sensitivity_at_zeros(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    """The least likely state, often impossible, by entries that are zero.

    With A the weight of the state and B that of the others, p' = (A'B - AB') / (A + B)^2. Both
    are linear in a factor, so their derivatives are the weights with that factor left out.
    """
    names = [name for name in oracle.variables if name not in problem.evidence]
    factors = problem.model.to_factor_graph().factors
    with_zeros = [i for i, f in enumerate(factors) if not f.log and not f.values.all()]
    if not (names and with_zeros):
        return
    target = min(names, key=lambda name: oracle.reduce([name]).min())
    states = oracle.variables[target]
    state = states[oracle.reduce([target]).argmin()]
    slopes = compiled.sensitivity(target, state, **problem.given)
    sides = [{**problem.evidence, target: side} for side in ({state}, set(states) - {state})]
    log_a, log_b = (Oracle(problem.model, side, problem.likelihood).log_partition for side in sides)
    for position in with_zeros:
        scope = factors[position].variables
        rest = (Oracle(problem.model, side, problem.likelihood, position) for side in sides)
        with np.errstate(over="ignore", under="ignore"):
            gain, loss = (
                np.exp(side.reduce(scope) + other - 2 * oracle.log_partition)
                for side, other in zip(rest, (log_b, log_a), strict=True)
            )
        fits = np.maximum(gain, loss) < 1e300
        gain, loss, actual = (np.asarray(x)[fits] for x in (gain, loss, slopes[position].values))
        _close(actual / (1 + gain + loss), (gain - loss) / (1 + gain + loss))


@_check
def _semirings(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    best, total = oracle.log_weights.max(), oracle.log_partition
    count = np.isfinite(oracle.log_weights).sum()
    expected = {"log-sum-product": total, "min-sum": -best, "boolean": True, "count": count}
    for name, value in expected.items():
        _close(compiled.evaluate(name, **problem.given), value)


@_check
def _batches(compiled: CompiledModel, problem: Problem, oracle: Oracle) -> None:
    """Rows with evidence of their own, impossible ones among them, do not affect each other."""
    solver, generator = compiled.solver, np.random.default_rng(0)
    given = [random_evidence(problem.model, generator) for _ in range(11)]
    rows = [solver.encoder.encode(*each) for each in given]
    ones = np.zeros((1, solver.domain.offsets[-1]))
    weights = np.vstack([ones if row.log_weights is None else row.log_weights for row in rows])
    result = solver.run(MARGINALS, Cases(np.vstack([row.states for row in rows]), weights))
    for each, total, values in zip(given, result.totals, result.values, strict=True):
        alone = Oracle(problem.model, *each)
        _close(total, alone.log_partition)
        if total > -np.inf:
            _close(values, np.concatenate([alone.posterior([name]) for name in alone.variables]))
