"""From a plan to a runner, and the runners that one model keeps within its memory budget."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jtree.contract import Resources, Runner
from jtree.factors import Factor
from jtree.runtime import costs
from jtree.runtime.options import SMALL_BYTES, Options
from jtree.runtime.planning import Plan
from jtree.runtime.starting import stand_in_for, start_runner


class Kept(NamedTuple):
    runner: Runner
    held_bytes: float
    seconds: float
    """The estimate of its plan."""


def with_latest(kept: dict[Any, Any], key: Hashable, value: Any) -> dict[Any, Any]:
    """A copy with one more item and without the oldest. Threads can go on reading the original."""
    return dict([*kept.items(), (key, value)][-costs.KEPT_PLANS :])


class RunnerCache:
    """Engines that share one also share its budget. Threads may too: `kept` is replaced whole."""

    def __init__(
        self, options: Options, capacity: int = costs.KEPT_PLANS, kept_bytes: float | None = None
    ) -> None:
        """Without a `max_memory`, `kept_bytes` bounds what is kept, not what one run may use."""
        self._given, self._capacity = options, capacity
        self._options = (
            replace(options, max_memory=kept_bytes)
            if kept_bytes and not options.max_memory
            else options
        )
        self.kept: dict[Hashable, Kept] = {}

    def prepare(self, key: Hashable, plan: Plan, factors: Sequence[Factor]) -> Runner:
        """Make the runner of a plan, and keep it under `key`."""
        options, spare = self._options, self._make_room(plan)
        held: float = plan.peak_bytes
        may_mix = options.backend == "auto" and not plan.program.sparse
        if options.max_memory is not None and (may_mix or plan.backend.keeps_spare_bytes):
            # A backend may keep its spare memory, so some is saved for the next question.
            spare = spare if plan.program.sparse else spare / 2
            held += min(spare, costs.BYTES_PER_PRODUCT * plan.program.operations)
        if options is not self._given and not plan.backend.keeps_spare_bytes:
            spare = self._given.memory_limit(SMALL_BYTES)
        resources = Resources(options.thread_count, spare)
        runner: Runner
        if plan.program.fixed:
            from jtree.runtime.slices import SlicedRunner

            runner = SlicedRunner(plan, factors, resources, options.executor)
        else:
            runner = start_runner(
                options,
                plan.backend,
                lambda backend: backend.prepare(plan.program, plan.semiring, factors, resources),
                lambda: stand_in_for(plan, factors, options, held),
            )
        self.kept = {**self.kept, key: Kept(runner, held, plan.seconds)}
        return runner

    def _make_room(self, plan: Plan) -> float:
        """Drop the oldest runners until this plan fits beside the rest. Returns the bytes left."""
        kept = list(self.kept.items())[1 - self._capacity :]
        held = plan.peak_bytes + sum(known.held_bytes for _, known in kept)
        listed = costs.BYTES_PER_PRODUCT * max(plan.program.products, default=0)
        # Beside its plain tables, a backend may want wide ones of twice the size.
        limit = self._options.memory_limit(max(3 * int(held), listed))
        while kept and held > limit:
            held -= kept.pop(0)[1].held_bytes
        self.kept = dict(kept)
        return max(0, limit - held)
