"""`jtree fit`."""

import json

import pytest
from click.testing import CliRunner

import jtree
from jtree.cli import main

CASES = "rain,wet,days\nyes,yes,3\nno,no,4\nno,yes,1\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = jtree.BayesNet()
    net.add_variable("rain", ["no", "yes"])
    net.add_variable("wet", ["no", "yes"])
    net.add_cpt("rain", [0.5, 0.5])
    net.add_cpt("wet", [[0.5, 0.5], [0.5, 0.5]], ["rain"])
    jtree.save(net, "net.bif")
    jtree.save(net.to_factor_graph(), "graph.jtree")
    jtree.save(jtree.compile(net), "compiled.jtree")
    (tmp_path / "cases.csv").write_text(CASES)


def fit(line, **keywords):
    return CliRunner().invoke(main, ["fit", *line.split()], catch_exceptions=False, **keywords)


@pytest.mark.parametrize("model", ["net.bif", "compiled.jtree"])
def test_it_writes_the_fitted_net(model):
    result = fit(f"{model} cases.csv -o out.xdsl --prior 0 --weights days --fixed rain")
    assert "log likelihood" in result.stdout
    net = jtree.load("out.xdsl")
    assert net.cpt("rain")["yes"] == 0.5
    assert net.cpt("wet")["no", "yes"] == pytest.approx(0.2)


def test_a_sheet_with_decimal_commas_and_spacer_columns():
    sheet = "Survey\nrain;;wet;;days\nyes;;yes;;1,5\nno;;no;;0,5\n"
    assert fit("net.bif - -o out.bif --prior 0 --weights days", input=sheet).exit_code == 0
    assert jtree.load("out.bif").cpt("rain")["yes"] == 0.75
    failed = fit("net.bif - -o out.bif --weights days", input=sheet + ";;;;\nno;;no;;few\n")
    assert "line 6 has the weight 'few'" in failed.stderr


def test_it_keeps_what_the_model_knew():
    net = jtree.load("net.bif")
    net.add_cpt("wet", [[1, 0], [0.25, 0.75]], ["rain"])
    jtree.save(net, "net.bif")
    assert not fit("net.bif - -o out.bif --experience 8", input="rain\nyes\nyes\n").stderr
    assert jtree.load("out.bif").cpt("rain")["yes"] == pytest.approx(0.6)
    assert jtree.load("out.bif").cpt("wet").values.tolist() == [[1, 0], [0.25, 0.75]]
    assert "contradict zeros in the CPT of 'wet'" in fit("net.bif cases.csv -o out.bif").stderr


def test_numcases_weighs_the_rows_unless_another_column_does():
    cases = "NumCases\train\tdays\n90\tyes\t1\n10\tno\t3\n"
    for option, expected in ("", 0.9), ("--weights days", 0.25):
        assert not fit(f"net.bif - -o out.bif --prior 0 {option}", input=cases).stderr
        assert jtree.load("out.bif").cpt("rain")["yes"] == pytest.approx(expected)


def test_it_fits_a_factor_graph():
    assert fit("graph.jtree cases.csv -o out.jtree --weights days --fixed 0").exit_code == 0
    graph = jtree.load("out.jtree")
    assert graph.factors[0].values.tolist() == [0.5, 0.5]
    assert jtree.compile(graph).marginals()["rain"]["yes"] == pytest.approx(3 / 8, abs=1e-4)


def test_a_format_that_cannot_hold_the_model_is_refused_first():
    result = fit("graph.jtree unread.csv -o out.bif")
    assert result.exit_code != 0
    assert "out.bif: " in result.stderr


def test_it_reports_latent_variables_and_an_early_stop():
    result = fit("net.bif - -o out.bif --max-iter 2 --json", input="wet\nyes\nyes\nno\n")
    report = json.loads(result.stdout)
    assert (report["rows"], report["latent"], report["converged"]) == (3, ["rain"], False)
    assert len(report["history"]) == 2
    assert "not converged" in result.stderr


def test_tied_factors_share_a_table():
    field = jtree.MarkovNet()
    for name in "rain", "wet":
        field.add_variable(name, ["no", "yes"])
        field.add_factor([name], [1, 1])
    jtree.save(field, "field.jtree")
    assert fit("field.jtree cases.csv -o out.jtree --weights days --tied 0,1").exit_code == 0
    for factor in jtree.load("out.jtree").factors:
        assert factor.values[1] / factor.values.sum() == pytest.approx(7 / 16, abs=1e-5)


def test_a_scheduler_gives_the_same_history(client):
    line, cases = "net.bif - -o out.bif --max-iter 2 --json", "wet\nyes\nyes\nno\n"
    shared = fit(f"{line} --scheduler {client.scheduler.address}", input=cases)
    expected = json.loads(fit(line, input=cases).stdout)["history"]
    assert json.loads(shared.stdout)["history"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out.txt", "names no format"),
        ("-o - --to bif", "name a file"),
        ("-o out.dsc", "out.dsc: "),
        ("-o nowhere/out.bif", "folder does not exist"),
        ("-o cases.csv --to bif", "would replace the cases"),
        ("-o out.bif --weights day", "no column 'day'"),
        ("-o out.bif --fixed rian", "rain"),
        ("-o out.bif --prior -1", "prior must be"),
    ],
)
def test_bad_input_writes_nothing(options, message, tmp_path):
    result = fit(f"net.bif cases.csv {options}")
    assert result.exit_code != 0
    assert message in result.stderr
    assert not list(tmp_path.glob("out.*"))
    assert (tmp_path / "cases.csv").read_text() == CASES
