"""What a fit of an undirected model must leave alone, and what it must share."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.testing import Oracle


def field_of(scopes, seed=0, states=2):
    field, random = jtree.MarkovNet(), np.random.default_rng(seed)
    for name in sorted(set("".join(scopes))):
        field.add_variable(name, states)
    for scope in scopes:
        field.add_factor(list(scope), random.uniform(0.1, 3, (states,) * len(scope)))
    return field


def given(model, known, others):
    """P(others | known)"""
    joint = Oracle(model).posterior(known + others)
    return joint / joint.sum(axis=tuple(range(len(known), joint.ndim)), keepdims=True)


PAIRS = pd.DataFrame({"a": [0, 0, 0, 1, 1, 1, 1, 0], "b": [0, 0, 1, 0, 1, 1, 1, 0]})


@pytest.mark.parametrize("l2", [0, 2])
@pytest.mark.parametrize(
    ("scopes", "untouched"),
    [
        (["ab", "bx", "x"], [1, 2]),
        (["ax", "xy", "yb", "ab", "xyz"], [0, 1, 2, 4]),
        (["abx", "xy", "ya"], [1, 2]),
        (["ab", "xy", "yz"], [1, 2]),
    ],
)
def test_what_no_case_informs_stays_as_it_was(scopes, untouched, l2):
    field = field_of(scopes)
    result, latent = jtree.fit(field, PAIRS, l2=l2), "".join(list(field.variables)[2:])
    assert result.converged
    assert given(result.model, "ab", latent) == pytest.approx(given(field, "ab", latent))
    for table in untouched:
        assert (result.model.factors[table].values == field.factors[table].values).all()
    if not l2:
        expected = np.array([[3, 1], [1, 3]]) / 8
        assert Oracle(result.model).posterior("ab") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_holding_barren_variables_loses_no_likelihood(seed):
    random = np.random.default_rng(seed)
    scopes = ["".join(random.choice(list("abwxyz"), 2, replace=False)) for _ in range(5)]
    field = field_of([*scopes, "a", "b"], seed)
    result = jtree.fit(field, PAIRS, max_iter=500)
    slopes = []
    for number, factor in enumerate(result.model.factors):
        for nudge in np.eye(factor.values.size).reshape(-1, *factor.values.shape):
            moved = result.model.copy()
            moved.replace_factor(number, factor.values * np.exp(1e-4 * nudge))
            value = ([[3, 1], [1, 3]] * np.log(Oracle(moved).posterior("ab"))).sum()
            slopes.append((value - result.log_likelihood) / 1e-4)
    assert np.abs(slopes).max() < 1e-3


@pytest.mark.parametrize("l2", [0, 1])
def test_a_row_without_cases_keeps_its_proportions(l2):
    field = field_of(["ab"], states=3)
    cases = pd.DataFrame({"a": [0, 0, 0, 1, 1, 1], "b": [0, 1, 2, 0, 1, 1]})
    fitted = jtree.fit(field, cases, l2=l2).model
    assert given(fitted, "a", "b")[2] == pytest.approx(given(field, "a", "b")[2])
    assert Oracle(fitted).posterior("a")[2] < (Oracle(field).posterior("a")[2] if l2 else 1e-5)


def test_the_penalty_pulls_towards_the_model():
    field = field_of(["ab"])
    fitted = jtree.fit(field, PAIRS, l2=1e6).model
    assert fitted.factors[0].values == pytest.approx(field.factors[0].values, rel=1e-4)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_a_huge_log_weight_is_a_mask_until_a_case_needs_it(l2):
    field = field_of(["ab"])
    field.replace_factor(0, [[0, -1e30], [0, 0]], log=True)
    gaps = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, None, 0, 1]})
    kept = jtree.fit(field, gaps, l2=l2)
    assert kept.converged
    assert kept.model.factors[0].values[0, 1] == -1e30
    assert Oracle(kept.model).posterior("a") == pytest.approx([0.5, 0.5], abs=0.01)
    with np.errstate(all="raise"):
        raised = jtree.fit(field, PAIRS, l2=l2)
    assert raised.converged
    assert Oracle(raised.model).posterior("ab")[0, 1] == pytest.approx(1 / 8, abs=1e-5 + 6 * l2)


def test_a_fit_that_can_learn_nothing_has_not_converged():
    field = field_of(["ab", "xy"])
    assert not jtree.fit(field, PAIRS, fixed=[0]).converged
    unmoved = jtree.fit(field, PAIRS, max_iter=0)
    assert (unmoved.history, unmoved.converged) == ([], False)
    assert (unmoved.model.factors[0].values == field.factors[0].values).all()


def test_latent_states_that_stay_alike_have_not_converged():
    field = field_of(["ax", "bx"])
    for table in range(2):
        field.replace_factor(table, np.ones((2, 2)))
    assert jtree.fit(field, PAIRS).converged
    with pytest.warns(UserWarning, match="the states of 'x' started alike"):
        assert not jtree.fit(field, PAIRS, l2=10).converged


RING = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")]
ISING = [["same", "other"], ["other", "same"]]


def ring(coupling):
    return jtree.MarkovNet.from_ising({}, dict.fromkeys(RING, coupling))


@pytest.mark.parametrize("observed", ["abcd", "abc", "ab"])
def test_one_ising_coupling_is_learnt(observed):
    shares = Oracle(ring(-0.4)).posterior(observed).ravel()
    cases = pd.DataFrame(itertools.product([-1, 1], repeat=len(observed)), columns=list(observed))
    result = jtree.fit(ring(0.1), cases, weights=shares, tied=dict.fromkeys(RING, ISING))
    assert result.converged
    for factor in result.model.factors:
        logs = factor.log_values()
        assert logs - logs.mean() == pytest.approx(0.4 * np.array([[1, -1], [-1, 1]]), abs=1e-4)


@pytest.mark.parametrize("tied", [[0, 1], [range(2)], [[("a", "b"), 1]], {0: "pair", 1: "pair"}])
def test_tied_tables_match_the_sum_of_their_frequencies(tied):
    field, random = field_of(["ab", "bc", "ca"]), np.random.default_rng(0)
    field.replace_factor(1, field.factors[1].values * [[1, 0], [1, 1]])
    cases = jtree.compile(field).sample(200, seed=random)
    fitted = jtree.fit(field, cases, tied=tied).model
    first, second, _ = (factor.values for factor in fitted.factors)
    assert second == pytest.approx(first * [[1, 0], [1, 1]])
    counted = sum(
        pd.crosstab(cases[a], cases[b], normalize=True).to_numpy() for a, b in ["ab", "bc"]
    )
    oracle = Oracle(fitted)
    assert oracle.posterior("ab") + oracle.posterior("bc") == pytest.approx(counted, abs=1e-5)


def test_a_tie_carries_what_is_learnt_to_a_table_that_no_case_informs():
    field = field_of(["ab", "xy", "yz", "zw"])
    fitted = jtree.fit(field, PAIRS, tied=[[0, 1], [2, 3]]).model
    assert fitted.factors[1].values == pytest.approx(fitted.factors[0].values)
    assert Oracle(fitted).posterior("ab")[0, 0] == pytest.approx(3 / 8, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tied": [0, 2]}, r"factor 2 has the shape \(2,\), but its tie has \(2, 2\)"),
        ({"tied": {2: ISING}}, "factor 2 has the shape"),
        ({"tied": [[0, 1], [1]]}, "factor 1 is tied twice"),
        ({"tied": [0, 1], "fixed": [1]}, "factor 1 is tied and fixed"),
        ({"tied": [[0], 1]}, "not both"),
        ({"tied": [7]}, "no factor 7"),
        ({"tied": True}, "tied must be"),
        ({"tied": {2: [["x"], ["x", "y"]]}}, "tied must name"),
    ],
)
def test_a_bad_tie_is_named(arguments, message):
    with pytest.raises(jtree.ModelError, match=message):
        jtree.fit(field_of(["ab", "ba", "a"]), PAIRS, **arguments)
