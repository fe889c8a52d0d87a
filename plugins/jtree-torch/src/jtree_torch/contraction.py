"""One step of a program in torch operations: multiply two tensors and reduce."""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from jtree.plugin import Axes
from jtree_torch.costs import FEW_TERMS


class Limits(NamedTuple):
    """A step beyond these has its axes merged, or is done in pieces."""

    variables: int = 24
    """A CUDA kernel takes 25 axes, and the rows are one."""
    entries: int = 2**16
    """Of a product that has to be formed, unless an operand is as large."""


def contract(left: Tensor, right: Tensor, axes: Axes, logs: bool, limits: Limits) -> Tensor:
    """`left * right`, summed or maximised down to `axes.out`. With `logs`, all are logarithms."""
    sizes = dict(zip(axes.left + axes.right, left.shape[1:] + right.shape[1:], strict=True))
    shape = [sizes[variable] for variable in axes.out]
    if len(sizes) > limits.variables:
        axes, sizes = _merged(axes, sizes)
        left = left.reshape(len(left), *(sizes[variable] for variable in axes.left))
        right = right.reshape(len(right), *(sizes[variable] for variable in axes.right))
    if len(sizes) > limits.variables:
        result = _by_state(left, right, axes, logs, limits)
    elif logs or axes.maximise:
        room = max(limits.entries, left.numel(), right.numel())
        result = _in_pieces(*_aligned(left, right, axes), axes, logs, room)
    elif prod(sizes[variable] for variable in axes.union[len(axes.out) :]) <= FEW_TERMS:
        result = _term_by_term(*_aligned(left, right, axes), axes)
    else:
        result = _as_matrices(left, right, axes)
    return result.reshape(len(result), *shape)


def _aligned(left: Tensor, right: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """Views of one shape: the rows, the variables of the result, then those to reduce."""
    return torch.broadcast_tensors(*axes.align(left, right))


def _within(axes: Axes, variables: Container[int]) -> Axes:
    left, right, out = (tuple([v for v in scope if v in variables]) for scope in axes[:3])
    return Axes(left, right, out, axes.maximise)


def _merged(axes: Axes, sizes: dict[int, int]) -> tuple[Axes, dict[int, int]]:
    """Variables that adjoin in every table that holds any of them become one: the first."""
    places = [{variable: place for place, variable in enumerate(scope)} for scope in axes[:3]]
    merged: dict[int, int] = {}
    first, expected = -1, None
    for variable in axes.union:
        own = [table.get(variable) for table in places]
        first = first if own == expected else variable
        merged[first] = merged.get(first, 1) * sizes[variable]
        expected = [None if place is None else place + 1 for place in own]
    return _within(axes, merged), merged


def _by_state(left: Tensor, right: Tensor, axes: Axes, logs: bool, limits: Limits) -> Tensor:
    """One step with an axis fewer for each state of the first variable."""
    variable = axes.union[0]
    lefts, rights = (
        table.unbind(1 + scope.index(variable)) if variable in scope else (table,)
        for table, scope in ((left, axes.left), (right, axes.right))
    )
    rest = _within(axes, axes.union[1:])
    pieces = (
        contract(lefts[state % len(lefts)], rights[state % len(rights)], rest, logs, limits)
        for state in range(max(len(lefts), len(rights)))
    )
    return torch.stack([*pieces], 1) if axes.out else reduce(_addition(axes, logs), pieces)


def _addition(axes: Axes, logs: bool) -> Any:
    return torch.maximum if axes.maximise else torch.logaddexp if logs else torch.add


def _term_by_term(left: Tensor, right: Tensor, axes: Axes) -> Tensor:
    terms: Iterator[Any] = product([...], *(range(left.shape[axis]) for axis in axes.reduced))
    first = next(terms)
    total = left[first] * right[first]
    for term in terms:
        total.addcmul_(left[term], right[term])
    return total


def _as_matrices(left: Tensor, right: Tensor, axes: Axes) -> Tensor:
    """einsum lays the two tables out as batches of matrices, and never forms their product."""

    def labels(scope: tuple[int, ...]) -> list[int]:
        return [0, *(1 + axes.union.index(variable) for variable in scope)]

    return torch.einsum(left, labels(axes.left), right, labels(axes.right), labels(axes.out))


def _in_pieces(left: Tensor, right: Tensor, axes: Axes, logs: bool, room: int) -> Tensor:
    """The product is made in pieces of about `room` entries, which are reduced in turn."""
    multiply = torch.add if logs else torch.mul
    if not axes.reduced:
        return multiply(left, right)
    longest = max(axes.reduced, key=left.size)
    if left.numel() <= room or left.size(longest) == 1:
        add = torch.amax if axes.maximise else torch.logsumexp
        return add(multiply(left, right), axes.reduced)
    length = max(1, left.size(longest) * room // left.numel())
    pieces = zip(left.split(length, longest), right.split(length, longest), strict=True)
    return reduce(_addition(axes, logs), (_in_pieces(*piece, axes, logs, room) for piece in pieces))
