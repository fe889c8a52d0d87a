"""`BayesNet.from_data`."""

from math import inf

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jtree

from_data = jtree.BayesNet.from_data


def test_states_of_each_kind_of_column():
    df = pd.DataFrame(
        {
            "text": ["b", " a", "?", "NA"],
            "ordered": pd.Categorical(["low", "NA", None, "low"], ["low", "high", "NA"]),
            "flag": [True, False, None, True],
            "whole": [10, 2, np.nan, 2],
            "day": pd.to_datetime(["2024-01-02", None, "2024-01-01", "2024-01-01"]),
        }
    )
    for table in df, pa.table(df), pytest.importorskip("polars").from_pandas(df):
        net = from_data(table, [("flag", "whole"), ("text", "whole")])
        assert net.variables["text"] == ("NA", "a", "b")
        assert (net.variables["flag"], net.variables["whole"]) == ((False, True), (2, 10))
        assert net.parents("whole") == ("flag", "text")
        days = jtree.fit(net, table, prior=0).model.cpt("day").values
        np.testing.assert_allclose(days, [2 / 3, 1 / 3], atol=1e-5)
    assert from_data(df).variables["ordered"] == ("low", "high", "NA")


@pytest.mark.parametrize("kind", [np.float64, np.float32, object, str])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_bins_are_equally_full_and_hold_any_number(kind, unit):
    df = pd.DataFrame({"x": np.random.default_rng(0).normal(size=1000) * unit}).astype(kind)
    for bins, count in (None, 5), (8, 8), ({"x": 4}, 4):
        net = jtree.fit(from_data(df, bins=bins), df).model
        np.testing.assert_allclose(net.cpt("x").values, np.full(count, 1 / count))
        assert net.scales["x"].bins[::count] == (-inf, inf)


def test_a_value_that_fills_most_rows_takes_one_bin():
    df = pd.DataFrame({"paid": [0.0] * 90 + [1.5, 2.5, 3.5, 4.5, 5.5, 6.5] * 2})
    assert from_data(df, bins=4).scales["paid"].bins == (-inf, 1, 3, 5, inf)


def test_bins_by_column():
    df = pd.DataFrame({"age": [3, 40, 70], "dose": [0.5, 1, 0.5], "children": [0, 2, 1]})
    net = from_data(df, bins={"age": [0, 18, 99], "dose": None})
    assert dict(net.variables) == {
        "age": ("0 to 18", "18 to 99"),
        "dose": ("0.5", 1),
        "children": (0, 1, 2),
    }
    assert jtree.fit(net, df, prior=0).model.cpt("dose")[1] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"who": [f"p{n}" for n in range(50)]}, {}, "'who' looks like an id"),
        ({"PatientId": range(50)}, {}, "'PatientId' looks like an id"),
        ({"town": [f"t{n}" for n in range(3000)] * 2}, {}, "'town' has 3,000 different values"),
        ({"x": [*np.arange(40) / 8, 0.5, "<5"]}, {}, "holds numbers, and also '<5'"),
        ({"x": ["a", "b"]}, {"bins": {"x": 2}}, "'a' is no number"),
        ({"x": [0.5]}, {"bins": {"y": 2}}, "'y', which is no column"),
        ({"x": [0.5]}, {"bins": 0}, "bins must be a count"),
        ({"x": []}, {}, "no cases"),
        ({"x": [0], "y": [1]}, {"arcs": [("x", "y"), ("y", "x")]}, "cycle"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(jtree.Error, match=message):
        from_data(pd.DataFrame(columns), **options)


def test_doubtful_columns_get_a_warning():
    with pytest.warns(UserWarning, match="'year' looks like an id"):
        assert len(from_data(pd.DataFrame({"year": range(1950, 2000)})).variables["year"]) == 5
    with pytest.warns(UserWarning, match="'notes' is empty"):
        assert list(from_data(pd.DataFrame({"notes": [None], "a": [1]})).variables) == ["a"]
