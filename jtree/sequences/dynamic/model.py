"""The dynamic Bayes net as users build and query it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.domain.sequences import check_amount, check_count, split
from jtree.domain.variables import Domain, Names
from jtree.errors import ModelError
from jtree.formats import Document
from jtree.learn.climbing import Iteration, climb, reestimated
from jtree.learn.fitting import Fit
from jtree.models import BayesNet, Model
from jtree.models.base import as_axes
from jtree.models.checks import checked_distributions
from jtree.program import Kind
from jtree.runtime.looped import Decoding
from jtree.runtime.options import Options
from jtree.sequences.dynamic.observations import Series, read_series
from jtree.sequences.dynamic.slicing import Family, Slicing


class _Cpt(NamedTuple):
    previous: tuple[Label, ...]
    parents: tuple[Label, ...]
    table: np.ndarray


class DynamicBayesNet:
    """A Bayes net that repeats at each step, with arcs from the step before (Murphy 2002).

    A query takes one sequence, or a list of them and then returns an answer for each. A sequence
    is a table with a row per step, a mapping of columns, or a list of findings {name: state}.

    >>> net = DynamicBayesNet()
    >>> net.add_variable("rain", ["no", "yes"])
    >>> net.add_variable("umbrella", ["no", "yes"])
    >>> net.add_initial_cpt("rain", [0.5, 0.5])
    >>> net.add_cpt("rain", [[0.7, 0.3], [0.3, 0.7]], previous=["rain"])
    >>> net.add_cpt("umbrella", [[0.8, 0.2], [0.1, 0.9]], parents=["rain"])
    >>> net.viterbi({"umbrella": ["yes", "yes", "no"]}).path["rain"]
    ['yes', 'yes', 'no']
    """

    def __init__(self, *, backend: str = "auto", threads: int | None = None) -> None:
        self._options = Options(backend, threads=threads)
        self._variables = Model()
        self._cpts: dict[tuple[Label, bool], _Cpt] = {}
        """By child, and by whether the CPT is for the first step alone."""

    @property
    def variables(self) -> Mapping[Label, tuple[Label, ...]]:
        """The states of each variable of a step, in declared order."""
        return self._variables.variables

    def add_variable(self, name: Label, states: int | Iterable[Label]) -> None:
        """Declare a variable by its states, or by a count k for the states 0..k-1."""
        self._variables.add_variable(name, states)

    def add_cpt(self, name: Label, table: Any, parents: Names = (), previous: Names = ()) -> None:
        """Set P(name | previous, parents), with the axes in that order and the child's last.

        `previous` are parents in the step before. A CPT with none serves the first step too.
        """
        self._add(name, table, as_axes(parents), as_axes(previous), initial=False)

    def add_initial_cpt(self, name: Label, table: Any, parents: Names = ()) -> None:
        """Set P(name | parents) for the first step alone."""
        self._add(name, table, as_axes(parents), (), initial=True)

    def _add(self, name: Label, table: Any, parents: Any, previous: Any, initial: bool) -> None:
        owner = f"the {'initial ' * initial}CPT of {name!r}"
        shapes = (self._variables.shape(scope, owner) for scope in (previous, (*parents, name)))
        if hasattr(table, "to_dict"):
            raise ModelError(
                f"{owner} is a labelled table, but a name could mean either step; give an array"
            )
        table = table.todense() if hasattr(table, "todense") else table
        values = checked_distributions(table, sum(shapes, ()), owner)
        self._cpts[name, initial] = _Cpt(previous, parents, values)

    @classmethod
    def from_slices(
        cls,
        initial: BayesNet,
        transition: BayesNet,
        previous: Mapping[Label, Label],
        **options: Any,
    ) -> DynamicBayesNet:
        """The net whose first step is `initial`, and whose later steps follow `transition`.

        That has the same variables and, for the step before, those that `previous` maps to them.
        """
        net = cls(**options)
        for name, states in initial.variables.items():
            net.add_variable(name, states)
        for name, states in transition.variables.items():
            if net.variables.get(same := previous.get(name, name)) != states:
                raise ModelError(
                    f"{name!r} of the transition net needs a variable {same!r} with the states "
                    f"{states} in the initial net; `previous` names those of the step before"
                )
        for name in initial.variables:
            net.add_initial_cpt(name, initial.cpt(name).values, initial.parents(name))
            given = transition.parents(name)
            earlier, within = (
                [p for p in given if p in previous],
                [p for p in given if p not in previous],
            )
            axes = [*map(given.index, earlier + within), len(given)]
            table = transition.cpt(name).values.transpose(axes)
            net.add_cpt(name, table, within, [previous[parent] for parent in earlier])
        return net

    def cpt(self, name: Label, initial: bool = False) -> np.ndarray:
        """The table of `name` in later steps, or in the first."""
        return self._cpts[self._key(name, initial)].table

    def _key(self, name: Label, initial: bool) -> tuple[Label, bool]:
        self._variables.shape((name,), "the request for a CPT")
        if (name, initial) in self._cpts:
            return name, initial
        if (name, False) not in self._cpts:
            raise ModelError(f"variable {name!r} has no CPT; give it one with add_cpt")
        if self._cpts[name, False].previous:
            raise ModelError(
                f"variable {name!r} depends on the step before, so it needs add_initial_cpt too"
            )
        return name, False

    def unroll(self, length: int) -> BayesNet:
        """The Bayes net of `length` steps, in which `name` at step 3 is "name[3]"."""
        check_count(length, "length")
        net = BayesNet()
        for step in range(length):
            for name, states in self.variables.items():
                net.add_variable(f"{name}[{step}]", states)
            for name in self.variables:
                previous, parents, table = self._cpts[self._key(name, step == 0)]
                given = [f"{p}[{step - 1}]" for p in previous] + [f"{p}[{step}]" for p in parents]
                net.add_cpt(f"{name}[{step}]", table, given)
        net.validate()
        return net

    def posteriors(self, observations: Any, variables: Names | None = None) -> Any:
        """For each of `variables`, or of all, its posterior at each step: (length, states)."""
        domain, series = self._read(observations)
        asked = range(domain.visible) if variables is None else domain.variables(variables)
        answer = self._ask(domain, series, Kind.MARGINALS, asked)
        beliefs = {domain.names[variable]: answer.beliefs(variable) for variable in asked}
        return series.answer(_by_sequence(beliefs, series))

    def viterbi(self, observations: Any) -> Any:
        """The most probable states of all the variables: `.path[name]` is a list of them."""
        domain, series = self._read(observations)
        answer = self._ask(domain, series, Kind.BEST, range(domain.visible))
        paths = {
            name: np.array(domain.states[variable], object)[answer.best_states(variable)].tolist()
            for variable, name in enumerate(domain.names)
        }
        totals = answer.result.totals.tolist()
        return series.answer(list(map(Decoding, _by_sequence(paths, series), totals)))

    def log_likelihood(self, observations: Any) -> Any:
        """log P(observations); -inf if they are impossible. For many sequences, an array."""
        domain, series = self._read(observations)
        totals = self._ask(domain, series, Kind.TOTAL).result.totals
        return totals if series.many else totals.item()

    def fit(
        self, observations: Any, *, prior: float = 0.0, max_iter: int = 100, tol: float = 1e-6
    ) -> Fit[Any]:
        """EM from this net, which is left as it is. The arguments are those of `HMM.fit`."""
        check_amount(prior, "prior")
        domain, series = self._read(observations)

        def improved(net: DynamicBayesNet) -> Iteration:
            answer = net._ask(domain, series, Kind.FACTOR_BELIEFS)
            log_priors, better = 0.0, net.copy()
            for (key, cpt), counts in zip(net._cpts.items(), answer.counts(), strict=True):
                table, log_prior = reestimated(cpt.table, counts, prior)
                better._add(key[0], table, cpt.parents, cpt.previous, initial=key[1])
                log_priors += log_prior
            return Iteration(float(answer.result.totals.sum()), log_priors, better)

        return climb(self.copy(), improved, max_iter, tol)

    def _read(self, observations: Any) -> tuple[Domain, Series]:
        if not self.variables:
            raise ModelError("the net has no variables; declare some with add_variable")
        self.unroll(2)  # It refuses a missing CPT or a cycle.
        domain = Domain(self.variables)
        return domain, read_series(domain, observations)

    def _ask(
        self, domain: Domain, series: Series, kind: Kind, asked: Sequence[int] = ()
    ) -> Slicing:
        families = []
        for (name, initial), (previous, parents, table) in self._cpts.items():
            earlier = [domain.visible + domain.numbers[parent] for parent in previous]
            scope = (*earlier, *(domain.numbers[variable] for variable in (*parents, name)))
            slices = (0,) if initial else (1,) if (name, True) in self._cpts else (0, 1)
            families.append(Family(scope, table, slices))
        return Slicing(domain.sizes, families, series, kind, asked, self._options)

    def copy(self) -> DynamicBayesNet:
        """An independent copy. Tables are read-only, so the two share them."""
        twin = DynamicBayesNet(backend=self._options.backend, threads=self._options.threads)
        twin._variables, twin._cpts = self._variables.copy(), dict(self._cpts)
        return twin

    def to_document(self) -> Document:
        """What `jtree.save` keeps."""
        meta = {
            "options": {"backend": self._options.backend, "threads": self._options.threads},
            "variables": list(self.variables.items()),
            "cpts": [[*key, cpt.parents, cpt.previous] for key, cpt in self._cpts.items()],
        }
        return Document("dbn", meta, {str(n): c.table for n, c in enumerate(self._cpts.values())})

    @staticmethod
    def from_document(document: Document) -> DynamicBayesNet:
        """The saved net, which passes the same checks as a new one."""
        net = DynamicBayesNet(**document.meta["options"])
        for name, states in document.meta["variables"]:
            net.add_variable(name, list(states))
        for number, (name, initial, parents, previous) in enumerate(document.meta["cpts"]):
            table = document.arrays[str(number)]
            if initial:
                net.add_initial_cpt(name, table, parents)
            else:
                net.add_cpt(name, table, parents, previous)
        return net

    def __repr__(self) -> str:
        return f"<DynamicBayesNet: {len(self.variables)} variables a step>"


def _by_sequence(columns: Mapping[Label, Any], series: Series) -> list[dict[Label, Any]]:
    parts = {name: split(column, series.starts) for name, column in columns.items()}
    return [{name: parts[name][n] for name in parts} for n in range(len(series.starts) - 1)]
