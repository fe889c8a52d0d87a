"""The sparse backend: tables that list their non-zero entries, multiplied by joins.

Factors arrive and large answers leave as pydata/sparse `COO` arrays. In between, tables are the
bare coordinate arrays, because that library contracts only plain sums, which may underflow, and
holds no table whose dense size passes 2^63.
"""

from __future__ import annotations

from collections.abc import Sequence

from jtree import Factor
from jtree.plugin import Backend, Program, Resources, Runner, Semiring, hookimpl
from jtree_plugins.costs import SPARSE_SECONDS_PER_PRODUCT, SPARSE_SECONDS_PER_STEP, JoinSizes

jtree_contract = 1


class SparseBackend(Backend):
    """Its cost follows the non-zero entries, which show only as it runs. Each join is therefore
    counted before it is made, and refused if it would pass the memory limit."""

    name = "sparse"
    keeps_spare_bytes = False

    def __init__(self, joins: JoinSizes | None = None) -> None:
        self._joins = joins or JoinSizes()

    def supports(self, program: Program, semiring: Semiring) -> str | None:
        return None

    def seconds(self, program: Program) -> float:
        """Sparse factors make the dense count of products meaningless."""
        products = 0 if program.sparse else min(program.operations, 2**200)
        return SPARSE_SECONDS_PER_STEP * len(program.steps) + SPARSE_SECONDS_PER_PRODUCT * products

    def peak_bytes(self, program: Program, factors: Sequence[Factor]) -> int:
        """The factors and one case. The joins come out of the spare memory."""
        stored = [(f.values.data if f.is_sparse else f.values, f.values.ndim) for f in factors]
        return sum(data.size * (16 + 4 * axes) for data, axes in stored) + 32 * sum(program.sizes)

    def prepare(
        self, program: Program, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> Runner:
        from jtree_plugins.sparse.runner import SparseRunner

        limit = self.peak_bytes(program, factors) + resources.spare_bytes
        return SparseRunner(program, semiring, factors, limit, self._joins)


class CountingBackend(SparseBackend):
    """The sparse backend, as `auto`'s first choice for counting on all but tiny models.

    One counts where constraints forbid most assignments, so the tables are mostly zeros.
    """

    name = "counting"

    def supports(self, program: Program, semiring: Semiring) -> str | None:
        return None if semiring.name == "count" else "it only counts"

    def seconds(self, program: Program) -> float:
        return SPARSE_SECONDS_PER_STEP * len(program.steps)


@hookimpl
def jtree_backends() -> list[Backend]:
    return [SparseBackend(), CountingBackend()]
