"""From a plan to a runner, and the runners that one model keeps within its memory budget."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from jtree.contract import Resources, Runner
from jtree.models import Factor
from jtree.runtime import costs
from jtree.runtime.options import Options
from jtree.runtime.planning import Plan
from jtree.runtime.starting import stand_in_for, start_runner


class Kept(NamedTuple):
    runner: Runner
    held_bytes: float
    seconds: float
    """The estimate of its plan."""


class RunnerCache:
    """Engines that share one also share its budget. Threads may too: `kept` is replaced whole."""

    def __init__(self, options: Options, capacity: int = costs.KEPT_PLANS) -> None:
        self._options, self._capacity = options, capacity
        self.kept: dict[Hashable, Kept] = {}

    def prepare(self, key: Hashable, plan: Plan, factors: Sequence[Factor]) -> Runner:
        """Make the runner of a plan, and keep it under `key`."""
        options, spare = self._options, self._make_room(plan)
        held: float = plan.peak_bytes
        if options.max_memory is not None:
            # A backend may keep its spare memory, so some is saved for the next question.
            spare = spare if plan.program.sparse else spare / 2
            held += min(spare, costs.BYTES_PER_PRODUCT * plan.program.operations)
        resources = Resources(options.thread_count, spare)
        if plan.program.fixed:
            from jtree.runtime.slices import SlicedRunner

            runner: Runner = SlicedRunner(plan, factors, resources, options.executor)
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
        limit = self._options.memory_limit(max(int(held), listed))
        while kept and held > limit:
            held -= kept.pop(0)[1].held_bytes
        self.kept = dict(kept)
        return max(0, limit - held)
