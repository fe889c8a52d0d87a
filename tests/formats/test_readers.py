"""Each reader on small files: the right numbers, and the right complaint."""

import gzip

import numpy as np
import pytest

import jtree
from tests.formats.models import SAMPLES, assert_same_net, garden, load_text

GARDENS = [*sorted(path.name for path in SAMPLES.glob("garden.*")), "quoted.bif", "javabayes.xml"]


def edited(folder, sample, old, new):
    text = (SAMPLES / sample).read_text()
    assert old in text
    return load_text(folder, sample.split(".")[1], text.replace(old, new, 1))


@pytest.mark.parametrize("sample", GARDENS)
def test_every_format_gives_the_same_net(sample):
    net = jtree.load(SAMPLES / sample)
    assert_same_net(net, garden(), 1e-15)
    assert (net.name, list(net.variables)) == ("garden", ["season", "rain", "wet"])


@pytest.mark.parametrize("sample", GARDENS)
@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n\n" + data.replace(b"\n", b" \t\n").strip(),
        gzip.compress,
    ],
    ids=["crlf", "cr", "bom", "blanks", "gzip"],
)
def test_files_as_editors_save_them(tmp_path, sample, change):
    data = change((SAMPLES / sample).read_bytes())
    assert_same_net(load_text(tmp_path, sample.split(".")[1].upper(), data), garden(), 1e-15)


def test_a_comment_may_be_in_any_encoding_but_a_name_may_not(tmp_path):
    data = (SAMPLES / "garden.bif").read_bytes()
    assert_same_net(load_text(tmp_path, "bif", b"// caf\xe9\n" + data), garden())
    with pytest.raises(jtree.FormatError, match=r"line 13: .* UTF-8"):
        load_text(tmp_path, "bif", data.replace(b"damp", b"mouill\xe9"))
    with pytest.raises(jtree.FormatError, match=r"encoding=.*utf-16"):
        load_text(tmp_path, "bif", data.decode().encode("utf-16"))


@pytest.mark.parametrize("sample", GARDENS)
@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "cp1251"])
def test_a_stated_encoding(tmp_path, sample, encoding):
    path = tmp_path / sample
    path.write_bytes((SAMPLES / sample).read_text().replace("damp", "сыро").encode(encoding))
    assert jtree.load(path, encoding=encoding).variables["wet"] == ("dry", "сыро")
    with pytest.raises(jtree.FormatError, match="no text encoding 'morse'"):
        jtree.load(path, encoding="morse")


@pytest.mark.parametrize("encoding", ["GB2312", "UTF-16", "windows-1251"])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    body = (SAMPLES / "garden.xdsl").read_text().partition("?>")[2].replace("damp", "сыро")
    text = f'<?xml version="1.0" encoding="{encoding}"?>{body}'
    assert load_text(tmp_path, "xdsl", text.encode(encoding)).variables["wet"][1] == "сыро"


def test_net_keeps_backslashes_that_protect_nothing(tmp_path):
    net = edited(tmp_path, "garden.net", '"damp"', r'"C:\new \"a\" \\"')
    assert net.variables["wet"][1] == 'C:\\new "a" \\'


@pytest.mark.parametrize(
    ("sample", "old", "new", "message"),
    [
        ("garden.bif", "0.9, 0.1", "0.9, O.1", "line 20: expected a number, found 'O.1'"),
        ("garden.bif", "(summer)", "(sumer)", "line 20: 'season' has no state 'sumer'.*'summer'"),
        ("garden.bif", "(summer)", "(spring)", "line 20: .* row twice"),
        ("garden.bif", "  (summer) 0.9, 0.1;\n", "", r"line 21: .* no row for \('summer',\)"),
        ("garden.bif", "0.9, 0.1", "0.9, 0.1, 0", "line 20: .* 3 numbers, but needs 2"),
        ("garden.bif", "0.9, 0.1", "0.9, 0.2", "line 18: the CPT of 'rain' sums to 1.1"),
        ("garden.bif", "0.9, 0.1", "1.1, -0.1", "line 18: the CPT of 'rain' holds -0.1"),
        ("garden.bif", "rain | season", "rain | saeson", "line 18: .* 'saeson'.*'season'"),
        ("garden.bif", "( season )", "( rain )", "line 16: .* needs 2"),
        ("garden.bif", "[ 3 ]", "[ 4 ]", "line 6: .* declares 4 states but lists 3"),
        ("garden.bif", "discrete", "continuous", "line 6: node 'season' .* 'continuous'"),
        ("garden.bif", 'it";', "it;", "line 3: this quote is never closed"),
        ("quoted.bif", "3.0E-1", "nan", "line 7: .* holds nan"),
        ("garden.dsc", "(2) :", "(3) :", "line 19: 'season' has no state '3'"),
        ("garden.net", "discrete node", "instance", "line 10: node 'rain' .* unfolded"),
        ("garden.net", "discrete node", "utility", "line 24: the utility 'rain' lists 6 numbers"),
        ("garden.net", "discrete", "continuous", "line 10: node 'rain' .* 'continuous'"),
        ("garden.net", "( 9 1 )", "( 0 0 )", "'rain' is undefined in the row .*'summer'"),
        ("garden.net", "( 9 1 )", "( -9 -1 )", "line 24: each row of 'rain'"),
        ("garden.net", "( 9 1 )", "( 9 ) ( 1 )", "line 25: each row of 'rain' needs 2 numbers"),
        ("garden.xdsl", "</nodes>", '</nodes><cpt id="x"/>', "node 'x' stands outside"),
        ("garden.net", "( 9 1 )", "( 9 x )", "line 25: expected a number"),
        ("garden.net", "0.7 ));", "0.7 ))", "line 24: no ';' ends the attribute 'data'"),
        ("garden.net", "data = ( 5 3 2 )", "model_data = ( Poisson(2) )", "has expressions"),
        ("garden.net", "data = ( 5", "date = ( 5", "line 21: .* has no 'data'"),
        ("garden.net", "data = ( 5", "data = (1 1 1); data = ( 5", "'data' is given twice"),
        ("garden.dne", "probs = (0.5", "probs = (1, 0, 0); probs = (0.5", "gives 'probs' twice"),
        ("garden.xdsl", "</parents>", "</parents><parents/>", "needs one <parents>"),
        ("garden.dne", "probs = (0.5", "prbs = (0.5", "line 7: node 'season' has no table"),
        ("garden.dne", "node wet", "nod wet", "line 21: only a 'node' block"),
        ("garden.dne", "probs = (0.5", "probs (0.5", "line 12: expected '='"),
        ("garden.dne", "ElimOrder", "Node x { functable = (a); }; Order", "may hold functable"),
        ("garden.dne", "NATURE", "ADVERSARY", "line 8: node 'season' .* 'adversary'"),
        ("garden.dne", "discrete = TRUE", "discrete = FALSE", "node 'season' .* 'continuous'"),
        ("garden.dne", "probs = (0.5, 0.3, 0.2)", 'equation = "1"', "Equation to Table"),
        ("garden.dne", "(no, yes);", "(no, yes)", "line 16: no ';' ends the field 'states'"),
        ("garden.xmlbif", '"nature"', '"continuous"', "line 5: node 'season' .* 'continuous'"),
        ("garden.xmlbif", "0.5 0.3", "0,5 0,3", "line 23: expected a number"),
        ("garden.xmlbif", "</FOR>", "</FRO>", "line 22: not valid XML: mismatched tag"),
        ("garden.xdsl", "<nodes>", '<nodes><equation id="x"/>', "line 3: node 'x' .* discretize"),
        ("noisy.xdsl", "2 0 1 0 1", "2 0 0 0 1", "line 13: the strengths .* 'cause'"),
        ("noisy.xdsl", "yes no yes", "yes no yse", "line 8: 'present' has no state 'yse'"),
        ("numbered.uai", "2 0 1 #", "2 0 3 #", "line 6: there is no variable 3"),
        ("numbered.uai", "\n6\n", "\n5\n", "line 13: table 1 declares 5 entries.* need 6"),
        ("numbered.uai", "0.95", "0.95 1", "line 17: expected the end of the file"),
        ("numbered.uai", "0.95", "-0.95", "line 17: .* holds -0.95"),
        ("gaps.fg", "4 0.25", "6 0.25", "line 11: there is no entry 6"),
        ("gaps.fg", "4 0.25", "3 0.25", "line 11: entry 3 is listed twice"),
        ("gaps.fg", "2\n3\n3", "2\n4\n3", "line 15: variable 2 has 4 states here and 3"),
    ],
)
def test_a_broken_file_gives_its_line(tmp_path, sample, old, new, message):
    with pytest.raises(jtree.FormatError, match=message) as caught:
        edited(tmp_path, sample, old, new)
    assert str(caught.value).startswith(str(tmp_path))


@pytest.mark.parametrize("suffix", ["bif", "net", "dne", "xdsl", "xmlbif"])
def test_tables_that_are_checked_together_keep_their_own_rows_and_faults(tmp_path, suffix):
    net = jtree.BayesNet()
    for name, row in zip("abcd", [[0.25, 0.75], [0.125, 0.875], [0.4, 0.6], [1, 0]], strict=True):
        net.add_variable(name, ["no", "yes"])
        net.add_cpt(name, row)
    jtree.save(net, path := tmp_path / f"four.{suffix}")
    text = path.read_text()
    rounded = load_text(tmp_path, suffix, text.replace("0.875", "0.865"))
    assert rounded.cpt("b").values.tolist() == pytest.approx([0.125 / 0.99, 0.865 / 0.99])
    assert rounded.cpt("c").values.tolist() == [0.4, 0.6]
    assert not rounded.family("c").values.flags.writeable
    tiny = load_text(tmp_path, suffix, text.replace("0.125", "1e-400").replace("0.875", "1"))
    assert [tiny.family(name).log for name in "abcd"] == [False, True, False, False]
    with pytest.raises(jtree.FormatError, match="'b'"):  # The earlier of two faults is named.
        load_text(tmp_path, suffix, text.replace("0.125", "-0.125").replace("0.6", "0.6 0"))


def test_bif_rows_with_quoted_labels_come_in_any_order(tmp_path):
    text = """variable a { type discrete [2] { "0 to 1", ")" }; }
        variable b { type discrete [2] { no, yes }; } probability (a) { table 1, 0; }
        probability (b | a) { (")") 0.25, 0.75; ("0 to 1") 1, 0; }"""
    assert load_text(tmp_path, "bif", text).cpt("b").values.tolist() == [[1, 0], [0.25, 0.75]]


def test_a_cycle_is_refused(tmp_path):
    with pytest.raises(jtree.FormatError, match="cycle"):
        edited(tmp_path, "garden.net", "(season)\n{\n  data = ( 5 3 2 );", "(season | wet) {")


def test_bif_states_need_no_quotes(tmp_path):
    net = edited(tmp_path, "garden.bif", "dry, damp", "<5, a/b>=7.5+")
    assert net.variables["wet"] == ("<5", "a/b>=7.5+")


def test_net_class_numbered_states_and_default_table(tmp_path):
    text = """class C { inputs = ();
        node n { states = ("" ""); subtype = number; state_values = (2 5); }
        node i { states = ("" ""); subtype = interval; state_values = (0 1 4); }
        potential (n) { } potential (i | n) { data = (1 3 2 2); } }"""
    net = load_text(tmp_path, "net", text)
    assert dict(net.variables) == {"n": ("2", "5"), "i": ("0 - 1", "1 - 4")}
    assert (net.cpt("n")["5"], net.cpt("i")["2", "1 - 4"]) == (0.5, 0.75)


def test_dne_intervals_functions_and_default_prior(tmp_path):
    text = """bnet b { node x { discrete = FALSE; levels = (0, 1, INFINITY); };
        node y { states = (a, b, c); parents = (x); functable = (c, #1); };
        node z { states = (a, b, c); probs = (0.7, 0.3); }; };"""
    net = load_text(tmp_path, "dne", text)
    assert net.cpt("x").to_dict() == {"0 to 1": 0.5, "1 to INFINITY": 0.5}
    assert net.cpt("y").values.tolist() == [[0, 0, 1], [0, 1, 0]]
    assert net.cpt("z")["c"] == 0


def test_xdsl_deterministic_and_noisy_max():
    net = jtree.load(SAMPLES / "noisy.xdsl")
    assert net.cpt("present").values.tolist() == [[1, 0], [0, 1], [1, 0]]
    effect = net.cpt("effect")
    assert effect["none", "no", "low"] == pytest.approx(0.1)
    assert effect["severe", "no", "high"] == pytest.approx(0.7)
    assert effect["mild", "yes", "off"] == pytest.approx(0.4 * 0.5 * 0.9)


def test_uai_is_a_bayes_net_only_if_it_is_a_proper_one(tmp_path):
    net = jtree.load(SAMPLES / "numbered.uai")
    assert dict(net.variables) == {0: (0, 1, 2), 1: (0, 1), 2: (0, 1)}
    np.testing.assert_array_equal(net.cpt(2).values, garden().cpt("wet").values)
    rounded = edited(tmp_path, "numbered.uai", "0.5 0.3 0.2", "0.333 0.333 0.333")
    assert isinstance(rounded, jtree.MarkovNet)
    assert rounded.factors[0].values.tolist() == [0.333] * 3
    cycle = "BAYES 2 1 1 2 2 0 1 2 1 0 1 1 1 1"
    assert isinstance(load_text(tmp_path, "uai", cycle), jtree.MarkovNet)


def test_uai_weights_beyond_float64_are_kept_as_logarithms(tmp_path):
    net = load_text(tmp_path, "uai", "MARKOV 1 3 2 1 0 1 0 3 2e-400 0 1E+500 3 1e-301 1 2")
    wide, plain = net.factors
    assert (wide.log, plain.log) == (True, False)
    np.testing.assert_allclose(wide.values / np.log(10), [np.log10(2) - 400, -np.inf, 500])


def test_uai_constant_factor_and_more_variables_than_numpy_has_axes(tmp_path):
    scope = " ".join(map(str, range(70)))
    text = f"MARKOV 70 2 {'1 ' * 68} 3 2 0 70 {scope} 1 7 6 1 2 3 4 5 6"
    constant, wide = load_text(tmp_path, "uai", text).factors
    assert (constant.values, wide.values.tolist()) == (7, [[1, 2, 3], [4, 5, 6]])


def test_libdai(tmp_path):
    graph = jtree.load(SAMPLES / "gaps.fg")
    assert dict(graph.variables) == {2: (0, 1, 2), 7: (0, 1)}
    assert graph.factors[0].variables == (7, 2)
    assert graph.factors[0].values.tolist() == [[1.5, 0, 0.25], [2, 4, 0]]
    (wide,) = load_text(tmp_path, "fg", "1 2 0 1 100000 100000 1 200003 0.5").factors
    assert (wide.is_sparse, wide.values[3, 2]) == (True, 0.5)


def test_a_title_may_be_continued_on_the_next_line(tmp_path):
    titles = 'statetitles = ("dry", "very \\\n\t\tdamp");'
    net = edited(tmp_path, "garden.dne", "states = (dry, damp);", titles)
    assert net.variables["wet"] == ("dry", "very damp")
