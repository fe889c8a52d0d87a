"""Fitting a question to the limits on memory and time, before any table is allocated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import inf, prod
from typing import NamedTuple

from jtree.contract import BaseBackend, Semiring
from jtree.errors import PluginError, TooLargeError
from jtree.program import Goal, Kind, Program, Skeleton, Step, lower
from jtree.program.checkpointing import checkpoint, collected_entries
from jtree.program.slicing import lower_slice, next_to_fix, sliceable
from jtree.runtime import costs
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import SAFE_SHARE, Options
from jtree.runtime.selection import choose_backend

MAX_SLICES = 2**20

MAX_RECOMPUTATION = 16
"""Checkpointing may multiply the operations by at most this."""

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
        graph: NumberedGraph,
        skeleton: Skeleton,
        goal: Goal,
        semiring: Semiring,
        options: Options,
    ) -> None:
        self.skeleton, self.goal, self.semiring = skeleton, goal, semiring
        self.graph, self.options = graph, options
        self._sliced: list[Plan] = []
        """The `_slicings` so far. A search for a leaner plan goes through them again."""
        self.workers, self.worker_bytes = 1, inf
        if options.executor is not None:
            from jtree.runtime.workers import capacity

            self.workers, self.worker_bytes = capacity(options.executor)

    def plan(self) -> Plan:
        """Raises `TooLargeError` if nothing fits."""
        if write := self.options.forced.lower:
            program = write(self.skeleton, self.goal)
            return self._costed(program, self._backend(program))
        if self.skeleton.tree.table_entries > costs.HUGE_TREE_ENTRIES:
            sketch = _sketch(self.skeleton)
            seconds = _seconds(self._backend(sketch), sketch) / self.workers
            if seconds > self.options.time_limit:
                raise self._too_slow(sketch.operations, seconds)
        program = lower(self.skeleton, self.goal)
        best = whole = self._costed(program, self._backend(program))
        limit = self.options.memory_limit(whole.peak_bytes)
        spread = self.options.forced.spread
        spreads = self.workers > 1 and (spread or whole.seconds > costs.SPREAD_SECONDS)
        if whole.seconds > self.options.time_limit * self.workers:
            raise self._too_slow(whole.operations, whole.seconds / self.workers)
        if whole.peak_bytes > limit or spreads:
            if self.options.max_memory is None:
                limit = min(limit, SAFE_SHARE * self.worker_bytes)
            best = self._fitted(whole, limit)
        if best.peak_bytes > 2 * costs.COMFORTABLE_BYTES:
            best = self._leaner(whole, best)
        if best.seconds > self.options.time_limit:
            raise self._too_slow(best.operations, best.seconds, limit if best is not whole else 0)
        return best

    def _backend(self, program: Program) -> BaseBackend:
        return choose_backend(
            self.options.backend,
            lambda backend: _own_seconds(backend, program),
            lambda backend: backend.supports(program, self.semiring),
        )

    def _peak_bytes(self, program: Program, backend: BaseBackend) -> int:
        """A backend reckons in float64, and some semirings' values are several times as large."""
        width = 1
        if self.semiring.to_log is None:
            dtype = self.semiring.one.dtype
            width = -(-(costs.BYTES_PER_OBJECT if dtype.hasobject else dtype.itemsize) // 8)
        return width * backend.peak_bytes(program, self.graph.factors)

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
            seconds = (seconds + costs.SECONDS_PER_SLICE) * turns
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
        seconds_per_byte = costs.SECONDS_PER_FRESH_BYTE / (
            1 if self.options.once else costs.EXPECTED_RUNS
        )
        try:
            lean = self._fitted(whole, max(costs.COMFORTABLE_BYTES, best.peak_bytes / 8))
        except TooLargeError:
            return best
        saved = seconds_per_byte * (best.peak_bytes - lean.peak_bytes)
        return lean if lean.seconds < min(best.seconds + saved, self.options.time_limit) else best

    def _slicings(self, backend: BaseBackend) -> Iterator[Plan]:
        """Plans with no variable fixed, then one, two and so on."""
        yield from self._sliced
        candidates = sliceable(self.goal, len(self.graph.sizes))
        while True:
            fixed = frozenset[int]()
            if self._sliced:
                last = self._sliced[-1].program
                may_slice = self.options.forced.slices and not last.sparse
                if not may_slice or (variable := next_to_fix(last, candidates)) is None:
                    return
                fixed = last.fixed | {variable}
            if _slices(program := lower_slice(self.skeleton, self.goal, fixed)) > MAX_SLICES:
                return
            self._sliced.append(self._costed(program, backend))
            yield self._sliced[-1]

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
        remedy = "raise max_seconds or max_memory" if memory else "raise max_seconds"
        overrun = describe_overrun(operations, seconds, self.options)
        return TooLargeError(f"{within}this {overrun}; {remedy}. {self._largest()}")

    def _largest(self) -> str:
        tree = self.skeleton.tree
        entries = max(tree.entries, default=0)
        largest = tree.cliques[tree.entries.index(entries)] if entries else ()
        names = [repr((self.graph.names or range(len(tree.sizes)))[v]) for v in sorted(largest)]
        shown = names if len(names) <= _SHOWN_VARIABLES else [*names[:_SHOWN_VARIABLES], "..."]
        return (
            f"The largest clique has {len(names):,} variables and "
            f"{_amount(entries)} entries: {', '.join(shown)}"
        )


def _sketch(skeleton: Skeleton) -> Program:
    """A program that only sums each clique: less work than any query, and quick to write."""
    cliques, one = skeleton.tree.cliques, len(skeleton.tree.cliques)
    sketch = Program(
        sizes=skeleton.tree.sizes,
        scopes=(*cliques, *[()] * (one + 1)),
        inputs=range(one, one),
        steps=tuple(Step(one + 1 + clique, clique, one) for clique in range(one)),
        total=2 * one,
        sparse=skeleton.sparse,
    )
    vars(sketch)["products"] = skeleton.tree.entries
    return sketch


def _own_seconds(backend: BaseBackend, program: Program) -> float:
    try:
        return float(backend.seconds(program))
    except OverflowError:
        return inf
    except TypeError as error:
        raise PluginError(f"backend {backend.name!r} gave no time: {error}") from error


def _seconds(backend: BaseBackend, program: Program) -> float:
    if (seconds := _own_seconds(backend, program)) < inf:
        return seconds
    return costs.SECONDS_PER_OPERATION * min(program.operations, 10**300)


def describe_overrun(operations: int, seconds: float, options: Options) -> str:
    """The middle of an error about too much work."""
    time = f" and {_duration(seconds)}" if operations < 10**40 else ""
    limit = f"{options.time_limit:,g} seconds"
    return f"needs about {_amount(operations)} operations{time}, and the limit is {limit}"


def _amount(number: int) -> str:
    """A whole number of any size."""
    from decimal import Decimal

    return f"{number:,}" if number < 10**12 else f"{Decimal(number):.1e}"


def _duration(seconds: float) -> str:
    """To two figures, in the largest unit of which there are at least two."""
    units = (("years", 3.156e7), ("days", 86400.0), ("hours", 3600.0))
    unit, length = next((pair for pair in units if seconds >= 2 * pair[1]), ("seconds", 1.0))
    return f"{float(f'{seconds / length:.2g}'):,g} {unit}"
