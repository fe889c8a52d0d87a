"""Every front end gives "missing" the same meaning."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jtree import EvidenceError
from jtree.domain.cells import states_of
from jtree.domain.evidence import Encoder
from jtree.domain.labels import LabelIndex
from jtree.domain.variables import Domain
from tests.data.files.models import encode

NULLS = [None, np.nan, np.float32("nan"), Decimal("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]
TEXTS = ["", " ", "?", "*", "NA", "n/a", "#N/A", "NaN", "NULL", "\\N"]


def refuse(position, item):
    return EvidenceError(f"{position}: {item!r}")


def read_everywhere(states, value):
    domain = Domain({"a": states})
    return {
        Encoder(domain).encode({"a": value}).states.item(),
        encode(domain, pd.DataFrame({"a": pd.Series([value], dtype=object)})).item(),
        states_of(domain.state_indexes[0], [value], refuse).item(),
    }


@pytest.mark.parametrize("value", [*NULLS, np.ma.masked, *TEXTS], ids=repr)
def test_a_missing_value_is_unobserved(value):
    assert read_everywhere(("x", "y"), value) == {-1}


@pytest.mark.parametrize("text", ["?", "*", "NA", "NaN"])
def test_a_state_comes_before_a_text_for_missing(text):
    assert read_everywhere(("x", text), text) == {1}


@pytest.mark.parametrize("value", NULLS, ids=repr)
def test_a_null_is_never_the_state_that_it_prints_as(value):
    assert read_everywhere(("None", "nan", "<NA>", "NaT"), value) == {-1}


@pytest.mark.parametrize(
    "values",
    [
        np.ma.array([0.1, 7, 2], mask=[0, 1, 0]),
        np.ma.array([0.1, 7, 2], np.float32, mask=[0, 1, 0]),
        pd.Series([0.1, None, 2], dtype="Float32"),
        pa.chunked_array([[0.1, None], [2]]),
        ("0,1", "?", "2.0"),
    ],
)
def test_containers(values):
    assert states_of(LabelIndex(("0.1", 2, 7)), values, refuse).tolist() == [0, -1, 1]


def test_the_first_unknown_item_is_refused():
    with pytest.raises(EvidenceError, match=r"2: \['z'\]"):
        states_of(LabelIndex("xy"), ["X", None, ["z"], "w"], refuse)


def test_a_set_and_a_likelihood_hold_nothing_missing():
    encoder = Encoder(Domain({"a": ("x", "y")}))
    with pytest.raises(EvidenceError, match="has no state None"):
        encoder.encode({"a": {"x", None}})
    with pytest.raises(EvidenceError, match="must be finite"):
        encoder.encode(None, {"a": np.ma.array([1, 2], mask=[0, 1])})
