"""Saving in the format that a model came from changes only what the user changed."""

import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.formats import WRITABLE, format_of
from tests.formats.models import SAMPLES, assert_same_model, described, load_text
from tests.formats.test_hostile import mutated

REVISED = set(WRITABLE) - {"uai", "jtree"}
FILES = [path.name for path in sorted(SAMPLES.iterdir()) if format_of(path) in REVISED]
FILES.remove("pump.xdsl")  # A dynamic net has other edits.
ROUNDS = 24
HARVESTS = ["harvest.xdsl", "harvest.oobn", "harvest.dne", "harvest.xmlbif", "nested.bif"]


def revised(folder, sample, edit):
    """The text of a sample, and its text after an edit, which must load as the edited model."""
    model, path = jtree.load(SAMPLES / sample), folder / sample
    edit(model)
    jtree.save(model, path)
    assert_same_model(jtree.load(path), model)
    return (SAMPLES / sample).read_text(), path.read_text()


def without_beliefs(text):
    return text.replace("\n\tbelief = (0.7, 0.3);", "")


@pytest.mark.parametrize("sample", FILES)
def test_an_unchanged_model_gives_the_same_bytes(tmp_path, sample):
    data = b"\xef\xbb\xbf" + (SAMPLES / sample).read_bytes().replace(b"\n", b"\r\n")
    model = pickle.loads(pickle.dumps(load_text(tmp_path, sample, data).copy()))
    jtree.save(model, tmp_path / sample)
    assert (tmp_path / sample).read_bytes() == data


@pytest.mark.parametrize("sample", HARVESTS)
def test_a_new_row_replaces_its_numbers_alone(tmp_path, sample):
    old, new = revised(
        tmp_path, sample, lambda model: model.set_row("Forecast", {"Rain": "heavy"}, [0.25, 0.75])
    )
    assert new == without_beliefs(old).replace("0.10", "0.25").replace("0.90", "0.75")


@pytest.mark.parametrize("sample", HARVESTS)
def test_a_new_title_replaces_the_old_one_alone(tmp_path, sample):
    old, new = revised(tmp_path, sample, lambda model: model.metadata["Rain"].update(title="Water"))
    assert new.replace('"Water"</', "Water</") == old.replace("Rainfall", "Water")


@pytest.mark.parametrize("sample", HARVESTS[:3])
def test_a_renamed_node_keeps_what_jtree_does_not_know(tmp_path, sample):
    swap = {"Forecast": "Spoilt", "Spoilt": "Forecast", "Hay": "Crop"}
    old, new = revised(tmp_path, sample, lambda model: model.rename(swap))
    for word in "fault", "diagtype", "submodel", "HR_Group", "model_data", "equation", "Chance":
        assert new.count(word) == old.count(word)
    references = {
        "harvest.xdsl": ['node="Spoilt"', 'child="Spoilt"', "<parents>Crop Delay"],
        "harvest.oobn": ["outputs = (Spoilt Forecast)"],
        "harvest.dne": ["Nodes = (Rain, Spoilt)", '"Forecast (Rain, Cut) =\\nRain'],
    }
    assert all(reference in new for reference in references[sample])


@pytest.mark.parametrize("sample", HARVESTS)
def test_a_removed_node_leaves_no_trace(tmp_path, sample):
    _, new = revised(tmp_path, sample, lambda model: model.remove_variable("Forecast"))
    assert "Forecast" not in new


@pytest.mark.parametrize("sample", HARVESTS[:4])
def test_the_net_of_a_diagram_revises_the_diagram_s_file(tmp_path, sample):
    net = jtree.load(SAMPLES / sample).to_bayes_net()
    jtree.save(net, tmp_path / sample)
    assert_same_model(jtree.load(tmp_path / sample), net)
    assert "When to cut" in (tmp_path / sample).read_text()


def test_xdsl_keeps_roles_boxes_and_weights(tmp_path):
    def edit(model):
        model.rename_states("Rain", {"heavy": "storm"})
        model.rename_states("Forecast", {"wet": "showers"})
        model.metadata["Rain"]["position"] = 200, 50
        model.add_utility("Hay", [120, -20], "Spoilt")

    old, new = revised(tmp_path, "harvest.xdsl", edit)
    changes = {'"heavy"': '"storm"', '"wet"': '"showers"', "80 20 120 60": "180 30 220 70"}
    for before, after in (changes | {">50 ": ">60.0 "}).items():
        old = old.replace(before, after)
    assert new == old


@pytest.mark.parametrize("sample", ["harvest.xdsl", "harvest.dne"])
def test_a_deterministic_node_stays_so_while_it_can(tmp_path, sample):
    for row, stays in ([0, 1], True), ([0.5, 0.5], False):
        given = {"Rain": "light", "Cut": "now"}
        revised(tmp_path, sample, lambda m: m.set_row("Spoilt", given, row))  # noqa: B023
        assert jtree.load(tmp_path / sample).metadata["Spoilt"].get("deterministic", False) == stays


def test_hugin_expressions_go_with_the_table_that_they_made(tmp_path):
    with pytest.warns(UserWarning, match="expressions for 'Spoilt'"):
        _, new = revised(tmp_path, "harvest.oobn", lambda m: m.add_cpt("Spoilt", None, ["Rain"]))
    assert "model_" not in new


@pytest.mark.parametrize("suffix", ["net", "dne", "xdsl", "bif", "xmlbif"])
def test_fitting_keeps_the_file_and_adds_to_its_experience(tmp_path, suffix):
    net, path = jtree.load(SAMPLES / "nested.bif"), tmp_path / f"m.{suffix}"
    net.metadata["Forecast"]["experience"] = np.array([10.0, 10.0])
    jtree.save(net, path)
    comment = {"net": "% mine", "xdsl": "<!-- mine -->", "xmlbif": "<!-- mine -->"}
    path.write_text(path.read_text() + comment.get(suffix, "// mine"))
    cases = pd.DataFrame({"Rain": ["light"] * 10, "Forecast": ["wet"] * 10})
    jtree.save(jtree.compile(jtree.fit(jtree.load(path), cases).model), path)
    found = jtree.load(path)
    assert "mine" in path.read_text()
    assert found.metadata["Forecast"]["experience"].tolist() == [20, 10]
    np.testing.assert_allclose(found.cpt("Forecast").values, [[0.4, 0.6], [0.1, 0.9]])


def test_encoding_and_line_ends_survive_an_edit(tmp_path):
    text = (SAMPLES / "nested.bif").read_text().replace("Rainfall", "Дождь").replace("\n", "\r\n")
    (path := tmp_path / "m.bif").write_bytes(text.encode("cp1251"))
    for encoding in None, "cp1251":
        net = jtree.load(path, encoding=encoding)
        net.add_cpt("Rain", [0.5, 0.5])
        jtree.save(net, tmp_path / "new.bif")
        expected = text.replace("0.70, 0.30", "0.5, 0.5").encode("cp1251")
        assert (tmp_path / "new.bif").read_bytes() == expected
    net.metadata["Rain"]["title"] = "雨"
    with pytest.raises(jtree.FormatError, match="cp1251, which cannot hold '雨'"):
        jtree.save(net, path)


def edit_at_random(model, rng):
    chance = [name for name in model.variables if name not in getattr(model, "decisions", ())]
    name, other, new = rng.choice(chance), rng.choice([*model.variables]), f"n{rng.randrange(4)}"
    states = model.variables[name]
    match rng.randrange(-2, 9):
        case -2 | -1 | 0:
            given = {parent: rng.choice(model.variables[parent]) for parent in model.parents(name)}
            model.set_row(name, given, np.arange(len(states)) == rng.randrange(len(states)))
        case 1:
            model.rename({rng.choice([other, *getattr(model, "utilities", ())]): new})
        case 2:
            model.rename_states(other, {model.variables[other][0]: new})
        case 3:
            model.add_variable(new, bins=[0, 1, np.inf])
            model.add_cpt(new, [0.25, 0.75])
        case 4:
            model.add_arc(other, rng.choice([*model.variables, *getattr(model, "utilities", ())]))
        case 5 if len(chance) > 1:
            model.remove_variable(rng.choice([other, *getattr(model, "utilities", ())]))
        case 6:
            described(model)
        case 7:
            model.add_noisy_max(name, {}, np.full(len(states), 1 / len(states)))
        case 8 if model.parents(other):
            model.remove_arc(model.parents(other)[0], other)


@pytest.mark.parametrize("sample", FILES)
def test_random_edits_of_mutated_files_come_back(tmp_path, sample):
    rng, data, path, checked = (
        random.Random(sample),
        (SAMPLES / sample).read_bytes(),
        tmp_path / sample,
        0,
    )
    for turn in range(ROUNDS):
        try:
            model = load_text(tmp_path, sample, mutated(data, rng) if turn % 4 else data)
            for _ in range(rng.choice([1, 1, 4])):
                edit_at_random(model, rng)
            with warnings.catch_warnings(record=True) as lost:
                warnings.simplefilter("always")
                jtree.save(model, path)
        except jtree.Error:
            continue
        found, checked = jtree.load(path), checked + 1
        if not lost:
            assert_same_model(found, model, 1e-12)
    assert checked >= 3
