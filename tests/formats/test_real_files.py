"""Files written by real tools, from the reference data."""

import re

import numpy as np
import pytest

import jtree
from tests.formats.models import assert_same_net
from tests.published import DATA, data_files, needs_data

REFUSED = {
    "amidst__Example.net": "node 'E' is of the kind 'continuous'",
    "amidst__exampleDBN.net": "node 'Income' is of the kind 'continuous'",
    "amidst__huginNetworkFromAMIDST.net": "node 'C' is of the kind 'continuous'",
    # These define no distribution: each has a CPT with missing or all-zero rows.
    "agrum__BIFReader_file3.bif": "line 58: the CPT of 'n6' lists 10 numbers, but needs 12",
    "agrum__dBN.bif": "line 347: the CPT of 'lasubt_1' is given twice",
    "agrum__carpo.bifxml": "the CPT of 'N5' is undefined in the row",
}

COPIES = [
    "../networks/pigs.bif.gz bif/agrum__Pigs.bif.gz net/amidst__Pigs.net.gz "
    "xmlbif/agrum__Pigs.bifxml.gz",
    "../networks/alarm.bif bif/agrum__alarm.bif bif/csc442__alarm.bif dsc/causaliq__alarm.dsc "
    "net/agrum__alarm.net",
    "bif/javabayes__ALARM.BIF dne/javabayes__alarm.dnet net/unbbayes__alarm.net "
    "xmlbif/javabayes__alarm.xml03",
    "bif/javabayes__ASIA.BIF xmlbif/javabayes__ASIA.XML xmlbif/javabayes__asia.xml03",
    "dne/camml__TestRegression.dne dne/javabayes__asia.dnet",
    "../networks/pathfinder.bif.gz dsc/causaliq__pathfinder.dsc.gz",
    "../networks/sachs.bif dsc/madbayes__sachs.dsc net/madbayes__sachs.net",
]


@pytest.mark.parametrize("path", data_files("formats/*/*"))
def test_every_file_loads_or_names_its_fault(path):
    if path.name in REFUSED:
        with pytest.raises(jtree.FormatError, match=REFUSED[path.name]):
            jtree.load(path)
    elif path.suffix in (".evid", ".query"):
        (source,) = [
            other
            for other in path.parent.glob(path.stem.removesuffix(".uai") + ".uai*")
            if other.suffix != ".evid"
        ]
        read = jtree.load_evidence if path.suffix == ".evid" else jtree.load_query
        assert read(path, jtree.load(source))
    else:
        assert jtree.load(path).variables


@needs_data
@pytest.mark.parametrize("names", COPIES, ids=lambda names: names.split()[0])
def test_copies_in_different_formats_agree(names):
    first, *others = [jtree.load(DATA / "formats" / name) for name in names.split()]
    for other in others:
        assert_same_net(other, first, 1e-6)


@needs_data
@pytest.mark.parametrize(("name", "network"), [("Water", "water.bif.gz"), ("hailfinder",) * 2])
def test_two_agrum_files_list_the_same_numbers_under_reordered_parents(name, network):
    """So by the format's rules they are different networks from their BIF namesakes."""
    xml = jtree.load(DATA / f"formats/xmlbif/agrum__{name}.bifxml")
    bif = jtree.load(next(DATA.glob(f"networks/{network}*")))
    assert any(xml.parents(variable) != bif.parents(variable) for variable in xml.variables)
    for variable in xml.variables:
        numbers = [net.cpt(variable).values.ravel() for net in (xml, bif)]
        np.testing.assert_allclose(*numbers, atol=1e-5)


@needs_data
@pytest.mark.parametrize(
    "name",
    ["01_ChestClinic", "AirID_2009_new3", "Challenge_1", "RCP3", "Threat_Assessment", "coma"],
)
def test_marginals_match_the_beliefs_that_netica_saved(name):
    path = DATA / f"formats/dne/unbbayes__{name}.dne"
    marginals = jtree.compile(jtree.load(path)).marginals()
    saved = {
        node.split()[0]: [float(number) for number in belief[1].split(",")]
        for node in path.read_text().split("\nnode ")
        if (belief := re.search(r"belief = \((.*?)\)", node))
    }
    assert saved
    for variable, belief in saved.items():
        np.testing.assert_allclose(marginals[variable].values, belief, atol=1e-5)


@pytest.mark.parametrize("path", [*data_files("decisions/*"), *data_files("dialects/*")])
def test_diagrams_and_dialects_load_and_are_saved_as_they_were(tmp_path, path):
    jtree.save(jtree.load(path), tmp_path / path.name)
    assert (tmp_path / path.name).read_bytes() == path.read_bytes()


@needs_data
@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("decisions/agrum__OilWildcatter.xml", 22.5),
        ("decisions/agrum__Pinball.xml", 276.25),
        ("formats/xdsl/agrum__Pinball.xdsl", 276.25),
    ],
)
@pytest.mark.filterwarnings("ignore:.* of the model's file are left out")
def test_a_published_optimum_survives_every_format(tmp_path, name, best):
    diagram = jtree.load(DATA / name)
    for suffix in "net", "dne", "xdsl", "xmlbif", "jtree":
        jtree.save(diagram, tmp_path / f"m.{suffix}")
        diagram = jtree.load(tmp_path / f"m.{suffix}")
    assert jtree.solve(diagram).expected_utility == pytest.approx(best, abs=1e-3)
