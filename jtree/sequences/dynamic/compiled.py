"""Which loop answers a question about a dynamic net.

A loop for just the pattern at hand runs fastest, but a backend may take a while to write its code,
and sensors that come and go make a new pattern for nearly every call. So the first questions run
one ordinary program a step. If new patterns keep coming, they go to the general loop, which takes
any finding on any variable. A pattern gets code of its own once that would have paid for itself.

If the message between steps would be huge, the sequences are unrolled instead, where that helps.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod
from typing import Any

import numpy as np

from jtree.contract import LoopResult
from jtree.domain.variables import Domain
from jtree.errors import TooLargeError
from jtree.floats import standard_arithmetic
from jtree.models import Factor
from jtree.program import Kind
from jtree.program.looping import lower_loop
from jtree.runtime import costs
from jtree.runtime.options import Options
from jtree.sequences.dynamic.observations import Series, SeriesReader
from jtree.sequences.dynamic.time_slices import LoopPattern, Structure, TimeSlices, templates
from jtree.sequences.dynamic.unrolled import Unrolled
from jtree.sequences.filtering import Stepper
from jtree.structure.budget import HOPELESS_ENTRIES


class CompiledNet:
    """The loops of one net. `tables` are the log probabilities of its CPTs."""

    def __init__(
        self, domain: Domain, structure: Structure, tables: list[np.ndarray], options: Options
    ) -> None:
        self.domain, self.structure, self.tables, self.options = domain, structure, tables, options
        self.reader = SeriesReader(domain, structure.static)
        self._time_slices = lru_cache(costs.KEPT_PLANS)(self.time_slices)
        self._general_seconds = lru_cache(None)(self._step_seconds)
        self._spent: dict[tuple[LoopPattern, Kind], float] = {}
        """The time that each pattern has taken without code of its own."""
        self._stepped: dict[LoopPattern, float] = {}
        """The time that has been lost for want of each general loop."""
        self._writing_seconds = costs.LOOP_WRITING_SECONDS_PER_TABLE * len(tables)
        self._stepper: Stepper | None = None
        self.own_loops_stepped: bool | None = None
        """Set by tests, to give every pattern its own loop whatever that costs."""
        self.always_unrolled = False
        """Set by tests too."""
        self._carried = frozenset(
            templates(structure, self._general(Kind.TOTAL, True))[-1].following
        )
        self._largest_message = self._message(frozenset())

    def time_slices(self, pattern: LoopPattern, stepped: bool, tables: Any = None) -> TimeSlices:
        return TimeSlices(self.structure, tables or self.tables, pattern, self.options, stepped)

    @standard_arithmetic()
    def ask(
        self, kind: Kind, series: Series, watched: Sequence[int] = (), smooth: bool = True
    ) -> LoopResult:
        """The totals, and each watched variable's beliefs or best states at every step."""
        if smooth and (unrolled := self.unrolled(kind, series)):
            result = unrolled.run(self.tables, watched)
            if kind is not Kind.TOTAL and result.totals.min() == -inf:
                raise unrolled.impossible(self.tables)
            return result
        time_slices = self._time_slices(*self.choose(kind, series, watched, smooth))
        result = time_slices.loop.run(kind, time_slices.sequences(series))
        if kind is not Kind.TOTAL and result.totals.min(initial=0) == -inf:
            raise time_slices.impossible(series)
        answers = [time_slices.watch(variable, kind, series, result) for variable in watched]
        return LoopResult(result.totals, answers)

    def unrolled(self, kind: Kind, series: Series) -> Unrolled | None:
        """The sequences as ordinary graphs, if those are far quicker than any loop."""
        if self.always_unrolled:
            return Unrolled(kind, self.structure, series, self.options, inf)
        packing, tables = series.packing, len(self.tables)
        if self._largest_message < costs.UNROLLED_MESSAGE_ENTRIES or not packing.steps:
            return None
        message = self._message(series.pattern()[0])
        per_step = min(message, HOPELESS_ENTRIES) * tables
        cells = np.count_nonzero(series.numbers >= np.array(self.structure.sizes)[:, None])
        planned = int(cells) + costs.CELLS_PER_UNROLLED_CPT * tables * len(packing.lengths)
        if per_step * packing.steps <= costs.ENTRIES_PER_UNROLLED_CELL * planned:
            return None
        try:
            entries = per_step / costs.UNROLLED_GAIN
            return Unrolled(kind, self.structure, series, self.options, entries)
        except TooLargeError as error:
            if 8 * message > self.options.memory_limit(8 * message):
                raise TooLargeError(
                    f"a time slice of this model does not fit in memory, with a message of "
                    f"{message:,} entries; and as for one graph of a whole sequence, {error}"
                ) from None
        return None

    def _message(self, known: frozenset[int]) -> int:
        """The entries of a loop's message."""
        return prod([self.structure.sizes[variable] for variable in self._carried - known])

    def choose(
        self,
        kind: Kind,
        series: Series,
        watched: Sequence[int] | None,
        smooth: bool = True,
        runs: int = 1,
    ) -> tuple[LoopPattern, bool]:
        """The pattern for so many `runs`, and whether to run it one program a step."""
        own = LoopPattern.of(series, watched, smooth)
        if self.own_loops_stepped is not None:
            return own, self.own_loops_stepped
        spent = self._spent.get((own, kind), 0.0)
        if spent >= self._writing_seconds:
            return own, False
        general, packing = self._general(kind, smooth), series.packing
        by_steps = costs.SECONDS_PER_SLICE * (packing.lengths.max() + packing.steps / 100)
        if not spent or runs > 1:  # A fit prepares its loop again for each run.
            by_steps += costs.LOOP_LOWERING_SECONDS
        lost = self._stepped.get(general, 0.0)
        # Changing patterns suggest that more will come, each with a loop to prepare.
        lost += runs * by_steps * (costs.EXPECTED_RUNS if lost and not spent else 1)
        self._stepped[general], by_general = lost, inf
        if lost >= self._writing_seconds:
            by_general = packing.steps * self._general_seconds(general, kind)
        if len(self._spent) > costs.KEPT_PATTERNS:
            self._spent = {}
        spent = self._spent[own, kind] = spent + runs * min(by_general, by_steps)
        if spent >= self._writing_seconds:
            return own, False
        return (general, False) if by_general <= by_steps else (own, True)

    def _general(self, kind: Kind, smooth: bool) -> LoopPattern:
        everything = tuple(range(len(self.domain.sizes)))
        watched = {Kind.TOTAL: (), Kind.FACTOR_BELIEFS: None}.get(kind, everything)
        return LoopPattern(frozenset(), everything, watched, smooth)

    def _step_seconds(self, pattern: LoopPattern, kind: Kind) -> float:
        """Infinite if the loop is too large to run."""
        try:
            shape = templates(self.structure, pattern)
            entries = lower_loop(shape, kind, frozenset(), pattern.smooth).entries
        except TooLargeError:
            return inf
        fits = 8 * entries <= self.options.memory_limit(0)
        return costs.SECONDS_PER_OPERATION * entries if fits else inf

    def stepper(self) -> Stepper:
        """What a filter runs on. Any variable may be missing at any step."""
        if self._stepper is None:
            shape = templates(self.structure, self._general(Kind.MARGINALS, smooth=False))
            factors = [Factor((), table, True) for table in self.tables]
            read, names = self.reader.read_step, self.domain.names
            self._stepper = Stepper(shape, factors, self.options, read, names)
        return self._stepper
