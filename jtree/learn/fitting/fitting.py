"""`jtree.fit`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from jtree.domain.labels import Label, as_scope
from jtree.errors import ModelError
from jtree.floats import standard_arithmetic
from jtree.learn.fitting.bayes import NetProblem
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.em import expectation_maximisation
from jtree.learn.fitting.history import Fit
from jtree.learn.fitting.settings import Settings
from jtree.models import BayesNet, Model
from jtree.query.cliques import factor_graph
from jtree.runtime.options import Options
from jtree.structure import Effort

ModelType = TypeVar("ModelType", bound=Model)


def fit(
    model: ModelType,
    df: Any,
    prior: float = 1.0,
    max_iter: int = 100,
    tol: float = 1e-6,
    seed: Any = 0,
    *,
    experience: Any = None,
    weights: Any = None,
    fixed: Label | Iterable[Any] | None = (),
    l2: float = 0.0,
    tied: Any = None,
    random_start: bool = False,
    executor: Any = None,
    backend: str = "auto",
    effort: Effort = "auto",
    max_memory: float | None = None,
    threads: int | None = None,
    max_seconds: float | None = None,
) -> Fit[ModelType]:
    """Fit a copy of a model to a table of cases, and keep what it knew where they say nothing.

    A Bayes net is fitted by counting, or by EM if anything is unobserved. Any other model is fitted
    to maximum likelihood by L-BFGS.

    Args:
        model: Its variables and structure stay, and its tables are the start.
        df: A pandas, polars or Arrow table. An empty cell or an absent column is unobserved.
        prior: Bayes nets: a row with no `experience` is worth `prior` times the child's states.
        max_iter: The most iterations.
        tol: Stop when an iteration gains less than this for each case.
        seed: Draws whatever is random in the start.
        experience: Bayes nets: how many cases each of the model's rows is worth. One number, or a
            mapping from a variable to a number or an array over its parents. By default, what
            `model.metadata` stores.
        weights: A column's name, or a number for each row. By default, a column `NumCases`.
        fixed: Tables to leave alone: CPTs by child, other factors by position or by variables.
        l2: Undirected models: the penalty on the squared change in each log weight.
        tied: Undirected models: groups of factors that share one table, or a mapping from a factor
            to a name for each entry; entries of one name share a weight.
        random_start: Start from random tables with the model's zeros.
        executor: A Dask `Client` to share the rows.
        backend, effort, max_memory, threads, max_seconds: As in `compile`.

    >>> import pandas as pd
    >>> net = BayesNet()
    >>> net.add_variable("rain", ["no", "yes"])
    >>> net.add_cpt("rain", [0.9, 0.1])
    >>> result = fit(net, pd.DataFrame({"rain": ["yes"] * 10}), experience=10)
    >>> round(result.model.cpt("rain")["yes"], 6)
    0.55
    """
    settings = Settings(prior, l2, max_iter, tol, seed, random_start, experience, tied)
    options = Options(
        backend, effort, max_memory, threads, executor=executor, max_seconds=max_seconds
    )
    _check(model, settings)
    held = () if fixed is None else as_scope(fixed)
    with standard_arithmetic():
        cases = TrainingCases(model.domain(), df, weights)
        if isinstance(model, BayesNet):
            problem = NetProblem(model, cases, held, settings, options)
            return expectation_maximisation(problem, settings)
        from jtree.learn.fitting.markov import fit_factor_graph

        return fit_factor_graph(model, cases, held, settings, options)


def _check(model: Model, settings: Settings) -> None:
    if not isinstance(model, BayesNet):
        factor_graph(model)
        if settings.experience is not None:
            raise ModelError("experience is for Bayes nets; smooth an undirected model with l2")
        return
    if settings.l2:
        raise ModelError("l2 is for undirected models; smooth a Bayes net with prior")
    if settings.tied is not None:
        raise ModelError("tied is for undirected models")
    defined = model.copy() if model.undefined_rows else model  # The cases may define those rows.
    for name in model.undefined_rows:
        defined.set_family(model.family(name))
    defined.validate()
