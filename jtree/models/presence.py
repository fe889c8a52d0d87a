"""Which state of a variable means that it is present, and which that it is absent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.errors import ModelError

_USUAL_PAIRS = [("no", "yes"), ("false", "true"), ("absent", "present"), ("0", "1")]
_NOTHING = frozenset(["no", "false", "absent", "none"])


def usual_present(states: Sequence[Label]) -> int | None:
    """The position of "yes", "true", "present" or 1, if the states are that and its opposite."""
    words = _words(states) if len(states) == 2 else ()
    return 1 if words in _USUAL_PAIRS else 0 if words[::-1] in _USUAL_PAIRS else None


def present_states(states: Mapping[Label, Sequence[Label]], present: Any, owner: str) -> list[int]:
    """The position of the present state of each variable, all of which have two states.

    `present` is None, a state for every variable that has it, or a mapping by variable.
    Where it is silent, a usual pair of states speaks for itself, and otherwise the second counts.
    """
    for name, labels in states.items():
        if len(labels) != 2:
            raise ModelError(f"{owner} needs two states in {name!r}; use add_noisy_max")
    if present is None:
        present = {}
    elif not hasattr(present, "items"):
        meant = [
            name
            for name, labels in states.items()
            if usual_present(labels) is None or LabelIndex(labels).find(present) is not None
        ]
        present = dict.fromkeys(meant or states, present)
    positions = {name: 0 if usual_present(labels) == 0 else 1 for name, labels in states.items()}
    for name, state in present.items():
        if name not in states:
            raise ModelError(f"present= names {name!r}, not in {owner}; {nearest(name, states)}")
        if (position := LabelIndex(states[name]).find(state)) is None:
            raise ModelError(
                f"in {owner}, {name!r} has no state {state!r} to be present; "
                f"{nearest(state, states[name])}"
            )
        positions[name] = position
    return list(positions.values())


def level_order(
    states: Sequence[Label], levels: Sequence[Label] | None, owner: str
) -> tuple[int, ...]:
    """The positions of the states from the lowest level to the highest."""
    if levels is not None:
        if len(levels) != len(states) or set(levels) != set(states):
            raise ModelError(f"the levels of {owner} must list each of {states} once")
        return tuple(map(states.index, levels))
    if usual_present(states) == 0:
        return (1, 0)
    first, *rest = _words(states)
    if first not in _NOTHING and _NOTHING.intersection(rest):
        raise ModelError(
            f"the states {states} in {owner} do not seem to start at the lowest level; "
            "give levels=[lowest, ..., highest]"
        )
    return tuple(range(len(states)))


def _words(states: Sequence[Label]) -> tuple[str, ...]:
    return tuple([str(state).strip().casefold() for state in states])
