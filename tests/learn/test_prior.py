"""Fitting keeps what a Bayes net knew, and says when it has learnt nothing."""

import numpy as np
import pandas as pd
import pytest
import sparse

import jtree
from jtree.models import Gate

pytestmark = pytest.mark.filterwarnings("error")

OR = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]


def clinic():
    net = jtree.BayesNet()
    for name in "tub", "lung", "either", "xray":
        net.add_variable(name, 2)
    net.add_cpt("tub", [0.9, 0.1])
    net.add_cpt("lung", [0.7, 0.3])
    net.add_cpt("either", OR, ["tub", "lung"])
    net.add_cpt("xray", [[0.95, 0.05], [0.02, 0.98]], ["either"])
    return net


def sample(missing=0.0):
    cases = jtree.compile(clinic()).sample(200, seed=0)
    return cases.mask(np.random.default_rng(1).random(cases.shape) < missing)


@pytest.mark.parametrize("options", [{"prior": 0}, {}, {"prior": 1e6}, {"random_start": True}])
def test_tables_that_no_case_informs_stay(options):
    net = clinic()
    fitted = jtree.fit(net, sample(0.2)[["lung"]], **options).model
    assert all(fitted.family(name) is net.family(name) for name in ("tub", "either", "xray"))


@pytest.mark.parametrize("missing", [0, 0.4])
@pytest.mark.parametrize("random_start", [False, True])
def test_zeros_stay(missing, random_start):
    with np.errstate(all="raise"):
        result = jtree.fit(clinic(), sample(missing), random_start=random_start)
    assert result.model.cpt("either").values.tolist() == OR
    assert result.converged


@pytest.mark.parametrize("missing", [0, 0.4])
def test_only_a_contradicted_zero_gives_way(missing):
    odd = pd.DataFrame({"tub": [1], "lung": [0], "either": [0], "xray": [0]})
    with pytest.warns(UserWarning, match="zeros in the CPT of 'either', so") as caught:
        fitted = jtree.fit(clinic(), pd.concat([sample(missing), odd])).model
    assert [warning.filename for warning in caught] == [__file__]
    assert np.argwhere((fitted.cpt("either").values > 0) != OR).tolist() == [[1, 0, 0]]


def test_experience_says_how_many_cases_a_row_is_worth():
    net, cases = clinic(), pd.DataFrame({"tub": [1] * 10, "lung": 1, "either": 1, "xray": 0})
    assert jtree.fit(net, cases).model.cpt("tub")[1] == pytest.approx(10.2 / 12)
    assert jtree.fit(net, cases, experience=90).model.cpt("tub")[1] == pytest.approx(0.19)
    fitted = jtree.fit(net, cases, prior=0, experience={"XRAY": [5, 40]}).model
    assert fitted.cpt("tub")[1] == 1
    assert fitted.cpt("xray").values.tolist()[0] == [0.95, 0.05]
    assert fitted.cpt("xray")[1, 0] == pytest.approx(10.8 / 50)


def test_stored_experience_makes_two_fits_one():
    net, cases = clinic(), sample()
    net.metadata["xray"].update(title="X-ray", experience=30)
    net.metadata["tub"]["experience"] = 8
    whole = jtree.fit(net, cases).model
    halves = jtree.fit(jtree.fit(net, cases[:80]).model, cases[80:]).model
    for fitted in whole, halves:
        assert fitted.cpt("xray").values == pytest.approx(whole.cpt("xray").values)
        assert fitted.metadata["tub"] == {"experience": 208}
        assert fitted.metadata["xray"]["title"] == "X-ray"
        assert fitted.metadata["xray"]["experience"] == pytest.approx(
            30 + np.bincount(cases.either)
        )
        assert fitted.metadata["lung"] == {}
    assert net.metadata["xray"]["experience"] == 30
    assert jtree.fit(net, cases, fixed="tub").model.metadata["tub"] == {"experience": 8}


def test_stored_experience_holds_the_counts_that_made_the_table():
    net = clinic()
    net.metadata["xray"]["experience"] = 0
    fitted = jtree.fit(net, pd.DataFrame({"xray": [1]}), max_iter=1).model
    posterior = jtree.compile(net).marginals("either", {"xray": 1})["either"].values
    assert fitted.metadata["xray"]["experience"] == pytest.approx(posterior)


def test_a_table_keeps_its_form_and_its_range():
    net = clinic()
    net.add_cpt("tub", [0, -2000], log=True)
    net.add_cpt("either", sparse.COO.from_numpy(np.array(OR) * 0.8 + [0.2, 0]), ["tub", "lung"])
    fitted = jtree.fit(net, pd.DataFrame({"tub": [0, 0], "lung": [0, 1], "either": 0})).model
    assert fitted.family("tub").values == pytest.approx([0, -2000 + np.log(0.5)])
    assert fitted.family("either").values.nnz == 7


def test_numbers_find_their_bins():
    net = jtree.BayesNet()
    net.add_variable("age", bins=[0, 18, 65])
    net.add_cpt("age")
    fitted = jtree.fit(net, pd.DataFrame({"age": [3, 18, 40.5, 65]}), prior=0).model
    assert fitted.cpt("age").values == pytest.approx([0.25, 0.75])
    assert fitted.scales["age"].bins == (0, 18, 65)


def test_undefined_rows_stay_so_until_a_case_defines_them():
    net = clinic()
    net.add_cpt(
        "xray",
        [[[0.5, 0.5], [0, 0]], [[0, 0], [0.5, 0.5]]],
        ["tub", "either"],
        allow_undefined=True,
    )
    fitted = jtree.fit(net, pd.DataFrame({"tub": [0], "either": [1], "xray": [1]})).model
    assert fitted.undefined_rows["xray"].tolist() == [False, False, True, False]
    assert jtree.compile(fitted).marginals("xray", {"tub": 0, "either": 1})["xray"][
        1
    ] == pytest.approx(2 / 3)


def test_a_noisy_or_keeps_its_zero_leak_unless_a_case_needs_one():
    net = clinic()
    net.add_noisy_or("either", {"tub": 0.8, "lung": 0.6})
    cases = pd.DataFrame({"tub": 0, "lung": [0, 1, 1], "either": [0, 1, 0]})
    family = jtree.fit(net, cases).model.family("either")
    assert family.leak.tolist() == [1, 0]
    assert [effect[1, 1] for effect in family.effects] == pytest.approx([0.8, 2.2 / 4], abs=1e-3)
    with pytest.warns(UserWarning, match="CPT of 'either'"):
        assert jtree.fit(net, cases.assign(either=1)).model.family("either").leak[1] > 0


@pytest.mark.parametrize("parents", [2, 30])
def test_a_gate_stays_a_gate(parents):
    net = jtree.BayesNet()
    for name in range(parents):
        net.add_variable(f"p{name}", 2)
        net.add_cpt(f"p{name}")
    net.add_variable("all", 2)
    net.set_family(Gate.of("and", list(net.variables), [1] * (parents + 1)))
    fitted = jtree.fit(net, pd.DataFrame({"all": [1, 1]})).model
    assert fitted.family("all") is net.family("all")
    assert fitted.cpt("p1")[1] == pytest.approx(0.75)
    with pytest.raises(jtree.ImpossibleEvidenceError, match=r"row 0.*gates"):
        jtree.fit(net, pd.DataFrame({"all": [1], "p0": [0]}))


def test_latent_states_that_stay_alike_have_not_converged():
    net = clinic()
    net.add_cpt("xray", parents=["tub"])
    with pytest.warns(UserWarning, match="the states of 'tub' started alike"):
        result = jtree.fit(net, sample()[["xray"]], fixed="xray")
    assert not result.converged


def test_states_that_act_alike_by_design_are_not_pushed_apart():
    net = jtree.BayesNet()
    net.add_variable("fault", 3)
    net.add_variable("alarm", 2)
    net.add_cpt("fault", [0.5, 0.25, 0.25])
    net.add_cpt("alarm", [[0.9, 0.1], [0.3, 0.7], [0.3, 0.7]], ["fault"])
    fitted = jtree.fit(net, pd.DataFrame({"alarm": [0, 0, 0, 1, 1] * 4}), prior=0).model
    assert fitted.cpt("alarm").values == pytest.approx(net.cpt("alarm").values)


def test_no_iteration_scores_the_start():
    net = clinic()
    net.metadata["tub"]["experience"] = 8
    result = jtree.fit(net, pd.DataFrame({"tub": [1]}), max_iter=0)
    assert result.model.metadata["tub"]["experience"] == 8
    assert (result.history, result.converged) == ([], False)
    assert result.log_likelihood == pytest.approx(np.log(0.1))


def test_a_fit_with_every_table_fixed_has_not_converged():
    garden, table = jtree.testing.garden(), [[0.9, 0.1], [0.2, 0.8]]
    names, cases = list(garden.model.variables), garden.sample(20, seed=0)
    assert jtree.fit(garden.model, cases, fixed=names[1:]).converged
    assert not jtree.fit(garden.model, cases, fixed=names).converged
    hmm = jtree.HMM([0.5, 0.5], table, table)
    assert not hmm.fit([0, 1, 1], fixed=["start", "transition", "emission"]).converged
