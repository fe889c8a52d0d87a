"""`jtree learn`, and files of cases that no model describes."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import jtree
from jtree.cli import main

ROWS = ["yes,1.5,wet", "no,0.25,dry", "yes,2.5,wet", "no,,dry", "no,0.5,NA", "yes,3.5,wet"] * 5
CASES = "\n".join(["rain,mm,lawn", *ROWS, ""])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learn(line, text=CASES):
    Path("cases.csv").write_text(text)
    return CliRunner().invoke(main, ["learn", "cases.csv", *line.split()], catch_exceptions=False)


def read(text, **options):
    Path("read.csv").write_text(text)
    return jtree.read_cases("read.csv", **options)


def test_the_command_agrees_with_python():
    options = "--bins mm=0,1,inf --bins 3 --required lawn,mm --forbidden lawn->rain --max-width 1"
    report = json.loads(learn(f"-o net.xdsl --json {options}").stdout)
    expected = jtree.learn_structure(
        pd.read_csv("cases.csv"),
        1,
        required=[("lawn", "mm")],
        forbidden=[("lawn", "rain")],
        bins={"mm": [0, 1, float("inf")]},
    )
    assert report["bic"] == pytest.approx(expected.bic)
    assert report["arcs"] == [["lawn", "mm"], ["rain", "lawn"]]
    posterior = jtree.compile(jtree.load("net.xdsl")).marginals("rain", {"mm": 7})["rain"]
    assert posterior["yes"] > 0.8


def test_names_that_the_format_cannot_hold_become_titles():
    result = learn("-o net.xdsl", CASES.replace("mm", "fall (mm)").replace("wet", "very wet"))
    net = jtree.load("net.xdsl")
    assert "become identifiers" in result.stderr
    assert net.metadata["fall_mm"]["title"] == "fall (mm)"
    assert jtree.compile(net).marginals("rain", {"lawn": "very wet"})["rain"]["yes"] > 0.8


def test_an_id_is_refused_until_it_is_ignored():
    text = "\n".join(["id,rain,mm,lawn", *(f"{n},{row}" for n, row in enumerate(ROWS))])
    assert "'id' looks like an id" in learn("-o net.bif", text).stderr
    assert "variables       3" in learn("-o net.bif --ignore id", text).stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-o cases.csv", "would replace the cases"),
        ("-o nowhere/net.bif", "folder does not exist"),
        ("-o net.bif --required rain", "PARENT,CHILD"),
        ("-o net.bif --ignore lwan", "no column 'lwan'"),
        ("-o net.bif --bins many", "neither a count nor edges"),
        ("-o net.bif --effort much", "not a valid float"),
    ],
)
def test_refusals(line, message):
    result = learn(line)
    assert result.exit_code
    assert message in result.stderr


@pytest.mark.filterwarnings("ignore:.*is no case")
@pytest.mark.parametrize(
    "text",
    [
        CASES.replace(",", ";").replace(".", ","),
        CASES.replace(",", "\t"),
        CASES.replace(",,", ",?,").replace(",", "  "),
        "Garden log, by hand\n\n" + CASES,
        "Garden log,,\n2024,,\n,,\n" + CASES + ",,\nSource: a gauge,,\n",
        "\n".join([",rain,mm,lawn", *(f"{n},{row}" for n, row in enumerate(ROWS))]),
        "\n".join(["rain,mm,lawn", *(f"r{n},{row}" for n, row in enumerate(ROWS))]),
    ],
)
def test_files_as_users_save_them(text):
    table = read(text)
    pd.testing.assert_frame_equal(table, read(CASES))
    assert table["mm"].sum() == 41.25
    assert list(table["lawn"].cat.categories) == ["dry", "wet"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join(ROWS), "line 1: this looks like a case"),
        ("Garden,log,sheet\n" + CASES, "this line or line 2 is the header"),
        ("a;b\n1.500;x\n2;x\n", "line 2, column 'a': '1.500' may be 1.5 or 1500"),
        (CASES.replace("lawn", "lawn\n,mm/h,"), "line 2, column 'mm': only 'mm/h' is no number"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("", "the table is empty"),
    ],
)
def test_doubtful_files(text, message):
    with pytest.raises(jtree.Error, match=message):
        read(text)


def test_spaces_between_thousands():
    assert read("a;b\n1\xa0234,5;x\n2 000 000;x\n")["a"].tolist() == [1234.5, 2e6]


def test_options_settle_doubts():
    assert read("a;b\n1.500;x\n2;x\n", decimal=",")["a"].tolist() == [1500, 2]
    assert list(read("2023,2024\n1,2\n", header=1)) == ["2023", "2024"]
    with pytest.raises(jtree.FormatError, match="line 32 repeats the header"):
        read(CASES + CASES, header=1)
