"""What steers a fit, and what comes back."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

from jtree.domain.sequences import check_amount
from jtree.errors import ModelError, TooLargeError
from jtree.limits import MAX_COUNT
from jtree.models import Model
from jtree.runtime.options import seeded

ModelType = TypeVar("ModelType", bound=Model)


@dataclass(frozen=True)
class Fit(Generic[ModelType]):
    """A fitted model, and how it was reached."""

    model: ModelType
    history: list[float]
    """The objective after each iteration: the log likelihood, with the prior or penalty."""
    log_likelihood: float
    """Of the cases under `model`, without the prior or penalty."""
    converged: bool
    """Whether the iterations ended by meeting `tol`."""

    def __repr__(self) -> str:
        return (
            f"<Fit: log likelihood {self.log_likelihood:.8g}, "
            f"{'' if self.converged else 'not '}converged at iteration {len(self.history)}>"
        )


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that steer the iterations."""

    prior: float
    l2: float
    max_iter: int
    tol: float
    seed: Any
    random_start: bool

    def __post_init__(self) -> None:
        for name in ("prior", "l2", "tol"):
            check_amount(getattr(self, name), name)
        if max(self.prior, self.l2) > MAX_COUNT:
            raise TooLargeError(f"prior and l2 must be at most {MAX_COUNT:g}")
        if not (isinstance(self.max_iter, Integral) and self.max_iter > 0):
            raise ModelError(f"max_iter must be a positive whole number, not {self.max_iter!r}")
        seeded(self.seed)


class History:
    """The objectives so far, shown on a progress bar."""

    def __init__(self, bar: Any) -> None:
        self._bar = bar
        self.objectives: list[float] = []

    def add(self, objective: float) -> None:
        self.objectives.append(float(objective))
        self._bar.set_postfix_str(f"objective {objective:.8g}", refresh=False)
        self._bar.update()
