"""The compiled model: every query, by its public name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from math import inf
from numbers import Integral
from operator import getitem
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.contract import BaseBackend, Semiring
from jtree.contract.registry import backends
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.domain.variables import Names
from jtree.errors import EvidenceError, FormatError, ModelError
from jtree.formats import Document
from jtree.models import BayesNet, Model
from jtree.query import diagnosis, editing, posteriors
from jtree.query.calibration import Calibration, Calibrator
from jtree.query.cliques import CliqueTree, Effort, factor_graph
from jtree.query.explanation import Explanation
from jtree.query.maxima import Maxima, Ranked
from jtree.query.results import FactorTables, Info, Marginals
from jtree.runtime.engine import as_semiring
from jtree.runtime.options import Options
from jtree.runtime.precision import log_ratio
from jtree.runtime.solver import MARGINALS, Solver
from jtree.table import Table

if TYPE_CHECKING:
    import pandas as pd

    from jtree.data.encoding import Findings
    from jtree.data.questions import Answers, Question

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

    `order` is an elimination order; without one, `effort` is the seconds to spend looking for a
    small tree. `max_memory` is in bytes, and `max_seconds` limits the estimated work of one query,
    by default to an hour. `executor` is a Dask `Client` that shares wide queries and tables.

    `once` suits a single question: `auto` then counts the time that a backend takes to start, and
    a wide model is ordered only after the evidence has simplified it.
    """
    options = Options(backend, effort, max_memory, threads, once, executor, max_seconds)
    compiled = CompiledModel(model, options, order)
    if not compiled.solver.deferred:
        compiled.solver.engine.plan(MARGINALS)
    return compiled


class CompiledModel:
    """A model with its clique tree. It holds no evidence, and threads may share it.

    Every query takes `evidence={name: state}`, where a set of states means "one of these", and
    `likelihood={name: weights}`, which multiplies the model.
    """

    def __init__(
        self,
        model: Model,
        options: Options,
        order: Iterable[Label] | None = None,
        like: Solver | None = None,
    ) -> None:
        self.solver = solver = Solver(factor_graph(model), options, order, like)
        """What the queries run on, with variables and states as numbers."""
        self._model, self.domain = model.copy(), solver.domain
        self._encode, self._select = solver.encoder.encode, solver.domain.select

    @property
    def model(self) -> Model:
        """A copy of the model as it was compiled."""
        return self._model.copy()

    @property
    def variables(self) -> Mapping[Label, tuple[Label, ...]]:
        return self._model.variables

    @property
    def threads(self) -> int:
        """The most threads that a query uses."""
        return self.solver.options.thread_count

    @cached_property
    def clique_tree(self) -> CliqueTree:
        return CliqueTree(self.solver.engine.skeleton.tree, self.domain)

    @cached_property
    def info(self) -> Info:
        """Sizes and costs. It prints as a short report."""
        plan, tree = self.solver.engine.plan(MARGINALS), self.solver.engine.skeleton.tree
        return Info(
            variables=self.domain.visible,
            factors=len(self.solver.factors),
            cliques=len(tree.cliques),
            width=tree.width,
            table_entries=tree.table_entries,
            operations=plan.operations,
            peak_bytes=plan.peak_bytes,
            backend=plan.backend.name,
        )

    def marginals(
        self, variables: Names | None = None, evidence: Evidence = None, likelihood: Evidence = None
    ) -> Marginals:
        """The posterior of each of `variables`, or of all. Observed variables are one-hot."""
        cases = self._encode(evidence, likelihood)
        asked, cases.wanted = self._select(variables)
        return Marginals(self.domain, asked, self.solver.run_possible(MARGINALS, cases).values[0])

    def max_marginals(
        self, variables: Names | None = None, evidence: Evidence = None, likelihood: Evidence = None
    ) -> Marginals:
        """For each state, the log weight of the best assignment through it."""
        cases = self._encode(evidence, likelihood)
        asked, _ = self._select(variables)
        return Marginals(self.domain, asked, self._maxima.max_marginals(asked, cases))

    def joint(
        self, variables: Names, evidence: Evidence = None, likelihood: Evidence = None
    ) -> Table:
        """The posterior over any variables together, with its axes in the order given."""
        asked = self.domain.variables(variables)
        return posteriors.joint(self.solver, asked, self._encode(evidence, likelihood))

    def factor_marginals(
        self, evidence: Evidence = None, likelihood: Evidence = None
    ) -> FactorTables:
        """The posterior over the scope of each factor."""
        return self._factors.marginals(self._full_case(evidence, likelihood))

    def calibrate(self, evidence: Evidence = None, likelihood: Evidence = None) -> Calibration:
        """The belief of each clique, and the messages both ways on each edge."""
        return self._calibrator.calibrate(self.solver, self._encode(evidence, likelihood))

    def log_partition(self, evidence: Evidence = None, likelihood: Evidence = None) -> float:
        """The log of the total weight that agrees with the evidence; -inf if none does."""
        return posteriors.log_partition(self.solver, self._encode(evidence, likelihood))

    def log_probability(self, evidence: Evidence = None, likelihood: Evidence = None) -> float:
        """log P(evidence); -inf if it is impossible."""
        return log_ratio(self.log_partition(evidence, likelihood), self.solver.log_normaliser)

    def evaluate(
        self, semiring: str | Semiring, evidence: Evidence = None, likelihood: Evidence = None
    ) -> Any:
        """The model's total in a semiring, such as "count" or "min-sum"."""
        algebra = as_semiring(semiring)
        solver = self.solver if algebra.reduction else self._unchained
        cases = solver.encoder.encode(evidence, likelihood)
        if algebra.reduction == "max":
            return posteriors.decoded(algebra, self._maxima.best(None, cases)[0])
        return posteriors.evaluate(solver, algebra, cases)

    def mpe(self, evidence: Evidence = None, likelihood: Evidence = None) -> Explanation:
        """The most probable explanation: a best assignment of every variable."""
        return self._best(None, self._encode(evidence, likelihood))

    def top_k(
        self, k: int, evidence: Evidence = None, likelihood: Evidence = None
    ) -> list[Explanation]:
        """The k best assignments, best first; fewer if fewer are possible."""
        k, cases = _count(k, "k"), self._encode(evidence, likelihood)
        return self._explanations(None, self._maxima.top_k(None, k, cases), cases) if k else []

    def marginal_map(
        self, variables: Names, evidence: Evidence = None, likelihood: Evidence = None
    ) -> Explanation:
        """The most probable joint value of `variables`, with the rest summed out."""
        return self._best(self.domain.variables(variables), self._encode(evidence, likelihood))

    def _best(self, variables: Sequence[int] | None, case: Cases) -> Explanation:
        found = self._maxima.best(variables, case)
        if found[0].item() == -inf:
            raise self.solver.encoder.impossible(case)
        return self._explanations(variables, found, case)[0]

    def _explanations(
        self, variables: Sequence[int] | None, found: Ranked, case: Cases
    ) -> list[Explanation]:
        domain, (log_weights, states) = self.domain, found
        names: Sequence[Label] = domain.shown.labels
        labels = domain.states
        if variables is not None:
            names, labels = [names[v] for v in variables], [labels[v] for v in variables]
            states = states.take(variables, axis=1)
        total: Any = partial(posteriors.log_partition, self.solver, case)
        total = cache(total) if len(states) > 1 else total
        return [
            Explanation(dict(zip(names, map(getitem, labels, row), strict=False)), weight, total)
            for row, weight in zip(states.tolist(), log_weights.tolist(), strict=True)
        ]

    def sample(
        self, n: int, seed: Any = None, evidence: Evidence = None, likelihood: Evidence = None
    ) -> pd.DataFrame:
        """Exact, independent samples from the posterior, one a row."""
        from jtree.query.sampling import sample

        return sample(self.solver, _count(n, "n"), seed, self._encode(evidence, likelihood))

    def sample_blocks(
        self, n: int, seed: Any = None, evidence: Evidence = None, likelihood: Evidence = None
    ) -> Iterator[np.ndarray]:
        """The samples of `sample` in bounded memory: blocks of state numbers (variables, rows)."""
        from jtree.query.sampling import sample_blocks

        return sample_blocks(self.solver, _count(n, "n"), seed, self._encode(evidence, likelihood))

    def entropy(self, evidence: Evidence = None, likelihood: Evidence = None) -> float:
        """The entropy of the joint posterior, in nats."""
        return self._factors.entropy(self._unchained.encoder.encode(evidence, likelihood))

    def rank_tests(
        self,
        target: Label,
        candidates: Names | None = None,
        evidence: Evidence = None,
        likelihood: Evidence = None,
    ) -> dict[Label, float]:
        """Each candidate's mutual information with `target`, in nats, best first.

        By default the candidates are all the other unobserved variables.
        """
        asked = None if candidates is None else self.domain.variables(candidates)
        cases = self._encode(evidence, likelihood)
        return diagnosis.rank_tests(self.solver, self.domain.variable(target), asked, cases)

    def sensitivity(
        self,
        variable: Label,
        state: Label,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        covary: bool = False,
    ) -> FactorTables:
        """The derivative of P(variable = state | evidence) by every entry of every table.

        With `covary`, the rest of an entry's CPT row gives way in proportion, keeping its sum.
        """
        number = self.domain.variable(variable)
        cases = self._full_case(evidence, likelihood)
        return self._factors.sensitivity(number, self.domain.state(number, state), covary, cases)

    def predict_proba(self, df: Any, variables: Names | None = None, executor: Any = None) -> Any:
        """Each row's posteriors, in columns (variable, state). Empty cells are unobserved."""
        from jtree.data import scoring

        return scoring.predict_proba(self, df, variables, executor)

    def predict(self, df: Any, variables: Names | None = None, executor: Any = None) -> Any:
        """Each row's most probable joint value of `variables`, or of all."""
        from jtree.data import scoring

        return scoring.predict(self, df, variables, executor)

    def score_samples(self, df: Any, executor: Any = None) -> Any:
        """Each row's log probability; -inf if it is impossible."""
        from jtree.data import scoring

        return scoring.score_samples(self, df, executor)

    def answer_rows(self, question: Question, findings: Findings, executor: Any) -> Answers:
        """The numbers behind `predict_proba`, `predict` and `score_samples`."""
        from jtree.query.rows import Rows

        rows, executor = Rows(self.solver, self._maxima), executor or self.solver.options.executor
        if executor is None:
            return rows.answer(question, findings)
        return rows.spread(question, findings, self, executor)

    def anneal(self, temperature: float) -> CompiledModel:
        """The compiled model with each factor raised to the power 1/temperature."""
        graph = editing.annealed(self._unchained.graph, temperature)
        return CompiledModel(graph, self.solver.options, like=self._full)

    def with_tables(self, tables: Mapping[Any, Any]) -> CompiledModel:
        """The compiled model with other numbers and the same tree.

        A Bayes net's tables are keyed by child; other factors by position or tuple of variables.
        The numbers for a factor that was added with `log=True` are log weights.
        """
        model = editing.with_tables(self._model, tables)
        return CompiledModel(model, self.solver.options, like=self.solver)

    @cached_property
    def _maxima(self) -> Maxima:
        """Auxiliary variables must be summed before the others are maximised."""
        if self.domain.visible == len(self.domain.names):
            return Maxima(self.solver)
        from jtree.query.noisy import NoisyMaxima

        return NoisyMaxima(self._model, self.solver)

    @cached_property
    def _full(self) -> Solver:
        """The solver for queries on whole CPTs, in which no noisy-MAX is a chain."""
        if self.domain.visible == len(self.domain.names) or not isinstance(self._model, BayesNet):
            return self.solver
        return Solver(self._model.to_factor_graph(full_tables=True), self.solver.options)

    @cached_property
    def _calibrator(self) -> Calibrator:
        return Calibrator(self.solver)

    @property
    def _unchained(self) -> Solver:
        """As `_full`, for the queries whose answers auxiliary variables would change."""
        if self._full.domain.visible < len(self._full.domain.names):
            raise ModelError(
                "this query needs whole tables, and the factor graph holds a noisy-MAX as a chain; "
                "make it with to_factor_graph(full_tables=True)"
            )
        return self._full

    def _full_case(self, evidence: Evidence, likelihood: Evidence) -> Cases:
        return self._full.encoder.encode(evidence, likelihood)

    @cached_property
    def _factors(self) -> diagnosis.FactorQueries:
        return diagnosis.FactorQueries(self._full)

    def to_document(self) -> Document:
        """What `jtree.save` and pickling keep: the model, its elimination order and the options.

        A wide model compiled for one question has no order.
        """
        meta = {name: getattr(self.solver.options, name) for name in _SAVED_OPTIONS}
        if not isinstance(meta["backend"], str):
            is_registered = backends().get(meta["backend"].name) is meta["backend"]
            meta["backend"] = meta["backend"].name if is_registered else "auto"
        if self.solver.deferred:
            return Document("compiled", meta, {}, self._model)
        order = np.array(self.solver.engine.skeleton.tree.order, np.int64)
        return Document("compiled", meta, {"order": order}, self._model)

    @staticmethod
    def from_document(document: Document) -> CompiledModel:
        """Compile again in the saved order. Nothing saved reaches a kernel unchecked."""
        meta, model = document.meta, document.model
        if model is None:
            raise FormatError("the compiled model has no model in it")
        options = {name: meta[name] for name in _SAVED_OPTIONS}
        if "order" not in document.arrays:
            return compile(model, once=True, **options)
        names = factor_graph(model).domain().names
        order = [names[variable] for variable in document.arrays["order"].tolist()]
        return compile(model, order=order, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel.from_document, (self.to_document(),)

    def __repr__(self) -> str:
        return f"<CompiledModel of {self._model!r}>"


def _count(value: object, name: str) -> int:
    if not (isinstance(value, Integral) and int(value) >= 0):
        raise EvidenceError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)
