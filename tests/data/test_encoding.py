import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jtree
from jtree.domain.variables import Domain
from tests.data.files.models import encode

DOMAIN = Domain(
    {
        "smoker": ("no", "yes"),
        "dose": ("0.1", "1", "1.5"),
        "flag": ("TRUE", "FALSE", "NA"),
        "case": ("a", "A"),
        7: tuple(range(300)),
    }
)


@pytest.mark.parametrize(
    ("name", "cells", "states"),
    [
        ("smoker", ["yes", " NO ", "", None, "n/a", "?"], [1, 0, -1, -1, -1, -1]),
        ("smoker", pd.Series(["yes", pd.NA, np.nan, None], dtype=object), [1, -1, -1, -1]),
        ("smoker", pd.Categorical(["yes", None], ["unused", "yes"]), [1, -1]),
        ("smoker", [np.nan, np.nan], [-1, -1]),
        ("smoker", [None, None], [-1, -1]),
        ("dose", [1.0, 0.1, np.nan], [1, 0, -1]),
        ("dose", np.array([0.1, np.nan], np.float32), [0, -1]),
        ("dose", ["1,5", "1.0", "1e-1"], [2, 1, 0]),
        ("flag", [True, False], [0, 1]),
        ("flag", ["NA", "na", "null"], [2, 2, -1]),
        ("case", ["A", "a", " A"], [1, 0, 1]),
        (7, pd.array([299, None, 128], "Int64"), [299, -1, 128]),
    ],
)
@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
@pytest.mark.parametrize("times", [1, 50], ids=["short", "long"])
def test_cells(library, times, name, cells, states):
    table, states = pd.concat([pd.DataFrame({name: cells})] * times), states * times
    if library != "pandas":
        table = pa.Table.from_pandas(table.rename(columns=str), preserve_index=False)
    if library == "polars":
        table = pytest.importorskip("polars").from_arrow(table)
    expected = np.full((len(states), 5), -1)
    expected[:, DOMAIN.numbers[name]] = states
    np.testing.assert_array_equal(encode(DOMAIN, table), expected)


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table])
def test_states_that_were_named_after_float32_values(library):
    cells = np.array([0.7, 0.1], np.float32)
    domain = Domain({"x": tuple(map(str, cells.tolist()))})
    assert encode(domain, library({"x": cells})).ravel().tolist() == [0, 1]


@pytest.mark.parametrize("times", [1, 50], ids=["short", "long"])
def test_large_categories_beside_a_gap_are_not_rounded(times):
    table = pd.DataFrame({"x": pd.Categorical([2**53 + 1, None] * times)})
    assert encode(Domain({"x": (2**53, 2**53 + 1)}), table).ravel().tolist() == [1, -1] * times


def test_a_column_of_no_variable_may_hold_any_date():
    never = pd.arrays.ArrowExtensionArray(pa.array([2**31 - 1], pa.date32()))
    assert encode(DOMAIN, pd.DataFrame({"smoker": ["yes"], "until": never}))[0, 0] == 1


def test_chunks_may_have_different_dictionaries():
    chunks = [pa.array(cells).dictionary_encode() for cells in (["no", None], ["yes", "no"])]
    assert encode(DOMAIN, pa.table({"smoker": pa.chunked_array(chunks)}))[:, 0].tolist() == [
        0,
        -1,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            pd.DataFrame({"smoker": ["no", "yse"]}, ["p", "q"]),
            "row 'q', column 'smoker'.*'yse'.*'yes'",
        ),
        (pa.table({"smoker": ["no", "no", "x"]}), "row 2, column 'smoker'"),
        (pd.DataFrame({"smoker": [1]}), "no state 1"),
        (pd.DataFrame({"smoker": [None, ["no"]]}), "row 1"),
        (pa.table({"smoker": [["no"]]}), "row 0"),
        (pd.DataFrame({"dose": ["1,500"]}), "no state '1,500'"),
        (pd.DataFrame({"smoker": ["no"], "Smoker": ["yes"]}), "both the variable"),
        (pd.DataFrame([["no", "no"]], columns=["smoker"] * 2), "two columns"),
        ({"smoker": ["no"]}, "not a dict"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(jtree.EvidenceError, match=message):
        encode(DOMAIN, table)


def test_only_a_likely_misspelling_is_reported(recwarn):
    encode(DOMAIN, pd.DataFrame({"id": [1], "dose": [1], "dose2": [9], "smokre": ["no"]}))
    (warning,) = recwarn
    assert "'smokre' is not a variable; did you mean 'smoker'" in str(warning.message)


def test_a_table_with_no_variable_is_reported():
    with pytest.warns(UserWarning, match="nothing is observed"):
        assert (encode(DOMAIN, pd.DataFrame({"x": [1]})) == -1).all()


@pytest.mark.parametrize("dtype", [">i4", ">f8"])
def test_big_endian_columns(dtype):
    assert encode(DOMAIN, pd.DataFrame({7: np.array([1, 299], dtype)}))[:, 4].tolist() == [1, 299]
