"""What can be asked of every row of a table, and of whom."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from jtree.data.encoding import Findings
from jtree.domain.variables import Domain


class Ask(Enum):
    """What each row gets besides its log weight."""

    NOTHING = auto()
    POSTERIORS = auto()
    """The marginal of each variable, end to end; NaN if the row is impossible."""
    BEST = auto()
    """The most probable joint state of the variables; -1 if the row is impossible."""


class Question(NamedTuple):
    ask: Ask
    variables: tuple[int, ...] = ()
    scored: bool = True
    """Whether the rows' log probabilities are needed too."""

    def width(self, domain: Domain) -> int:
        """The numbers in the answer for one row."""
        if self.ask is Ask.POSTERIORS:
            return sum(domain.sizes[variable] for variable in self.variables)
        return len(self.variables)


class Answers(NamedTuple):
    log_probabilities: np.ndarray
    """(rows,). Unless the question is `scored`, it tells only which are -inf."""
    values: np.ndarray
    """(rows, width)"""


class Scorer(Protocol):
    """What answers the rows: a compiled model."""

    domain: Domain
    solver: Any

    @property
    def threads(self) -> int: ...

    def answer_rows(self, question: Question, findings: Findings, executor: Any) -> Answers: ...
