from pathlib import Path

import pytest
from click.testing import CliRunner

import jtree
from jtree.cli import main

PATH = Path(__file__).parents[2] / "docs/examples/espresso.bif"


def run(*arguments, model=PATH):
    return CliRunner().invoke(main, ["draw", str(model), *map(str, arguments)])


@pytest.mark.parametrize(
    ("typed", "arguments"),
    [
        ("", {}),
        ("--posteriors", {"posteriors": True}),
        (
            "-e taste=sour -l noise=1,2",
            {"evidence": {"taste": "sour"}, "likelihood": {"noise": [1, 2]}},
        ),
        (
            "--kind factors --only flow --only taste",
            {"kind": "factors", "variables": ["flow", "taste"]},
        ),
        ("--kind cliques", {"kind": "cliques"}),
    ],
)
def test_it_prints_what_the_function_draws(typed, arguments):
    assert run(*typed.split()).stdout == jtree.draw(jtree.load(PATH), **arguments).to_dot()


def test_a_compiled_file_keeps_its_tree(tmp_path):
    model = jtree.load(PATH)
    compiled = jtree.compile(model, order=list(model.variables))
    jtree.save(compiled, tmp_path / "saved.jtree")
    result = run("--kind", "cliques", model=tmp_path / "saved.jtree")
    assert result.stdout == jtree.draw(compiled.clique_tree).to_dot()


def test_it_writes_a_file(tmp_path):
    pytest.importorskip("pygraphviz")
    result = run("-e", "taste=sour", "-o", tmp_path / "a.svg")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "(evidence)" in (tmp_path / "a.svg").read_text()


def test_a_wrong_suffix_gets_one_message(tmp_path):
    result = run("-o", tmp_path / "a.bif")
    assert result.exit_code != 0
    assert "must end in .svg" in result.stderr
    assert not list(tmp_path.iterdir())


def test_evidence_marks_a_node_of_an_influence_diagram(tmp_path):
    jtree.save(diagram := jtree.testing.umbrella(), tmp_path / "saved.jtree")
    result = run("-e", "rain=yes", model=tmp_path / "saved.jtree")
    assert result.stdout == jtree.draw(diagram, evidence={"rain": "yes"}).to_dot()
