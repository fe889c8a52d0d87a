"""Running a sliced program once for each slice, here or on a cluster, and merging the answers."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import BaseBackend, Resources, Result, Runner, Semiring
from jtree.domain.cases import Cases, fingerprint
from jtree.factors import Factor
from jtree.program import Op, Program
from jtree.progress import progress_bar
from jtree.runtime.options import SAFE_SHARE
from jtree.runtime.planning import Plan
from jtree.runtime.runners.normalising import normalise
from jtree.runtime.workers import capacity, stream

PARTS_PER_WORKER = 4
"""More parts even out the workers' loads, and each costs one preparation of the program."""


class _Job(NamedTuple):
    """All that a worker needs to run any slice. Outputs are log weights, so that they add up."""

    program: Program
    semiring: Semiring
    backend: BaseBackend
    factors: Sequence[Factor]
    resources: Resources

    def prepare(self) -> Runner:
        # Running fills a program's caches. A copy keeps the job the same for the next parcel.
        program = replace(self.program)
        return self.backend.prepare(program, self.semiring, self.factors, self.resources)


class _Slices(NamedTuple):
    """The slices of one case, numbered by the states of the fixed variables that it leaves open."""

    case: Cases
    variables: list[int]
    shape: tuple[int, ...]

    def at(self, number: int, draws: np.ndarray | None) -> Cases:
        states = self.case.states.copy()
        states[0, self.variables] = np.unravel_index(number, self.shape)
        return replace(self.case, states=states, draws=draws)


_Merge = Callable[[Iterable[Result]], Result]


class SlicedRunner:
    """Takes cases one at a time. Findings on the fixed variables leave fewer slices to run."""

    def __init__(
        self, plan: Plan, factors: Sequence[Factor], resources: Resources, executor: Any
    ) -> None:
        self._program, self._semiring, self._executor = plan.program, plan.semiring, executor
        program = replace(plan.program, normalise=False)
        if executor is not None:
            spare = max(0, SAFE_SHARE * capacity(executor)[1] - plan.peak_bytes)
            resources = Resources(1, min(spare, resources.spare_bytes))
        self._job = _Job(program, plan.semiring, plan.backend, factors, resources)
        self._runner = self._job.prepare() if executor is None else None
        self._choice = next((step.op for step in program.steps if step.is_choice), None)
        self._last_totals = b"", np.empty(0)

    def run(self, cases: Cases) -> Result:
        answer = self._sum if self._choice is None else self._choose
        return Result.stacked([answer(self._slices(case)) for case in cases.blocks(1)])

    def _slices(self, case: Cases) -> _Slices:
        variables = [v for v in sorted(self._program.fixed) if case.states[0, v] < 0]
        return _Slices(case, variables, self._program.shape(variables))

    def _sum(self, slices: _Slices) -> Result:
        numbers = range(prod(slices.shape))
        result = self._visit(slices, numbers, None, partial(_added, self._semiring))
        if self._program.normalise and result.values.size:
            outputs, wanted = self._program.outputs, slices.case.wanted
            asked = outputs if wanted is None else [outputs[output] for output in wanted]
            places = np.cumsum([0, *(prod(self._program.shape(o.scope)) for o in asked)])
            normalise(result.values[0], places)
        return result

    def _choose(self, slices: _Slices) -> Result:
        """Weigh every slice, choose one for each draw, and then make the draws in theirs."""
        draws, totals = slices.case.draws, self._totals(slices)
        assert draws is not None
        pick = _drawn if self._choice is Op.DRAW else _ranked
        total, picks, slice_gaps = pick(totals, draws[:, 0])
        states = np.zeros((1, len(draws), len(self._program.sizes)), np.int32)
        gaps = np.full((1, *draws.shape), inf)
        if len(draws) and total > -inf:
            lines = picks.argsort(kind="stable")
            numbers, starts = np.unique(picks[lines], return_index=True)
            shares = np.split(draws[lines], starts[1:])
            chosen = self._visit(slices, numbers.tolist(), shares, _joined)
            assert chosen.states is not None and chosen.gaps is not None  # noqa: PT018
            states[:, lines], gaps[:, lines] = chosen.states, chosen.gaps
            gaps[0, :, 0] = slice_gaps
        return Result(np.array([total]), np.empty((1, 0)), states, gaps)

    def _totals(self, slices: _Slices) -> np.ndarray:
        """Each slice's log weight. Sampling and top-k ask again and again for the same case."""
        key, (known, totals) = fingerprint(slices.case), self._last_totals
        if key != known:
            count = prod(slices.shape)
            no_draws = [np.empty((0, self._program.choices))] * count
            totals = self._visit(slices, range(count), no_draws, _listed).totals
            self._last_totals = key, totals
        return totals

    def _visit(
        self,
        slices: _Slices,
        numbers: Sequence[int],
        draws: Sequence[np.ndarray] | None,
        merge: _Merge,
    ) -> Result:
        """Run some slices, each with its own draws, and merge their results in order."""
        count = len(numbers)
        if self._runner is not None:
            results = _results(self._runner, slices, numbers, draws)
        else:
            count = min(count, PARTS_PER_WORKER * capacity(self._executor)[0])
            bounds = pairwise(len(numbers) * part // count for part in range(count + 1))
            parts = [(slices, numbers[a:b], draws and draws[a:b], merge) for a, b in bounds]
            results = stream(self._executor, _run_part, self._job, parts)
        with closing(results), progress_bar("slices", iterable=results, total=count) as counted:
            return merge(counted)


def _results(
    runner: Runner, slices: _Slices, numbers: Sequence[int], draws: Sequence[np.ndarray] | None
) -> Generator[Result, None, None]:
    for index, number in enumerate(numbers):
        yield runner.run(slices.at(number, None if draws is None else draws[index]))


def _run_part(job: _Job, part: tuple[Any, ...]) -> Result:
    """A worker's task. Its tables are freed when it ends."""
    slices, numbers, draws, merge = part
    return merge(_results(job.prepare(), slices, numbers, draws))


def _added(semiring: Semiring, results: Iterable[Result]) -> Result:
    """The sum of results, in the semiring's addition."""

    def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if semiring.reduction is None:
            return semiring.reduce(np.stack([first, second]), (0,)) if first.size else first
        with np.errstate(under="ignore"):
            return (np.logaddexp if semiring.reduction == "sum" else np.maximum)(first, second)

    return reduce(lambda a, b: Result(add(a.totals, b.totals), add(a.values, b.values)), results)


def _listed(results: Iterable[Result]) -> Result:
    """The totals, end to end."""
    totals = np.fromiter((total for result in results for total in result.totals), np.float64)
    return Result(totals, np.empty((len(totals), 0)))


def _joined(results: Iterable[Result]) -> Result:
    """The draws, end to end."""
    states, gaps = zip(*((result.states, result.gaps) for result in results), strict=True)
    return Result(np.empty(1), np.empty((1, 0)), np.hstack(states), np.hstack(gaps))


def _drawn(totals: np.ndarray, uniforms: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The total, the slice under each uniform number, and no gaps."""
    peak = totals.max()
    with np.errstate(under="ignore", divide="ignore"):
        running = np.exp(totals - (peak if peak > -inf else 0)).cumsum()
        total = peak + np.log(running[-1])
    picks = running.searchsorted(uniforms * running[-1], side="right")
    return total, picks, np.full(len(uniforms), inf)


def _ranked(totals: np.ndarray, ranks: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The best total, the slice of each rank, and its lead over the next."""
    order = np.argsort(-totals, kind="stable")
    ordered, rank = np.append(totals[order], -inf), ranks.astype(np.intp) % len(order)
    gaps = np.full(len(rank), inf)
    np.subtract(ordered[rank], ordered[rank + 1], out=gaps, where=ordered[rank + 1] > -inf)
    return ordered[0], order[rank], gaps
