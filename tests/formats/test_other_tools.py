"""Files as other tools leave them: unquoted states, rows with no numbers, and their own extras."""

import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jtree
from jtree.cli import main

BIF = """network n {{ }}
variable a {{ type discrete [ 2 ] {{ {0}, {1} }}; }}
variable b {{ type discrete [ 2 ] {{ x, y }}; }}
probability ( a ) {{ table 0.3, 0.7; }}
probability ( b | a, c ) {{
  ({1}, z) 0.6, 0.4;
  ( {0}, z ) 0.1, 0.9;
}}
variable c {{ type discrete [ 1 ] {{ z }}; }}
probability ( c ) {{ table 1; }}
"""
NET = """node a { states = ("p" "q"); } node b { states = ("x" "y"); }
potential (a) { data = (1 0); } potential (b | a) { data = ((0.1 0.9) (0 0)); }"""
DNE = """bnet n { node a { states = (p, q); parents = (); probs = (1, 0); };
node b { states = (x, y); parents = (a); probs = ((0.1, 0.9), (@imposs, @imposs)); }; };"""
XDSL = """<smile id="n"><nodes>
<cpt id="a" diagtype="target"><state id="p"/><state id="q"/><probabilities>.3 .7</probabilities>
</cpt>{}</nodes><extensions><genie><submodel id="s"><node id="a"/></submodel></genie></extensions>
</smile>"""


def written(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    "states",
    [("very low", "high"), ("[0_5]", "(5_10]"), ("(-inf, 2.5]", "(2.5,inf)"), ("a (b)", "c|d")],
)
def test_unquoted_bif_states_load_and_stay_unquoted(tmp_path, states):
    path = written(tmp_path / "m.bif", text := BIF.format(*states))
    net = jtree.load(path)
    assert net.variables["a"] == states
    assert net.cpt("b").values.ravel().tolist() == [0.1, 0.9, 0.6, 0.4]
    net.set_row("b", {"a": states[1], "c": "z"}, [0.25, 0.75])
    jtree.save(net, path)
    assert path.read_text() == text.replace("0.6, 0.4", "0.25, 0.75")
    net.remove_variable("c")
    jtree.save(net, path)
    assert jtree.load(path).cpt("b")[states[1], "x"] == 0.25


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.net", NET.replace("(1 0)", "(1 1)")),
        ("m.net", NET.replace("(1 0)", "(1 1)").replace("(0 0)", "(NaN NaN)")),
        ("m.bif", BIF.format("p", "q").replace("0.6, 0.4", "nan, nan")),
    ],
)
def test_an_undefined_row_that_can_occur_loads_only_to_be_filled(tmp_path, name, text):
    path = written(tmp_path / name, text)
    with pytest.raises(jtree.FormatError, match=r"'a': 'q'.*allow_undefined=True"):
        jtree.load(path)
    with pytest.raises(jtree.ModelError, match="'a': 'q'"):
        jtree.compile(jtree.load(path, allow_undefined=True))
    cases = written(tmp_path / "cases.csv", "a,b\nq,x\nq,x\n")
    result = CliRunner().invoke(main, ["fit", str(path), str(cases), "-o", str(path)])
    assert result.exit_code == 0
    assert "holds no" not in result.output
    assert np.allclose(jtree.load(path).cpt("b").values.ravel(), [0.1, 0.9, 0.75, 0.25])


def test_a_row_that_an_edit_made_possible_is_saved_so_that_it_loads(tmp_path):
    nets = [
        jtree.load(written(tmp_path / f"m.{f}", text)) for f, text in [("net", NET), ("dne", DNE)]
    ]
    for net in nets:
        net.add_cpt("a", [0.5, 0.5])
    with pytest.warns(UserWarning, match="written as uniform"):
        jtree.save(nets[0], tmp_path / "m.net")
    assert jtree.load(tmp_path / "m.net").cpt("b")["q", "x"] == 0.5
    jtree.save(nets[1], tmp_path / "m.dne")
    assert jtree.load(tmp_path / "m.dne").undefined_rows["b"].tolist() == [False, True]


@pytest.mark.parametrize("covary", [False, True])
def test_a_slope_that_depends_on_an_undefined_row_is_nan(tmp_path, covary):
    compiled = jtree.compile(jtree.load(written(tmp_path / "m.net", NET)))
    slopes = compiled.sensitivity("b", "x", covary=covary)
    assert np.isnan(slopes["a"]["q"])
    assert slopes["b"]["p", "x"] == pytest.approx(1 if covary else 0.9)
    assert slopes.ranked(1)[0].entry.startswith("P(b")
    assert compiled.sensitivity("a", "q", covary=covary)["a"]["q"] == pytest.approx(1)


def test_an_empty_xmlbif_table_awaits_fitting(tmp_path):
    text = """<BIF><NETWORK><VARIABLE><NAME>a</NAME><OUTCOME>p</OUTCOME><OUTCOME>q</OUTCOME>
    </VARIABLE><DEFINITION><FOR>a</FOR><TABLE/></DEFINITION></NETWORK></BIF>"""
    path = written(tmp_path / "m.xml", text)
    jtree.save(jtree.fit(jtree.load(path), pd.DataFrame({"a": ["p", "p"]})).model, path)
    assert jtree.load(path).cpt("a")["p"] == pytest.approx(0.75)


def test_a_sum_of_utilities_with_an_expression(tmp_path):
    nodes = """<utility id="u"><parents>a</parents><utilities>1 2</utilities></utility>
    <maux id="m"><parents>u</parents><expression>3*u</expression></maux>"""
    diagram = jtree.load(path := written(tmp_path / "m.xdsl", XDSL.format(nodes)))
    diagram.rename({"u": "v"})
    jtree.save(diagram, path)
    assert jtree.load(path).utility("v").values.tolist() == [3, 6]


@pytest.mark.parametrize("suffix", ["net", "jtree"])
def test_what_only_the_own_format_holds_is_named(tmp_path, suffix):
    net = jtree.load(written(tmp_path / "m.xdsl", XDSL.format("")))
    for model in net, jtree.compile(net):
        with pytest.warns(UserWarning, match="submodels, diagnostic roles .* as XDSL"):
            jtree.save(model, tmp_path / f"m.{suffix}")
    with warnings.catch_warnings(action="error"):
        jtree.save(net, tmp_path / "m.xdsl")


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net", "xdsl", "dne"])
def test_stored_experience_follows_each_fit(tmp_path, suffix):
    net = jtree.load(written(tmp_path / "m.bif", BIF.format("p", "q")))
    net.metadata["a"]["experience"], net.metadata["b"]["experience"] = 10, [[4], [6]]
    jtree.save(net, path := tmp_path / f"fitted.{suffix}")
    for _ in range(2):
        cases = pd.DataFrame({"a": ["q"], "b": ["x"]})
        jtree.save(jtree.fit(jtree.load(path), cases).model, path)
    net = jtree.load(path)
    assert net.metadata["a"]["experience"] == 12
    assert net.metadata["b"]["experience"].tolist() == [[4], [8]]
    assert net.cpt("b")["q", "z", "x"] == pytest.approx(5.6 / 8)
