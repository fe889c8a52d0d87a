"""The algebra that a program runs in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Semiring:
    """A commutative semiring over numpy arrays of any dtype (Aji and McEliece 2000).

    Its zero and one are `encode(-inf)` and `encode(0)`.
    """

    name: str
    multiply: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """The entrywise product, with broadcasting."""
    reduce: Callable[[np.ndarray, tuple[int, ...]], np.ndarray]
    """The sum along some axes."""
    encode: Callable[[np.ndarray], np.ndarray]
    """Values from an array of log weights."""
    decode: Callable[[Any], Any] = np.ndarray.item
    """What `evaluate` returns for a total, which comes as an array with no axes."""
    to_log: Callable[[np.ndarray], np.ndarray] | None = None
    """Log weights from values, if values are weights in another form."""
    reduction: Literal["sum", "max"] | None = None
    """What `reduce` does to those weights. A backend may then compute in any form it likes."""
    log_form: Semiring | None = None
    """The same algebra without limits of range, if this one can overflow or underflow."""

    def __post_init__(self) -> None:
        if (self.to_log is None) != (self.reduction is None):
            raise TypeError(
                f"semiring {self.name!r} must set both to_log and reduction, or neither"
            )

    @np.errstate(over="ignore", under="ignore")
    def present(self, totals: np.ndarray) -> Any:
        """What `evaluate` returns, given the `totals` of a run on one case."""
        return self.decode((self.encode(totals) if self.to_log else totals).reshape(()))

    @property
    def zero(self) -> np.ndarray:
        return self.encode(np.array([-np.inf])).reshape(())

    @property
    def one(self) -> np.ndarray:
        return self.encode(np.array([0.0])).reshape(())
