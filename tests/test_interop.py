import numpy as np
import pytest

import jtree
from tests.formats.models import assert_same_net, garden


@pytest.fixture
def pgmpy():
    return pytest.importorskip("pgmpy.models")


@pytest.fixture
def tables():
    return pytest.importorskip("pgmpy.factors.discrete")


@pytest.fixture
def pyagrum():
    return pytest.importorskip("pyagrum")


def test_pgmpy_bayes_net_whose_cpds_order_states_differently(pgmpy, tables):
    net = garden()
    model = pgmpy.DiscreteBayesianNetwork(net.to_networkx().edges)
    for name, states in net.variables.items():
        parents = net.parents(name)
        values = np.flip(net.cpt(name).values, tuple(range(len(parents))))
        names = {name: list(states)} | {p: list(net.variables[p][::-1]) for p in parents}
        columns = values.reshape(-1, len(states)).T
        sizes = list(values.shape[:-1])
        model.add_cpds(tables.TabularCPD(name, len(states), columns, list(parents), sizes, names))
    assert_same_net(jtree.from_pgmpy(model), net)
    model.add_edge("wet", "slip")
    with pytest.raises(jtree.ModelError, match="node 'slip' is in no table"):
        jtree.from_pgmpy(model)


def test_pgmpy_undirected_models(pgmpy, tables):
    factor = tables.DiscreteFactor(["b", ("x", 1)], [2, 3], np.arange(1, 7))
    model = pgmpy.DiscreteMarkovNetwork([(("x", 1), "b")])
    model.add_factors(factor, factor.copy())
    graph = pgmpy.FactorGraph()
    graph.add_edges_from((name, factor) for name in factor.variables)
    graph.add_factors(factor)
    for source, kind, count in (model, jtree.MarkovNet, 2), (graph, jtree.FactorGraph, 1):
        found = jtree.from_pgmpy(source)
        assert type(found) is kind
        assert dict(found.variables) == {"b": (0, 1), "('x', 1)": (0, 1, 2)}
        assert [f.values.tolist() for f in found.factors] == [[[1, 2, 3], [4, 5, 6]]] * count


def test_pgmpy_continuous_node_is_refused(pgmpy):
    from pgmpy.factors.continuous import LinearGaussianCPD

    model = pgmpy.LinearGaussianBayesianNetwork()
    model.add_node("height")
    model.add_cpds(LinearGaussianCPD("height", [1.7], 0.1))
    with pytest.raises(jtree.ModelError, match="node 'height'"):
        jtree.from_pgmpy(model)


def test_pyagrum_bayes_net(pyagrum):
    model = pyagrum.fastBN("a{x|y|z}->c[4]<-b{no|yes};d[5]->c")
    net = jtree.from_pyagrum(model)
    assert net.variables["a"] == ("x", "y", "z")
    for name in net.variables:
        cpt = net.cpt(name)
        for case in np.ndindex(cpt.values.shape):
            expected = model.cpt(name)[dict(zip(cpt.variables, case, strict=True))]
            assert cpt.values[case] == pytest.approx(expected, abs=1e-15)


def test_pyagrum_markov_random_field(pyagrum):
    model = pyagrum.fastMRF("a[2]--b[3]--c[4];c--d[2]")
    net = jtree.from_pyagrum(model)
    assert len(net.factors) == 2
    for scope, values, *_ in net.factors:
        for case in np.ndindex(values.shape):
            assert values[case] == model.factor(set(scope))[dict(zip(scope, case, strict=True))]


def test_other_objects_are_refused(pyagrum):
    for convert in jtree.from_pgmpy, jtree.from_pyagrum:
        for other in garden(), pyagrum.DAG(), "alarm.bif":
            with pytest.raises(jtree.ModelError, match=type(other).__name__):
                convert(other)


def test_pyagrum_nodes_whose_tables_are_computed(pyagrum):
    net = pyagrum.fastBN("a;b")
    child = net.addNoisyORNet(pyagrum.LabelizedVariable("c", "", 2), 0.1)
    net.addWeightedArc(0, child, 0.3)
    net.addWeightedArc(1, child, 0.8)
    compiled = jtree.compile(jtree.from_pyagrum(net))
    assert compiled.marginals("c", {"a": "1", "b": "0"})["c"]["0"] == pytest.approx(0.9 * 0.7)


def test_pyagrum_scales_and_descriptions():
    pyagrum = pytest.importorskip("pyagrum")
    model = pyagrum.fastBN("a[0,1.5,3]->b[2,4]->c{1|4}->d{1.5|2}->e{x|y}")
    model.variable("e").setDescription("The last")
    net = jtree.from_pyagrum(model)
    scales = {name: scale.bins or scale.values for name, scale in net.scales.items()}
    assert scales == {"a": (0, 1.5, 3), "b": (2, 3, 4), "c": (1, 4), "d": (1.5, 2)}
    assert (net.scales["a"].values, net.metadata.filled()) == (None, {"e": {"title": "The last"}})


def test_pyagrum_influence_diagram_in_memory_and_in_files(tmp_path):
    pyagrum = pytest.importorskip("pyagrum")
    model = pyagrum.fastID("a[0,1.5,3,7]->*d{x|y}->$u<-b[4];a->u")
    pyagrum.saveID(model, str(tmp_path / "theirs.bifxml"))
    diagram = jtree.from_pyagrum(model)
    assert diagram.decisions == {"d": ("a",)}
    setting = {"a": "[1.5;3[", "d": "y", "b": "3"}
    for found in diagram, jtree.load(tmp_path / "theirs.bifxml"):
        value = found.utility("u")[tuple(map(setting.get, found.parents("u")))]
        assert value == pytest.approx(model.utility("u")[setting][0], rel=1e-5)
        assert found.scales["a"].bins == (0, 1.5, 3, 7)
    jtree.save(diagram, tmp_path / "ours.bifxml")
    again = pyagrum.loadID(str(tmp_path / "ours.bifxml"))
    assert again.utility("u")[setting][0] == pytest.approx(value, rel=1e-5)
