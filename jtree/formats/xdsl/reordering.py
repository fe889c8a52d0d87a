"""A model with its states in another order, since XDSL gives their order a meaning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.domain.legend import state_titles
from jtree.formats.numbers import to_shape
from jtree.models import Factor, NoisyMax


def reordered(model: Any, orders: Mapping[Label, Sequence[Label]]) -> Any:
    """The same model, with the states of some variables, which have no scale, as in `orders`."""
    if not orders:
        return model
    result, places = model.copy(), {}
    for name, order in orders.items():
        if len(states := model.variables[name]) > 1:
            old = {state: place for place, state in enumerate(states)}
            places[name] = [old[state] for state in order]
            result.rename_states(name, dict(zip(states, order, strict=True)))
            if titles := state_titles(model.metadata.get(name, {}), states):
                result.metadata[name]["state_titles"] = [titles[place] for place in places[name]]

    def arranged(values: Any, scope: Sequence[Label]) -> Any:
        if values.ndim < len(scope):
            scope = [name for name in scope if len(model.variables[name]) > 1]
        for axis, name in enumerate(scope):
            if name in places:
                values = values[(*[slice(None)] * axis, np.array(places[name]))]
        return values

    def by_row(values: Any, name: Label) -> np.ndarray:
        parents = model.parents(name)
        return arranged(to_shape(np.ravel(values), model.shape(parents, ""), "experience"), parents)

    def moved(name: Label, state: int) -> int:
        return places[name].index(state) if name in places else state

    for name, (parents, values) in getattr(model, "utilities", {}).items():
        result.add_utility(name, arranged(values, parents), parents)
    for name in model.variables:
        if name in getattr(model, "decisions", ()):
            continue
        family, undefined = model.family(name), model.undefined_rows.get(name)
        if isinstance(family, Factor):
            family = family._replace(values=arranged(family.values, family.variables))
        elif isinstance(family, NoisyMax):
            pairs = zip(family.parents, family.effects, strict=True)
            effects = tuple(arranged(effect, [parent, name]) for parent, effect in pairs)
            levels = tuple(moved(name, level) for level in family.levels)
            family = NoisyMax(name, family.parents, effects, arranged(family.leak, [name]), levels)
        else:
            family = family._replace(present=tuple(map(moved, family.variables, family.present)))
        result.set_family(family, None if undefined is None else by_row(undefined, name).ravel())
        if np.size(counts := model.metadata.get(name, {}).get("experience")) > 1:
            result.metadata[name]["experience"] = by_row(counts, name)
    return result
