"""Which findings make a case impossible."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from math import comb, inf
from typing import Any

import numpy as np

from jtree.domain.cases import Cases
from jtree.domain.evidence import Encoder
from jtree.errors import TooLargeError

_SHOWN_FINDINGS = 12

_MOST_SUBSETS = 2000
"""So many smaller subsets are all tried, if the model is small."""


def diagnose(
    encoder: Encoder, case: Cases, log_weight: Callable[[Cases], float], is_small: bool
) -> tuple[str, dict[Any, Any]]:
    """The message and the `conflict` of an `ImpossibleEvidenceError`."""
    allowed = {
        variable: np.where(logs > -inf, 0.0, -inf)
        for variable, logs in encoder.findings(case).items()
        if logs.min() == -inf
    }

    def clash(variables: Sequence[int]) -> bool:
        try:
            return log_weight(encoder.case({v: allowed[v] for v in variables})) == -inf
        except TooLargeError:  # Without the other findings the model is too wide to tell.
            return False

    if not allowed or clash([]):
        return describe({}), {}
    found = _minimal([], list(allowed), clash)
    sizes = range(1, len(found))
    if is_small and sum(comb(len(allowed), size) for size in sizes) <= _MOST_SUBSETS:
        subsets = (subset for size in sizes for subset in combinations(allowed, size))
        found = list(next(filter(clash, subsets), found))
    conflict = {encoder.domain.names[v]: encoder.decode(v, allowed[v]) for v in found}
    return describe(conflict), conflict


def describe(findings: dict[Any, Any]) -> str:
    """The message for findings that are impossible together."""
    shown = [
        f"{name} in {sorted(states, key=str)}" if isinstance(states, set) else f"{name}={states}"
        for name, states in findings.items()
    ]
    if len(shown) > _SHOWN_FINDINGS:
        shown[_SHOWN_FINDINGS:] = [f"and {len(shown) - _SHOWN_FINDINGS} more"]
    if not shown:
        return "the model gives every assignment weight zero"
    remedy = "one of these findings" if len(shown) > 1 else "that finding"
    cause = f"no assignment of positive weight has {', '.join(shown)}"
    return f"the evidence is impossible: {cause}; remove or correct {remedy}"


def _minimal(
    kept: list[int], candidates: list[int], clash: Callable[[Sequence[int]], bool]
) -> list[int]:
    """Candidates that clash with `kept`, and none of which can be spared (Junker 2004).

    `kept` does not clash alone, and does with all the candidates.
    """
    if len(candidates) == 1:
        return candidates
    first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    of_second = [] if clash(kept + first) else _minimal(kept + first, second, clash)
    if of_second and clash(kept + of_second):
        return of_second
    return _minimal(kept + of_second, first, clash) + of_second
