"""Tables that are given as a function of the parents' states."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import isfinite, prod
from numbers import Real
from typing import Any

import numpy as np

from jtree.domain.labels import Label, LabelIndex
from jtree.errors import ModelError, TooLargeError
from jtree.factors.factor import States
from jtree.factors.tabulating import setting
from jtree.limits import MAX_FUNCTION_ROWS
from jtree.models.presence import usual_present


def results_of(
    function: Callable[..., Any], parents: Sequence[Label], states: States, owner: str
) -> list[Any]:
    """What a function returns for each combination of its parents' states, in row order."""
    if not callable(function):
        raise ModelError(f"{owner} must be a function of the parents' states, not {function!r}")
    if prod(len(states[name]) for name in parents) > MAX_FUNCTION_ROWS:
        raise TooLargeError(f"{owner} would pass the limit of {MAX_FUNCTION_ROWS:,} rows")
    results = []
    try:
        for labels in product(*(states[name] for name in parents)):
            results.append(function(*labels))
    except Exception as error:
        row = setting(len(results), parents, states)
        raise ModelError(f"{owner} fails for {row}: {error!r}") from error
    return results


def states_for(results: Sequence[Any], owner: str) -> tuple[list[Label] | None, list[float] | None]:
    """The `states` or else the `values` of a variable that takes these results."""
    if all(isinstance(result, str | int | np.integer | np.bool_) for result in results):
        states = list(dict.fromkeys(results))
        return states if any(isinstance(s, str) for s in states) else sorted(states), None
    for result in results:
        if not (isinstance(result, Real) and isfinite(result)):
            raise ModelError(f"{owner} returns {result!r}; it must return labels or finite numbers")
    return None, sorted(set(map(_rounded, results)))


def outcome(result: Any, index: LabelIndex) -> int | None:
    """The state that a function's result stands for. True and False serve for "yes" and "no"."""
    if isinstance(result, bool | np.bool_) and (yes := usual_present(index.labels)) is not None:
        return yes if result else 1 - yes
    state = index.find(result)
    return index.find(_rounded(result)) if state is None and isinstance(result, Real) else state


def _rounded(number: Any) -> float:
    """To 12 digits, so that 0.1 + 0.2 and 0.3 are one value."""
    return float(f"{float(number):.12g}")
