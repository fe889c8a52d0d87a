"""Bayes nets with noisy-MAX families, small enough to enumerate or far too large to."""

import numpy as np

import jtree

PRIORS = {
    "small": (1e-4, 0.02),
    "middling": (0.4, 0.5),
    "level": (0.495, 0.495),
    "random": (0.01, 0.99),
}
LINKS = {"weak": (0.001, 0.02), "strong": (0.3, 0.99), "equal": (0.01, 0.01)}


def distributions(random, shape, zeros=0.0):
    table = random.dirichlet(np.full(shape[-1], 0.7), shape[:-1])
    table[(random.random(shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
    return table / table.sum(-1, keepdims=True)


def small_net(random, gates=False):
    """Any mix of tables, gates and noisy-MAX families, with zeros, ties and one-state variables."""
    net, zeros = jtree.BayesNet(), random.choice([0, 0.3])
    sizes = random.choice([1, 2, 2, 2, 3, 3], random.integers(4, 9)).tolist()
    for name, size in enumerate(sizes):
        net.add_variable(name, size)
        binary = [other for other in range(name) if sizes[other] == 2]
        if gates and size == 2 and binary and random.random() < 0.5:
            parents = random.permutation(binary)[: random.integers(1, 7)].tolist()
            present = {member: int(random.integers(2)) for member in [*parents, name]}
            net.add_gate(name, int(random.integers(len(parents))) + 1, parents, present)
        elif name >= 2 and random.random() < 0.55:
            parents = random.permutation(name)[: random.integers(2, 6)].tolist()
            effects = {p: distributions(random, (sizes[p], size), zeros) for p in parents}
            leak = distributions(random, (size,), zeros) if random.random() < 0.7 else None
            net.add_noisy_max(name, effects, leak, random.permutation(size).tolist())
        else:
            parents = random.permutation(name)[: random.integers(3)].tolist()
            shape = (*(sizes[p] for p in parents), size)
            tied = random.random() < 0.2
            table = np.full(shape, 1 / size) if tied else distributions(random, shape, zeros)
            net.add_cpt(name, table, parents)
    return net


def findings(random, net):
    """Keywords for a query, with every kind of evidence."""
    evidence, likelihood = {}, {}
    for name, states in net.variables.items():
        kind = random.random()
        if kind < 0.2:
            evidence[name] = int(random.choice(states))
        elif kind < 0.3:
            evidence[name] = set(random.choice(states, 2).tolist())
        if random.random() < 0.15:
            likelihood[name] = random.random(len(states)) * 10.0 ** random.choice([0, 0, -200])
    return {"evidence": evidence, "likelihood": likelihood}


def wide_net(priors, links, children=1, levels=2, parents=200, leak=0.001, share=1.0, seed=0):
    """Causes `c0`, `c1`... of the effects `e0`, `e1`..., each of which has a `share` of them."""
    random, net = np.random.default_rng(seed), jtree.BayesNet()
    for index, prior in enumerate(random.uniform(*PRIORS[priors], parents)):
        net.add_variable(f"c{index}", 2)
        net.add_cpt(f"c{index}", [1 - prior, prior])

    def effect(chance):
        split = np.ones(levels - 1) if links == "equal" else random.random(levels - 1)
        return [1 - chance, *(chance * split / split.sum())]

    for child in range(children):
        net.add_variable(f"e{child}", levels)
        effects = {
            f"c{index}": [effect(0), effect(link)]
            for index, link in enumerate(random.uniform(*LINKS[links], parents))
            if random.random() < share
        }
        net.add_noisy_max(f"e{child}", effects, effect(leak))
    return net
