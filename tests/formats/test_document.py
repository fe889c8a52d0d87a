"""jtree's own format."""

import json
import zipfile

import numpy as np
import pytest

import jtree
from jtree.formats import Document
from jtree.formats.document import read_document, write_document
from tests.formats.models import assert_same_graph, garden, mixed_graph, random_net


def noisy_net():
    net = jtree.BayesNet("noisy")
    for index in range(15):
        net.add_variable(index, 2)
        net.add_cpt(index, [-1000.0, 0.0], log=True)
    net.add_variable("effect", ["low", "off", "high"])
    causes = {index: [[0, 1, 0], [0.5, 0.25, 0.25]] for index in range(15)}
    net.add_noisy_max("effect", causes, [0.1, 0.9, 0], levels=["off", "low", "high"])
    return net


def tampered(folder, model, change):
    """Load a file of `model` after `change(header, members)` has edited it."""
    path = folder / "m.jtree"
    jtree.save(model, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members.pop("document.json"))
    change(header, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {"document.json": json.dumps(header), **members}.items():
            archive.writestr(name, data)
    return jtree.load(path)


@pytest.mark.parametrize("suffix", ["jtree", "jtree.gz"])
@pytest.mark.parametrize(
    "make",
    [
        mixed_graph,
        noisy_net,
        jtree.FactorGraph,
        lambda: random_net(0),
        lambda: noisy_net().to_factor_graph(),
    ],
)
def test_any_model_comes_back_as_it_was(tmp_path, make, suffix):
    jtree.save(make(), tmp_path / f"m.{suffix}")
    assert_same_graph(jtree.load(tmp_path / f"m.{suffix}"), make())


def test_a_document_holds_json_and_arrays(tmp_path):
    arrays = {
        "grid": np.arange(6, dtype=">i4").reshape(2, 3).T,
        "scalar": np.array(True),
        "no/thing": np.zeros((0, 2)),
    }
    write_document(Document("other", {"n": np.int64(3)}, arrays), tmp_path / "d.jtree")
    found = read_document(tmp_path / "d.jtree")
    assert (found.kind, found.meta, found.model) == ("other", {"n": 3}, None)
    for name, array in arrays.items():
        assert found.arrays[name].shape == array.shape
        np.testing.assert_array_equal(found.arrays[name], array)
    with pytest.raises(jtree.FormatError, match="the kind 'other'"):
        jtree.load(tmp_path / "d.jtree")
    with pytest.raises(jtree.FormatError, match="only numbers"):
        write_document(Document("other", arrays={"x": np.array([print])}), tmp_path / "d.jtree")


def test_a_flipped_bit_is_noticed(tmp_path):
    path = tmp_path / "m.jtree"
    jtree.save(garden(), path)
    data = bytearray(path.read_bytes())
    data[data.index(np.float64(0.55).tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(jtree.FormatError, match="damaged"):
        jtree.load(path)


def set_coordinates(header, members):
    members["model/coordinates"] = np.array([0, 1, 1, 0, 3]).tobytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=3), "version 3 .* upgrade jtree"),
        (lambda header, _: header.update(kind="os:system"), "the kind 'os:system'"),
        (lambda header, _: header["arrays"]["model/values"].update(dtype="|O"), "not hold numbers"),
        (lambda header, _: header["model"]["tables"][0][1].append(-1), "damaged"),
        (lambda header, _: header["model"]["tables"].pop(), "more numbers"),
        (lambda header, _: header["model"]["tables"][0].__setitem__(3, True), "sums to"),
        (lambda _, members: members.pop("model/values"), "damaged"),
        (set_coordinates, "outside its table"),
    ],
)
def test_a_tampered_file_is_refused(tmp_path, change, message):
    with pytest.raises(jtree.FormatError, match=message):
        tampered(tmp_path, mixed_graph(), change)


def test_random_edits_of_the_header_give_a_model_or_an_error(tmp_path):
    rng = np.random.default_rng(0)
    junk = [None, -1, 0, 1, 2, 10**30, 0.5, True, "x", "sparse", [], [0, 0], [[]], {}]

    def edit(header, _):
        parent, key = header, "model" if rng.random() < 0.8 else "arrays"
        while isinstance(parent[key], list | dict) and parent[key] and rng.random() < 0.9:
            parent = parent[key]
            keys = list(parent) if isinstance(parent, dict) else range(len(parent))
            key = keys[rng.integers(len(keys))]
        parent[key] = junk[rng.integers(len(junk))]

    refused = 0
    for model in [mixed_graph(), noisy_net()] * 100:
        try:
            tampered(tmp_path, model, edit).to_factor_graph()
        except jtree.Error:
            refused += 1
    assert refused > 100
