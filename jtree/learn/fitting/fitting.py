"""`jtree.fit`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jtree.domain.labels import Label, as_scope
from jtree.domain.variables import Domain
from jtree.errors import ModelError
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.history import Fit, History, ModelType, Settings
from jtree.models import BayesNet
from jtree.progress import progress_bar
from jtree.query.cliques import factor_graph
from jtree.runtime.options import Options
from jtree.structure import Effort


def fit(
    model: ModelType,
    df: Any,
    prior: float = 1.0,
    max_iter: int = 100,
    tol: float = 1e-6,
    seed: Any = 0,
    *,
    weights: Any = None,
    fixed: Label | Iterable[Any] | None = (),
    l2: float = 0.0,
    random_start: bool = False,
    executor: Any = None,
    backend: str = "auto",
    effort: Effort = "auto",
    max_memory: float | None = None,
    threads: int | None = None,
    max_seconds: float | None = None,
) -> Fit[ModelType]:
    """Fit a copy of `model` to a table of cases. An empty cell or absent column is unobserved.

    A Bayes net is fitted by counting, or by EM if anything is unobserved, with `prior` added to
    each count. Any other model is fitted by L-BFGS to maximum likelihood, less `l2` times the
    squared log weights. Iteration starts from the model's tables; `seed` draws the noise that
    tells a latent variable's states apart, and the whole start if `random_start` is set.

    `weights` is a column's name, or a number for each row. `fixed` lists tables to leave alone: a
    Bayes net's by child, other factors by position or tuple of variables. `executor` is a Dask
    `Client` to share the rows. The other arguments are those of `compile`.
    """
    settings = Settings(prior, l2, max_iter, tol, seed, random_start)
    options = Options(
        backend, effort, max_memory, threads, executor=executor, max_seconds=max_seconds
    )
    method: Any
    if isinstance(model, BayesNet):
        from jtree.learn.fitting.bayes import fit_bayes_net as method

        model.validate()
        if l2:
            raise ModelError("l2 is for undirected models; smooth a Bayes net with prior")
    else:
        from jtree.learn.fitting.markov import fit_factor_graph as method

        factor_graph(model)
    cases = TrainingCases(Domain(model.variables), df, weights)
    held = () if fixed is None else as_scope(fixed)
    with progress_bar("fitting", total=max_iter) as bar, np.errstate(divide="ignore"):
        return method(model, cases, held, settings, options, History(bar))
