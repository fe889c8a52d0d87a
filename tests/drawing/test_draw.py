import re
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import jtree
from jtree.display.nodes import OBSERVED
from jtree.display.picture import MAX_NODES
from jtree.drawing import KINDS
from jtree.testing import Oracle

ESPRESSO = jtree.load(Path(__file__).parents[2] / "docs/examples/espresso.bif")
FINDINGS = {"taste": "sour", "steam": "weak"}
AWKWARD = [
    '"]; x -> y [',
    "\\N\\G\\",
    "<b>&amp;</b>",
    "$x$",
    "温度 жар",
    "]",
    "a > b",
    "{a|b}",
    "node",
]

needs_graphviz = pytest.mark.skipif(not find_spec("pygraphviz"), reason="needs the extra 'plot'")


def parts(drawing, kind):
    """The texts in each node or edge of the rendered picture, by its key."""
    groups = ElementTree.fromstring(drawing.to_svg()).findall(f".//{{*}}g[@class='{kind}']")
    return {g.findtext("{*}title"): [t.text for t in g.findall(".//{*}text")] for g in groups}


def edges(drawing):
    return re.findall(r"^  (\w+) -> (\w+) \[", drawing.to_dot(), re.MULTILINE)


def marked(drawing):
    lines = [line for line in drawing.to_dot().splitlines() if OBSERVED.fill in line]
    return {list(ESPRESSO.variables)[int(line.split()[0][1:])] for line in lines}


def markov(count, scopes, kind=jtree.MarkovNet):
    net = kind()
    for variable in range(count):
        net.add_variable(variable, 2)
    for scope in scopes:
        net.add_factor(scope, np.ones([2] * len(scope)))
    return net


@needs_graphviz
def test_a_bayes_net_shows_its_arcs():
    drawing = jtree.draw(ESPRESSO)
    names = {key: texts[0] for key, texts in parts(drawing, "node").items()}
    arcs = {tuple(map(names.get, key.split("->"))) for key in parts(drawing, "edge")}
    assert arcs == set(ESPRESSO.to_networkx().edges)


@needs_graphviz
def test_cards_show_the_true_posteriors():
    oracle = Oracle(ESPRESSO, FINDINGS)
    cards = parts(jtree.draw(ESPRESSO, evidence=FINDINGS), "node")
    assert len(cards) == len(ESPRESSO.variables)
    for name, *texts in cards.values():
        assert ("(evidence)" in texts) == (name in FINDINGS)
        rows = texts[-2 * len(ESPRESSO.variables[name]) :]
        assert tuple(rows[::2]) == ESPRESSO.variables[name]
        assert list(map(float, rows[1::2])) == pytest.approx(oracle.posterior([name]), abs=5e-5)


def test_findings_of_every_sort_are_marked():
    evidence = {"TASTE ": {"sour", "bitter"}, "steam": "weak", "pump": None}
    for posteriors in (True, False):
        drawing = jtree.draw(
            ESPRESSO, evidence=evidence, likelihood={"noise": [1, 3]}, posteriors=posteriors
        )
        assert marked(drawing) == {"taste", "steam", "noise"}
        assert ("0.0000" in drawing.to_dot()) == posteriors


@needs_graphviz
def test_many_states_are_summed_up_in_one_bar():
    net = jtree.MarkovNet()
    net.add_variable("x", 100)
    net.add_factor(["x"], [1] * 99 + [101])
    [texts] = parts(jtree.draw(net, posteriors=True), "node").values()
    assert texts[-4:] == ["99", "0.5050", "91 others", "0.4550"]


def test_markov_nets_join_variables_and_factor_graphs_show_factors():
    scopes = [(0, 1, 2), (1, 0), (3,), ()]
    assert edges(jtree.draw(markov(4, scopes))) == [("v0", "v1"), ("v0", "v2"), ("v1", "v2")]
    links = edges(jtree.draw(markov(4, scopes, jtree.FactorGraph)))
    expected = [(f"f{index}", f"v{v}") for index, scope in enumerate(scopes) for v in scope]
    assert sorted(tuple(sorted(link)) for link in links) == sorted(expected)


@needs_graphviz
def test_a_clique_tree_shows_cliques_sizes_and_separators():
    tree = jtree.triangulate(ESPRESSO)
    drawing = jtree.draw(tree)
    cliques, separators = parts(drawing, "node"), parts(drawing, "edge")
    for index, (names, entries) in enumerate(zip(tree.cliques, tree.entries, strict=True)):
        assert " ".join(cliques[f"c{index}"]) == f"{', '.join(names)} {entries} entries"
    for child, parent in tree.edges:
        shared = set(tree.cliques[child]) & set(tree.cliques[parent])
        assert set(" ".join(separators[f"c{parent}->c{child}"]).split(", ")) == shared
    assert jtree.draw(ESPRESSO, kind="cliques").to_dot() == drawing.to_dot()


def test_a_part_of_a_model():
    assert edges(jtree.draw(ESPRESSO, variables=["Scale", "water", "crema"])) == [("v1", "v0")]
    assert repr(jtree.draw(ESPRESSO, kind="cliques", variables="beans")).startswith("<Drawing: 1 ")


@needs_graphviz
@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(kind):
    net = jtree.BayesNet()
    for name in [*AWKWARD, "", " ", "a\n\x00\udc80"]:
        net.add_variable(name, [name])
        net.add_cpt(name, [1])
    for subject in (net, jtree.compile(net, backend="dense")):
        nodes = parts(jtree.draw(subject, kind=kind), "node").values()
        assert {texts[0] for texts in nodes if texts} >= {*AWKWARD, "a\\n\\x00\\udc80"}


@needs_graphviz
@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_model_is_an_empty_picture(kind):
    assert parts(jtree.draw(jtree.MarkovNet(), kind=kind), "node") == {}


@needs_graphviz
@pytest.mark.parametrize(
    ("name", "start"),
    [("a.svg", b"<?xml"), ("é.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.dot", b"digraph")],
)
def test_the_suffix_chooses_the_format(tmp_path, name, start):
    jtree.draw(ESPRESSO, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


@needs_graphviz
def test_threads_and_notebooks_get_the_same_picture():
    drawing = jtree.draw(ESPRESSO)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: drawing.to_svg(), range(8))) == {drawing._repr_svg_()}


def test_without_the_extra_dot_works_and_the_old_file_stays(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    drawing = jtree.draw(ESPRESSO, tmp_path / "a.dot")
    assert (tmp_path / "a.dot").read_text() == drawing.to_dot()
    (tmp_path / "a.svg").write_text("old")
    with pytest.raises(jtree.Error, match=r"needs pygraphviz.*\[plot\]"):
        drawing.save(tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text() == "old"


@pytest.mark.parametrize(
    ("subject", "arguments", "message"),
    [
        ("espresso.bif", {}, "jtree.load reads a model"),
        (ESPRESSO, {"path": "a.jpg"}, "must end in .svg"),
        (ESPRESSO, {"path": "no/such/folder/a.dot"}, "cannot write"),
        (ESPRESSO, {"kind": "clique"}, "'cliques'"),
        (ESPRESSO, {"variables": ["tast"]}, "did you mean 'taste'"),
        (ESPRESSO, {"evidence": {"taste": "salty"}}, "no state 'salty'"),
        (ESPRESSO, {"kind": "cliques", "evidence": FINDINGS}, "without evidence"),
        (jtree.triangulate(ESPRESSO), {"kind": "model"}, "pass its model"),
        (markov(MAX_NODES + 1, []), {}, "nodes; name the variables"),
        (markov(80, combinations(range(80), 2)), {}, "edges; name the variables"),
    ],
)
def test_refusals_name_the_cause(subject, arguments, message):
    with pytest.raises(jtree.Error, match=message):
        jtree.draw(subject, **arguments)


@needs_graphviz
@pytest.mark.parametrize("kind", KINDS)
def test_titles_stand_for_names_and_stay_text(kind):
    net = markov(len(AWKWARD), [])
    for name, title in enumerate(AWKWARD):
        net.metadata[name].update(title=title, state_titles=[title, ""])
    nodes = parts(jtree.draw(net, kind=kind), "node").values()
    assert {texts[0] for texts in nodes} == set(AWKWARD)
    cards = parts(jtree.draw(net, posteriors=True), "node").values()
    assert [texts[:2] for texts in cards] == [[title, title] for title in AWKWARD]


@needs_graphviz
def test_the_saved_layout_is_used_if_it_is_whole():
    net = markov(3, [(0, 1)])
    with pytest.raises(jtree.ModelError, match='0 has no "position"'):
        jtree.draw(net, saved_layout=True)
    automatic = jtree.draw(net).to_dot()
    for name, position in enumerate([(400, 10), (100, 10), (100, 210)]):
        net.metadata[name]["position"] = position
    texts = ElementTree.fromstring(jtree.draw(net).to_svg()).findall(".//{*}text")
    places = np.array([[float(text.get(axis)) for axis in "xy"] for text in texts])
    np.testing.assert_allclose(places - places[1], [[300, 0], [0, 0], [0, 200]], atol=1)
    assert jtree.draw(net, saved_layout=False).to_dot() == automatic


@needs_graphviz
def test_a_notebook_shows_a_model_as_its_picture_if_it_can(monkeypatch):
    assert ESPRESSO._repr_svg_() == jtree.draw(ESPRESSO).to_svg()
    assert "<svg" in jtree.BayesNet.over(ESPRESSO)._repr_svg_()
    assert markov(201, [])._repr_svg_() is None
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert ESPRESSO._repr_svg_() is None
