"""The reference backend: numpy tables, in any semiring."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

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
from jtree_plugins.costs import DENSE_BLOCK_BYTES, DENSE_SECONDS_PER_PRODUCT, DENSE_SECONDS_PER_STEP

jtree_contract = 1


class NumpyBackend(TableBackend[np.ndarray]):
    """The table operations, straight from their definitions."""

    tries_plain = False
    """Whether sums run on plain weights first."""

    def load(self, log_weights: np.ndarray, semiring: Semiring) -> np.ndarray:
        return semiring.encode(log_weights)

    def contract(
        self, left: np.ndarray, right: np.ndarray, axes: Axes, semiring: Semiring
    ) -> np.ndarray:
        product = semiring.multiply(*axes.align(left, right))
        if not (reduced := axes.reduced):
            return product
        return product.max(reduced) if axes.maximise else semiring.reduce(product, reduced)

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
