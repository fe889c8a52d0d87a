"""Models for the tests of formats, and ways to compare them."""

from pathlib import Path

import numpy as np
import sparse

import jtree

SAMPLES = Path(__file__).parent / "samples"


def garden():
    """The network that most of the sample files describe."""
    net = jtree.BayesNet("garden")
    net.add_variable("season", ["spring", "summer", "autumn"])
    net.add_variable("rain", ["no", "yes"])
    net.add_variable("wet", ["dry", "damp"])
    net.add_cpt("season", [0.5, 0.3, 0.2])
    net.add_cpt("rain", [[0.6, 0.4], [0.9, 0.1], [0.3, 0.7]], ["season"])
    wet = [[[0.8, 0.2], [0.1, 0.9]], [[1, 0], [0.35, 0.65]], [[0.55, 0.45], [0.05, 0.95]]]
    net.add_cpt("wet", wet, ["season", "rain"])
    return net


def random_net(seed, smallest=1):
    """Six variables, declared out of topological order, with up to three parents each."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(smallest, 5, 6)
    net = jtree.BayesNet("random")
    for index in rng.permutation(6):
        net.add_variable(f"v{index}", [f"s{state}" for state in range(sizes[index])])
    for index in range(6):
        parents = rng.permutation(index)[:3]
        table = rng.dirichlet(np.full(sizes[index], 0.3), sizes[parents])
        net.add_cpt(f"v{index}", table, [f"v{parent}" for parent in parents])
    return net


def mixed_graph():
    """Every kind of factor and label. The version 1 sample file holds this model."""
    graph = jtree.MarkovNet("mixed")
    graph.add_variable("a", ["1", 1, "é"])
    graph.add_variable(7, 2)
    graph.add_variable("7", [1, 0])
    graph.add_variable("unused", 1)
    graph.add_factor(["a", 7], [[0.1, 2], [0, 4], [5, 1e-310]])
    graph.add_factor(["7"], [-1000, -np.inf], log=True)
    graph.add_factor([], 2.5)
    graph.add_factor([7, "7"], sparse.COO([[0, 1], [1, 0]], [3.0, 4.0], (2, 2)))
    graph.add_factor(["a"], sparse.COO([[2]], [1000.0], (3,), fill_value=-np.inf), log=True)
    return graph


def load_text(folder, suffix, text):
    path = folder / f"model.{suffix}"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return jtree.load(path)


def assert_same_net(found, expected, tolerance=0.0):
    """The same states and CPTs, whatever the order of variables and of parents."""
    assert dict(found.variables) == dict(expected.variables)
    for name in expected.variables:
        cpt, wanted = found.cpt(name), expected.cpt(name)
        values = cpt.values.transpose([cpt.variables.index(axis) for axis in wanted.variables])
        np.testing.assert_allclose(values, wanted.values, rtol=0, atol=tolerance)


def assert_same_graph(found, expected):
    """The same type, labels and factors, bit for bit."""
    assert (type(found), found.name) == (type(expected), expected.name)
    found, expected = found.to_factor_graph(), expected.to_factor_graph()
    assert list(found.variables.items()) == list(expected.variables.items())
    assert list(map(type, found.variables)) == list(map(type, expected.variables))
    for factor, wanted in zip(found.factors, expected.factors, strict=True):
        assert factor._replace(values=None) == wanted._replace(values=None)
        assert factor.is_sparse == wanted.is_sparse
        assert (factor.values == wanted.values).all()


def described(model):
    """`model`, with every kind of metadata on its first variable, in awkward words."""
    name, states = next(iter(model.variables.items()))
    model.metadata.model.update(title="A <b>&amp; B", comment="Variable = probability; {}")
    model.metadata[name].update(
        title='Say "é" | 雨 // C:\\new',
        comment="variable one;\nprobability = 50% \\n /* \\",
        position=(120, -35),
        state_titles=[f"{state}, (or) |" if place else "" for place, state in enumerate(states)],
    )
    return model


def assert_same_model(found, expected, tolerance=1e-15):
    """The same nodes, scales and tables, and all the metadata of `expected`."""
    assert type(found) is type(expected)
    assert (dict(found.variables), found.scales) == (dict(expected.variables), expected.scales)
    decisions, utilities = getattr(expected, "decisions", {}), getattr(expected, "utilities", {})
    assert getattr(found, "decisions", {}) == decisions
    assert getattr(found, "utilities", {}).keys() == utilities.keys()
    for name in [*expected.variables, *utilities]:
        assert found.parents(name) == expected.parents(name)
        if name not in decisions:
            tables = [(m.utility if name in utilities else m.cpt)(name) for m in (found, expected)]
            np.testing.assert_allclose(*[t.values for t in tables], rtol=1e-15, atol=tolerance)
        for key, value in expected.metadata[name].items():
            if key != "deterministic":
                np.testing.assert_array_equal(
                    *np.broadcast_arrays(found.metadata[name][key], value)
                )
    for key, value in expected.metadata.model.items():
        assert found.metadata.model[key] == value
