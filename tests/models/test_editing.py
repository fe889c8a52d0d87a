"""Each edit against the joint distribution, found by enumeration."""

import pickle

import networkx as nx
import numpy as np
import pytest
import sparse

import jtree
from jtree.models import Gate, NoisyMax


def joint(model, order=None, **replaced):
    """The product of all the tables, with an axis for each variable of `order`."""
    axis = {name: number for number, name in enumerate(model.variables)}
    if isinstance(model, jtree.BayesNet):
        cpts = {name: model.cpt(name) for name in axis}
        tables = [replaced.get(name, (np.asarray(t), t.variables)) for name, t in cpts.items()]
    else:
        tables = [(factor.weights(), factor.variables) for factor in model.factors]
    operands = [x for values, scope in tables for x in (values, [axis[v] for v in scope])]
    return np.einsum(*operands, [axis[name] for name in order or axis])


def mixed_net(seed=0):
    """A net with every form of CPT."""
    rng, net = np.random.default_rng(seed), jtree.BayesNet()
    for name, states in zip(
        [*"abcdefgh", "only"], [["yes", "no"], 2, 3, 3, 2, 2, 2, 2, 1], strict=True
    ):
        net.add_variable(name, states)

    def rows(*shape):
        return rng.dirichlet(np.ones(shape[-1]), shape[:-1])

    net.add_cpt("only")
    net.add_cpt("a", rows(2))
    net.add_cpt("b", np.log(rows(2, 2)), ["a"], log=True)
    net.add_cpt("c", rows(2, 1, 2, 3), ["b", "only", "a"])
    net.add_noisy_max("d", {"c": rows(3, 3), "b": rows(2, 3)}, rows(3), levels=[1, 2, 0])
    net.add_noisy_or("e", {"a": 0.7, "b": 0.2}, leak=0.1)
    net.add_gate("f", "and", ["a", "e"])
    net.add_gate("g", 2, ["e", "b", "a"])
    net.add_function("h", lambda d, g: int(d == g), ["d", "g"])
    return net


ARCS = list(mixed_net().to_networkx().edges)


@pytest.mark.parametrize(("parent", "child"), ARCS)
def test_removing_an_arc_averages_over_the_prior(parent, child):
    net = mixed_net()
    cpt, prior = net.cpt(child), joint(net, [parent])
    rest = [name for name in cpt.variables if name != parent]
    averaged = np.tensordot(prior, cpt.values, (0, cpt.variables.index(parent)))
    expected = joint(net, **{child: (averaged, rest)})
    with np.errstate(all="raise"):
        net.remove_arc(parent, child)
    assert net.parents(child) == tuple(rest[:-1])
    np.testing.assert_allclose(joint(net), expected, atol=1e-15)


@pytest.mark.parametrize("child", "defgh")
def test_a_new_arc_changes_no_probability_and_can_be_undone(child):
    net, parent = mixed_net(), "a" if child == "d" else "c"
    before, cpt = joint(net), net.cpt(child)
    net.add_arc(parent, child)
    assert net.parents(child) == (*cpt.variables[:-1], parent)
    assert isinstance(net.family(child), NoisyMax) == (child in "def")
    np.testing.assert_allclose(joint(net), before, atol=1e-15)
    net.remove_arc(parent, child)
    np.testing.assert_allclose(net.cpt(child).values, cpt.values, atol=1e-15)


@pytest.mark.parametrize("name", mixed_net().variables)
def test_removing_a_variable_removes_each_of_its_arcs(name):
    net, expected = mixed_net(1), mixed_net(1)
    net.metadata[name]["title"] = "Gone"
    for child in expected.children(name):
        expected.remove_arc(name, child)
    net.remove_variable(name)
    np.testing.assert_allclose(joint(net), joint(expected, list(net.variables)), atol=1e-15)
    net.add_variable(name, 2)
    assert net.metadata[name] == {}


@pytest.mark.parametrize("name", "abdh")
def test_an_undirected_model_sums_a_variable_out(name):
    graph = mixed_net().to_factor_graph()
    expected = joint(graph, [other for other in graph.variables if other != name])
    graph.remove_variable(name)
    np.testing.assert_allclose(joint(graph), expected, atol=1e-15)
    marginals = jtree.compile(graph, backend="dense").marginals()
    np.testing.assert_allclose(marginals["c"].values, joint(graph, "c"))


@pytest.mark.parametrize("as_graph", [False, True])
def test_everything_follows_a_new_name(as_graph):
    net = mixed_net()
    net.add_variable("age", bins=[0, 18, 65])
    net.add_cpt("age", [[0.1, 0.9], [0, 0]], ["f"], allow_undefined=True)
    net.set_row("age", {"f": 1}, [0.5, 0.5])
    net.metadata["age"].update(title="Age", state_titles={"0 to 18": "Young"})
    model = net.to_factor_graph() if as_graph else net
    before = joint(model)
    model.rename({"a": "b", "b": "a", "age": 0, "g": "vote"})
    model.rename_states(0, {"0 to 18": "child"})
    assert list(model.variables) == ["b", "a", *"cdef", "vote", "h", "only", 0]
    np.testing.assert_array_equal(joint(model), before)
    assert model.metadata[0] == {"title": "Age", "state_titles": ["Young", ""]}
    assert jtree.compile(model, backend="dense").marginals(evidence={0: 9})[0]["child"] == 1
    assert as_graph or isinstance(model.family("vote"), Gate)


@pytest.mark.parametrize("name", "bceg")
def test_set_row_changes_that_row_alone(name):
    net = mixed_net()
    expected, parents = np.array(net.cpt(name)), net.parents(name)
    expected[(-1,) * len(parents)] = np.eye(expected.shape[-1])[1]
    net.set_row(name, {parent: net.variables[parent][-1] for parent in parents[::-1]}, {1: 1})
    np.testing.assert_allclose(net.cpt(name).values, expected, atol=1e-15)
    assert not net.family(name).values.flags.writeable


def chain():
    net = jtree.BayesNet()
    for name in "abc":
        net.add_variable(name, 2)
    net.add_cpt("a", [0.25, 0.75])
    net.add_cpt("b", np.eye(2), ["a"])
    return net


def test_experience_is_shared_out_and_added_up():
    net = chain()
    net.add_cpt("c", [[0.1, 0.9], [0.6, 0.4]], ["a"])
    net.metadata["c"]["experience"], net.metadata["b"]["experience"] = [4, 10], 3
    net.add_arc("b", "c")
    assert net.metadata["c"]["experience"].tolist() == [[2, 2], [5, 5]]
    assert "experience" not in net.do({"c": 0}).metadata["c"]
    net.remove_variable("a")
    assert net.metadata["c"]["experience"].tolist() == [7, 7]
    assert net.metadata["b"]["experience"] == 6


def test_undefined_rows_take_no_part_in_an_average():
    net = chain()
    net.add_cpt("c", {(0, 0): [1, 0], (1, 1): [0.5, 0.5]}, ["a", "b"], allow_undefined=True)
    net.add_variable("d", 3)
    net.add_cpt("d")
    net.add_arc("d", "c")
    assert net.undefined_rows["c"].tolist() == np.repeat([False, True, True, False], 3).tolist()
    net.remove_variable("d")
    net.validate()
    cut = net.copy()
    cut.remove_arc("a", "b")
    with pytest.raises(jtree.ModelError, match="'c' is undefined in the row"):
        cut.validate()
    net.remove_arc("a", "c")
    np.testing.assert_allclose(net.cpt("c").values, [[1, 0], [0.5, 0.5]])
    assert not net.undefined_rows


def test_an_average_keeps_a_probability_below_the_range_of_a_float():
    net = chain()
    net.add_cpt("a", [0, -2000], log=True)
    net.add_cpt("c", np.eye(2), ["b"])
    net.remove_arc("b", "c")
    assert net.family("c").log_values() == pytest.approx([0, -2000])


def test_a_sparse_cpt_stays_sparse():
    net = chain()
    net.add_cpt("c", sparse.COO.from_numpy(np.eye(2)), ["a"])
    net.add_arc("b", "c")
    net.set_row("c", {"a": 0, "b": 1}, [0, 1])
    net.remove_arc("a", "c")
    assert net.family("c").is_sparse
    np.testing.assert_allclose(net.cpt("c"), [[0.25, 0.75], [0, 1]])


def test_arcs_can_be_edited_before_any_table_is_known():
    net = jtree.BayesNet()
    for name in "abc":
        net.add_variable(name, 2)
    net.add_arc("a", "c")
    net.add_arc("b", "c")
    net.remove_variable("a")
    assert (net.parents("c"), net.children("b")) == (("b",), ("c",))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda n: n.add_arc("h", "c"), "cycle: 'c' -> 'd' -> 'h' -> 'c'"),
        (lambda n: n.add_arc("a", "a"), "cycle: 'a' -> 'a'"),
        (lambda n: n.add_arc("a", "b"), "already an arc"),
        (lambda n: n.add_arc("a", "x"), "undeclared variable 'x'"),
        (lambda n: n.remove_arc("b", "a"), "'b' is no parent of 'a'"),
        (lambda n: n.remove_arc("late", "last"), "prior of 'late'.*has no CPT"),
        (lambda n: n.remove_variable("b"), "experience of 'c' must be"),
        (lambda n: n.remove_variable("d"), "experience of 'last' must be"),
        (lambda n: n.remove_variable(["a"]), "undeclared variable"),
        (lambda n: n.rename({"a": "x", "b": "c"}), "more than one variable would be named 'c'"),
        (lambda n: n.rename({"a": "x", "z": "y"}), "'z' is no variable"),
        (lambda n: n.rename({"a": 0.5}), "must be a str or an int"),
        (lambda n: n.rename_states("a", {"yes": "no"}), "more than one state of 'a'"),
        (lambda n: n.set_row("b", {}, [1, 0]), r"a state for each of \['a'\]"),
        (lambda n: n.set_row("b", {"a": "maybe"}, [1, 0]), "'a' has no state 'maybe'"),
        (lambda n: n.set_row("b", {"a": "no"}, [1, 1]), "sums to 2"),
        (lambda n: n.add_function("x", lambda b: 1 / b, "b"), r"fails for \{'b': 0\}: ZeroDiv"),
        (lambda n: n.add_function("x", lambda b: None, "b"), "returns None"),
        (lambda n: n.add_function("e", lambda c: c, "c"), r"returns 2 for \{'c': 2\}"),
        (lambda n: n.add_gate("e", "xor", ["a", "b"]), "not 'xor'"),
        (lambda n: n.do({"a": "maybe"}), "no state 'maybe'"),
        (lambda n: n.do({"a": "no", "A": "yes"}), "twice"),
    ],
)
def test_a_failed_edit_names_the_cause_and_changes_nothing(edit, message):
    net = mixed_net()
    net.add_variable("late", 2)
    net.add_function("last", lambda d, late: d + late, ["d", "late"])
    bad = "last" if "'last'" in message else "c"
    net.metadata[bad]["experience"] = [1] * 7
    net.children("c")  # It makes an index, which a pickle shows.
    before = pickle.dumps(net)
    with pytest.raises(jtree.Error, match=message):
        edit(net)
    assert pickle.dumps(net) == before


def test_an_intervention_is_the_truncated_product():
    net = mixed_net()
    expected = joint(net, d=(np.eye(3)[2], ["d"]), e=(np.eye(2)[0], ["e"]))
    np.testing.assert_allclose(joint(net.do({"d": 2, "e": 0})), expected)
    assert net.parents("d") == ("c", "b")


@pytest.mark.parametrize("seed", range(4))
def test_children_and_cycles_follow_every_edit(seed):
    rng, diagram = np.random.default_rng(seed), jtree.InfluenceDiagram()
    for name in range(7):
        diagram.add_variable(name, 2)
        diagram.add_cpt(name)
    diagram.add_decision(6)
    for _ in range(60):
        (a, b), arcs = rng.permutation(7)[:2].tolist(), diagram.to_networkx()
        if rng.random() < 0.2:
            diagram.rename({a: b, b: a})
        elif arcs.has_edge(a, b):
            diagram.remove_arc(a, b)
        elif nx.has_path(arcs, b, a):
            with pytest.raises(jtree.ModelError, match="cycle"):
                diagram.add_arc(a, b)
        else:
            diagram.copy().add_arc(a, b)
            assert b not in diagram.children(a)
            diagram.add_arc(a, b)
            diagram.add_utility("gain", [0, 1], [a])
        arcs = diagram.to_networkx()
        for name in arcs:
            assert diagram.children(name) == tuple(c for c in arcs if arcs.has_edge(name, c))
