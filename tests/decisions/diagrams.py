"""Influence diagrams, and their best strategies by enumeration."""

from itertools import product
from math import prod

import numpy as np

import jtree
from jtree.testing import Oracle


def oil_wildcatter():
    """Raiffa (1968)."""
    oil = jtree.InfluenceDiagram()
    oil.add_variable("oil", ["dry", "wet", "soaking"])
    oil.add_cpt("oil", [0.5, 0.3, 0.2])
    oil.add_decision("test", ["no", "yes"])
    oil.add_variable("result", ["diffuse", "open", "closed"])
    tested = [[0.6, 0.3, 0.1], [0.3, 0.4, 0.3], [0.1, 0.4, 0.5]]
    oil.add_cpt("result", [np.full((3, 3), 1 / 3), tested], ["test", "oil"])
    oil.add_decision("drill", ["no", "yes"], ["test", "result"])
    oil.add_utility("cost", [0, -10], ["test"])
    oil.add_utility("gain", [[0, 0, 0], [-70, 50, 200]], ["drill", "oil"])
    return oil


def pig_farm(months=4):
    """Lauritzen and Nilsson (2001)."""
    farm = jtree.InfluenceDiagram()
    farm.add_variable("h1", ["ill", "healthy"])
    farm.add_cpt("h1", [0.1, 0.9])
    for month in range(1, months):
        health, test, treat, later = f"h{month}", f"t{month}", f"d{month}", f"h{month + 1}"
        farm.add_variable(test, ["positive", "negative"])
        farm.add_cpt(test, [[0.8, 0.2], [0.1, 0.9]], [health])
        farm.add_decision(treat, ["treat", "pass"], [test])
        farm.add_utility(f"cost{month}", [-100, 0], [treat])
        farm.add_variable(later, ["ill", "healthy"])
        farm.add_cpt(later, [[[0.5, 0.5], [0.9, 0.1]], [[0.1, 0.9], [0.2, 0.8]]], [health, treat])
    farm.add_utility("price", [300, 1000], [f"h{months}"])
    return farm


def hidden_chain(stages, seed, discount=1):
    """Each decision sees a noisy sign of a lasting state, and the decision before it."""
    generator, chain = np.random.default_rng(seed), jtree.InfluenceDiagram()
    for t in range(stages):
        state, before = f"s{t}", [f"s{t - 1}", f"d{t - 1}"] if t else []
        chain.add_variable(state, 3)
        chain.add_cpt(state, generator.dirichlet([0.5] * 3, (3, 2) if t else ()), before)
        chain.add_variable(f"o{t}", 2)
        chain.add_cpt(f"o{t}", generator.dirichlet([1] * 2, 3), [state])
        chain.add_decision(f"d{t}", 2, [f"o{t}", *before[1:]])
        chain.add_utility(f"u{t}", discount**t * generator.normal(size=(3, 2)), [state, f"d{t}"])
    return chain


def random_diagram(seed, ordered):
    """With `ordered`, a path leads through all the decisions."""
    generator, diagram = np.random.default_rng(seed), jtree.InfluenceDiagram()
    count = int(generator.integers(4, 9))
    decisions = sorted(generator.permutation(count)[: generator.integers(1, 4)].tolist())

    def some(among, most):
        parents = generator.permutation(among)[: generator.integers(most + 1)].tolist()
        return parents, [len(diagram.variables[parent]) for parent in parents]

    for name in range(count):
        size = int(generator.choice([1, 2, 2, 2, 2, 2, 3]))
        parents, shape = some(name, 1 + (ordered or name not in decisions))
        if name in decisions:
            earlier = [d for d in decisions if d < name and ordered][-1:]
            diagram.add_decision(name, size, list(dict.fromkeys(parents + earlier)))
        else:
            table = generator.random([*shape, size]) * (generator.random([*shape, size]) < 0.85)
            table[..., 0] += table.sum(axis=-1) == 0
            diagram.add_variable(name, size)
            diagram.add_cpt(name, table / table.sum(axis=-1, keepdims=True), parents)
    for number in range(generator.integers(1, 5)):
        parents, shape = some(count, 3)
        diagram.add_utility(f"u{number}", 10 * generator.normal(size=shape), parents)
    return diagram


def spread(diagram, scope, values):
    """A table with an axis for every variable."""
    states = np.indices([len(s) for s in diagram.variables.values()])
    table = np.asarray(values)[tuple(states[list(diagram.variables).index(v)] for v in scope)]
    return np.broadcast_to(table, states.shape[1:])


def total_utility(diagram):
    return sum(spread(diagram, *utility) for utility in diagram.utilities.values())


def expected_utility(diagram, net, evidence=None):
    posterior = Oracle(net, evidence).posterior(list(diagram.variables))
    return (posterior * total_utility(diagram)).sum()


def best_with_recall(diagram, evidence=None):
    """Roll back the whole decision tree. The variables are numbers, in a topological order."""
    chance = Oracle(diagram.to_bayes_net(), evidence).posterior(list(diagram.variables))
    value, decisions = chance * total_utility(diagram), list(diagram.decisions)
    for place, decision in reversed(list(enumerate(decisions))):
        known = {v for d in decisions[: place + 1] for v in (d, *diagram.decisions[d])}
        value = value.sum(tuple(set(diagram.variables) - known), keepdims=True)
        if decision not in (evidence or {}):
            value = value.max(decision, keepdims=True) * value.shape[decision]
    return value.sum()


def best_with_forgetting(diagram, evidence=None):
    """Try every strategy."""
    chance = Oracle(diagram.to_bayes_net(), evidence).posterior(list(diagram.variables))
    value, policies = chance * total_utility(diagram), []
    for name, parents in diagram.decisions.items():
        size, shape = len(diagram.variables[name]), [len(diagram.variables[p]) for p in parents]
        tables = (size * np.eye(size)[list(c)] for c in product(range(size), repeat=prod(shape)))
        policies.append(
            [spread(diagram, (*parents, name), t.reshape(*shape, size)) for t in tables]
        )
    return max((value * prod(strategy)).sum() for strategy in product(*policies))
