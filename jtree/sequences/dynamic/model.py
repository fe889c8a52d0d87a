"""The dynamic Bayes net as users query it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import is_
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.domain.variables import Names
from jtree.floats import log_of, standard_arithmetic
from jtree.formats import Document
from jtree.learn.fitting import Fit
from jtree.learn.fitting.em import expectation_maximisation
from jtree.learn.fitting.settings import Settings
from jtree.models import FactorGraph
from jtree.program import Kind
from jtree.runtime.options import Options
from jtree.sequences.common import keywords
from jtree.sequences.dynamic.compiled import CompiledNet
from jtree.sequences.dynamic.fitting import DynamicProblem, Fitted
from jtree.sequences.dynamic.observations import Series
from jtree.sequences.dynamic.template import DynamicModel
from jtree.sequences.dynamic.time_slices import Placement, Structure
from jtree.sequences.filtering import Filter
from jtree.sequences.findings import Packing

_EXPERIENCE = {False: "experience", True: "initial_experience"}
"""The keys of a variable's metadata, by whether the CPT is for the first step alone."""


class DynamicBayesNet(DynamicModel):
    """A Bayes net that repeats at each step, with arcs from the step before (Murphy 2002).

    A query takes `observations`: one sequence, or a list of them and then returns an answer for
    each. A sequence is a table with a row per step, a mapping of columns, or a list of findings
    {name: state}. A set means "one of these states". `likelihood` maps a variable to an array
    (length, states) of weights; for many sequences, it is a list of such mappings.

    Args:
        name: The net's name.
        backend, threads, max_memory, max_seconds: As in `compile`.

    >>> net = DynamicBayesNet()
    >>> net.add_variable("rain", ["no", "yes"])
    >>> net.add_variable("umbrella", ["no", "yes"])
    >>> net.add_initial_cpt("rain", [0.5, 0.5])
    >>> net.add_cpt("rain", [[0.7, 0.3], [0.3, 0.7]], previous=["rain"])
    >>> net.add_cpt("umbrella", [[0.8, 0.2], [0.1, 0.9]], parents=["rain"])
    >>> days = {"umbrella": ["yes", "yes", "no"]}
    >>> net.viterbi(days).path["rain"]
    ['yes', 'yes', 'no']
    """

    def __init__(
        self,
        name: str = "",
        *,
        backend: Any = "auto",
        threads: int | None = None,
        max_memory: float | None = None,
        max_seconds: float | None = None,
    ) -> None:
        super().__init__(name)
        self._options = Options(backend, "auto", max_memory, threads, max_seconds=max_seconds)
        self._cache: tuple[tuple[Any, ...], CompiledNet] | None = None

    def posteriors(
        self,
        observations: Any,
        variables: Names | None = None,
        *,
        likelihood: Any = None,
        smooth: bool = True,
    ) -> Any:
        """For each of `variables`, or of all, its posterior at each step: (length, states).

        Without `smooth`, each step is given only the observations up to it, as in a filter.

        >>> net = DynamicBayesNet()
        >>> net.add_variable("coin", ["heads", "tails"])
        >>> net.add_cpt("coin", [0.75, 0.25])
        >>> net.posteriors([{}, {}], likelihood={"coin": [None, [1, 3]]})["coin"].round(2).tolist()
        [[0.75, 0.25], [0.5, 0.5]]
        """
        net, series = self._read(observations, likelihood)
        names = net.domain.names
        asked = range(len(names)) if variables is None else net.domain.variables(variables)
        beliefs = net.ask(Kind.MARGINALS, series, asked, smooth).watches
        columns = {names[variable]: steps for variable, steps in zip(asked, beliefs, strict=True)}
        return series.packing.answer(_by_sequence(columns, series.packing))

    def viterbi(self, observations: Any, *, likelihood: Any = None) -> Any:
        """An `Explanation` of all the variables: `.path[name]` lists the most probable states.

        `observations` and `likelihood` are as the class describes.

        >>> net = DynamicBayesNet()
        >>> net.add_variable("coin", ["heads", "tails"])
        >>> net.add_cpt("coin", [0.75, 0.25])
        >>> net.viterbi({"coin": ["tails", None]}).path
        {'coin': ['tails', 'heads']}
        """
        net, series = self._read(observations, likelihood)
        domain, best = net.domain, net.ask(Kind.BEST, series, range(len(net.domain.names)))
        paths = {
            name: np.array(states, object)[steps].tolist()
            for name, states, steps in zip(domain.names, domain.states, best.watches, strict=True)
        }
        each = _by_sequence(paths, series.packing)
        return series.packing.explanations(each, best, lambda: net.ask(Kind.TOTAL, series))

    def log_likelihood(self, observations: Any, *, likelihood: Any = None) -> Any:
        """log P(observations); -inf if they are impossible. For many sequences, an array.

        `observations` and `likelihood` are as the class describes.

        >>> net = DynamicBayesNet()
        >>> net.add_variable("coin", ["heads", "tails"])
        >>> net.add_cpt("coin", [0.75, 0.25])
        >>> round(net.log_likelihood({"coin": ["tails", "tails"]}), 3)
        -2.773
        """
        net, series = self._read(observations, likelihood)
        totals = net.ask(Kind.TOTAL, series).totals
        return totals if series.packing.many else totals.item()

    def filter(self, lag: int = 0) -> Filter:
        """A `Filter` that takes one step's findings at a time, and can smooth `lag` steps back.

        >>> net = DynamicBayesNet()
        >>> net.add_variable("coin", ["heads", "tails"])
        >>> net.add_cpt("coin", [0.75, 0.25])
        >>> net.filter().update({"coin": "tails"})["coin"].tolist()
        [0.0, 1.0]
        """
        return Filter(self._compiled().stepper(), lag)

    def fit(
        self,
        observations: Any,
        *,
        likelihood: Any = None,
        prior: float = 0.0,
        experience: Any = None,
        max_iter: int = 100,
        tol: float = 1e-6,
        fixed: Label | Iterable[Label] | None = (),
        seed: Any = 0,
    ) -> Fit[DynamicBayesNet]:
        """EM from this net, which is left as it is.

        Args:
            observations, likelihood: As in a query.
            prior, experience, max_iter, tol, seed: As in `jtree.fit`, with a step for a case.
            fixed: The variables whose CPTs to keep, the initial ones included.

        >>> net = DynamicBayesNet()
        >>> net.add_variable("coin", ["heads", "tails"])
        >>> net.add_cpt("coin", [0.75, 0.25])
        >>> net.fit({"coin": ["tails"] * 4}, experience=4).model.cpt("coin").round(3).tolist()
        [0.375, 0.625]
        """
        settings = Settings(prior, max_iter=max_iter, tol=tol, seed=seed, experience=experience)
        tables = [
            Fitted(family.table, initial, self._metadata.get(name, {}).get(_EXPERIENCE[initial]))
            for (name, initial), family in self._families.items()
        ]
        net, series = self._read(observations, likelihood)
        with standard_arithmetic():
            problem = DynamicProblem(net, tables, series, fixed, settings)
            result, fitted = expectation_maximisation(problem, settings), self.copy()
        for (name, initial), new in zip(self._families, result.model, strict=True):
            family = self._families[name, initial]
            if (new.table != family.table).any():
                fitted._add(name, new.table, family.parents, family.previous, initial)
            if new.experience is not None:
                fitted.metadata[name][_EXPERIENCE[initial]] = new.experience
        return replace(result, model=fitted)

    def _read(self, observations: Any, likelihood: Any) -> tuple[CompiledNet, Series]:
        net = self._compiled()
        return net, net.reader.read(observations, likelihood)

    def _compiled(self) -> CompiledNet:
        """The loops of the net as it is now. Every edit replaces a name, a tuple or a family."""
        parts = (*self._states, *self._states.values(), *self._families.values())
        cache = self._cache
        if cache is None or len(cache[0]) != len(parts) or not all(map(is_, cache[0], parts)):
            self._cache = cache = parts, self._compile()
        return cache[1]

    def _compile(self) -> CompiledNet:
        self.validate()
        domain, families = self.domain(), []
        for (name, initial), (previous, parents, _) in self._families.items():
            earlier = [len(domain.names) + domain.numbers[parent] for parent in previous]
            scope = (*earlier, *(domain.numbers[variable] for variable in (*parents, name)))
            first_only = initial or name in self._static
            steps = (0,) if first_only else (1,) if (name, True) in self._families else (0, 1)
            families.append(Placement(scope, steps))
        static = frozenset(domain.numbers[name] for name in self._static)
        tables = [log_of(family.table) for family in self._families.values()]
        structure = Structure(domain.sizes, tuple(families), static)
        return CompiledNet(domain, structure, tables, self._options)

    def to_document(self) -> Document:
        """What `jtree.save` keeps.

        >>> DynamicBayesNet().to_document().kind
        'dbn'
        """
        families = self._families
        meta = {
            "options": keywords(self._options, named=True),
            "static": self._static,
            "cpts": [[*key, family.parents, family.previous] for key, family in families.items()],
        }
        arrays = {str(number): family.table for number, family in enumerate(families.values())}
        return Document("dbn", meta, arrays, FactorGraph.over(self))

    @staticmethod
    def from_document(document: Document) -> DynamicBayesNet:
        """The net in a `document`, which passes the same checks as a new one.

        >>> DynamicBayesNet.from_document(DynamicBayesNet("weather").to_document()).name
        'weather'
        """
        meta = document.meta
        if document.model is None:  # Version 1 listed the variables, and had no static ones.
            net = DynamicBayesNet()
            for name, states in meta["variables"]:
                net.add_variable(name, list(states))
        else:
            net = DynamicBayesNet.over(document.model)
            net.shape(tuple(meta["static"]), "the list of static variables")
            net._static = list(meta["static"])
        net._options = DynamicBayesNet(**meta["options"])._options
        for number, (name, initial, parents, previous) in enumerate(meta["cpts"]):
            table = document.arrays[str(number)]
            if initial:
                net.add_initial_cpt(name, table, parents)
            else:
                net.add_cpt(name, table, parents, previous)
        return net

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": None}

    def __repr__(self) -> str:
        return f"<DynamicBayesNet: {len(self.variables) - len(self._static)} variables a step>"


def _by_sequence(columns: Mapping[Label, Any], packing: Packing) -> list[dict[Label, Any]]:
    if not packing.many:
        return [dict(columns)]
    parts = {name: packing.each(column) for name, column in columns.items()}
    return [{name: parts[name][n] for name in parts} for n in range(len(packing.starts) - 1)]
