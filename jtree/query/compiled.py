"""The compiled model: every query, by its public name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from jtree.contract import BaseBackend
from jtree.contract.registry import backends, look_up
from jtree.domain.labels import Label
from jtree.errors import FormatError, TooLargeError
from jtree.formats import Document
from jtree.models import Model
from jtree.query.best import BestQueries
from jtree.query.calibration import CalibrationQueries
from jtree.query.cliques import CliqueTree, Effort, factor_graph
from jtree.query.editing import EditingQueries
from jtree.query.influence import InfluenceQueries
from jtree.query.messages import MessageQueries
from jtree.query.posteriors import PosteriorQueries
from jtree.query.ranking import RankingQueries
from jtree.query.results import Info
from jtree.query.sampling import SamplingQueries
from jtree.query.sensitivity import SensitivityQueries
from jtree.query.tables import TableQueries
from jtree.runtime.options import Options
from jtree.runtime.solvers.solver import MARGINALS

_SAVED_OPTIONS = ("backend", "effort", "max_memory", "max_seconds", "threads")


def compile(
    model: Model,
    backend: str | BaseBackend = "auto",
    order: Iterable[Label] | None = None,
    effort: Effort = "auto",
    max_memory: float | None = None,
    threads: int | None = None,
    *,
    max_seconds: float | None = None,
    executor: Any = None,
    once: bool = False,
) -> CompiledModel:
    """Compile a model, to query it many times.

    `backend` is a name or a `Backend`. `order` is an elimination order; without one, `effort` is
    the seconds to spend looking for a small tree. `max_memory` is in bytes, and `threads` is the
    most to use. `max_seconds` limits the estimated work of one query, by default to an hour.
    `executor` is a Dask `Client` that shares wide queries and tables.

    `once` suits a single question: it never spends time for the sake of later ones. No model needs
    it: one too wide as a whole is accepted, and each query is then planned for its own evidence.

    >>> from jtree import MarkovNet
    >>> coin = MarkovNet()
    >>> coin.add_variable("side", ["heads", "tails"])
    >>> coin.add_factor(["side"], [3, 1])
    >>> compile(coin).marginals().to_dict()
    {'side': {'heads': 0.75, 'tails': 0.25}}
    """
    options = Options(backend, effort, max_memory, threads, once, executor, max_seconds)
    compiled = CompiledModel(model, options, order)
    if backend != "auto":  # One that is unknown, or that declines the model, is refused at once.
        if isinstance(backend, str):
            look_up(backend, backends(), "backend")
        if not compiled.solver.deferred:
            with suppress(TooLargeError):  # Evidence may still bring a query within the limits.
                compiled.solver.whole.engine.plan(MARGINALS)
    return compiled


class CompiledModel(
    PosteriorQueries,
    BestQueries,
    SamplingQueries,
    SensitivityQueries,
    RankingQueries,
    InfluenceQueries,
    CalibrationQueries,
    MessageQueries,
    TableQueries,
    EditingQueries,
):
    """A model with its clique tree. It holds no evidence, and threads may share it.

    Every query takes three kinds of premise:

    - `evidence={name: state}`, where a set of states means "one of these";
    - `likelihood={name: weights}`, which multiplies the model;
    - `do={name: state}`, which sets a variable of a Bayes net regardless of its causes.

    >>> from jtree.testing import garden
    >>> round(garden().marginals(["rain"], {"wet": "yes"}, do={"hose": "on"})["rain"]["yes"], 2)
    0.21
    """

    @property
    def model(self) -> Model:
        """A copy of the model as it was compiled."""
        return self._model.copy()

    @property
    def variables(self) -> Mapping[Label, tuple[Label, ...]]:
        return self._model.variables

    @cached_property
    def clique_tree(self) -> CliqueTree:
        return CliqueTree(self.solver.whole.engine.skeleton.tree, self.solver.whole.domain)

    @cached_property
    def info(self) -> Info:
        """Sizes and costs. It prints as a short report."""
        whole = self.solver.whole
        plan, tree = whole.engine.plan(MARGINALS), whole.engine.skeleton.tree
        return Info(
            variables=self.domain.visible,
            factors=len(whole.factors),
            cliques=len(tree.cliques),
            width=tree.width,
            table_entries=tree.table_entries,
            operations=plan.operations,
            peak_bytes=plan.peak_bytes,
            backend=plan.backend.name,
        )

    def to_document(self) -> Document:
        """What `jtree.save` and pickling keep: the model, its elimination order and the options.

        A model that is too wide as a whole, or compiled for one question, has no order.

        >>> from jtree.testing import garden
        >>> list(garden().to_document().arrays)
        ['order']
        """
        meta = {name: getattr(self.solver.options, name) for name in _SAVED_OPTIONS}
        if not isinstance(meta["backend"], str):
            is_registered = backends().get(meta["backend"].name) is meta["backend"]
            meta["backend"] = meta["backend"].name if is_registered else "auto"
        if not self.solver.keeps_order():
            return Document("compiled", meta, {}, self._model)
        order = np.array(self.solver.whole.engine.skeleton.tree.order, np.int64)
        return Document("compiled", meta, {"order": order}, self._model)

    @staticmethod
    def from_document(document: Document) -> CompiledModel:
        """Compile a `document` again, in its order. Nothing saved reaches a kernel unchecked.

        >>> from jtree.testing import garden
        >>> list(CompiledModel.from_document(garden().to_document()).variables)
        ['rain', 'hose', 'wet']
        """
        meta, model = document.meta, document.model
        if model is None:
            raise FormatError("the compiled model has no model in it")
        options = {name: meta[name] for name in _SAVED_OPTIONS}
        if "order" not in document.arrays:
            return compile(model, **options)
        names = factor_graph(model).domain().names
        order = [names[variable] for variable in document.arrays["order"].tolist()]
        return compile(model, order=order, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel.from_document, (self.to_document(),)

    def __repr__(self) -> str:
        return f"<CompiledModel of {self._model!r}>"
