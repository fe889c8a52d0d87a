"""Exact samples: one collect pass, then one walk from the root for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.data.columns import by_column, pandas_states
from jtree.domain.arguments import check_count
from jtree.domain.evidence import Evidence
from jtree.errors import EvidenceError
from jtree.program import Goal, Kind
from jtree.query.base import Interventions, Queries
from jtree.runtime.costs import BLOCK_CELLS
from jtree.runtime.options import check_fits, seeded

if TYPE_CHECKING:
    import pandas as pd

SAMPLE = Goal(Kind.SAMPLE)


class SamplingQueries(Queries):
    def sample(
        self,
        n: int,
        seed: Any = None,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        do: Interventions = None,
    ) -> pd.DataFrame:
        """`n` exact, independent samples from the posterior, one a row. A `seed` repeats them.

        >>> from jtree.testing import garden
        >>> garden().sample(5, seed=0, evidence={"wet": "yes"}).shape
        (5, 3)
        """
        import pandas as pd

        n = check_count(n, "n", error=EvidenceError)
        check_fits(12 * n * len(self.domain.names), f"{n:,} samples")
        codes = np.concatenate(list(self.sample_blocks(n, seed, evidence, likelihood, do=do)), 1)
        return pandas_states(self.domain, range(self.domain.visible), codes, pd.RangeIndex(n))

    def sample_blocks(
        self,
        n: int,
        seed: Any = None,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        do: Interventions = None,
    ) -> Iterator[np.ndarray]:
        """As `sample`, in bounded memory: at least one block of state numbers (variables, rows).

        The blocks hold `n` samples in all, and a `seed` repeats them.

        >>> from jtree.testing import garden
        >>> next(garden().sample_blocks(5)).shape
        (3, 5)
        """
        this = self.do(do) if do else self
        solver, case, domain = this.solver, this._encode(evidence, likelihood), this.domain
        generator, choices = seeded(seed, EvidenceError), solver.choices(SAMPLE)
        block = max(1, BLOCK_CELLS // max(1, len(domain.names)))
        for start in range(0, max(check_count(n, "n", error=EvidenceError), 1), block):
            draws = generator.random((min(block, n - start), choices))
            with np.errstate(under="ignore"):
                states = solver.run_possible(SAMPLE, replace(case, draws=draws)).states
            assert states is not None
            yield by_column(states[0, :, : domain.visible])
