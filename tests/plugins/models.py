"""Models too large to enumerate, on which backends are compared with each other."""

import numpy as np

import jtree
from jtree_plugins.native import NativeBackend, Overrides


def native(**choices):
    """The native backend with some of its choices fixed."""
    backend = NativeBackend(Overrides(**choices))
    backend.name = f"native with {choices}"
    return backend


def grid(width, length, states=2, strength=1.0, seed=0):
    generator, model = np.random.default_rng(seed), jtree.MarkovNet()
    for node in range(width * length):
        model.add_variable(node, states)
        for other in (node - 1 if node % width else -1, node - width):
            if other >= 0:
                couplings = strength * generator.normal(size=(states, states))
                model.add_factor([other, node], couplings, log=True)
    return model


def two_layers(first, second, strength):
    """A restricted Boltzmann machine, whose messages are all outer products."""
    generator, model = np.random.default_rng(0), jtree.MarkovNet()
    for node in range(first + second):
        model.add_variable(node, 2)
        for other in range(first if node >= first else 0):
            model.add_factor([other, node], strength * generator.normal(size=(2, 2)), log=True)
    return model


def tangle(seed):
    """Cliques of up to a million entries, with all sorts of state counts."""
    generator, model = np.random.default_rng(seed), jtree.MarkovNet()
    sizes = generator.choice([2, 2, 3, 4, 5, 7, 8, 9, 17, 40], 24)
    sizes = sizes[np.cumprod(sizes, dtype=float) < 3e6]
    for name, size in enumerate(sizes):
        model.add_variable(name, size)
    for _ in range(3 * len(sizes)):
        scope = generator.permutation(len(sizes))[: generator.integers(1, 4)]
        model.add_factor(scope.tolist(), generator.random(sizes[scope]))
    return model


def loopy_net(seed, count=24):
    """A Bayes net in which most variables are barren for any few findings."""
    generator, model = np.random.default_rng(seed), jtree.BayesNet()
    sizes = generator.choice([1, 2, 2, 3, 4], count)
    for name, size in enumerate(sizes):
        parents = generator.permutation(name)[: generator.integers(4)].tolist()
        model.add_variable(name, size)
        model.add_cpt(name, generator.dirichlet(np.ones(size), sizes[parents]), parents)
    return model
