"""Fitting nets that noisy families make wide, with a plan for each pattern of findings."""

import numpy as np
import pandas as pd
import pytest

import jtree
from benchmarks.diagnosis_models import diagnosis_net, recursion
from jtree.floats import standard_arithmetic
from jtree.learn.fitting.bayes import NetProblem
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.settings import Settings
from jtree.runtime.options import Forced, Options
from tests.query.noisy_models import small_net


def with_gaps(net, rows, share, seed=0):
    cases = jtree.compile(net).sample(rows, seed=seed)
    return cases.mask(np.random.default_rng(seed).random(cases.shape) < share)


@pytest.mark.parametrize("seed", range(40))
def test_counts_are_those_of_the_whole_tree(seed):
    random = np.random.default_rng(seed)
    net = small_net(random, gates=seed % 2)
    df, settings = with_gaps(net, 12, 0.6, seed), Settings(1.0, 0.0, 1, 0.0, 0, False, None, None)
    backend, forced = ("auto", "dense")[seed % 3 == 0], Forced(simplify=True, block_rows=5)
    with standard_arithmetic():
        cases = TrainingCases(net.domain(), df, random.random(12))
        whole, planned = (
            NetProblem(net, cases, (), settings, options)
            for options in (Options(), Options(backend, forced=forced))
        )
        drawn = whole.start._replace(logs=whole.cpts.drawn(whole.start.logs, random))
        for parameters in whole.start, drawn:
            ours, theirs = planned.expect(parameters), whole.expect(parameters)
            assert ours.log_weight == pytest.approx(theirs.log_weight)
            assert ours.entries[whole.cpts.free] == pytest.approx(theirs.entries[whole.cpts.free])


@pytest.fixture(scope="module")
def clinic():
    """No tree could hold its diseases, which the cases leave out."""
    net, random = diagnosis_net(60, 150, (8, 12)), np.random.default_rng(0)
    findings = [name for name in net.variables if net.parents(name)]
    df = pd.DataFrame((random.random((20, 150)) < 0.03).astype(int), columns=findings)
    return net, df.mask(random.random(df.shape) < 0.2)


def test_a_diagnosis_net_is_fitted_to_findings_alone(clinic):
    net, df = clinic
    result = jtree.fit(net, df, max_iter=3)
    rows = [row.dropna().astype(int).to_dict() for _, row in df.iterrows()]
    before, after = (sum(recursion(model, row) for row in rows) for model in (net, result.model))
    assert result.log_likelihood == pytest.approx(after, rel=1e-12)
    assert after > before
    assert result.history == sorted(result.history)


def test_a_cluster_and_a_small_budget_give_the_same_fit(clinic, client):
    alone = jtree.fit(*clinic, max_iter=2).history
    for options in {"executor": client}, {"max_memory": 10**6}:
        assert jtree.fit(*clinic, max_iter=2, **options).history == pytest.approx(alone, rel=1e-12)


def test_a_row_with_too_many_findings_is_named(clinic):
    net, df = clinic
    df = df.copy()
    df.loc[7] = 1
    with pytest.raises(jtree.TooLargeError, match="row 7: this"):
        jtree.fit(net, df, max_seconds=1)
    df.loc[7] = (np.arange(150) < 30).astype(int)
    with pytest.raises(jtree.TooLargeError, match=r"row 7: this.*'link to f\d+'"):
        jtree.fit(net, df, max_seconds=0.005)


def test_only_the_zeros_that_a_row_contradicts_give_way(clinic):
    net, df = clinic[0].copy(), clinic[1].assign(f0=0, f1=0)
    for finding in "f0", "f1":
        net.add_noisy_or(finding, dict.fromkeys(net.parents(finding), 0.0))
    df.loc[3, "f0"] = 1
    with pytest.warns(UserWarning, match="zeros in the CPT of 'f0', so"):
        fitted = jtree.fit(net, df, max_iter=2).model
    assert fitted.family("f1").leak[1] == 0 < fitted.family("f0").leak[1]
    with pytest.raises(jtree.ImpossibleEvidenceError, match="row 3"):
        jtree.fit(net, df, fixed="f0")


def fits_as_it_scores(net, df):
    result = jtree.fit(net, df, max_iter=2, max_seconds=1)
    scores = jtree.compile(result.model).score_samples(df)
    assert result.log_likelihood == pytest.approx(scores.sum(), rel=1e-12)


def test_observed_risk_factors_tie_no_diseases_together(clinic):
    (net, df), random = (clinic[0].copy(), clinic[1].copy()), np.random.default_rng(0)
    risks = [f"r{index}" for index in range(40)]
    for risk in risks:
        net.add_variable(risk, 2)
        net.add_cpt(risk)
    for disease in range(60):
        for risk in random.choice(risks, 4, replace=False).tolist():
            net.add_arc(risk, f"d{disease}")
    fits_as_it_scores(net, df.join(pd.DataFrame(random.integers(2, size=(20, 40)), columns=risks)))


def test_rows_with_few_gaps_and_with_many_are_counted_together():
    net = diagnosis_net(100, 250, (2, 2))
    df = with_gaps(net, 30, 0.01)
    df.iloc[::3, :100] = None
    fits_as_it_scores(net, df)
    auto, planned = (jtree.fit(net, df, max_iter=2, backend=b).history for b in ("auto", "native"))
    assert auto == pytest.approx(planned, rel=1e-12)

    net.add_cpt("d0", [1, 0])
    for row in 4, 3:
        df.loc[row, "d0"] = 1
        with pytest.raises(jtree.ImpossibleEvidenceError, match=f"row {row},"):
            jtree.fit(net, df, fixed="d0")


def test_a_huge_log_weight_is_a_zero_unless_a_row_is_forced_on_it(clinic):
    net, df = clinic[0].copy(), clinic[1].copy().assign(d0=None)
    net.add_cpt("d0", [0, -1e9], log=True)
    fits_as_it_scores(net, df)
    df.loc[5, "d0"] = 1
    with pytest.raises(jtree.ModelError, match="row 5 depends on log weights of about 1e"):
        jtree.fit(net, df)
