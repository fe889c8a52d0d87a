"""The result of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

ModelType = TypeVar("ModelType")


@dataclass(frozen=True)
class Fit(Generic[ModelType]):
    """A fitted model, and how it was reached.

    >>> from jtree.testing import garden
    >>> from jtree import fit
    >>> fit(garden().model, garden().sample(20, seed=0)).converged
    True
    """

    model: ModelType
    history: list[float]
    """The objective after each iteration: the log likelihood, with the prior or penalty."""
    log_likelihood: float
    """Of the cases under `model`, without the prior or penalty."""
    converged: bool
    """Whether the iterations ended by meeting `tol`, and left no latent variable idle."""
    bic: float | None = None
    """The log likelihood less half of log(cases) for each free parameter, so higher is better.
    None for an undirected model."""

    def __repr__(self) -> str:
        return (
            f"<Fit: log likelihood {self.log_likelihood:.8g}, "
            f"{'' if self.converged else 'not '}converged at iteration {len(self.history)}>"
        )
