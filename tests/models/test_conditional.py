"""The ways to give a CPT."""

import numpy as np
import pandas as pd
import pytest

import jtree

ROWS = np.array([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [1, 0]])
SETTINGS = [("no", 0), ("no", 1), ("yes", 0), ("yes", 1)]
FRAME = pd.DataFrame(ROWS, columns=["off", "on"])


def declared(**states):
    net = jtree.BayesNet()
    for name, labels in (states or {"a": ["no", "yes"], "b": 2, "c": ["off", "on"]}).items():
        net.add_variable(name, labels)
    return net


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        ROWS.tolist(),
        np.ma.array(ROWS),
        dict(zip(SETTINGS[::-1], ROWS[::-1], strict=True)),
        {"YES": {1: {"off": 1}, 0: {"on": 0.7, "off": 0.3}}, "no": ROWS[:2]},
        FRAME[["on", "off"]],
        FRAME.join(pd.DataFrame(SETTINGS, columns=["a", "b"])).iloc[::-1],
    ],
)
def test_rows_by_order_or_by_states(table):
    net = declared()
    net.add_cpt("c", table, ["a", "b"])
    np.testing.assert_array_equal(net.cpt("c").values, ROWS.reshape(2, 2, 2))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"no": ROWS[:2], ("yes", 0): ROWS[2]}, r"no row for \{'a': 'yes', 'b': 1\}"),
        ({"no": ROWS[:2], ("No", 0): ROWS[2]}, "given twice"),
        ({"maybe": ROWS[:2]}, "'a' has no state 'maybe'"),
        ({"no": ROWS[0]}, r"needs a table over \['b', 'c'\]"),
        ({("no", 0, "on", 0): 1}, "more states than"),
        (ROWS.T, "has shape"),
        (np.ma.masked_less(ROWS, 0.15), "masked entries"),
        (list(np.ma.masked_less(ROWS, 0.15)), "masked entries"),
        ([list(rows) for rows in np.ma.masked_less(ROWS.reshape(2, 2, 2), 0.15)], "masked"),
    ],
)
def test_rows_that_do_not_fit(table, message):
    with pytest.raises(jtree.ModelError, match=message):
        declared().add_cpt("c", table, ["a", "b"])


def test_a_masked_row_can_be_undefined_but_a_masked_weight_is_refused():
    net, mask = declared(), [[0, 0], [1, 1], [0, 0], [0, 0]]
    net.add_cpt("c", np.ma.array(ROWS, mask=mask), ["a", "b"], allow_undefined=True)
    assert net.undefined_rows["c"].tolist() == [False, True, False, False]
    with pytest.raises(jtree.ModelError, match="masked entries"):
        jtree.MarkovNet.over(net).add_factor("a", np.ma.array([1, 2], mask=[0, 1]))


def test_a_function_finds_states_bins_and_values():
    net = declared(a=[1, 2, 3], flag=["yes", "no"])
    net.add_variable("size", bins=[0, 2.5, 10])
    net.add_function("size", lambda a: a * 1.25, "a")
    net.add_function("flag", lambda a: a > 2, "a")
    net.add_function("half", lambda a: (3 - a) / 2, "a")
    assert net.cpt("size").values.argmax(axis=1).tolist() == [0, 1, 1]
    assert net.cpt("flag").values.argmax(axis=1).tolist() == [1, 1, 0]
    net.add_function("tenths", lambda a, half: a * 0.1 + float(half) / 5, ["a", "half"])
    net.add_function("always", lambda: "on")
    assert net.variables["tenths"] == ("0.1", "0.2", "0.3", "0.4", "0.5")
    assert net.cpt("always")["on"] == 1
    assert (net.variables["half"], net.cpt("half")[2, 0.5]) == (("0", "0.5", "1"), 1)


@pytest.mark.parametrize("flip", [1, -1])
@pytest.mark.parametrize(
    "pair",
    [("no", "yes"), ("False", "TRUE"), ("Absent", "Present"), (0, 1), ("0", "1"), (False, True)],
)
def test_noisy_families_recognise_the_present_state(pair, flip):
    absent, present = pair
    net = declared(a=pair[::flip], b=["off", "on"], c=pair[::flip])
    net.add_noisy_or("c", {"a": 0.5, "b": 1e-30}, leak=1e-20)
    assert net.cpt("c")[present, "off", present] == pytest.approx(0.5)
    assert net.cpt("c")[absent, "on", present] == pytest.approx(1e-20 + 1e-30, rel=1e-14, abs=0)
    net.add_noisy_max("c", {"b": {"off": {absent: 1}, "on": {present: 1}}})
    assert net.cpt("c")["off", absent] == net.cpt("c")["on", present] == 1
    net.add_gate("c", "and", ["a", "b"])
    assert net.cpt("c")[present, "on", present] == net.cpt("c")[absent, "on", absent] == 1


def test_the_present_state_can_be_named():
    net = declared(a=["bad", "ok"], b=["yes", "no"], c=["bad", "ok"], d=["up", "down"])
    for present in "bad", {"a": "bad", "c": "BAD"}:
        net.add_noisy_or("c", {"a": 1, "b": 1}, present=present)
        assert net.cpt("c").values[..., 0].tolist() == [[1, 1], [1, 0]]
    with pytest.raises(jtree.ModelError, match="'d' has no state 'bad' to be present"):
        net.add_noisy_or("c", {"d": 1}, present="bad")
    with pytest.raises(jtree.ModelError, match="present= names 'd'"):
        net.add_noisy_or("c", {"a": 1}, present={"d": "up"})


def test_levels_that_seem_upside_down_must_be_listed():
    net = declared(fever=["high", "mild", "none"])
    with pytest.raises(jtree.ModelError, match="give levels="):
        net.add_noisy_max("fever", {})
    net.add_noisy_max("fever", {}, levels=["none", "mild", "high"])
    assert net.cpt("fever")["none"] == 1


def test_tiny_numbers_raise_nothing_in_numpy():
    net, tree = declared(), jtree.MarkovNet.from_ising({"a": 600}, {("a", "b"): 500})
    with np.errstate(all="raise"):
        net.add_cpt("a", [0, -2000], log=True)
        net.add_cpt("b", [0.99, 3e-320])
        assert net.cpt("a")["yes"] == 0
        assert "e-320" in str(net.cpt("b"))
        assert net.cpt("b").std() > 0
        assert tree.to_bayes_net().family("b").log
