"""Tables that are given by states: as a mapping, or as a function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from math import isfinite, prod
from numbers import Real
from typing import Any

import numpy as np

from jtree.arrays import states_at
from jtree.domain.labels import Label, LabelIndex
from jtree.errors import ModelError, TooLargeError
from jtree.limits import MAX_FUNCTION_ROWS
from jtree.models.checks import as_numbers, check_entries
from jtree.models.presence import usual_present
from jtree.table import Table

States = Mapping[Label, Sequence[Label]]


def from_mapping(
    table: Mapping[Any, Any], scope: Sequence[Label], states: States, owner: str
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in a mapping, and a mask of the entries that it gives. One-state axes are absent.

    A key is a state of the next variable, or a tuple of states of the next few. Its value is the
    table over the rest: a number, a list or another mapping.
    """
    sizes = [len(states[name]) for name in scope]
    check_entries(sizes, owner)
    indexes = [LabelIndex(states[name]) for name in scope]
    values, given = np.zeros(prod(sizes)), np.zeros(prod(sizes), bool)

    def fill(part: Any, labels: tuple[Any, ...]) -> None:
        part = part.to_dict() if isinstance(part, Table) else part
        if hasattr(part, "items"):
            for key, inner in part.items():
                fill(inner, labels + (key if isinstance(key, tuple) else (key,)))
            return
        place, rest = f"{owner} at {labels}", sizes[len(labels) :]
        if len(labels) > len(scope):
            raise ModelError(f"{place} has more states than its variables {list(scope)}")
        start = row_number(labels, scope, indexes, owner) * prod(rest)
        numbers, span = as_numbers(part, place), slice(start, start + prod(rest))
        if numbers.squeeze().shape != tuple(size for size in rest if size > 1):
            needed = f"a table over {list(scope[len(labels) :])}" if rest else "one number"
            raise ModelError(f"{place} has shape {numbers.shape}, but needs {needed}")
        if given[span].any():
            raise ModelError(f"{place} is given twice")
        values[span], given[span] = numbers.ravel(), True

    fill(table, ())
    shape = [size for size in sizes if size > 1]
    return values.reshape(shape), given.reshape(shape)


def row_number(
    labels: Sequence[Any], scope: Sequence[Label], indexes: Sequence[LabelIndex], owner: str
) -> int:
    """The position of these states of the leading variables, the last of them changing fastest."""
    row = 0
    for label, name, index in zip(labels, scope, indexes, strict=False):
        if (state := index.find(label)) is None:
            raise ModelError(f"in {owner}, {name!r} has no state {label!r}; {index.advice(label)}")
        row = row * len(index.labels) + state
    return row


def setting(row: Any, scope: Sequence[Label], states: States) -> dict[Label, Label]:
    """The state of each variable in a row of a table over `scope`."""
    labels = states_at(int(row), [states[name] for name in scope])
    return dict(zip(scope, labels, strict=True))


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
