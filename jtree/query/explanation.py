"""A best assignment: what every query that maximises returns, on every kind of model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from math import exp
from typing import Any

from jtree.display import Displayed, Sheet, probability
from jtree.display.tables import MAX_REPR_ENTRIES, MAX_ROWS, left_out
from jtree.domain.legend import NO_LEGEND, Legend
from jtree.errors import ModelError
from jtree.runtime.precision import log_ratio


class Explanation(Displayed):
    """An assignment with its log weight. It unpacks as those two.

    `assignment` maps each variable to a state. For a sequence it lists the state or label of each
    step, and is also called `path` or `labels`.

    >>> states, log_weight = Explanation({"rain": "yes"}, -0.5, log_partition=-0.25)
    >>> Explanation(states, log_weight, -0.25).log_probability
    -0.25
    """

    __slots__ = ("_legend", "_log_partition", "assignment", "log_weight")

    def __init__(
        self,
        assignment: Any,
        log_weight: float,
        log_partition: float | Callable[[], float] = 0.0,
        legend: Legend = NO_LEGEND,
    ) -> None:
        """`log_partition` is the log weight of the evidence, or a call that finds it."""
        self.assignment = assignment
        self.log_weight = log_weight
        self._log_partition, self._legend = log_partition, legend

    @property
    def path(self) -> Any:
        return self.assignment

    labels = path

    @property
    def log_probability(self) -> float:
        """Its log probability given the evidence. The first use takes a pass of its own."""
        return min(0.0, log_ratio(self.log_weight, self._total()))

    def _total(self) -> float:
        if callable(self._log_partition):
            self._log_partition = self._log_partition()
        return self._log_partition

    def __iter__(self) -> Iterator[Any]:
        return iter((self.assignment, self.log_weight))

    def __getitem__(self, index: int) -> Any:
        return (self.assignment, self.log_weight)[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return Explanation, (self.assignment, self.log_weight, self._total(), self._legend)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Explanation):
            return NotImplemented
        return self.log_weight == other.log_weight and self._pairs() == other._pairs()

    def _pairs(self) -> dict[Any, Any]:
        states = self.assignment
        return dict(states if isinstance(states, Mapping) else enumerate(states))

    def _sheet(self) -> Sheet:
        pairs = self._pairs()
        keys = "variable" if isinstance(self.assignment, Mapping) else "step"
        rows = [self._legend.finding(*pair) for pair in islice(pairs.items(), MAX_ROWS)]
        note = f"log weight {self.log_weight:.6g}"
        with suppress(ModelError):  # Huge log weights leave the probability unknown.
            chance = exp(self.log_probability)
            likely = probability(chance) if chance > 1e-300 else f"exp({self.log_probability:.6g})"
            note = f"probability {likely} given the evidence; {note}"
        notes = [*left_out(len(rows), len(pairs), f"{keys}s"), note]
        return Sheet([[keys, "state"]], rows, notes=notes)

    def __repr__(self) -> str:
        if len(self.assignment) > MAX_REPR_ENTRIES:
            return f"<Explanation: {len(self.assignment):,} variables>"
        return f"Explanation(assignment={self.assignment}, log_weight={self.log_weight})"
