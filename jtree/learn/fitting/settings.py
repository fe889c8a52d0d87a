"""What steers a fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jtree.domain.arguments import check_amount, check_count
from jtree.errors import EvidenceError, ModelError, TooLargeError
from jtree.limits import MAX_COUNT
from jtree.runtime.options import seeded


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that steer the iterations."""

    prior: float = 1.0
    l2: float = 0.0
    max_iter: int = 100
    tol: float = 1e-6
    seed: Any = 0
    random_start: bool = False
    experience: Any = None
    tied: Any = None
    generator: np.random.Generator = field(init=False)
    """Made from the seed."""

    def __post_init__(self) -> None:
        for name in ("prior", "l2", "tol"):
            check_amount(getattr(self, name), name)
        if max(self.prior, self.l2) > MAX_COUNT:
            raise TooLargeError(f"prior and l2 must be at most {MAX_COUNT:g}")
        check_count(self.max_iter, "max_iter")
        object.__setattr__(self, "generator", seeded(self.seed))

    def experience_by_table(self, find: Callable[[Any], int], count: int) -> list[Any]:
        """The experience given for each of `count` tables, or None. `find` numbers a name."""
        if not hasattr(self.experience, "items"):
            if self.experience is not None:
                check_amount(self.experience, "experience")
            return [self.experience] * count
        given = {find_table(find, name, "experience"): n for name, n in self.experience.items()}
        return [given.get(table) for table in range(count)]


def find_table(find: Callable[[Any], int], name: object, argument: str) -> int:
    """The number that `find` gives a name in one of the arguments of `fit`."""
    try:
        return find(name)
    except EvidenceError as error:
        raise ModelError(f"in {argument}: {error}") from None
