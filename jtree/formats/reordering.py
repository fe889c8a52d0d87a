"""A Bayes net with its states in another order, for a format that gives their order a meaning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.models import BayesNet, NoisyMax


def reordered(net: BayesNet, orders: Mapping[Label, Sequence[Label]]) -> BayesNet:
    """The same distribution, with the states of some variables listed as in `orders`."""
    if not orders:
        return net
    result, places = BayesNet(net.name), {}
    for name, states in net.variables.items():
        result.add_variable(name, orders.get(name, states))
        if name in orders and len(states) > 1:
            old = {state: place for place, state in enumerate(states)}
            places[name] = np.array([old[state] for state in orders[name]])

    def arranged(values: Any, scope: Sequence[Label]) -> Any:
        if values.ndim < len(scope):
            scope = [name for name in scope if len(net.variables[name]) > 1]
        for axis, name in enumerate(scope):
            if name in places:
                values = values[(*[slice(None)] * axis, places[name])]
        return values

    for child, states in net.variables.items():
        family = net.family(child)
        if isinstance(family, NoisyMax):
            pairs = zip(family.parents, family.effects, strict=True)
            effects = {parent: arranged(effect, [parent, child]) for parent, effect in pairs}
            levels = [states[level] for level in family.levels]
            result.add_noisy_max(child, effects, arranged(family.leak, [child]), levels)
        else:
            table = arranged(family.values, family.variables)
            result.add_cpt(child, table, net.parents(child), family.log)
    return result
