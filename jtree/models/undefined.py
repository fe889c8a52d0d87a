"""CPT rows left undefined, which is harmless as long as their parents' states cannot occur.

Whether they can is a matter of the zeros in the ancestors' CPTs alone. It is settled by variable
elimination on tables of booleans, the nearest ancestors first, since they nearly always suffice.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError, TooLargeError
from jtree.models.factor import Factor

_MAX_ENTRIES = 2**26
"""Of one table of booleans, at a byte each."""


class _Support(NamedTuple):
    """The combinations of states that are possible. One-state variables are left out."""

    scope: tuple[Label, ...]
    possible: np.ndarray

    def over(self, scope: Sequence[Label]) -> np.ndarray:
        """The table with an axis for each of `scope`, ready to broadcast."""
        order = [self.scope.index(name) for name in scope if name in self.scope]
        absent = [axis for axis, name in enumerate(scope) if name not in self.scope]
        return np.expand_dims(self.possible.transpose(order), absent)


def check_unreachable(
    child: Label,
    undefined: np.ndarray,
    families: Mapping[Label, Any],
    states: Mapping[Label, Sequence[Label]],
) -> None:
    """Raise `ModelError` unless every row that is marked `undefined` has probability zero."""
    parents = families[child].variables[:-1]
    rows = reached = _support(parents, undefined, states)
    supports, seen, generation, solved = [rows], set(parents), list(parents), 0
    verdict = "can occur"
    try:
        while generation:
            found = [s for name in generation if (s := _zeros(families[name], states)) is not None]
            generation = list(dict.fromkeys(v for s in found for v in s.scope if v not in seen))
            seen.update(generation)
            supports += found
            if len(supports) >= 2 * solved or not generation:
                reached, solved = _projected(supports, rows.scope, states), len(supports)
                if not reached.possible.any():
                    return
    except TooLargeError:
        verdict = "cannot be ruled out, the tables above it being too large"
    row = np.unravel_index(reached.possible.argmax(), reached.possible.shape)
    setting = {name: states[name][0] for name in parents}
    setting |= {name: states[name][state] for name, state in zip(rows.scope, row, strict=True)}
    raise ModelError(
        f"the CPT of {child!r} is undefined in the row {setting}, which {verdict}; "
        "give that row probabilities"
    )


def _support(
    scope: Iterable[Label], possible: np.ndarray, states: Mapping[Label, Sequence[Label]]
) -> _Support:
    scope = tuple(name for name in scope if len(states[name]) > 1)
    return _Support(scope, possible.reshape([len(states[name]) for name in scope]))


def _zeros(family: Any, states: Mapping[Label, Sequence[Label]]) -> _Support | None:
    """What a CPT allows, or None if it allows everything."""
    _check_size(family.variables, states)
    factor = family if isinstance(family, Factor) else family.full_factor()
    possible = factor.dense_log_values() > -np.inf
    return None if possible.all() else _support(factor.variables, possible, states)


def _projected(
    supports: Iterable[_Support], kept: tuple[Label, ...], states: Mapping[Label, Sequence[Label]]
) -> _Support:
    """The states of `kept` that all the supports allow. The smallest elimination goes first."""
    tables = dict(enumerate(supports))
    holders: dict[Label, set[int]] = defaultdict(set)
    for key, table in tables.items():
        for name in table.scope:
            holders[name].add(key)

    def clique(name: Label) -> list[Label]:
        return list(dict.fromkeys(v for key in holders[name] for v in tables[key].scope))

    queue = [(0, tie, name) for tie, name in enumerate(holders) if name not in kept]
    while queue:
        size, tie, name = heapq.heappop(queue)
        scope = clique(name)
        if (now := prod(len(states[v]) for v in scope)) > size:
            heapq.heappush(queue, (now, tie, name))
            continue
        _check_size(scope, states)
        keys = holders.pop(name)
        joined = reduce(np.logical_and, [tables.pop(key).over(scope) for key in keys])
        rest = tuple(v for v in scope if v != name)
        tables[min(keys)] = _Support(rest, np.asarray(joined.any(axis=scope.index(name))))
        for other in rest:
            holders[other] = holders[other] - keys | {min(keys)}
    return _Support(
        kept, np.asarray(reduce(np.logical_and, [t.over(kept) for t in tables.values()]))
    )


def _check_size(scope: Iterable[Label], states: Mapping[Label, Sequence[Label]]) -> None:
    if prod(len(states[name]) for name in scope) > _MAX_ENTRIES:
        raise TooLargeError
