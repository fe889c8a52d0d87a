"""A measured value finds its bin, however it is held or written."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jtree
from jtree.domain.cells import find_states, state_of
from jtree.domain.scales import Scale
from tests.data.files.models import encode, well

DEPTHS = [0.0, 0.7, 1.5, None, 2.0, 1234.5, 5000.0]
BINS = [0, 1, 1, -1, 2, 3, 3]


def as_texts(mark):
    return ["*" if depth is None else str(depth).replace(".", mark) for depth in DEPTHS]


@pytest.mark.parametrize(
    "cells",
    [
        *(pd.Series(DEPTHS, dtype=kind) for kind in ["f8", "f4", "Float32", "category", object]),
        *(pd.Series(as_texts(m), dtype=k) for m in ".," for k in ["string", "category", object]),
        pd.Series([None if depth is None else Decimal(str(depth)) for depth in DEPTHS]),
        pd.Series([0, 1, 1, None, 2, 1234, 5000], dtype="Int16"),
        pd.Series(["dry", " 7e-1 ", "#1", "n/a", "DEEP", "1,234.5", "5.000,0"]),
    ],
    ids=lambda cells: f"{cells.dtype}-{cells[1]}",
)
@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
def test_every_kind_of_column(cells, library):
    table, domain = pd.DataFrame({"depth": cells}), well().domain()
    if library != "pandas":
        table = pa.Table.from_pandas(table)
    if library == "polars":
        table = pytest.importorskip("polars").from_arrow(table)
    assert encode(domain, table)[:, 0].tolist() == BINS
    assert find_states(domain.state_indexes[0], cells).tolist() == BINS


@pytest.mark.parametrize("kind", ["f8", "f4", "i2"])
@pytest.mark.parametrize(
    "scale",
    [Scale((-np.inf, 0, 0, 0.7, 3, np.inf)), Scale((3, 2, 2, 0.7)), Scale(values=(2, 0.7, 2, 0))],
)
def test_many_numbers_are_binned_as_few_are(scale, kind):
    few = np.array([-1, 0, 0.5, 0.7, 1, 2, 2.5, 3, 4, *[np.nan, np.inf, -np.inf] * (kind != "i2")])
    found = scale.find(few.astype(kind))
    assert (scale.find(np.tile(few.astype(kind), 500)) == np.tile(found, 500)).all()


def test_a_label_that_equals_the_number_wins():
    model = jtree.MarkovNet()
    model.add_variable("x", ["7", "1,5"], bins=[0, 5, 10])
    for cells in [7.0, 8.0, 1.5], ["7.0", "1,5", "1,50"]:
        assert encode(model.domain(), pa.table({"x": cells})).ravel().tolist() == [0, 1, 0]


@pytest.mark.parametrize("cell", [-0.5, "-0,5", np.inf, "6000"])
def test_a_number_outside_every_bin(cell):
    with pytest.raises(jtree.EvidenceError, match=r"row 1, column 'depth'.* from 0 to 5000"):
        encode(well().domain(), pd.DataFrame({"depth": [None, cell]}))


@pytest.mark.parametrize(
    ("text", "options", "states"),
    [
        ("a;1,234\nb;0,5\nc;1.234", {}, ["shallow", "dry", "abyss"]),
        ("a;1,234\nb;0.5\nc;1.234", {}, ["abyss", "dry", "shallow"]),
        ("a;1.234", {"decimal": ","}, ["abyss"]),
        ("a;1.234", {"decimal": "."}, ["shallow"]),
        ("a;9,125", {}, ["deep"]),
        ("a\t1.234", {}, ["shallow"]),
        ("a 1,5", {}, ["shallow"]),
        ("a;1.234", {}, None),
        ("a\t1,234", {}, None),
    ],
)
def test_a_mark_that_may_be_one_of_thousands(tmp_path, text, options, states):
    (path := tmp_path / "cases.csv").write_text(f"id{text[1]}depth\n{text}\n")
    if states is not None:
        assert jtree.read_cases(path, well(), **options)["depth"].tolist() == states
    else:
        with pytest.raises(jtree.EvidenceError, match=r"line 2.* 1\.234 or 1234; .*decimal="):
            jtree.read_cases(path, well())


def test_one_column_of_decimal_commas(tmp_path):
    (path := tmp_path / "cases.csv").write_text("depth\n1,5\n0,3\n")
    assert jtree.read_cases(path, well())["depth"].tolist() == ["shallow", "dry"]


def test_single_values():
    index = well().domain().state_indexes[0]
    cells = ["1,5", "1.234", "9,125", "1,234", "1.234,5", 2, True, "#3", "#4"]
    assert [state_of(index, cell) for cell in cells] == [1, 1, 2, -2, 3, 2, -2, 3, -2]


def test_scoring_and_fitting_take_numbers():
    model, numbers = well(), pd.DataFrame({"depth": DEPTHS})
    labels = pd.DataFrame({"depth": pd.Categorical.from_codes(BINS, model.variables["depth"])})
    compiled = jtree.compile(model, "dense")
    expected = compiled.predict_proba(labels, "water")
    pd.testing.assert_frame_equal(compiled.predict_proba(numbers, "water"), expected)
    parts = pytest.importorskip("dask.dataframe").from_pandas(numbers, npartitions=2)
    lazy = compiled.predict_proba(parts, "water")
    pd.testing.assert_frame_equal(lazy.compute(scheduler="sync"), expected)
    fitted = jtree.fit(model, numbers.dropna(), prior=0, backend="dense").model
    np.testing.assert_allclose(fitted.cpt("depth").values, np.array([1, 2, 1, 2]) / 6)
