"""Exact samples: one collect pass, then one walk from the root for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.data.columns import by_column, pandas_states
from jtree.domain.cases import Cases
from jtree.errors import EvidenceError, TooLargeError
from jtree.program import Goal, Kind
from jtree.query.posteriors import possible
from jtree.runtime.engine import Engine
from jtree.runtime.options import seeded

if TYPE_CHECKING:
    import pandas as pd

SAMPLE = Goal(Kind.SAMPLE)

BLOCK_CELLS = 2**22
"""Samples are drawn in blocks of about this many cells."""


def sample(engine: Engine, n: int, seed: Any, cases: Cases) -> pd.DataFrame:
    import pandas as pd

    domain = engine.domain
    needed = 12 * n * len(domain.names)
    if needed > (limit := replace(engine.options, max_memory=None).memory_limit(needed)):
        raise TooLargeError(f"{n:,} samples need {needed:,} bytes; {int(limit):,} are free")
    codes = np.concatenate(list(sample_blocks(engine, n, seed, cases)), axis=1)
    return pandas_states(domain, range(domain.visible), codes, pd.RangeIndex(n))


def sample_blocks(engine: Engine, n: int, seed: Any, cases: Cases) -> Iterator[np.ndarray]:
    """The states of n samples, in at least one block of (visible variables, samples)."""
    generator = seeded(seed, EvidenceError)
    domain, choices = engine.domain, engine.choices(SAMPLE)
    block = max(1, BLOCK_CELLS // max(1, len(domain.names)))
    for start in range(0, max(n, 1), block):
        draws = generator.random((min(block, n - start), choices))
        states = possible(engine, SAMPLE, replace(cases, draws=draws)).states
        assert states is not None
        yield by_column(states[0, :, : domain.visible])
