"""`jtree.learn_structure`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jtree.domain.frames import as_frame
from jtree.floats import standard_arithmetic
from jtree.learn.fitting import Fit
from jtree.learn.fitting.bayes import NetProblem
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.em import expectation_maximisation
from jtree.learn.fitting.settings import Settings
from jtree.learn.structure.learner import Learner
from jtree.models import BayesNet
from jtree.runtime.options import Options
from jtree.structure import Effort, check_effort

_TOL = 1e-5
_UNSMOOTHED = Settings(prior=0.0, max_iter=5, tol=_TOL)
"""For the EM that goes on from the fitted net to the highest likelihood, which BIC asks for."""


def learn_structure(
    df: Any,
    max_width: int | None = None,
    effort: Effort = "auto",
    required: Iterable[Any] = (),
    forbidden: Iterable[Any] = (),
    bins: Any = None,
    seed: Any = 0,
    *,
    prior: float = 1.0,
    weights: Any = None,
) -> Fit[BayesNet]:
    """Search for the Bayes net of highest BIC, and fit it. Ctrl-C keeps the best net so far.

    The result's `bic` is that of the arcs, at their highest likelihood. Its `model` is smoothed,
    its `history` has the score of each better net, and `converged` is False after Ctrl-C.

    Args:
        df: A pandas, polars or Arrow table, with a variable in each column. Cells may be empty.
        max_width: The net compiles within this width. With 1 it is the exact Chow-Liu forest.
        effort: The most seconds to search for. "auto" is a few times a greedy search.
        required, forbidden: Arcs, as pairs (parent, child).
        bins: As in `BayesNet.from_data`.
        seed: Draws the moves of the search.
        prior: The pseudo-count of each entry of the fitted CPTs.
        weights: A number for each row, or the name of their column; by default `NumCases`.

    >>> import pandas as pd
    >>> df = pd.DataFrame({"rain": [0, 0, 1, 1] * 9, "wet": [0, 0, 1, 1] * 9, "odd": [0, 1] * 18})
    >>> list(learn_structure(df).model.to_networkx().edges)
    [('rain', 'wet')]
    """
    check_effort(effort)
    settings = Settings(prior, tol=_TOL)
    frame = as_frame(df)
    is_column = isinstance(weights, str | int) and weights in frame.columns
    variables = frame.drop([weights]) if is_column else frame
    net = BayesNet.from_data(variables, bins=bins)
    with standard_arithmetic():
        learner = Learner(net, df, weights, seed)
        limits = learner.limits(max_width, required, forbidden)
        parents, history, is_finished = limits.required, [], True
        try:
            for parents, score in learner.improvements(limits, effort):  # noqa: B007
                history.append(float(score))
        except KeyboardInterrupt:
            is_finished = False
            warnings.warn("the search was interrupted; this is its best net so far", stacklevel=2)
        parents = learner.narrowed(parents, limits)
        result = _fitted(learner.net(parents), learner.cases, settings)
        if learner.rows_with_gaps:
            sharp = _fitted(result.model, learner.cases, _UNSMOOTHED).log_likelihood
            bic = sharp - learner.scores.penalty(parents)
        else:
            bic = learner.scores.total(parents)
    return replace(result, history=history, converged=is_finished and result.converged, bic=bic)


def _fitted(net: BayesNet, cases: TrainingCases, settings: Settings) -> Fit[BayesNet]:
    """As `fit`, on cases that have been read already."""
    return expectation_maximisation(NetProblem(net, cases, (), settings, Options()), settings)
