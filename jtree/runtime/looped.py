"""What HMMs, dynamic Bayes nets and CRFs share: a loop, and the backend that runs it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jtree.contract import (
    BaseBackend,
    Feed,
    LoopResult,
    LoopRunner,
    Resources,
    Runner,
    Semiring,
    Sequences,
    stored_logs,
)
from jtree.domain.sequences import place
from jtree.errors import ImpossibleEvidenceError, TooLargeError
from jtree.factors import Factor
from jtree.floats import standard_arithmetic
from jtree.program import Kind
from jtree.program.looping import Loop, Slice, Template, lower_loop
from jtree.runtime import costs
from jtree.runtime.engine import MAX, SUM, as_semiring
from jtree.runtime.options import SMALL_BYTES, Options, check_fits
from jtree.runtime.planning import describe_overrun
from jtree.runtime.precision import HUGE, Extremes, extremes_of, measure, too_imprecise
from jtree.runtime.runners.stepping import SteppedRunner, TimeSliceRunner
from jtree.runtime.selection import attempt, choose_backend
from jtree.runtime.starting import stand_in_for_loop, start_runner

T = TypeVar("T")


@cache
def chain(states: int, order: int, pairs: bool = False, feeds: int = 1) -> tuple[Template, ...]:
    """A Markov chain, whose factor t is over states 0 to t; the last of those factors repeats.

    So many `feeds`, and one watch, are over a step's state. With `pairs`, one more of each is over
    the state before it and its own.
    """
    templates = []
    for step in range(order + 1):
        scope = tuple(range(step + 1))
        pair = [scope[-2:]] if pairs and step else []
        fed, watched = (tuple(enumerate([scope[-1:]] * count + pair)) for count in (feeds, 1))
        sizes, factors = (states,) * len(scope), ((step, scope),)
        templates.append(Template(sizes, scope[:-1], scope[-order:], factors, fed, watched))
    return tuple(templates)


def semiring_for(kind: Kind) -> Semiring:
    return as_semiring(MAX if kind is Kind.BEST else SUM)


def spare_bytes(needed: int, options: Options, what: str) -> float:
    """The memory left beside a job, which is refused if there is none."""
    limit = options.memory_limit(needed)
    if needed > limit:
        raise TooLargeError(f"{what} needs {needed:,} bytes and the limit is {int(limit):,}")
    return limit - needed


class _Prepared(NamedTuple):
    loop: Loop
    runner: LoopRunner
    seconds: float
    answer_bytes: int
    """Both for one step."""
    small_steps: float
    """So few steps are sure to stay within every limit."""


class Looped:
    """Time slices with their factors. The runner of each kind of question is prepared on first use.

    Without `smooth`, beliefs are filtered: they take no account of later steps. A `stepped` loop
    runs one ordinary program a step, which is slower, but spares a backend writing code for it.
    """

    def __init__(
        self,
        templates: tuple[Template, ...],
        factors: Sequence[Factor],
        options: Options,
        *,
        smooth: bool = True,
        stepped: bool = False,
    ) -> None:
        self._templates, self._factors, self._options = templates, factors, options
        self._smooth, self._stepped = smooth, stepped
        self._prepared: dict[Kind, _Prepared] = {}
        self._extremes = extremes_of(factors)

    def run(self, kind: Kind, sequences: Sequences) -> LoopResult:
        """The result for every sequence. Too much work, or too little precision, is an error."""
        prepared = self._prepared.get(kind) or self._prepare(kind)
        if (steps := sequences.starts.item(-1)) > prepared.small_steps:
            self._check_size(prepared, sequences, steps)
        result = prepared.runner.run(sequences)
        if self._extremes or _may_be_huge(sequences, result.totals):
            return self._run_extreme(kind, sequences)
        return result

    def run_one(self, kind: Kind, log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The total and the watch of one sequence, whose step t takes row t of the one feed."""
        prepared, steps = self._prepared.get(kind) or self._prepare(kind), len(log_weights)
        run_short = getattr(prepared.runner, "run_short", None)
        if run_short and steps <= prepared.small_steps and not self._extremes:
            found: tuple[float, np.ndarray] | None = run_short(log_weights)
            if found and found[0] > -HUGE / 2 and log_weights.item(log_weights.argmax()) <= HUGE:
                return found
        feed = Feed(log_weights, np.arange(steps))
        result = self.run(kind, Sequences(np.array([0, steps]), [feed]))
        return result.totals.item(), result.watches[0]

    def run_possible(self, kind: Kind, sequences: Sequences) -> LoopResult:
        """As `run`, but a sequence of no weight is an error, which says where it goes wrong."""
        result = self.run(kind, sequences)
        if result.totals.min(initial=0) == -np.inf:
            raise self.impossible(sequences, result.totals)
        return result

    def impossible(self, sequences: Sequences, totals: Any = None) -> ImpossibleEvidenceError:
        def total(first: int, stop: int) -> float:
            part = Sequences(np.array([first, stop]), sequences.feeds)
            return self.run(Kind.TOTAL, part).totals[0]

        totals = self.run(Kind.TOTAL, sequences).totals if totals is None else totals
        return first_impossible(sequences.starts, totals, total)

    def loop(self, kind: Kind) -> Loop:
        """The programs of the time slices."""
        sparse = frozenset(number for number, f in enumerate(self._factors) if f.is_sparse)
        return lower_loop(self._templates, kind, sparse, self._smooth)

    def time_slice_runners(self) -> list[TimeSliceRunner]:
        """For a caller that asks for beliefs one step at a time."""

        def runner(time_slice: Slice) -> Runner:
            factors = [self._factors[number] for number, _ in time_slice.template.factors]
            program, kind = time_slice.program, Kind.MARGINALS
            return self._bind(kind, True, lambda b, s, r: b.prepare(program, s, factors, r))[1]

        return [TimeSliceRunner(own, runner(own)) for own in self.loop(Kind.MARGINALS).slices]

    def _bind(
        self, kind: Kind, stepped: bool, prepare: Callable[[BaseBackend, Semiring, Resources], T]
    ) -> tuple[BaseBackend, T]:
        """The fastest backend that works, and what it has prepared."""

        def judge(backend: BaseBackend) -> type[BaseBackend]:
            """The base class judges a loop by the programs of its time slices."""
            return BaseBackend if stepped else type(backend)

        options, loop, semiring = self._options, self.loop(kind), semiring_for(kind)
        spare = spare_bytes(8 * loop.entries, options, "a time slice of this model")
        resources, runner = Resources(options.thread_count, spare), None

        def bound(backend: BaseBackend) -> T:
            return prepare(backend, semiring, resources)

        while runner is None:
            backend = choose_backend(
                options.backend,
                lambda backend: judge(backend).loop_seconds(backend, loop),
                lambda backend: judge(backend).supports_loop(backend, loop, semiring),
            )
            stand_in = partial(stand_in_for_loop, backend, loop, semiring, options)
            start = partial(start_runner, options, backend, bound, stand_in)
            runner = attempt(options.backend, backend, start)
        return backend, runner

    def _prepare(self, kind: Kind) -> _Prepared:
        options, loop, factors = self._options, self.loop(kind), self._factors

        def prepare(backend: BaseBackend, semiring: Semiring, resources: Resources) -> LoopRunner:
            if not self._stepped:
                return backend.prepare_loop(loop, semiring, factors, resources)
            return SteppedRunner(
                loop,
                factors,
                lambda program, own: backend.prepare(program, semiring, own, resources),
            )

        backend, runner = self._bind(kind, self._stepped, prepare)
        if (seconds := backend.loop_seconds(loop)) == inf:
            seconds = costs.SECONDS_PER_OPERATION * loop.entries
        entries = {Kind.TOTAL: 0, Kind.BEST: len(loop.widths)}.get(kind, sum(loop.widths))
        small_steps = min(options.time_limit / max(seconds, 1e-12), SMALL_BYTES / (8 * entries + 1))
        self._prepared[kind] = _Prepared(loop, runner, seconds, 8 * entries, small_steps)
        return self._prepared[kind]

    def _check_size(self, prepared: _Prepared, sequences: Sequences, steps: int) -> None:
        """The time limit holds for each sequence, as it does for each row of a table."""
        check_fits(steps * prepared.answer_bytes, f"the answer for {steps:,} steps")
        longest = int(np.diff(sequences.starts).max())
        if (seconds := longest * prepared.seconds) > self._options.time_limit:
            operations = longest * prepared.loop.slices[-1].program.operations
            overrun = describe_overrun(operations, seconds, self._options)
            raise TooLargeError(f"a sequence of {longest:,} steps {overrun}; raise max_seconds")

    @standard_arithmetic()
    def _run_extreme(self, kind: Kind, sequences: Sequences) -> LoopResult:
        """Run with the peak of each fed table taken out, and refuse what is still rounded away."""
        levelled = sequences._replace(feeds=list(map(_levelled, sequences.feeds)))
        result = self._prepared[kind].runner.run(levelled)
        given, left = self._extremes_in(sequences), self._extremes_in(levelled)
        swamped = left.swamp(result.totals)
        result.totals += given.peak - left.peak
        if (lost := given.cancel(result.totals) if kind is Kind.TOTAL else swamped).any():
            which = int(lost.argmax())
            subject = f"the answer for sequence {which}" if len(lost) > 1 else "this answer"
            raise too_imprecise(given.size[which] + abs(result.totals[which]), subject)
        return result

    def _extremes_in(self, sequences: Sequences) -> Extremes:
        """Of the tables that each sequence uses."""
        starts, count = sequences.starts, len(sequences.starts) - 1
        owners = np.repeat(np.arange(count), np.diff(starts))
        position = np.arange(starts[0], starts[-1]) - starts[owners]
        time_slices = position.clip(max=len(self._templates) - 1)
        measured = [measure(stored_logs(factor)[1][None]) for factor in self._factors]
        peak, size, drop = np.zeros(count), np.zeros(count), inf
        for index, template in enumerate(self._templates):
            steps = np.flatnonzero(time_slices == index)
            tables = [(*measured[number], 0 * steps) for number, _ in template.factors]
            for feed in (sequences.feeds[number] for number, _ in template.feeds):
                tables.append((*measure(feed.log_weights), feed.lines[starts[0] + steps]))
            for peaks, own_drop, used in tables:
                huge = np.where(np.abs(peaks) > HUGE, np.abs(peaks), 0)
                peak += np.bincount(owners[steps], peaks[used], count)
                size += np.bincount(owners[steps], huge[used], count)
                drop = min(drop, own_drop)
        return Extremes(peak, size, drop)


def first_impossible(
    starts: np.ndarray, totals: np.ndarray, total: Callable[[int, int], float]
) -> ImpossibleEvidenceError:
    """The error for the first sequence of no weight. It names the step that no path reaches.

    `total` gives the log weight of a range of steps.
    """
    first, stop = starts[totals.argmin() :][:2].tolist()
    step = bisect_left(range(first, stop), True, key=lambda last: total(first, last + 1) == -inf)
    return impossible_step(place(starts, first + step))


def impossible_step(where: str) -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError(
        f"{where} is impossible: no path of positive weight agrees with all that is observed up to "
        "there; remove or correct an observation"
    )


def _may_be_huge(sequences: Sequences, totals: np.ndarray) -> bool:
    """A huge log weight shows in a total, unless a positive one has cancelled it."""
    least = totals.item() if len(totals) == 1 else totals.min(initial=0, where=totals > -inf)
    if -inf < least < -HUGE / 2:
        return True
    for logs, _, weights in sequences.feeds:
        # On a short sequence, `argmax` takes a fraction of the time of `max`.
        if weights is None and logs.size and logs.item(logs.argmax()) > HUGE:
            return True
    return False


def _levelled(feed: Feed) -> Feed:
    return Feed(feed.log_weights - measure(feed.log_weights)[0][:, None], feed.lines)
