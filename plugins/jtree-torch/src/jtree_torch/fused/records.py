"""Each step as a record of integers, which the device fills in for each row's findings.

A record is a `Header` and then its axes, fastest first: those of the result, then those to reduce.
An observed variable has an extent of one. So every extent and stride is a constant, or the product
of the extents of some variables, and one description serves any evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jtree.plugin import Step, strides
from jtree_torch.fused.scheduling import Schedule

Field = int | tuple[int, ...]
"""A constant, or the variables whose extents multiply to the number."""

_NUMBER, _MULTIPLIER, _SHIFT = range(3)
_Entry = tuple[Field, int]
"""A field, and which of those three to take of it."""

_WARP = 32
"""Threads that read and write together."""


class Header(NamedTuple):
    out: Field
    """The table to write; in a choice, the choice's number."""
    left: Field
    right: Field
    op: Field
    entries: Field
    terms: Field
    """The products in each entry; in a choice, its options."""
    kept_axes: Field
    reduced_axes: Field


class Axis(NamedTuple):
    """In a record, the multiplier and the shift that divide by the extent follow these."""

    extent: Field
    left_stride: Field
    right_stride: Field
    out_stride: Field
    """In a choice, the variable."""


class Records:
    """The records of a schedule's steps, and the addresses of its tables."""

    def __init__(self, schedule: Schedule, device: torch.device) -> None:
        self._schedule, program = schedule, schedule.program
        self.positions: dict[Step, int] = {}
        """Where each step's record starts."""
        fields: list[_Entry] = []
        choices = {step: n for n, step in enumerate(s for s in schedule.steps if s.is_choice)}
        for step in schedule.steps:
            self.positions[step] = len(fields)
            fields += self._choice(step, choices[step]) if step.is_choice else self._product(step)

        distinct = {f: n for n, f in enumerate(dict.fromkeys(field for field, _ in fields))}
        products = [field if isinstance(field, tuple) else () for field in distinct]
        # Lists of variables are padded with one more, whose extent is always one.
        variables = np.full((len(products), max(1, *map(len, products))), len(program.sizes))
        for line, product in zip(variables, products, strict=True):
            line[: len(product)] = product
        offsets = [
            (table, variable, stride)
            for table in sorted(schedule.whole)
            for variable, stride in strides(schedule.scopes[table], program.sizes).items()
        ]

        def upload(numbers: object, dtype: type = np.int64) -> Tensor:
            return torch.as_tensor(np.asarray(numbers, dtype), device=device)

        self._fields = upload([distinct[field] + form * len(distinct) for field, form in fields])
        self._constants = upload([1 if isinstance(f, tuple) else f for f in distinct], np.int32)
        self._variables, self._sizes = upload(variables), upload(program.sizes, np.int32)
        self._offsets = upload(np.reshape(offsets, (-1, 3)).T)
        self._starts, self._powers = upload(schedule.starts), upload(2 ** np.arange(32))
        self.row_bytes = 4 * (variables.size + len(fields)) + 64 * len(distinct) + 24 * len(offsets)

    def filled(self, states: Tensor) -> Tensor:
        """int32 (rows, fields), for states (rows, variables) that are -1 where unobserved."""
        extents = torch.nn.functional.pad(self._sizes.where(states < 0, 1), (0, 1), value=1)
        numbers = extents[:, self._variables].prod(2, dtype=torch.int32) * self._constants
        # Division as a product and a shift (Granlund and Montgomery 1994), exact below 2^31.
        divisors = numbers.long().clamp_(min=1)
        shifts = torch.bucketize(divisors, self._powers)
        multipliers = ((self._powers[shifts] << 31) - 1) // divisors + 1
        return torch.hstack([numbers, multipliers.int(), shifts.int()]).index_select(
            1, self._fields
        )

    def addresses(self, states: Tensor, first_row: int) -> Tensor:
        """int64 (rows, tables): the first entry of each table that agrees with the row's states."""
        rows = torch.arange(len(states), device=states.device)[:, None]
        addresses = self._starts.repeat(len(states), 1)
        own = addresses[:, self._schedule.program.inputs.start :]
        own += first_row + rows * self._schedule.row_entries
        tables, variables, steps = self._offsets
        return addresses.index_add_(1, tables, states.clamp(min=0)[:, variables] * steps)

    def _strides(self, table: int) -> dict[int, Field]:
        schedule, scope = self._schedule, self._schedule.scopes[table]
        if table in schedule.whole:
            return dict(strides(scope, schedule.program.sizes))
        return {variable: scope[index + 1 :] for index, variable in enumerate(scope)}

    def _product(self, step: Step) -> list[_Entry]:
        schedule = self._schedule
        kept, reduced = schedule.ordered(schedule.scopes[step.out]), schedule.reduced(*step[:3])
        tables = [self._strides(table) for table in (step.left, step.right, step.out)]
        axes = _merged(self._visiting_order(step, kept), tables), _merged(reduced[::-1], tables)
        return _record(Header(*step[:4], kept, reduced, *map(len, axes)), axes)

    def _visiting_order(self, step: Step, kept: tuple[int, ...]) -> list[int]:
        """A warp writes neighbouring entries. The next ones reuse its part of the larger operand,
        which is then still in the cache."""
        schedule, rest = self._schedule, list(kept)
        first: list[int] = []
        while rest and schedule.program.size(first) < _WARP:
            first.append(rest.pop())
        larger = schedule.scopes[max(step.left, step.right, key=schedule.entries.__getitem__)]
        return first + sorted(rest, key=lambda variable: variable not in larger)[::-1]

    def _choice(self, step: Step, number: int) -> list[_Entry]:
        """Options are numbered as on every backend, so that a seed gives the same samples."""
        schedule, left, right = self._schedule, self._strides(step.left), self._strides(step.right)
        given, chosen = schedule.scopes[step.out], tuple(sorted(schedule.reduced(*step[:3])))
        axes = [
            [Axis((v,), left.get(v, 0), right.get(v, 0), v) for v in reversed(variables)]
            for variables in (given, chosen)
        ]
        return _record(Header(number, *step[1:4], 1, chosen, *map(len, axes)), axes)


def _record(header: Header, axes: Sequence[Sequence[Axis]]) -> list[_Entry]:
    entries = [(field, _NUMBER) for field in header]
    for axis in chain(*axes):
        entries += [(field, _NUMBER) for field in axis]
        entries += [(axis.extent, _MULTIPLIER), (axis.extent, _SHIFT)]
    return entries


def _merged(variables: Sequence[int], tables: Sequence[dict[int, Field]]) -> list[Axis]:
    """Axes over the variables, fastest first. Those that adjoin in every table make one axis."""
    axes: list[Axis] = []
    run: tuple[int, ...] = ()
    for variable in variables:
        own = [table.get(variable, 0) for table in tables]
        if axes and own == [_beyond(run, stride) for stride in axes[-1][1:]]:
            run = (variable, *run)
            axes[-1] = axes[-1]._replace(extent=run)
        else:
            run = (variable,)
            axes.append(Axis(run, *own))
    return axes


def _beyond(run: tuple[int, ...], stride: Field) -> Field | None:
    """The stride that continues an axis. In a whole table, findings may leave gaps between axes."""
    if isinstance(stride, tuple):
        return run + stride
    return None if stride else 0
