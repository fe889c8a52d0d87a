"""Exact samples: one collect pass, then one walk from the root for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.data.columns import by_column, pandas_states
from jtree.domain.cases import Cases
from jtree.errors import EvidenceError
from jtree.program import Goal, Kind
from jtree.runtime.options import check_fits, seeded
from jtree.runtime.solver import Solver

if TYPE_CHECKING:
    import pandas as pd

SAMPLE = Goal(Kind.SAMPLE)

BLOCK_CELLS = 2**22
"""Samples are drawn in blocks of about this many cells."""


def sample(solver: Solver, n: int, seed: Any, cases: Cases) -> pd.DataFrame:
    import pandas as pd

    domain = solver.domain
    check_fits(12 * n * len(domain.names), f"{n:,} samples")
    codes = np.concatenate(list(sample_blocks(solver, n, seed, cases)), axis=1)
    return pandas_states(domain, range(domain.visible), codes, pd.RangeIndex(n))


def sample_blocks(solver: Solver, n: int, seed: Any, cases: Cases) -> Iterator[np.ndarray]:
    """The states of n samples, in at least one block of (visible variables, samples)."""
    generator = seeded(seed, EvidenceError)
    domain, choices = solver.domain, solver.choices(SAMPLE)
    block = max(1, BLOCK_CELLS // max(1, len(domain.names)))
    for start in range(0, max(n, 1), block):
        draws = generator.random((min(block, n - start), choices))
        with np.errstate(under="ignore"):
            states = solver.run_possible(SAMPLE, replace(cases, draws=draws)).states
        assert states is not None
        yield by_column(states[0, :, : domain.visible])
