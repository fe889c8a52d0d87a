"""The reference backend: numpy tables, in any semiring."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from math import prod

import numpy as np

from jtree import Factor
from jtree.floats import standard_arithmetic
from jtree.plugin import (
    Axes,
    Backend,
    Cases,
    Program,
    Resources,
    Result,
    Runner,
    Semiring,
    TableBackend,
    TableRunner,
    hookimpl,
)
from jtree_plugins.costs import (
    DENSE_BLOCK_BYTES,
    DENSE_MERGED_ENTRIES,
    DENSE_SECONDS_PER_PRODUCT,
    DENSE_SECONDS_PER_STEP,
)

jtree_contract = 1


class NumpyBackend(TableBackend[np.ndarray]):
    """The table operations, by broadcasting."""

    tries_plain = False
    """Whether sums run on plain weights first."""

    def load(self, log_weights: np.ndarray, semiring: Semiring) -> np.ndarray:
        return semiring.encode(log_weights)

    def contract(
        self, left: np.ndarray, right: np.ndarray, axes: Axes, semiring: Semiring
    ) -> np.ndarray:
        left, right = axes.align(left, right)
        reduce = np.max if axes.maximise else semiring.reduce
        if max(left.size, right.size) < DENSE_MERGED_ENTRIES:
            product = semiring.multiply(left, right)
            return reduce(product, reduced) if (reduced := axes.reduced) else product
        shape, reduced = np.broadcast_shapes(left.shape, right.shape), axes.reduced
        groups = _alike_axes(left, right, shape, reduced)
        product = semiring.multiply(_merged(left, groups), _merged(right, groups))
        if gone := tuple(at for at, group in enumerate(groups) if group[0] in reduced):
            product = reduce(product, gone)
        kept = [axis for group in groups for axis in group if axis not in reduced]
        return product.reshape([shape[axis] for axis in kept]).transpose(np.argsort(kept))

    def read(self, table: np.ndarray, semiring: Semiring) -> np.ndarray:
        return semiring.to_log(table) if semiring.to_log else table

    def prepare(
        self, program: Program, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> Runner:
        log_form = semiring.log_form or semiring
        # A maximum is as quick in logarithms, where it also keeps the smallest differences.
        is_plain = self.tries_plain and semiring.log_form and semiring.reduction == "sum"
        forms = [semiring, log_form] if is_plain else [log_form]
        room = min(DENSE_BLOCK_BYTES, self.peak_bytes(program, factors) + resources.spare_bytes)
        return _NumpyRunner(lambda form: TableRunner(self, program, form, factors, room), forms)


def _alike_axes(
    left: np.ndarray, right: np.ndarray, shape: tuple[int, ...], reduced: tuple[int, ...]
) -> list[list[int]]:
    """Groups of axes that can act as one, the longest last: numpy is slow on short inner loops.

    Each has the order in which the larger table is stored, so that it often needs no copy.
    """
    strides, groups = max(left, right, key=np.size).strides, defaultdict(list)
    for axis in sorted(range(len(shape)), key=strides.__getitem__, reverse=True):
        groups[axis in reduced, left.shape[axis] == 1, right.shape[axis] == 1].append(axis)
    return sorted(groups.values(), key=lambda group: prod([shape[axis] for axis in group]))


def _merged(table: np.ndarray, groups: list[list[int]]) -> np.ndarray:
    extents = [prod([table.shape[axis] for axis in group]) for group in groups]
    return np.ascontiguousarray(table.transpose([*chain(*groups)])).reshape(extents)


class DenseBackend(NumpyBackend):
    """Computes with plain weights, and again with logarithms if any product left their range."""

    name = "dense"
    tries_plain = True

    def seconds(self, program: Program) -> float:
        steps = DENSE_SECONDS_PER_STEP * len(program.steps)
        return steps + DENSE_SECONDS_PER_PRODUCT * program.operations


class _NumpyRunner:
    """Runs in the last of some forms of a semiring, unless an earlier one stays within range.

    The processor flags every underflow and overflow, so a run without a flag lost nothing.
    """

    def __init__(self, prepare: Callable[[Semiring], Runner], forms: list[Semiring]) -> None:
        self._runners = [cache(partial(prepare, form)) for form in forms]

    @standard_arithmetic()
    def run(self, cases: Cases) -> Result:
        for runner in self._runners[:-1]:
            with suppress(FloatingPointError), np.errstate(under="raise", over="raise"):
                return runner().run(cases)
        return self._runners[-1]().run(cases)


@hookimpl
def jtree_backends() -> list[Backend]:
    return [DenseBackend()]
