"""Metadata, bins, decisions, gates and undefined rows, in every format and from one to another."""

import numpy as np
import pytest

import jtree
from jtree.models import Gate, NoisyMax
from tests.formats.models import SAMPLES, assert_same_model, described, garden, load_text

DIAGRAMS = ["xdsl", "net", "oobn", "dne", "xmlbif", "jtree"]
ALL = [*DIAGRAMS, "bif"]

pytestmark = pytest.mark.filterwarnings("error", "ignore:.* of the model's file are left out")


def saved(model, folder, suffix):
    jtree.save(model, folder / f"m.{suffix}")
    return jtree.load(folder / f"m.{suffix}")


def harvest():
    """The diagram of the harvest samples."""
    diagram = jtree.InfluenceDiagram("Harvest")
    diagram.add_variable("Rain", ["light", "heavy"], bins=[0, 5, np.inf])
    diagram.add_variable("Forecast", ["dry", "wet"])
    diagram.add_decision("Cut", ["now", "later"], ["Forecast"])
    diagram.add_variable("Spoilt", ["no", "yes"])
    diagram.add_cpt("Rain", [0.7, 0.3])
    diagram.add_cpt("Forecast", [[0.8, 0.2], [0.1, 0.9]], ["Rain"])
    diagram.add_cpt("Spoilt", [[[1, 0], [1, 0]], [[0, 1], [1, 0]]], ["Rain", "Cut"])
    diagram.add_utility("Hay", [100, -20], ["Spoilt"])
    diagram.add_utility("Delay", [0, -30], ["Cut"])
    diagram.metadata.model["title"] = "Hay harvest"
    diagram.metadata["Rain"] = {
        "title": "Rainfall",
        "comment": "In mm,\nover a week.",
        "position": (100, 40),
        "state_titles": ["Under 5 mm", ""],
    }
    return diagram


@pytest.mark.parametrize("source", sorted(SAMPLES.glob("harvest.*")), ids=lambda path: path.suffix)
def test_every_format_gives_the_same_diagram_and_passes_it_on(tmp_path, source):
    diagram = jtree.load(source)
    assert_same_model(diagram, harvest())
    diagram.metadata["Hay"]["title"] = "Price of the hay"
    for suffix in DIAGRAMS:
        assert_same_model(saved(diagram, tmp_path, suffix), diagram)
    for suffix, message in ("bif", "no decisions"), ("uai", "no decisions"):
        with pytest.raises(jtree.FormatError, match=message):
            jtree.save(diagram, tmp_path / f"m.{suffix}")


@pytest.mark.parametrize(
    ("terms", "weights"),
    [
        ("<expression>2*Hay - Delay*0.5</expression>", (2, -0.5)),
        ('<weights>1 0</weights></mau><mau id="All"><parents>Total Delay</parents>'
         "<weights>3 2</weights>", (3, 2)),
    ],
)  # fmt: skip
def test_xdsl_sums_of_utilities(tmp_path, terms, weights):
    text = (SAMPLES / "harvest.xdsl").read_text().replace("<weights>2 -0.5</weights>", terms)
    diagram = load_text(tmp_path, "xdsl", text)
    assert (diagram.utility("Hay")["no"] / 50, diagram.utility("Delay")["later"] / 60) == weights
    with pytest.raises(jtree.FormatError, match="no weighted sum"):
        load_text(tmp_path, "xdsl", text.replace(terms, "<expression>Hay*Delay</expression>"))


@pytest.mark.parametrize("suffix", ALL)
def test_metadata_and_scales_come_back(tmp_path, suffix):
    net = described(garden())
    net.metadata["wet"]["experience"] = np.arange(6.0).reshape(3, 2)
    net.metadata["rain"]["experience"] = 12.5
    scales = [{"bins": [-np.inf, 0, 0, 0, 0.1]}, {"bins": [9, 3, -1]}, {"values": [4, -1.5, 4]}]
    for number, scale in enumerate([*scales, {"values": [1, 2]}]):
        net.add_variable(f"x{number}", **scale)
        net.add_cpt(f"x{number}")
    net.add_function("x1", lambda rain: -1 if rain == "no" else 3, "rain")
    assert_same_model(saved(net, tmp_path, suffix), net)


def test_a_warning_names_what_a_format_cannot_hold(tmp_path):
    net = described(garden())
    net.add_variable("age", bins=[0, 18, 65])
    net.add_cpt("age")
    with pytest.warns(UserWarning, match="bins.*comments.*titles.*positions.*state titles") as seen:
        jtree.save(net, tmp_path / "m.uai")
    net.metadata["age"].update(state_titles=["young", "old"], unit={1: ("year", None)}, call=print)
    with pytest.warns(UserWarning, match="DNE holds no .*'unit'.* state titles") as more:
        jtree.save(net, tmp_path / "m.dne")
    with pytest.warns(UserWarning, match="no metadata 'call', which is a builtin") as last:
        assert saved(net, tmp_path, "jtree").metadata["age"]["unit"] == {1: ("year", None)}
    assert {warning.filename for warning in [*seen, *more, *last]} == {__file__}
    net.metadata["age"]["position"] = "left"
    with pytest.raises(jtree.FormatError, match="position of 'age' must be 2 finite numbers"):
        jtree.save(net, tmp_path / "m.net")


@pytest.mark.parametrize("suffix", ALL)
def test_gates_are_deterministic_nodes(tmp_path, suffix):
    net = jtree.BayesNet()
    for name in [*"abcdefghijklm", "two", "any"]:
        net.add_variable(name, ["ok", "failed"])
        net.add_cpt(name, [0.9, 0.1])
    net.add_gate("two", 2, ["a", "b", "any"])
    net.add_gate("any", "or", list("abcdefghijklm" if suffix in ("xdsl", "jtree") else "ab"))
    net.metadata["any"]["state_titles"] = ["Fine", "Down"]
    found = saved(net, tmp_path, suffix)
    assert_same_model(found, net)
    assert found.metadata["two"].get("deterministic", False) == (suffix in ("xdsl", "dne"))
    if suffix in ("xdsl", "jtree"):
        assert isinstance(found.family("any"), NoisyMax if suffix == "xdsl" else Gate)


@pytest.mark.parametrize("suffix", ALL)
def test_undefined_rows(tmp_path, suffix):
    net = garden()
    net.add_cpt("season", [0.5, 0, 0.5])
    net.add_cpt("rain", [[0.6, 0.4], [0, 0], [0.3, 0.7]], ["season"], allow_undefined=True)
    found = saved(net, tmp_path, suffix)
    assert ("rain" in found.undefined_rows) == (suffix in ("net", "oobn", "dne", "jtree"))
    assert jtree.compile(found).marginals()["rain"]["yes"] == pytest.approx(0.55)
    net.add_cpt("season", [0.5, 0.25, 0.25])
    if suffix in ("dne", "jtree"):
        with pytest.raises(jtree.ModelError, match=r"'rain' is undefined in the row .*summer"):
            jtree.compile(saved(net, tmp_path, suffix))
    else:
        with pytest.warns(UserWarning, match="written as uniform"):
            assert saved(net, tmp_path, suffix).cpt("rain")["summer", "no"] == 0.5
