"""A number beyond the range of float64 keeps its value in every text format."""

import numpy as np
import pytest

import jtree
from tests.formats.models import load_text

BIF = "variable a {type discrete [2] {x, y};} variable b {type discrete [2] {x, y};}"
BIF += "probability (a) {table 0.5, 0.5;}"
NET = 'node b {states = ("x" "y");} potential (b) {data = (%s);}'
FILES = [
    ("bif", BIF + "probability (b | a) {(x) %s, 1; (y) 0, 1;}"),
    ("bif", BIF + "probability (b | a) {table %s 0 1 1;}"),
    ("bif", BIF + "probability (b | a) {default 0 1; (x) %s 1;}"),
    ("bif", BIF + "probability (b | a) {default %s 1; (y) 0 1;}"),
    ("net", NET % "%s 1"),
    ("dne", "bnet n {node b {states = (x, y); probs = (%s, 1);};};"),
    ("dne", "bnet n {node b {states = (x, y); probs = (%s);};};"),
    ("dsc", 'node b {type: discrete [2] = {"x", "y"};} probability (b) {%s, 1;}'),
    (
        "xdsl",
        '<smile><nodes><cpt id="b"><state id="x"/><state id="y"/>'
        "<probabilities>%s 1</probabilities></cpt></nodes></smile>",
    ),
    (
        "xmlbif",
        "<BIF><NETWORK><VARIABLE><NAME>b</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>"
        "<DEFINITION><FOR>b</FOR><TABLE>%s 1</TABLE></DEFINITION></NETWORK></BIF>",
    ),
    ("uai", "MARKOV 1 2 1 1 0 2 %s 1"),
    ("fg", "1 1 0 2 1 0 %s"),
    ("fg", "1 1 0 100000 1 0 %s"),
]


@pytest.mark.parametrize(("suffix", "text"), FILES)
def test_a_tiny_weight_is_not_zero(tmp_path, suffix, text):
    for literal, power in ("1e-400", -400), ("10E-324", -323), (f"0.{'0' * 349}1", -350):
        factor = load_text(tmp_path, suffix, text % literal).to_factor_graph().factors[-1]
        assert factor.dense_log_values().flat[0] == pytest.approx(power * np.log(10), abs=1e-9)
    with pytest.raises(jtree.FormatError, match="holds -1e-400"):
        load_text(tmp_path, suffix, text % "-1e-400")
    with pytest.raises(jtree.FormatError, match="exponent"):
        load_text(tmp_path, suffix, text % f"1e-{10**20}")


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1e400 3e400", np.log([0.25, 0.75])),
        ("1.5e308 1.5e308", np.log([0.5, 0.5])),
        ("1e-200 1e200", [-400 * np.log(10), 0]),
    ],
)
def test_net_normalises_weights_of_any_size(tmp_path, row, expected):
    found = load_text(tmp_path, "net", NET % row).family("b").log_values()
    np.testing.assert_allclose(found, expected, atol=1e-12)
