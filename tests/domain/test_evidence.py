import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jtree


@pytest.fixture(scope="module")
def compiled():
    net = jtree.BayesNet()
    net.add_variable("level", [2, 1, 0])
    net.add_variable("alarm", ["off", "on"])
    net.add_variable("a", ["no", "yes"])
    net.add_variable("copy of a", ["no", "yes"])
    net.add_cpt("level", [0.2, 0.3, 0.5])
    net.add_cpt("alarm", [[0.1, 0.9], [0.5, 0.5], [1 - 1e-300, 1e-300]], ["level"])
    net.add_cpt("a", [0.5, 0.5])
    net.add_cpt("copy of a", np.eye(2), ["a"])
    return jtree.compile(net)


@pytest.mark.parametrize("state", [2, 2.0, "2", " 2.0", np.int64(2), {2}])
def test_a_state_is_a_label_and_never_an_index(compiled, state):
    assert compiled.marginals(evidence={"level": state})["alarm"]["on"] == pytest.approx(0.9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.longdouble, np.uint8])
def test_weights_may_be_any_of_numpys_numbers(compiled, kind):
    for weights in [kind(1), kind(3)], {"no": kind(1), "yes": kind(3)}:
        assert compiled.marginals(likelihood={"a": weights})["a"]["yes"] == pytest.approx(0.75)


def test_two_likelihoods_of_one_variable_multiply(compiled):
    twice = pd.Series([[1, 2], [1, 1.5]], ["a", "a"])
    assert compiled.marginals(likelihood=twice)["a"]["yes"] == pytest.approx(0.75)


def test_sets_likelihoods_and_findings_multiply(compiled):
    given = {"evidence": {"level": {2, 1}, "alarm": "on"}, "likelihood": {"level": [1, 4, 9]}}
    assert_allclose(compiled.marginals(**given)["level"].values, np.array([0.18, 0.6, 0]) / 0.78)
    assert compiled.log_probability(**given) == pytest.approx(np.log(0.78))
    by_label = compiled.log_probability(likelihood={"alarm": {"on": 3, "off": 1}})
    assert by_label == compiled.log_probability(likelihood={"alarm": [1, 3]})


def test_missing_values_are_unobserved(compiled):
    row = pd.Series({"level": np.nan, "alarm": "on", "a": None, "copy of a": pd.NA})
    assert compiled.log_probability(row) == compiled.log_probability({"alarm": "on"})


def test_a_contradiction_elsewhere_is_still_impossible(compiled):
    evidence = {"a": "yes", "copy of a": "no"}
    assert compiled.log_probability(evidence) == -np.inf
    with pytest.raises(jtree.ImpossibleEvidenceError, match="a=yes, copy of a=no"):
        compiled.marginals(["alarm"], evidence)
    with pytest.raises(jtree.ImpossibleEvidenceError):
        compiled.mpe({"level": set()})


def test_a_tiny_probability_is_not_impossible(compiled):
    given = {"evidence": {"level": 0, "alarm": "on"}, "likelihood": {"a": [1e-300, 3e-300]}}
    assert compiled.log_probability(**given) == pytest.approx(-600 * np.log(10))
    assert compiled.marginals(**given)["copy of a"]["yes"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evidence": {"alram": "on"}}, "unknown variable 'alram'; the choices are 'alarm'"),
        ({"evidence": {"alarm": "onn"}}, "'alarm' has no state 'onn'; the choices are 'on'"),
        ({"evidence": {"alarm": 1}}, "no state 1"),
        ({"evidence": {"level": [0, 1]}}, "a set"),
        ({"evidence": {"alarm": "on", "ALARM": "off"}}, "twice"),
        ({"likelihood": {"alarm": [10**400, 1]}}, "numbers"),
        ({"evidence": ["alarm"]}, "must be a mapping"),
        ({"likelihood": {"alarm": [1, 2, 3]}}, "needs 2 weights"),
        ({"likelihood": {"alarm": [1, -1]}}, ">= 0"),
        ({"likelihood": {"alarm": [1, np.nan]}}, "finite"),
        ({"likelihood": {"alarm": [1, np.float32("inf")]}}, "finite"),
        ({"likelihood": {"alarm": "on"}}, "numbers"),
        ({"variables": ["a", "a"]}, "twice"),
        ({"variables": {"alarm": "on"}}, "evidence="),
    ],
)
def test_bad_arguments_name_the_cause(compiled, arguments, message):
    with pytest.raises(jtree.EvidenceError, match=message):
        compiled.marginals(**arguments)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "nativ"}, jtree.PluginError, "'native'"),
        ({"order": ["a"]}, jtree.ModelError, "leaves out 'level'"),
        ({"order": ["a", "a"]}, jtree.ModelError, "twice"),
        ({"effort": -1}, jtree.ModelError, "effort"),
        ({"threads": 0}, jtree.ModelError, "threads"),
        ({"max_memory": "1GB"}, jtree.ModelError, "bytes"),
    ],
)
def test_bad_options_name_the_cause(compiled, options, error, message):
    with pytest.raises(error, match=message):
        jtree.compile(compiled.model, **options)


def test_a_series_that_names_a_variable_twice_is_refused(compiled):
    with pytest.raises(jtree.EvidenceError, match="names 'a' twice"):
        compiled.marginals(evidence=pd.Series(["yes", "no"], ["a", "a"]))
