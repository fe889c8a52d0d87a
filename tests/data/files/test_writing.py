import csv

import pandas as pd
import pyarrow as pa
import pytest

import jtree
from jtree.data.files import CaseOptions, open_cases, read_cases, write_tables
from jtree.data.files.scoring import scored_tables
from jtree.data.questions import Ask, Question
from tests.data.files.models import garden
from tests.strategies import compile_with


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.CSV.gz", "a.parquet"])
def test_tables_come_back_whole_and_in_order(tmp_path, name):
    parts = [{"note": [f'a,\t"{n}"\nb', "plain"], "p": [n / 7, None]} for n in range(1, 9)]
    write_tables(map(pa.table, parts), tmp_path / name, threads=3)
    if name.endswith("parquet"):
        table = pd.read_parquet(tmp_path / name)
    else:
        separator = "\t" if name.endswith("tsv") else ","
        table = pd.read_csv(tmp_path / name, sep=separator)
    expected = pd.concat(map(pd.DataFrame, parts), ignore_index=True)
    pd.testing.assert_frame_equal(table, expected, rtol=1e-14, atol=0)


def test_a_file_is_scored_in_several_tables(tmp_path):
    (path := tmp_path / "cases.csv").write_text("id,rain,taps\na,None,1\nb,,\nc,NA,0\n")
    compiled = compile_with(garden(), block_rows=2)
    with open_cases(path, compiled.domain, CaseOptions()) as file:
        tables = list(scored_tables(compiled, Question(Ask.NOTHING), file, None))
    assert [table["id"].to_pylist() for table in tables] == [["a", "b"], ["c"]]
    expected = compiled.score_samples(read_cases(path, compiled)).tolist()
    assert pa.concat_tables(tables)["log_probability"].to_pylist() == pytest.approx(expected)


def test_text_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+x", "-2+3", "\t=1", "-5", "+1.5e3", "a=b"]
    labels = pa.array(texts).dictionary_encode()
    write_tables([pa.table({"=name": texts, "label": labels, "n": [-1] * 8})], tmp_path / "a.csv")
    header, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header == ["'=name", "label", "n"]
    safe = ["'" + text for text in texts[:5]] + texts[5:]
    assert rows == [[text, text, "-1"] for text in safe]


def test_escaped_labels_are_read_back(tmp_path):
    model = jtree.MarkovNet()
    model.add_variable("@test", ["+", "-"])
    write_tables([pa.table({"@test": ["-", "+"]})], tmp_path / "a.csv")
    assert read_cases(tmp_path / "a.csv", model)["@test"].tolist() == ["-", "+"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    def tables():
        yield pa.table({"p": [0.5]})
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_tables(tables(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.csv", "cannot hold"), ("a.xlsx", "written as"), ("a.bif", "written as")],
)
def test_refusals(tmp_path, name, message):
    with pytest.raises(jtree.FormatError, match=message):
        write_tables([pa.table({"nested": [[1]]})], tmp_path / name)
