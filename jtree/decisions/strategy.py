"""What `solve` returns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import compress, islice, product
from math import isnan
from typing import Any

import numpy as np

from jtree.decisions.evaluation import Evaluator
from jtree.decisions.problem import NumberedDiagram
from jtree.decisions.relevance import Needs
from jtree.decisions.strong import Choices
from jtree.display import Sheet
from jtree.display.tables import MAX_ROWS, left_out
from jtree.domain.labels import Label
from jtree.errors import EvidenceError
from jtree.models import BayesNet, InfluenceDiagram
from jtree.table import Table


class Policy(Table):
    """A decision's CPT: over what it depends on and then itself, one at the option to take.

    >>> from jtree import solve
    >>> from jtree.testing import umbrella
    >>> solve(umbrella()).policy("umbrella")["wet", "take"]
    1.0
    """

    __slots__ = ()

    def choices(self) -> dict[tuple[Label, ...], Label]:
        """The option for each setting of `variables[:-1]`.

        >>> from jtree import solve
        >>> from jtree.testing import umbrella
        >>> solve(umbrella()).policy("umbrella").choices()
        {('dry',): 'leave', ('wet',): 'take'}
        """
        options = self.values.reshape(-1, len(self.states[-1])).argmax(axis=1).tolist()
        return {
            s: self.states[-1][o] for s, o in zip(product(*self.states[:-1]), options, strict=True)
        }

    def choose(self, known: Mapping[Label, Any] | None = None) -> Label:
        """The option to take, given a state for each variable that it depends on.

        `known` maps those variables to their states.

        >>> from jtree import solve
        >>> from jtree.testing import umbrella
        >>> solve(umbrella()).policy("umbrella").choose({"forecast": "wet"})
        'take'
        """
        known = known or {}
        for name in (name for name in self.variables[:-1] if name not in known):
            raise EvidenceError(f"the choice of {self.variables[-1]!r} depends on {name!r}")
        setting = [known[name] for name in self.variables[:-1]]
        return max(self.states[-1], key=lambda option: self[*setting, option])

    def _sheet(self) -> Sheet:
        return _sheet(self, None)


class Strategy:
    """A policy for every decision. It prints as one table for each.

    >>> from jtree import solve
    >>> from jtree.testing import umbrella
    >>> solve(umbrella()).policy("umbrella").variables
    ('forecast', 'umbrella')
    """

    def __init__(
        self,
        diagram: InfluenceDiagram,
        problem: NumberedDiagram,
        needs: Needs,
        choices: Choices,
        expected_utility: float,
        optimal: bool,
    ) -> None:
        self._diagram, self._problem, self._needs, self._choices = diagram, problem, needs, choices
        self.expected_utility = expected_utility
        """Of the sum of all utilities, given the evidence."""
        self.optimal = optimal
        """Whether it is proven that no strategy is better."""
        self.decisions = tuple(problem.domain.names[v] for v in problem.order if v in problem.known)
        """Their names, in an order in which they can be taken."""

    def policy(self, decision: Label) -> Policy:
        """The choice at `decision`, by just the variables that matter to it.

        >>> from jtree.testing import umbrella
        >>> from jtree import solve
        >>> solve(umbrella()).policy("umbrella").choose({"forecast": "wet"})
        'take'
        """
        domain, number = self._problem.domain, self._number(decision)
        choices = self._choices.get(number, [max(0, self._problem.states[number])])
        table = Table.over(
            domain, (*self._needs.get(number, ()), number), np.eye(domain.sizes[number])[choices]
        )
        return Policy(table.variables, table.states, table.values, table.legend)

    def utilities(self, decision: Label) -> Table:
        """The expected sum of all utilities after each option, over the variables of its policy.

        The other decisions follow their policies. It is NaN in a setting that cannot occur, and
        for the options not taken in a decision that the evidence gives.

        >>> from jtree.testing import umbrella
        >>> from jtree import solve
        >>> round(solve(umbrella()).utilities("umbrella")["wet", "take"], 1)
        74.0
        """
        policy, number = self.policy(decision), self._number(decision)
        if number in self._needs:
            worths = self._worths[number].reshape(policy.values.shape).copy()
        else:
            worths = np.where(policy.values, self.expected_utility, np.nan)
        return Table(policy.variables, policy.states, worths, policy.legend)

    def to_bayes_net(self) -> BayesNet:
        """The net of what happens under this strategy. Pass the evidence to its queries again.

        >>> from jtree.testing import umbrella
        >>> from jtree import compile, solve
        >>> round(compile(solve(umbrella()).to_bayes_net()).marginals()["umbrella"]["take"], 2)
        0.35
        """
        return self._diagram.to_bayes_net({name: self.policy(name) for name in self.decisions})

    @cached_property
    def _worths(self) -> dict[int, np.ndarray]:
        return Evaluator(self._problem, self._needs).worths(self._choices)

    def _number(self, decision: Label) -> int:
        if (number := self._problem.domain.variable(decision)) not in self._problem.known:
            raise EvidenceError(f"{decision!r} is a chance variable, not a decision")
        return number

    def _sheets(self, most: int | None = 20) -> list[Sheet]:
        shown = self.decisions[:most]
        proof = "" if self.optimal else ", not proven to be the greatest"
        notes = [f"expected utility {self.expected_utility:.10g}{proof}"]
        notes += left_out(len(shown), len(self.decisions), "decisions")
        tables = [_sheet(self.policy(name), self.utilities(name)) for name in shown]
        return [Sheet([], [], notes=notes), *tables]

    def text(self, most: int | None = None) -> str:
        """What it prints as, for the first `most` decisions or for all.

        >>> from jtree import solve
        >>> from jtree.testing import umbrella
        >>> "take" in solve(umbrella()).text()
        True
        """
        return "\n\n".join(sheet.text() for sheet in self._sheets(most))

    def __str__(self) -> str:
        return self.text(20)

    def _repr_html_(self) -> str:
        return "".join(sheet.html() for sheet in self._sheets())

    def __repr__(self) -> str:
        return f"<Strategy: expected utility {self.expected_utility:.10g}>"


def _sheet(policy: Policy, worths: Table | None) -> Sheet:
    """A row for each setting that can occur: the choice, and any worth of each option."""
    names, legend, rows = policy.variables, policy.legend, []
    options = [] if worths is None else legend.states(names[-1], policy.states[-1])
    numbers = (policy if worths is None else worths).values.reshape(-1, len(policy.states[-1]))
    possible = ~np.isnan(numbers).all(axis=1)
    rules = compress(zip(policy.choices().items(), numbers.tolist(), strict=True), possible)
    for (setting, choice), row in islice(rules, MAX_ROWS):
        cells = [legend.finding(*pair)[1] for pair in zip(names, (*setting, choice), strict=True)]
        cells += ("" if isnan(u) else f"{round(u, 12) + 0:.6g}" for u in row[: len(options)])
        rows.append(cells)
    header = [*map(legend.name, names[:-1]), f"-> {legend.name(names[-1])}"]
    header += (f"if {option}" for option in options)
    notes = left_out(len(rows), int(possible.sum()), "settings")
    return Sheet([header], rows, range(len(names), len(header)), notes)
