"""The commands that intervene and explain give what the library does."""

import json

import pytest
from click.testing import CliRunner

import jtree
from jtree.cli import main
from jtree.testing import garden

SEEN = {"wet": "yes"}


@pytest.fixture
def run(tmp_path):
    jtree.save(garden().model, path := tmp_path / "garden.bif")

    def invoke(command, words, status=0):
        result = CliRunner().invoke(main, [command, str(path), *words.split()], input="wet\nyes\n")
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words and not status else result.output

    return invoke


def test_do_acts_in_every_command(run):
    assert run("query", "rain --do wet=yes --json")["marginals"]["rain"]["yes"] == pytest.approx(
        0.2
    )
    assert run("mpe", "--do wet=yes --json")["assignment"]["hose"] == "off"
    assert set(run("sample", "hose --do hose=on").split()[1:]) == {"on"}
    assert float(run("score", "- --no-posteriors --do wet=yes").split()[-1]) == pytest.approx(0)
    assert "->" not in run("draw", "--do wet=yes")
    for value in ("yes,no", "?", ""):
        assert "one state" in run("query", f"--do wet={value}", status=1)


def test_joint_and_conditional(run):
    table = garden().joint("rain", {"hose": "off"}, given="wet")
    printed = run("joint", "rain --given wet -e hose=off --json")
    assert {tuple(e["states"]): e["probability"] for e in printed["entries"]} == pytest.approx(
        table.to_dict()
    )
    assert run("joint", "wet --given hose -e hose=on --json")["entries"][0]["probability"] is None
    assert run("joint", "rain hose").strip() == str(garden().joint(["rain", "hose"])).strip()


def test_the_k_best_over_chosen_variables(run):
    assert [b["assignment"] for b in run("mpe", "rain -k 2 --json")] == [
        {"rain": "no"},
        {"rain": "yes"},
    ]


def test_rank(run):
    expected = garden().rank_tests("wet", costs={"rain": 0.5, "hose": 5})
    assert run("rank", "wet --cost rain=0,5 --cost hose=5 --json") == pytest.approx(expected)
    assert run("rank", "rain hose").split()[:3] == ["test", "nats", "wet"]
    assert "not a number" in run("rank", "wet --cost rain=dear", status=1)


def test_sensitivity(run):
    steepest = garden().sensitivity("rain", "yes", SEEN, covary=True).ranked(1)[0]
    (entry,) = run("sensitivity", "rain=yes -e wet=yes -k 1 --json")["entries"]
    assert entry == pytest.approx(steepest._asdict())
    assert steepest.entry in run("sensitivity", "rain yes -e wet=yes")


def test_explain(run):
    why = garden().explain("rain", "yes", {**SEEN, "hose": {"on", "off"}})
    printed = run("explain", "rain=yes -e wet=yes -e hose=on,off --json")
    assert printed["findings"] == [pytest.approx(why.findings[0]._asdict())]
    assert "went from 0.200" in run("explain", "rain=yes -e wet=yes")
    assert "VARIABLE=STATE" in run("explain", "rain", status=1)
