import numpy as np
import pytest

from jtree.domain.labels import LabelIndex, nearest


@pytest.mark.parametrize(
    ("labels", "value", "position"),
    [
        ([0, 1], "1", 1),
        ([0, 1], "1.0", 1),
        ([0, 1], np.float64(1), 1),
        (["0", "1"], 1.0, 1),
        ([5, 7], 0, None),
        (["no", "yes"], 1, None),
        (["no", "yes"], " YES ", 1),
        (["a", "A"], "A", 1),
        (["ab", "AB"], "Ab", None),
        (["1", 1], 1, 1),
        (["1.0", "1"], 1, 1),
        (["4_5", "45"], 45.0, 1),
        (["nan", "inf"], "NaN", 0),
        (["TRUE", "FALSE"], False, 1),
        ([2**60, 2**60 + 1], str(2**60 + 1), 1),
        (["a"], ["a"], None),
    ],
)
def test_find(labels, value, position):
    assert LabelIndex(labels).find(value) == position


def test_nearest():
    assert nearest("yse", ["no", "yes"]) == "the choices are 'yes', 'no'"
    assert nearest("Smokr", ["smoker", *range(20)]) == "did you mean 'smoker'?"
    assert nearest("x", range(20)).endswith("7, ...")
