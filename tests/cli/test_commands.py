import ctypes
import json
import math
import signal
import subprocess
import sys
import time
from io import StringIO
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jtree
from benchmarks.diagnosis_models import diagnosis_net
from jtree.cli import COMMANDS, main
from jtree.cli.printing import exponential
from jtree.contract.registry import PluginStatus, registry
from jtree.testing import Oracle
from tests.data.files.models import garden, well

CASES = "id,rain,taps,lawn\n=a,None,1,\nb,,,wet\nc,NA,0,wet\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jtree.save(garden(), "m.jtree")
    (tmp_path / "cases.csv").write_text(CASES)
    return tmp_path


def run(line, status=0, **options):
    result = CliRunner().invoke(main, line, catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def printed(line):
    return json.loads(run(f"{line} --json").stdout)


def test_query_with_every_kind_of_evidence(folder):
    (folder / "seen.txt").write_text("lawn = wet\n")
    answer = printed("query m.jtree taps -e rain=None,true -l taps=1,2,.5 --evidence-file seen.txt")
    oracle = Oracle(garden(), {"lawn": "wet", "rain": {"None", "TRUE"}}, {"taps": [1, 2, 0.5]})
    assert answer["log_probability"] == pytest.approx(oracle.log_partition)
    expected = dict(zip("012", oracle.posterior(["taps"]), strict=True))
    assert answer["marginals"] == {"taps": pytest.approx(expected)}


def test_measured_values_and_titles():
    model = well()
    model.metadata["water"].update(title="Is it wet?", state_titles=["Not at all", "Very"])
    jtree.save(model, "w.jtree")
    assert printed("query w.jtree water -e depth=1,5")["marginals"]["water"]["yes"] == 0.4
    assert "1.234 or 1234" in run("query w.jtree -e depth=1,234", 1).stderr
    moments = printed("query w.jtree -e depth={0.1,1}")["moments"]
    assert list(moments) == ["depth"]
    assert moments["depth"]["mean"] == pytest.approx((4 * 0.35 + 3 * 1.35) / 7)
    text = run("query w.jtree -e water=very -l depth=1,1,0,0").stdout
    assert "Is it wet? (water) Not at all (no) 0.0000" in " ".join(text.split())
    assert "mean std depth 1.35 0.375278" in " ".join(text.split())
    assert "Is it wet? (water)  Not at all (no)" in run("mpe w.jtree").stdout
    cases = "depth,Is it wet?\n1,x\n"
    assert "did you mean 'water'" in run("score w.jtree - --backend dense", input=cases).stderr


def test_a_bin_with_no_bound_has_no_mean():
    model = jtree.MarkovNet()
    model.add_variable("age", bins=[0, 18, math.inf])
    jtree.save(model, "age.jtree")
    assert printed("query age.jtree")["moments"] == {"age": None}
    assert "mean" not in run("query age.jtree").stdout


def test_small_probabilities_keep_three_digits():
    assert "NA    0.000140" in run("query m.jtree rain -l rain=2,0.000467,0").stdout


def test_labels_may_hold_equals_signs_and_commas():
    model = jtree.MarkovNet()
    model.add_variable("a=b", [">=65", "1,2", "1", "2"])
    jtree.save(model, "odd.jtree")
    for state in (">=65", "1,2"):
        assert printed(f"query odd.jtree -e a=b={state}")["marginals"]["a=b"][state] == 1


@pytest.mark.parametrize(("charset", "bar"), [("utf-8", "█"), ("cp1252", "#")])
def test_bars(charset, bar):
    result = CliRunner(charset).invoke(main, "query m.jtree -e taps=1.0")
    assert f"0.5000  {12 * bar} " in result.stdout.replace("\n", " \n")
    assert "P(evidence) = 0.3," in result.stdout


def test_probabilities_below_the_range_of_a_float():
    assert exponential(math.log(2.5) - 1000 * math.log(10)) == "2.5e-1000"


def test_mpe():
    oracle = Oracle(garden(), {"lawn": "wet"})
    weights = sorted(oracle.log_weights.ravel(), reverse=True)
    assert printed("mpe m.jtree -e lawn=wet")["log_weight"] == pytest.approx(weights[0])
    best = printed("mpe m.jtree -e lawn=wet -k 3")
    assert [oracle.log_weight(each["assignment"]) for each in best] == pytest.approx(weights[:3])
    some = printed("mpe m.jtree taps -e lawn=wet")
    assert some["assignment"] == {"taps": oracle.posterior(["taps"]).argmax()}
    assert run("mpe m.jtree -k 2").stdout.split()[:3] == ["rain", "None", "NA"]


def test_sample_is_the_librarys():
    run("sample m.jtree -n 50 --seed 3 -e lawn=wet --backend dense -o s.csv")
    expected = jtree.compile(garden(), "dense").sample(50, 3, evidence={"lawn": "wet"})
    pd.testing.assert_frame_equal(jtree.read_cases("s.csv", garden()), expected)
    assert run("sample m.jtree taps -n 0").stdout == "taps\n"


def save_wide_model():
    model = jtree.MarkovNet()
    for name in range(70):
        model.add_variable(name, 2)
    for pair in combinations(range(70), 2):
        model.add_factor(pair, [[2, 1], [1, 2]])
    jtree.save(model, "wide.uai")


def test_evidence_can_make_a_wide_model_small():
    save_wide_model()
    findings = " ".join(f"-e {name}={name % 2}" for name in range(1, 70))
    answer = printed(f"query wide.uai 0 --effort 0 {findings}")
    assert answer["marginals"]["0"]["1"] == pytest.approx(2 / 3)
    assert answer["log_probability"] is None


def test_info_on_a_net_that_has_no_tree():
    jtree.save(diagnosis_net(200, 400), "clinic.jtree")
    facts = printed("info clinic.jtree")
    assert facts["variables"] == 600
    assert "planned for its evidence" in facts["too_large"]


def test_info_needs_no_tables():
    save_wide_model()
    facts = printed("info wide.uai --effort 0")
    assert (facts["width"], facts["table_entries"], "too_large" in facts) == (69, 2**70, True)
    assert printed("info m.jtree")["table_entries"] == 18
    assert "peak bytes" in run("info m.jtree").stdout


def test_convert_and_compile():
    run("convert m.jtree m.xdsl.gz --to bif")
    run("convert m.xdsl.gz c.jtree --format bif --compile --max-memory 1.5MiB")
    assert jtree.load("c.jtree").to_document().meta["max_memory"] == 1.5 * 2**20
    assert printed("query c.jtree")["marginals"]["rain"]["NA"] == pytest.approx(0.3)
    assert printed("info c.jtree --backend log")["backend"] == "log"


def test_plugins_shows_errors(monkeypatch):
    statuses = [*registry().statuses, PluginStatus("broken", error="ImportError: no")]
    monkeypatch.setattr(registry(), "statuses", statuses)
    assert run("plugins").stdout.split()[-4:] == ["broken", "error", "ImportError:", "no"]
    assert any("native" in status["backends"] for status in printed("plugins"))


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_score(output):
    assert "1 of 3 rows" in run(f"score m.jtree cases.csv lawn -o {output}").stderr
    table = pd.read_csv(output) if output.endswith("csv") else pd.read_parquet(output)
    assert list(table.columns) == ["id", "lawn=dry", "lawn=wet", "log_probability"]
    assert table["id"].tolist() == ["'=a" if output.endswith("csv") else "=a", "b", "c"]
    np.testing.assert_allclose(table["lawn=wet"], [0.5, 1, np.nan])
    wet = Oracle(garden(), {"lawn": "wet"}).log_partition
    np.testing.assert_allclose(table["log_probability"], [math.log(0.15), wet, -np.inf])


def test_score_other_answers():
    scores = pd.read_csv(StringIO(run("score m.jtree - --no-posteriors", input=CASES).stdout))
    assert list(scores.columns) == ["id", "log_probability"]
    best = pd.read_csv(StringIO(run("score m.jtree cases.csv --predict").stdout))
    assert best.loc[1, ["taps", "lawn"]].tolist() == [0, "wet"]
    pd.testing.assert_frame_equal(best[scores.columns], scores)
    header = run("score m.jtree - lawn", input="lawn\n").stdout
    assert header == "lawn=dry,lawn=wet,log_probability\n"


def test_score_warns_of_an_answer_that_repeats_a_column():
    assert "only repeats" in run("score m.jtree - lawn", input="id,lawn\n1,wet\n").stderr
    assert not run("score m.jtree - lawn", input="id,lawn\n1,wet\n2,\n").stderr


def test_score_takes_a_header_and_a_separator():
    line, text = "score m.jtree - --no-posteriors", "lawn:dry\nid:lawn\n7:wet\n"
    assert "--header" in run(f"{line} --separator :", 1, input=text).stderr
    assert "\n7,-" in run(f"{line} --separator : --header 2", input=text).stdout


def test_a_model_and_its_cases_each_have_an_encoding(folder):
    bif = "network n {} variable дым { type discrete [2] { да, нет }; } "
    (folder / "m.bif").write_text(bif + "probability (дым) { table 0.25, 0.75; }", "cp1251")
    assert printed("query m.bif --encoding cp1251")["marginals"]["дым"]["да"] == 0.25
    line = "score m.bif - --model-encoding cp1251 --encoding koi8-r --predict"
    assert "нет,-0.28" in run(line, input="дым \n нет".encode("koi8-r")).stdout


def test_score_keeps_the_types_of_other_columns():
    months = pd.period_range("2020-01", periods=2, freq="M")
    pd.DataFrame({"month": months, "lawn": "wet"}).to_parquet("months.parquet")
    run("score m.jtree months.parquet -o out.parquet")
    assert pd.read_parquet("out.parquet")["month"].tolist() == months.tolist()
    assert "\n2020-02," in run("score m.jtree months.parquet").stdout


@pytest.mark.parametrize("line", ["score model cases.csv", "sample model"])
def test_no_table_replaces_the_model(line):
    jtree.save(garden(), "model", "bif")
    assert "would replace the model" in run(f"{line} --format bif -o model", 2).stderr


def test_a_scheduler_gives_the_same_output(client):
    for line in ("score m.jtree cases.csv --backend dense", "query m.jtree -e lawn=wet --json"):
        assert run(f"{line} --scheduler {client.scheduler.address}").stdout == run(line).stdout


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("qeury", 2, "'query'"),
        ("query none.bif", 1, "none.bif: cannot read"),
        ("query m.jtree lwan", 1, "'lawn'"),
        ("query m.jtree -e lawn", 1, "NAME=STATE"),
        ("query m.jtree -e lawn=mud", 1, "no state 'mud'"),
        ("query m.jtree -e lawn=wet -e lawn=dry", 1, "twice"),
        ("query m.jtree -e rain=NA -e taps=0 -e lawn=wet --json", 1, "impossible"),
        ("query m.jtree -l lawn=a,b", 1, "numbers"),
        ("query m.jtree -l lawn=1", 1, "2 weights"),
        ("query m.jtree --max-memory lots", 2, "500M"),
        ("query m.jtree --backend none", 1, "no backend"),
        ("sample m.jtree -e rain=NA -e taps=0 -e lawn=wet", 1, "impossible"),
        ("convert m.jtree m.bif --compile", 1, "only a .jtree"),
        ("score m.jtree none.csv", 1, "none.csv: cannot read"),
        ("score m.jtree cases.csv -o cases.csv", 2, "would replace"),
        ("score m.jtree cases.csv -o no/out.csv", 1, "cannot write"),
    ],
)
def test_bad_input_gets_one_message(line, status, message):
    result = run(line, status)
    assert message in result.stderr
    assert (result.stderr.count("Error"), result.stdout) == (1, "")


def test_an_interrupt_is_one_line(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(jtree.CompiledModel, "marginals", interrupt)
    assert run("query m.jtree", 130).stderr == "Interrupted.\n"


def test_notices_go_to_standard_error(folder):
    (folder / "cases.csv").write_text("id,lawn\ntrès,wet\n", "cp1252")
    result = run("score m.jtree cases.csv --no-posteriors")
    assert result.stderr.count("1252") == 1
    assert result.stdout.splitlines()[1].startswith("très,")


def test_help_lists_every_command():
    assert set(COMMANDS) <= set(run("--help").stdout.split())


@pytest.mark.parametrize("line", ["query m.jtree -e lawn=wet", "mpe c.jtree", "info m.jtree"])
def test_a_small_question_loads_nothing_slow(line):
    run("convert m.jtree c.jtree --compile")
    code = "import sys, jtree.cli; jtree.cli.main(standalone_mode=False); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, *line.split()])
    modules = set(output.decode(errors="replace").split())
    assert "numpy" in modules
    assert not modules & {"numba", "pandas", "pyarrow", "scipy", "networkx", "sparse", "narwhals"}
    unused = "data.files decisions display.graphs interop learn models.inference sequences testing"
    assert not modules & {f"jtree.{name}" for name in unused.split()}


def test_a_likelihood_too_small_for_float64_is_not_called_impossible():
    result = CliRunner().invoke(main, "query m.jtree -l lawn=1e-400,1e-400")
    assert result.exit_code
    assert "1e-400, which is too small" in " ".join(result.output.split())


@pytest.mark.parametrize("pauses", [0, 1000])
def test_an_interrupt_inside_a_callback_is_not_lost(monkeypatch, request, pauses):
    # A background job starts with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    @ctypes.CFUNCTYPE(None)
    def callback():
        raise KeyboardInterrupt

    def compile_and_work(*_):
        callback()
        for _ in range(pauses):
            time.sleep(0.01)
        finished.append(True)
        raise ValueError("the callback left no result")

    finished = []
    monkeypatch.setattr(jtree.CompiledModel, "marginals", compile_and_work)
    assert run("query m.jtree", 130).stderr == "Interrupted.\n"
    assert not (pauses and finished)


@pytest.mark.parametrize("output", ["x.csv", "x.parquet"])
def test_a_label_that_is_not_valid_text(folder, output):
    model = jtree.MarkovNet()
    model.add_variable("a", ["x\ud800", "y"])
    jtree.save(model, "odd.jtree")
    assert r"cannot write 'x\ud800'" in run(f"sample odd.jtree -o {output}", 1).stderr
    assert not (folder / output).exists()
