"""Fitting a question to the limits on memory and time, before any table is allocated."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, prod
from typing import NamedTuple

from jtree.contract import BaseBackend, Semiring
from jtree.contract.selection import choose_backend
from jtree.domain.variables import Domain
from jtree.errors import TooLargeError
from jtree.models import Factor
from jtree.program import Goal, Kind, Program, Skeleton, Step, lower
from jtree.program.checkpointing import checkpoint, collected_entries
from jtree.program.slicing import lower_slice, next_to_fix, sliceable
from jtree.runtime.options import SAFE_SHARE, Options

MAX_SLICES = 2**20

MAX_RECOMPUTATION = 16
"""Checkpointing may multiply the operations by at most this."""

COMFORTABLE_BYTES = 2**28
"""Plans far larger than this are tried in less memory, even where the limit allows them."""

WORTH_SPREADING = 2.0
"""Seconds of work that are worth slicing for a cluster's sake alone."""

_HUGE_ENTRIES = 10**10
"""From here on, a tree is checked against the work limit before any step is written."""

_SECONDS_PER_FRESH_BYTE = 4e-10
"""The system clears each page when it is first used. Later runs use the same pages again."""

_EXPECTED_RUNS = 8
_SECONDS_PER_SLICE = 1e-4
_SECONDS_PER_UNKNOWN_OPERATION = 1e-9
"""For a backend that gives no estimate of its own."""

_FLOATS_PER_OBJECT = 8
"""A pointer, and a Python integer of a few hundred bits."""

_SHOWN_VARIABLES = 12


class Plan(NamedTuple):
    """A program, and the backend that will run it once for each slice."""

    program: Program
    semiring: Semiring
    backend: BaseBackend
    peak_bytes: int
    seconds: float
    """A rough time for one case, on one core of each worker."""

    @property
    def slices(self) -> int:
        return _slices(self.program)

    @property
    def operations(self) -> int:
        return self.slices * self.program.operations


def _slices(program: Program) -> int:
    return prod(program.shape(program.fixed))


class Planner:
    """Finds the quickest way to answer one goal within the limits."""

    def __init__(
        self,
        skeleton: Skeleton,
        goal: Goal,
        semiring: Semiring,
        factors: Sequence[Factor],
        domain: Domain,
        options: Options,
    ) -> None:
        self.skeleton, self.goal, self.semiring = skeleton, goal, semiring
        self.factors, self.domain, self.options = factors, domain, options
        self.workers, self.worker_bytes = 1, inf
        if options.executor is not None:
            from jtree.runtime.cluster import capacity

            self.workers, self.worker_bytes = capacity(options.executor)

    def plan(self) -> Plan:
        """Raises `TooLargeError` if nothing fits."""
        if self.skeleton.tree.table_entries > _HUGE_ENTRIES:
            sketch = _sketch(self.skeleton)
            seconds = _seconds(self._backend(sketch), sketch) / self.workers
            if seconds > self.options.time_limit:
                raise self._too_slow(sketch.operations, seconds)
        program = lower(self.skeleton, self.goal)
        best = whole = self._costed(program, self._backend(program))
        limit = self.options.memory_limit(whole.peak_bytes)
        spreads = self.workers > 1 and whole.seconds > WORTH_SPREADING
        if whole.seconds > self.options.time_limit * self.workers:
            raise self._too_slow(whole.operations, whole.seconds / self.workers)
        if whole.peak_bytes > limit or spreads:
            if self.options.max_memory is None:
                limit = min(limit, SAFE_SHARE * self.worker_bytes)
            best = self._fitted(whole, limit)
        if best.peak_bytes > 2 * COMFORTABLE_BYTES:
            best = self._leaner(whole, best)
        if best.seconds > self.options.time_limit:
            raise self._too_slow(best.operations, best.seconds, limit if best is not whole else 0)
        return best

    def _backend(self, program: Program) -> BaseBackend:
        once = self.options.once
        return choose_backend(
            self.options.backend,
            lambda backend: _own_seconds(backend, program) + once * backend.startup_seconds,
            lambda backend: backend.supports(program, self.semiring),
        )

    def _peak_bytes(self, program: Program, backend: BaseBackend) -> int:
        """A backend reckons in float64, and some semirings' values are several times as large."""
        width = 1
        if self.semiring.to_log is None:
            dtype = self.semiring.one.dtype
            width = _FLOATS_PER_OBJECT if dtype.hasobject else -(-dtype.itemsize // 8)
        return width * backend.peak_bytes(program, self.factors)

    def _costed(self, program: Program, backend: BaseBackend) -> Plan:
        peak, seconds = self._peak_bytes(program, backend), _seconds(backend, program)
        if program.fixed:
            # Merging holds a slice's outputs beside their sum, or else every slice's total.
            slices = _slices(program)
            outputs = sum(prod(program.shape(output.scope)) for output in program.outputs)
            peak += 8 * (3 * outputs + 4 * slices * (program.choices > 0))
            # Choosing weighs every slice first, and then returns to those chosen.
            turns = -(-slices // self.workers)
            turns += turns if self.goal.kind is Kind.SAMPLE else program.choices > 0
            seconds = (seconds + _SECONDS_PER_SLICE) * turns
        return Plan(program, self.semiring, backend, peak, seconds)

    def _fitted(self, whole: Plan, limit: float) -> Plan:
        """Slice further and further, checkpointing each time, while that could still be quicker."""
        everything = frozenset(range(len(whole.program.sizes)))
        floor = self._peak_bytes(replace(whole.program, fixed=everything), whole.backend)
        best = None
        for sliced in self._slicings(whole.backend) if floor <= limit else ():
            if best is not None and sliced.seconds >= best.seconds:
                break
            found = sliced if sliced.peak_bytes <= limit else self._checkpointed(sliced, limit)
            if found is not None and (best is None or found.seconds < 0.9 * best.seconds):
                best = found
            if sliced.seconds > self.options.time_limit * self.workers:
                if best is None:
                    raise self._too_slow(sliced.operations, sliced.seconds, limit)
                break
        if best is None:
            raise TooLargeError(
                f"this needs {_amount(whole.peak_bytes)} bytes, and recomputing and slicing cannot "
                f"bring that under the limit of {int(limit):,}; raise max_memory. {self._largest()}"
            )
        return best

    def _leaner(self, whole: Plan, best: Plan) -> Plan:
        """A plan with far less memory, if that is quicker once the memory's own cost is counted."""
        seconds_per_byte = _SECONDS_PER_FRESH_BYTE / (1 if self.options.once else _EXPECTED_RUNS)
        try:
            lean = self._fitted(whole, max(COMFORTABLE_BYTES, best.peak_bytes / 8))
        except TooLargeError:
            return best
        saved = seconds_per_byte * (best.peak_bytes - lean.peak_bytes)
        return lean if lean.seconds < min(best.seconds + saved, self.options.time_limit) else best

    def _slicings(self, backend: BaseBackend) -> Iterator[Plan]:
        """Plans with no variable fixed, then one, two and so on."""
        candidates = sliceable(self.goal, len(self.domain.sizes))
        program = lower_slice(self.skeleton, self.goal, frozenset())
        while _slices(program) <= MAX_SLICES:
            yield self._costed(program, backend)
            if program.sparse or (variable := next_to_fix(program, candidates)) is None:
                return
            program = lower_slice(self.skeleton, self.goal, program.fixed | {variable})

    def _checkpointed(self, plan: Plan, limit: float) -> Plan | None:
        """Start with too much room for checkpoints, and take away whatever passes the limit."""
        program, excess = plan.program, (plan.peak_bytes - limit) / 8
        if excess >= collected_entries(program):
            return None
        room, least_cut = limit / 8, limit / 8 / 64
        while room > 0:
            rewritten = checkpoint(program, room, MAX_RECOMPUTATION * program.operations)
            if rewritten is None:
                break
            found = self._costed(rewritten, plan.backend)
            if found.peak_bytes <= limit:
                return found
            room -= max((found.peak_bytes - limit) / 8, least_cut)
            least_cut *= 2
        return None

    def _too_slow(self, operations: int, seconds: float, memory: float = 0) -> TooLargeError:
        within = f"to stay within {int(memory):,} bytes, " if memory else ""
        time = f" and {_duration(seconds)}" if operations < 10**40 else ""
        remedy = "raise max_seconds or max_memory" if memory else "raise max_seconds"
        if not self.options.once:
            remedy += ", or compile with once=True to let each query's evidence simplify the model"
        return TooLargeError(
            f"{within}this needs about {_amount(operations)} operations{time}, and the limit is "
            f"{self.options.time_limit:,g} seconds; {remedy}. {self._largest()}"
        )

    def _largest(self) -> str:
        sizes = self.skeleton.tree.sizes
        entries = {clique: prod(sizes[v] for v in clique) for clique in self.skeleton.tree.cliques}
        largest = max(entries, key=entries.__getitem__, default=())
        names = [repr(self.domain.names[variable]) for variable in sorted(largest)]
        shown = names if len(names) <= _SHOWN_VARIABLES else [*names[:_SHOWN_VARIABLES], "..."]
        return (
            f"The largest clique has {len(names):,} variables and "
            f"{_amount(entries.get(largest, 0))} entries: {', '.join(shown)}"
        )


def _sketch(skeleton: Skeleton) -> Program:
    """A program that only sums each clique: less work than any query, and quick to write."""
    cliques, one = skeleton.tree.cliques, len(skeleton.tree.cliques)
    return Program(
        sizes=skeleton.tree.sizes,
        scopes=(*cliques, *[()] * (one + 1)),
        inputs=range(one, one),
        steps=tuple(Step(one + 1 + clique, clique, one) for clique in range(one)),
        total=2 * one,
        sparse=skeleton.sparse,
    )


def _own_seconds(backend: BaseBackend, program: Program) -> float:
    try:
        return backend.seconds(program)
    except OverflowError:
        return inf


def _seconds(backend: BaseBackend, program: Program) -> float:
    if (seconds := _own_seconds(backend, program)) < inf:
        return seconds
    return _SECONDS_PER_UNKNOWN_OPERATION * min(program.operations, 10**300)


def _amount(number: int) -> str:
    """A whole number of any size."""
    from decimal import Decimal

    return f"{number:,}" if number < 10**12 else f"{Decimal(number):.1e}"


def _duration(seconds: float) -> str:
    """To two figures, in the largest unit of which there are at least two."""
    units = (("years", 3.156e7), ("days", 86400.0), ("hours", 3600.0))
    unit, length = next((pair for pair in units if seconds >= 2 * pair[1]), ("seconds", 1.0))
    return f"{float(f'{seconds / length:.2g}'):,g} {unit}"
