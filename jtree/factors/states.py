"""The checks on the names of variables and of their states."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from jtree.domain.labels import Label, nearest, repeated
from jtree.errors import ModelError, TooLargeError
from jtree.factors.costs import FEW_STATES
from jtree.limits import MAX_STATES


def checked_label(value: object, what: str) -> Label:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, (str, int)):
        raise ModelError(f"{what} must be a str or an int, not {value!r}")
    return value


def counted_states(name: Label, count: int) -> tuple[Label, ...]:
    if count > MAX_STATES:
        raise TooLargeError(f"{name!r} has {count:,} states; the limit is {MAX_STATES:,}")
    return _checked(name, []) if count < 1 else tuple(range(count))


def listed_states(name: Label, states: Any) -> tuple[Label, ...]:
    if type(states) is np.ndarray:
        states = states.tolist()
    if type(states) in (list, tuple) and len(states) <= FEW_STATES:
        try:
            return _shared(*states)
        except (ModelError, TypeError):
            pass  # The check runs again below, to name the variable.
    return _checked(name, states)


def renaming(names: Any, labels: Collection[Label], what: str) -> dict[Label, Label]:
    """`names` as {old: new}, if each old one is among `labels` and no two of those end up alike."""
    if not hasattr(names, "items"):
        raise ModelError(f"give the names as a mapping {{old: new}}, not {names!r}")
    new = {old: checked_label(name, f"the new name of {old!r}") for old, name in names.items()}
    for old in new:
        if old not in labels:
            raise ModelError(f"{old!r} is no {what}; {nearest(old, labels)}")
    result = [new.get(label, label) for label in labels]
    if len(set(result)) < len(result):
        raise ModelError(f"more than one {what} would be named {repeated(result)!r}")
    return new


@lru_cache(maxsize=256, typed=True)
def _shared(*states: Label) -> tuple[Label, ...]:
    return _checked("", states)


def _checked(name: Label, states: Any) -> tuple[Label, ...]:
    if isinstance(states, (str, set, frozenset)) or not hasattr(states, "__iter__"):
        raise ModelError(f"give the states of {name!r} as a list or a count, not {states!r}")
    states = list(islice(states, MAX_STATES + 1))
    if len(states) > MAX_STATES:
        raise TooLargeError(f"{name!r} has more states than the limit of {MAX_STATES:,}")
    what = f"a state of {name!r}"
    labels = tuple([s if type(s) is str else checked_label(s, what) for s in states])
    if len(set(labels)) < len(labels):
        raise ModelError(f"variable {name!r} lists the state {repeated(labels)!r} twice")
    if not labels:
        raise ModelError(f"variable {name!r} needs at least one state")
    return labels
