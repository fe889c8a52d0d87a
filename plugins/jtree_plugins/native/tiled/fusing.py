"""Loop fusion: running some consecutive steps strip by strip, so that their tables stay in cache.

A *strip* is the part of a table for one joint state of a few outer variables. A table that is made
and used up within a group of steps is never whole. Two rewrites make more groups possible. An outer
product is made anew just before each step that reads it. A step that would reduce a variable of
the strips keeps it, and another step reduces it after the group.
"""

from __future__ import annotations

from dataclasses import replace

from jtree.plugin import Program, Step
from jtree_plugins.native.costs import (
    FUSED_STEPS,
    LIGHT_PRODUCTS,
    MOST_STRIPS,
    STRIP_GAIN,
    STRIP_RUN,
)
from jtree_plugins.native.tiled.placing import Group


def fuse(program: Program, ranks: list[int], cached: int) -> tuple[Program, list[Group]]:
    """An equivalent program, and its groups. Tables of fewer than `cached` entries are left be."""
    if max(program.entries[program.one :]) < cached:
        return program, []
    fusion = _Fusion(program, ranks, cached)
    for step in program.steps:
        fusion.add(step)
    fusion.close()
    return replace(program, scopes=(*fusion.scopes,), steps=(*fusion.steps,)), fusion.groups


class _Fusion:
    """The new program as it is written. Tables go by their old numbers until they are written."""

    def __init__(self, old: Program, ranks: list[int], cached: int) -> None:
        self.scopes, self.steps, self.groups = list(old.scopes), list[Step](), list[Group]()
        self._old, self._entries, self._ranks, self._cached = old, old.entries, ranks, cached
        self._least_strip = cached // MOST_STRIPS
        self._open: list[Step] = []
        """The group in the making. Small steps that do not depend on it are written before it."""
        self._made: set[int] = set()
        self._variables: list[int] = []
        self._latest: dict[int, int] = {}
        self._whole: dict[int, int] = {}
        """For each table that can be rescaled, the index of its step."""
        self._drifted: set[int] = set()
        """Tables that were due for a rescaling, which falls to the steps that read them."""
        self._outer_products = self._find_outer_products()

    def _find_outer_products(self) -> dict[int, Step]:
        """The large tables that cost less to make again than to read from memory."""
        old, entries = self._old, self._entries
        found: dict[int, Step] = {}
        for step, products in zip(old.steps, old.products, strict=True):
            out, left, right, _, _ = step
            if not products or products > LIGHT_PRODUCTS * max(entries[left], entries[right]):
                for table in left, right:
                    found.pop(table, None)
            least = max(self._cached, STRIP_GAIN * (entries[left] + entries[right]))
            if entries[out] >= least and 0 < products <= LIGHT_PRODUCTS * entries[out]:
                found[out] = step
        for output in old.outputs:
            found.pop(output.table, None)
        return {out: s for out, s in found.items() if found.keys().isdisjoint((s.left, s.right))}

    def add(self, step: Step) -> None:
        if step.is_choice or self._largest(step) < self._cached:
            if step.is_choice or step.left in self._made or step.right in self._made:
                self.close()
            self._write(step)
        elif step.out not in self._outer_products:
            shared = {step.left, step.right} & {table for s in self._open for table in s[:3]}
            if any(self._entries[table] >= self._cached for table in shared):
                steps = self._with(step)
                if len(steps) <= FUSED_STEPS and (variables := self._strip_variables(steps)):
                    return self._reopen(steps, variables)
            self.close()
            steps, variables = self._with(step), []
            while len(steps) > 1 and not (variables := self._strip_variables(steps)):
                self._reopen([steps.pop(0)], [])
                self.close()
            self._reopen(steps, variables)

    def _reopen(self, steps: list[Step], variables: list[int]) -> None:
        self._open, self._made, self._variables = steps, {step.out for step in steps}, variables

    def _with(self, step: Step) -> list[Step]:
        """The open group, the outer products that a step lacks (smaller first), and the step."""
        lacking = sorted(self._outer_products.keys() & {step.left, step.right} - self._made)
        lacking.sort(key=self._entries.__getitem__)
        return [*self._open, *(self._outer_products[table] for table in lacking), step]

    def _largest(self, step: Step) -> int:
        entries = self._entries
        return max(entries[step.out], entries[step.left], entries[step.right])

    def _strip_variables(self, steps: list[Step]) -> list[int]:
        """Variables whose strips fit in the cache, the outermost first; or none."""
        scopes, read = self.scopes, {table for step in steps for table in step[1:3]}
        allowed = set.intersection(*map(self._outer_variables, steps))
        allowed = allowed.intersection(*(scopes[step.out] for step in steps if step.out in read))
        kept = allowed.intersection(*(scopes[step.out] for step in steps))
        whole = strip = max(map(self._largest, steps))
        chosen: list[int] = []
        outside = {table for step in steps for table in step[:3]} - (read & {s.out for s in steps})

        def priority(variable: int) -> tuple[bool, int, int]:
            """A table that lacks an outer variable is read from memory for each of its states."""
            lacking = sum(self._entries[t] for t in outside if variable not in scopes[t])
            return variable not in kept, lacking // self._cached, -self._ranks[variable]

        for variable in sorted(allowed, key=priority):
            is_free = variable in kept and strip >= self._least_strip * self._old.sizes[variable]
            if strip <= self._cached // STRIP_GAIN and not is_free:
                break
            if all(
                STRIP_GAIN * self._old.size({*scopes[step.out], *chosen, variable})
                <= self._largest(step)
                for step in steps
                if variable not in scopes[step.out]
            ):
                chosen.append(variable)
                strip //= self._old.sizes[variable]
        return chosen if strip <= min(self._cached, whole // STRIP_GAIN) else []

    def _outer_variables(self, step: Step) -> set[int]:
        """Those along which a step can be cut, with no loss to its vectors or to its blocks."""
        old = self._old
        left, right = ({*self.scopes[table]} - old.fixed for table in (step.left, step.right))
        outer, run = sorted(left | right, key=self._ranks.__getitem__, reverse=True), 1
        is_light = old.size(outer) <= LIGHT_PRODUCTS * self._largest(step)
        while outer and run < min(STRIP_RUN, self._least_strip):
            run *= old.sizes[outer.pop()]
        return {*outer} if is_light else {*outer} & left & right

    def close(self) -> None:
        """Write the open group. Only its operands and its last result can be rescaled."""
        steps, variables, first = self._open, self._variables, len(self.steps)
        self._reopen([], [])
        reductions = []
        for step in steps:
            if step.out in self._outer_products:
                self._latest[step.out] = self._new_table(self.scopes[step.out])
                if not variables:  # It is whole now, and so may as well be kept.
                    del self._outer_products[step.out]
            if not {*self.scopes[step.out]}.issuperset(variables):
                kept = self._new_table(tuple(sorted({*self.scopes[step.out], *variables})))
                reductions.append(Step(step.out, kept, self._old.one, step.op))
                step = step._replace(out=kept)
            self._write(step, may_rescale=not variables or step is steps[-1])
        if variables:
            read = {table for step in self.steps[first:] for table in step[1:3]}
            feeders = [index for table in read if (index := self._whole.get(table, first)) < first]
            for index in feeders:
                self.steps[index] = self.steps[index]._replace(rescale=True)
            strip = max(map(self._largest, steps)) // self._old.size(variables)
            self.groups.append(Group(range(first, len(self.steps)), variables, strip, feeders))
        for step in reductions:
            self._write(step)

    def _new_table(self, scope: tuple[int, ...]) -> int:
        self.scopes.append(scope)
        return len(self.scopes) - 1

    def _write(self, step: Step, may_rescale: bool = True) -> None:
        out, left, right, op, rescale = step
        rescale |= left in self._drifted or right in self._drifted
        if rescale and not may_rescale:
            self._drifted.add(out)
        latest = self._latest.get
        tables = latest(out, out), latest(left, left), latest(right, right)
        if may_rescale and not step.is_choice:
            self._whole[tables[0]] = len(self.steps)
        self.steps.append(Step(*tables, op, rescale and may_rescale))
