"""Generated diagnosis nets and fault trees, and plain numpy answers to check them by."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree import BayesNet


def diagnosis_net(
    diseases: int = 600, findings: int = 4000, causes: tuple[int, int] = (5, 80), seed: int = 0
) -> BayesNet:
    """Rare diseases `d0`, `d1`... and noisy-OR findings `f0`, `f1`..., with causes in any order."""
    random, net = np.random.default_rng(seed), BayesNet()
    for index, prior in enumerate(10 ** random.uniform(-4, -1.5, diseases)):
        net.add_variable(f"d{index}", 2)
        net.add_cpt(f"d{index}", [1 - prior, prior])
    for index in range(findings):
        parents = random.choice(diseases, random.integers(causes[0], causes[1] + 1), replace=False)
        links = random.choice([0.025, 0.2, 0.5, 0.8, 0.985], len(parents))
        net.add_variable(f"f{index}", 2)
        strengths = {f"d{parent}": link for parent, link in zip(parents, links, strict=True)}
        net.add_noisy_or(f"f{index}", strengths, leak=10 ** random.uniform(-4, -2))
    return net


def case(net: BayesNet, positive: int, negative: int, seed: int = 0) -> dict[Any, int]:
    """Findings chosen at random."""
    findings = [name for name in net.variables if net.parents(name)]
    chosen = np.random.default_rng(seed).choice(len(findings), positive + negative, replace=False)
    return {findings[index]: int(rank < positive) for rank, index in enumerate(chosen)}


def recursion(net: BayesNet, evidence: dict[Any, int]) -> float:
    """log P(evidence), from a table over which positive findings have been caused so far."""
    weights = {name: net.cpt(name).values.copy() for name in net.variables if not net.parents(name)}
    links: dict[Any, list[tuple[int, float]]] = {name: [] for name in weights}
    table, log_scale = np.ones(()), 0.0
    for name, state in evidence.items():
        if name in weights:
            weights[name][1 - state] = 0
            continue
        family: Any = net.family(name)
        for parent, effect in zip(family.parents, family.effects, strict=True):
            if state:
                links[parent].append((table.ndim, effect[1, 1]))
            else:
                weights[parent][1] *= effect[1, 0]
        if state:
            table = np.multiply.outer(table, family.leak)
        else:
            log_scale += np.log(family.leak[0])
    for name, (absent, present) in weights.items():
        log_scale += np.log(absent + present)
        if links[name]:
            caused = table * (present / (absent + present))
            for axis, link in links[name]:
                halves = caused.reshape(2**axis, 2, -1)
                halves[:, 1] += link * halves[:, 0]
                halves[:, 0] *= 1 - link
            table *= absent / (absent + present)
            table += caused
    return float(log_scale + np.log(table.flat[-1]))


def fault_tree(events: int = 2000, shared: int = 200, common: int = 6, seed: int = 0) -> BayesNet:
    """Basic events `e0`, `e1`... under OR, AND and voting gates, the last of which is `top`.

    `shared` events also feed a gate near their own, and `common` ones five gates anywhere.
    """
    random, net = np.random.default_rng(seed), BayesNet()
    layer: list[str] = [f"e{index}" for index in range(events)]
    for name, chance in zip(layer, 10 ** random.uniform(-3, -1, events), strict=True):
        net.add_variable(name, 2)
        net.add_cpt(name, [1 - chance, chance])
    groups = _grouped(layer, random)
    for event in random.choice(events, shared, replace=False):
        near = event * len(groups) // events + random.integers(-8, 9)
        groups[np.clip(near, 0, len(groups) - 1)].append(layer[event])
    for event in random.choice(events, common, replace=False):
        for anywhere in random.choice(len(groups), 5):
            groups[anywhere].append(layer[event])
    while True:
        layer = []
        for group in groups:
            inputs, name = list(dict.fromkeys(group)), f"g{len(net.variables) - events}"
            kinds = ["or", "or", "or", "and", (len(inputs) + 1) // 2]
            layer.append(name if len(groups) > 1 else "top")
            net.add_variable(layer[-1], 2)
            net.add_gate(layer[-1], kinds[random.integers(len(kinds))], inputs)
        if len(layer) == 1:
            return net
        groups = _grouped(layer, random)


def _grouped(names: list[str], random: np.random.Generator) -> list[list[str]]:
    cuts = [cut for cut in random.integers(2, 9, len(names)).cumsum() if cut < len(names) - 1]
    return [names[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
