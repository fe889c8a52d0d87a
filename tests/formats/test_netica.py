"""The forms that Netica's files take."""

import pandas as pd
import pytest

import jtree
from tests.formats.models import load_text

COIN = "node coin { states = (heads, tails); probs = (0.25, 0.75); };"


def load(folder, nodes):
    return load_text(folder, "dne", f"bnet b {{ {COIN} {nodes} }};")


@pytest.mark.parametrize(
    ("fields", "states"),
    [
        ("numstates = 2;", ("state0", "state1")),
        ("discrete = FALSE; levels = (0, 5, 5, 5, 9);", ("0 to 5", "5", "5 (2)", "5 to 9")),
        ("discrete = TRUE; levels = (3, 3);", ("3", "3 (2)")),
        ('numstates = 3; statetitles = (, "b, c", );', ("state0", "b, c", "state2")),
        ('statetitles = ("same", "same");', ("state0", "state1")),
        (r'statetitles = ("\FF\FEa\00\1C \E8\96");', ("a\u201c雨",)),
        (r'statetitles = ("caf\E9", "C:\dir\\");', ("café", "C:\\dir\\")),
    ],
)
def test_states_without_names(tmp_path, fields, states):
    assert load(tmp_path, f"node x {{ {fields} }};").variables["x"] == states


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ("discrete = FALSE; levels = (0, 1, 10); functable = (1, 0.5);", "1 to 10"),
        ("states = (lo, hi); levels = (1, 0); functable = (1.0, 0);", "lo"),
        ("discrete = FALSE; functable = (7.5, -2);", "7.5"),
        ("states = (lo, hi); functable = (1, lo);", "hi"),
        ("states = (lo, hi); probs = ((#1), (1, @imposs));", "hi"),
    ],
)
def test_a_table_names_states_by_value_or_number(tmp_path, fields, state):
    net = load(tmp_path, f"node x {{ parents = (coin); {fields} }};")
    assert jtree.compile(net).marginals()["x"][state] == pytest.approx(0.25)
    net.set_row("x", {"coin": "heads"}, [0.5, 0.5])
    jtree.save(net, tmp_path / "m.dne")
    found = jtree.load(tmp_path / "m.dne")
    assert (found.cpt("x"), found.scales) == (net.cpt("x"), net.scales)


def test_a_value_outside_every_interval_is_harmless_where_it_cannot_occur(tmp_path):
    nodes = """node x { numstates = 2; probs = (1, 0); };
        node y { discrete = FALSE; levels = (0, 1, 2); parents = (x); functable = (1.5, 7); };"""
    assert jtree.compile(load(tmp_path, nodes)).marginals()["y"]["1 to 2"] == 1


def test_stubs_and_constants_as_parents(tmp_path):
    net = load(
        tmp_path,
        """param stub { kind = DISCONNECTED; states = (a, b); probs = (0.5, 0.5); };
        node k { kind = CONSTANT; states = (off, on); evidence = on; };
        node x { states = (a, b); parents = (stub, k); functable = (a, a, a, b); };""",
    )
    assert jtree.compile(net).marginals()["x"]["b"] == 0.5


def test_a_structure_with_no_tables_loads_for_fitting(tmp_path):
    net = load(tmp_path, "node x { states = (a, b); parents = (coin); };")
    with pytest.raises(jtree.ModelError, match="'x' is undefined"):
        jtree.compile(net)
    cases = pd.DataFrame({"coin": ["heads"] * 4 + ["tails"], "x": [*"abbba"]})
    jtree.save(jtree.fit(net, cases, prior=0).model, tmp_path / "m.dne")
    assert jtree.load(tmp_path / "m.dne").cpt("x").values.tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("node x { discrete = FALSE; };", "'continuous'.* give it intervals"),
        ("node x { numstates = 2; delays = (1); };", "expand the net in time"),
        ("node x { discrete = FALSE; levels = (0, 1); functable = (2); };", "'x' is undefined"),
        (
            "node x { numstates = 2; parents = (coin); functable = (#0, @imposs); };",
            "undefined.*tails",
        ),
        ("node x (none) { };", "inherits from 'none'"),
        (
            "define node a { numstates = 1; }; define node b { numstates = 2; }; node x (a, b) {};",
            "two classes",
        ),
        (f"node x {{ numstates = {10**12}; }};", "limit"),
        ("node x { numstates = 99999; }; node y { numstates = 9999; parents = (x); };", "limit"),
    ],
)
def test_what_cannot_be_read_says_what_to_do(tmp_path, nodes, message):
    with pytest.raises(jtree.Error, match=message):
        load(tmp_path, nodes)


def test_inheritance_cannot_multiply_a_small_file(tmp_path):
    nodes = "".join(f"node x{number} (wide) {{ }};" for number in range(500))
    with pytest.raises(jtree.TooLargeError, match="inherit more than the limit"):
        load(tmp_path, f"define node wide {{ probs = ({'0 ' * 100_000}); }}; {nodes}")


def test_the_binary_format_says_what_to_do(tmp_path):
    with pytest.raises(jtree.FormatError, match=r"Save As to save it as \.dne"):
        load_text(tmp_path, "neta", b"\x00\x01")
