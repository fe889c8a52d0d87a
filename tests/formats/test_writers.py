"""What jtree writes, it reads back bit for bit, and so do its peers."""

import gzip

import numpy as np
import pytest
import sparse

import jtree
from jtree.models import NoisyMax
from tests.formats.models import SAMPLES, assert_same_net, described, garden, random_net

PGMPY = ["bif", "xmlbif", "net", "xdsl"]
NAMED = [*PGMPY, "dne", "oobn"]
AWKWARD = ["a b", 'say "hi"', "<b>&amp;", "naïve", "雨", "=1+1", "a\\", "x//y", "/*", "}", ";"]
AWKWARD += ["50%", "", " a", "a\nb", "a,b", "table", "property", "1e5", "\ud800", "]]>", "a\u2028b"]


def saved(model, path):
    jtree.save(model, path)
    return jtree.load(path)


@pytest.mark.parametrize("suffix", [*NAMED, "bif.gz", "XDSL.GZ"])
@pytest.mark.parametrize("seed", range(4))
def test_round_trip(tmp_path, suffix, seed):
    assert_same_net(saved(random_net(seed), tmp_path / f"m.{suffix}"), random_net(seed))


def test_gz_compresses(tmp_path):
    jtree.save(garden(), tmp_path / "m.bif.gz")
    assert gzip.decompress((tmp_path / "m.bif.gz").read_bytes()).startswith(b"network garden")


@pytest.mark.parametrize("suffix", NAMED)
@pytest.mark.parametrize("as_state", [False, True])
def test_a_name_survives_or_is_reported(tmp_path, suffix, as_state):
    refusals = {}
    for label in AWKWARD:
        name, state = ("parent", label) if as_state else (label, "on")
        net = jtree.BayesNet()
        net.add_variable(name, [state, "off"])
        net.add_variable("child", ["on", "off"])
        net.add_cpt(name, [0.25, 0.75])
        net.add_cpt("child", [[0.5, 0.5], [0.125, 0.875]], [name])
        try:
            jtree.save(net, tmp_path / f"m.{suffix}")
        except jtree.FormatError as error:
            refusals[label] = str(error)
        else:
            assert_same_net(jtree.load(tmp_path / f"m.{suffix}"), net)
    assert all(f"cannot hold the name {label!r}" in text for label, text in refusals.items())
    assert "table" not in refusals


def test_labels_with_the_same_text_are_refused(tmp_path):
    net = jtree.BayesNet()
    net.add_variable("a", [1, "1"])
    net.add_cpt("a", [0.5, 0.5])
    with pytest.raises(jtree.FormatError, match="cannot tell the number 1 from the text '1'"):
        jtree.save(net, tmp_path / "m.bif")


def test_uai_warns_that_names_are_lost(tmp_path):
    with pytest.warns(UserWarning, match="UAI holds no names"):
        net = saved(garden(), tmp_path / "m.uai")
    np.testing.assert_array_equal(net.cpt(2).values, garden().cpt("wet").values)


@pytest.mark.filterwarnings("error")
def test_uai_holds_log_sparse_and_constant_factors(tmp_path):
    net = jtree.MarkovNet()
    net.add_variable(0, 2)
    net.add_factor([0], [0, -np.inf], log=True)
    net.add_factor([0], sparse.COO([[1]], [3.0], (2,)))
    net.add_factor([], 0.1)
    factors = saved(net, tmp_path / "m.uai").factors
    assert [factor.values.tolist() for factor in factors] == [[1, 0], [0, 3], 0.1]
    net.add_factor([0], [0, -1000], log=True)
    with pytest.raises(jtree.FormatError, match="beyond the range of float64"):
        jtree.save(net, tmp_path / "m.uai")


def test_xdsl_keeps_a_noisy_max_that_genie_can_hold(tmp_path):
    net = jtree.load(SAMPLES / "noisy.xdsl")
    found = saved(net, tmp_path / "m.xdsl")
    assert isinstance(found.family("effect"), NoisyMax)
    assert_same_net(found, net)
    assert_same_net(saved(net, tmp_path / "m.bif"), net)


def test_xdsl_keeps_a_noisy_or_that_has_no_full_table(tmp_path):
    net = jtree.BayesNet()
    for index in range(201):
        net.add_variable(f"v{index}", ["no", "yes"])
        net.add_cpt(f"v{index}", [0.5, 0.5])
    net.add_noisy_or("v200", {f"v{index}": index / 300 for index in range(200)}, leak=0.1)
    found = saved(net, tmp_path / "m.xdsl")
    assert dict(found.variables) == dict(net.variables)
    np.testing.assert_equal(found.family("v200"), net.family("v200"))


def test_xdsl_reorders_the_states_of_a_noisy_max_in_every_table(tmp_path):
    net, path = garden(), tmp_path / "m.xdsl"
    for name in ("mud", "moss", "weeds"):
        net.add_variable(name, ["some", "much", "none"])
    net.add_variable("slip", ["no", "yes"])
    levels, nothing = ["none", "some", "much"], [0, 0, 1]
    net.add_noisy_max("mud", {"wet": [nothing, [0.5, 0.3, 0.2]]}, [0.1, 0, 0.9], levels)
    net.add_noisy_max("moss", {"mud": [[0.2, 0.1, 0.7], [0.3, 0.6, 0.1], nothing]}, None, levels)
    net.add_noisy_max("weeds", {"rain": [[0.1, 0, 0.9], [0.5, 0.3, 0.2]]}, None, levels)
    net.add_cpt("slip", sparse.COO(np.array([[0.5, 0.5], [0, 1], [1, 0]])), ["moss"])
    expected = net.copy()
    expected.add_cpt("slip", net.family("slip").values.todense(), ["moss"])
    found = saved(net, path)
    assert_same_net(found, expected)
    kept = [name for name in net.variables if isinstance(found.family(name), NoisyMax)]
    assert kept == ["mud", "moss"]

    # Without the property, or with a stale one, the states stay as GeNIe needs them.
    path.write_text(path.read_text().replace(">some much none<", ">some none<"))
    plain = jtree.load(path)
    assert plain.variables["mud"] == ("much", "some", "none")
    for name in net.variables:
        assert plain.cpt(name).to_dict() == pytest.approx(expected.cpt(name).to_dict())


def test_a_refusal_leaves_the_old_file(tmp_path):
    net = jtree.BayesNet()
    for index in range(201):
        net.add_variable(f"v{index}", 2)
        net.add_cpt(f"v{index}", [0.5, 0.5])
    net.add_noisy_or("v200", {f"v{index}": 0.5 for index in range(200)})
    path = tmp_path / "m.bif"
    path.write_text("old")
    with pytest.raises(jtree.TooLargeError, match="v200"):
        jtree.save(net, path)
    with pytest.raises(jtree.FormatError, match="only Bayes nets"):
        jtree.save(net.to_factor_graph(), path)
    with pytest.raises(jtree.FormatError, match="only reads dsc"):
        jtree.save(net, path, format="dsc")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net"])
def test_pyagrum_reads_our_files(tmp_path, suffix):
    pyagrum = pytest.importorskip("pyagrum")
    net = described(random_net(1, smallest=2))
    for entry in net.metadata.filled().values() if suffix == "net" else ():
        entry["title"] = "A quote in a NET string is too much for pyAgrum"
    jtree.save(net, tmp_path / f"m.{suffix}")
    assert_same_net(jtree.from_pyagrum(pyagrum.loadBN(str(tmp_path / f"m.{suffix}"))), net, 1e-6)


@pytest.mark.parametrize("suffix", PGMPY)
def test_pgmpy_reads_our_files(tmp_path, suffix):
    readers = pytest.importorskip("pgmpy.readwrite")
    net = described(random_net(1, smallest=2))
    jtree.save(net, tmp_path / f"m.{suffix}")
    reader = getattr(readers, f"{suffix.upper()}Reader")(str(tmp_path / f"m.{suffix}"))
    assert_same_net(jtree.from_pgmpy(reader.get_model()), net, 1e-15)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net"])
def test_we_read_pyagrums_files(tmp_path, suffix):
    pyagrum = pytest.importorskip("pyagrum")
    model = pyagrum.fastBN("a{x|y|z}->c[4]<-b{no|yes};d[5]->c")
    pyagrum.saveBN(model, str(tmp_path / f"m.{suffix}"))
    assert_same_net(jtree.load(tmp_path / f"m.{suffix}"), jtree.from_pyagrum(model), 1e-5)


@pytest.mark.parametrize("suffix", PGMPY)
def test_we_read_pgmpys_files(tmp_path, suffix):
    writers = pytest.importorskip("pgmpy.readwrite")
    model = writers.BIFReader(str(SAMPLES / "garden.bif")).get_model()
    getattr(writers, f"{suffix.upper()}Writer")(model).write(str(tmp_path / f"m.{suffix}"))
    assert_same_net(jtree.load(tmp_path / f"m.{suffix}"), garden(), 1e-15)


def test_subnormal_weights_survive_uai(tmp_path):
    model = jtree.MarkovNet()
    model.add_variable(0, 4)
    model.add_factor([0], weights := [5e-324, 1e-320, 0.3, 0])
    assert saved(model, tmp_path / "m.uai").factors[0].values.tolist() == weights


def test_a_reserved_word_is_never_written_as_a_bare_name(tmp_path):
    net = jtree.BayesNet()
    net.add_variable("class", ["default", "other"])
    net.add_cpt("class", [0.5, 0.5])
    with pytest.raises(jtree.FormatError, match=r"NET cannot hold the name 'class'.* words"):
        jtree.save(net, tmp_path / "m.net")
    assert_same_net(saved(net, tmp_path / "m.bif"), net)
    assert '{ "default", other }' in (tmp_path / "m.bif").read_text()
