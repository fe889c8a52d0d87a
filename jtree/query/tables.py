"""The queries on a whole table of cases. What they need is slow to import, so that waits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jtree.domain.variables import Names
from jtree.query.base import Interventions, Queries

if TYPE_CHECKING:
    from jtree.data.encoding import Findings
    from jtree.data.questions import Answers, Question


class TableQueries(Queries):
    """`df` is a pandas, polars, Arrow or Dask table with a column for each observed variable.

    Empty cells are unobserved. `executor` is a Dask `Client` that shares the rows.
    """

    def predict_proba(
        self,
        df: Any,
        variables: Names | None = None,
        executor: Any = None,
        *,
        do: Interventions = None,
    ) -> Any:
        """For each row of `df`, the posteriors of `variables` or of all, in columns (name, state).

        An `executor` is a Dask `Client` that shares the rows.

        >>> from jtree.testing import garden
        >>> import pandas as pd
        >>> cases = pd.DataFrame({"wet": ["yes", None]})
        >>> garden().predict_proba(cases, "rain")["rain", "yes"].round(2).tolist()
        [0.44, 0.2]
        """
        from jtree.data import scoring

        return scoring.predict_proba(self.do(do) if do else self, df, variables, executor)

    def predict(
        self,
        df: Any,
        variables: Names | None = None,
        executor: Any = None,
        *,
        do: Interventions = None,
    ) -> Any:
        """For each row of `df`, the most probable joint value of `variables`, or of all.

        An `executor` is a Dask `Client` that shares the rows.

        >>> from jtree.testing import garden
        >>> import pandas as pd
        >>> garden().predict(pd.DataFrame({"wet": ["yes", "no"]}), "hose")["hose"].tolist()
        ['on', 'off']
        """
        from jtree.data import scoring

        return scoring.predict(self.do(do) if do else self, df, variables, executor)

    def score_samples(self, df: Any, executor: Any = None, *, do: Interventions = None) -> Any:
        """For each row of `df`, its log probability; -inf if it is impossible.

        An `executor` is a Dask `Client` that shares the rows.

        >>> from jtree.testing import garden
        >>> import pandas as pd
        >>> garden().score_samples(pd.DataFrame({"rain": ["yes"]})).round(2).tolist()
        [-1.61]
        """
        from jtree.data import scoring

        return scoring.score_samples(self.do(do) if do else self, df, executor)

    @property
    def threads(self) -> int:
        """The most threads that a query uses."""
        return self.solver.options.thread_count

    def answer_rows(self, question: Question, findings: Findings, executor: Any) -> Answers:
        """The numbers behind the three calls above: a `question` about each row of `findings`.

        An `executor` is a Dask `Client` that shares the rows.

        >>> from jtree.data.encoding import Findings
        >>> from jtree.data.questions import Ask, Question
        >>> from jtree.testing import garden
        >>> import numpy as np
        >>> rain = Findings([0], np.array([[1]]), width=3)
        >>> garden().answer_rows(Question(Ask.NOTHING), rain, None).log_probabilities.round(2)
        array([-1.61])
        """
        from jtree.query.rows import RowScorer

        rows, executor = (
            RowScorer(self.solver, self._maxima),
            executor or self.solver.options.executor,
        )
        if executor is None:
            return rows.answer(question, findings)
        return rows.spread(question, findings, self, executor)
