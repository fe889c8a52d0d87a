"""Fitting, against enumeration, finite differences and known parameters."""

import numpy as np
import pandas as pd
import pytest
import sparse

import jtree
from jtree.domain.variables import Domain
from jtree.factors.factor import flattened
from jtree.floats import standard_arithmetic
from jtree.learn.fitting.bayes import NetProblem
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.em import expectation_maximisation
from jtree.learn.fitting.layout import TableLayout
from jtree.learn.fitting.markov import Likelihood
from jtree.learn.fitting.settings import Settings
from jtree.runtime.options import Forced, Options
from jtree.testing import Oracle
from tests.query.noisy_models import distributions, small_net, wide_net

pytestmark = pytest.mark.filterwarnings("ignore:the cases contradict zeros")


def random_net(random, zeros=0.0):
    net, sizes = jtree.BayesNet(), random.choice([1, 2, 2, 3], 5).tolist()
    for index, size in enumerate(sizes):
        net.add_variable(f"v{index}", size)
        parents = random.permutation(index)[:2].tolist()
        table = distributions(random, (*(sizes[p] for p in parents), size), zeros)
        net.add_cpt(f"v{index}", table, [f"v{parent}" for parent in parents])
    return net


def random_field(random):
    field = jtree.MarkovNet()
    for name, size in zip("abcdef", [2, 3, 2, 2, 1, 3], strict=True):
        field.add_variable(name, size)
    for scope in ["ab", "bc", "dc", "da", "aec", "b", ""]:
        shape = [len(field.variables[name]) for name in scope]
        field.add_factor(list(scope), np.exp(random.normal(size=shape) / 2), log=scope == "bc")
    return field


def blank(model):
    """The same structure with level tables."""
    result = model.copy()
    if isinstance(model, jtree.BayesNet):
        for name, states in model.variables.items():
            table = np.full(model.cpt(name).values.shape, 1 / len(states))
            result.add_cpt(name, table, model.parents(name))
    else:
        for index, factor in enumerate(model.factors):
            result.replace_factor(index, np.ones(factor.values.shape))
    return result


def sample(model, rows, missing=0.0, seed=0):
    cases = jtree.compile(model).sample(rows, seed=seed)
    return cases.mask(np.random.default_rng([seed, 1]).random(cases.shape) < missing)


def oracles(model, cases):
    return [Oracle(model, row.dropna().to_dict()) for _, row in cases.iterrows()]


def log_likelihood(model, cases, weights=1.0):
    scores = np.array([oracle.log_partition for oracle in oracles(model, cases)])
    return (weights * (scores - Oracle(model).log_partition)).sum()


def never_falls(history):
    return (np.diff(history) >= -1e-9 * np.abs(history[1:])).all()


def coin():
    net = jtree.BayesNet()
    net.add_variable("coin", ["fair", "bent", "lost"])
    net.add_variable("toss", ["heads", "tails"])
    net.add_cpt("coin", [1, 0, 0])
    net.add_cpt("toss", [[1, 0]] * 3, ["coin"])
    return net


TOSSES = pd.DataFrame({"coin": ["fair"] * 3 + ["bent"], "toss": ["heads"] * 2 + ["tails"] * 2})


def test_complete_cases_are_counted():
    net = coin()
    result = jtree.fit(blank(net), TOSSES, prior=0.5)
    assert result.model.cpt("coin").values == pytest.approx(np.array([3.5, 1.5, 0.5]) / 5.5)
    expected = np.array([[0.625, 0.375], [0.25, 0.75], [0.5, 0.5]])
    assert result.model.cpt("toss").values == pytest.approx(expected)
    assert result.converged
    assert len(result.history) == 1
    assert result.log_likelihood == pytest.approx(log_likelihood(result.model, TOSSES))
    assert result.bic == pytest.approx(result.log_likelihood - np.log(4) / 2 * 5)


def test_an_unseen_parent_setting_keeps_its_row_without_a_prior():
    table = jtree.fit(coin(), TOSSES, prior=0).model.cpt("toss").values
    assert table == pytest.approx(np.array([[2 / 3, 1 / 3], [0, 1], [1, 0]]))


@standard_arithmetic()
def fit_forced(net, cases, weights, fixed, settings, **forced):
    rows, options = TrainingCases(net.domain(), cases, weights), Options(forced=Forced(**forced))
    return expectation_maximisation(NetProblem(net, rows, fixed, settings, options), settings)


@pytest.mark.parametrize("seed", range(12))
def test_one_iteration_matches_enumeration(seed):
    random = np.random.default_rng(seed)
    net, prior = random_net(random, zeros=seed % 3 * 0.15), seed % 2 * 0.7
    cases = sample(net, 30, random.choice([0, 0.3, 0.3], 5), seed)
    weights = random.random(30) * (random.random(30) < 0.9)
    result = fit_forced(net, cases, weights, ["v1"], Settings(prior, max_iter=1), block_rows=8)
    rows, penalty = oracles(net, cases), 0
    for name in net.variables:
        table, scope = result.model.cpt(name).values, net.cpt(name).variables
        if name == "v1":
            assert (table == net.cpt(name).values).all()
            continue
        own = net.cpt(name).values
        pseudo = prior * own.shape[-1] * own
        seen = pseudo + sum(w * o.posterior(scope) for w, o in zip(weights, rows, strict=True))
        seen = np.where(seen.sum(-1, keepdims=True) > 0, seen, own)
        assert table == pytest.approx(seen / seen.sum(-1, keepdims=True))
        penalty += pseudo[pseudo > 0] @ np.log(table[pseudo > 0])
    expected = log_likelihood(result.model, cases[weights > 0], weights[weights > 0])
    assert result.history == pytest.approx([expected + penalty])


@pytest.mark.parametrize("seed", range(12))
def test_the_objective_never_falls(seed):
    random = np.random.default_rng(seed)
    net = small_net(random)
    cases = pd.DataFrame({v: random.choice(s, 25) for v, s in net.variables.items() if v != 1})
    cases = cases.mask(random.random(cases.shape) < 0.3)
    result = jtree.fit(net, cases, prior=seed % 2, max_iter=15, tol=0)
    assert len(result.history) in (1, 15)
    assert never_falls(result.history)
    assert result.log_likelihood == pytest.approx(log_likelihood(result.model, cases))


def test_parameters_are_recovered_despite_missing_cells():
    net = random_net(np.random.default_rng(4))
    result = jtree.fit(blank(net), sample(net, 40_000, 0.3))
    assert result.converged
    names = list(net.variables)
    assert Oracle(result.model).posterior(names) == pytest.approx(
        Oracle(net).posterior(names), abs=0.01
    )


def mixture():
    net = jtree.BayesNet()
    net.add_variable("class", 2)
    net.add_cpt("class", [0.3, 0.7])
    for name in "abcde":
        net.add_variable(name, 2)
        net.add_cpt(name, [[0.9, 0.1], [0.2, 0.8]], ["class"])
    return net, sample(net, 20_000).drop(columns="class")


@pytest.mark.parametrize("random_start", [False, True])
def test_a_latent_class_is_found_from_level_tables(random_start):
    net, cases = mixture()
    result = jtree.fit(blank(net), cases, random_start=random_start)
    assert sorted(result.model.cpt("class").values) == pytest.approx([0.3, 0.7], abs=0.02)
    assert sorted(result.model.cpt("a").values[:, 0]) == pytest.approx([0.2, 0.9], abs=0.02)
    assert result.history == jtree.fit(blank(net), cases, random_start=random_start).history
    assert result.history != jtree.fit(blank(net), cases, random_start=random_start, seed=1).history


def test_tables_that_tell_latent_states_apart_are_the_start():
    net, cases = mixture()
    result = jtree.fit(net, cases, max_iter=1)
    assert result.model.cpt("class").values == pytest.approx([0.3, 0.7], abs=0.02)
    assert result.history == jtree.fit(net, cases, max_iter=1, seed=1).history


def test_weights_act_as_repeated_rows():
    net = random_net(np.random.default_rng(1))
    cases = sample(net, 20, 0.3).assign(times=np.arange(20) % 4)
    repeated = jtree.fit(net, cases.loc[cases.index.repeat(cases.times)]).history
    assert jtree.fit(net, cases, weights="times").history == pytest.approx(repeated)
    assert jtree.fit(net, cases, weights=cases.times).history == pytest.approx(repeated)


def test_rows_that_the_starting_tables_forbid_are_fitted():
    cases = pd.concat([TOSSES, pd.DataFrame({"toss": ["tails"]})])
    result = jtree.fit(coin(), cases, prior=0)
    assert result.log_likelihood == pytest.approx(log_likelihood(result.model, cases))
    assert np.isfinite(result.history).all()


@pytest.mark.parametrize("coins", [["fair", "fair"], ["fair", None]])
def test_a_row_that_fixed_tables_forbid_is_named(coins):
    cases = pd.DataFrame({"coin": coins, "toss": ["heads", "tails"]}, index=["mon", "tue"])
    with pytest.raises(jtree.ImpossibleEvidenceError, match=r"row 'tue'.*fixed.*toss=tails"):
        jtree.fit(coin(), cases, fixed=["toss"])


@pytest.mark.parametrize(("levels", "missing"), [(2, 0.0), (3, 0.1)])
def test_noisy_parameters_are_recovered(levels, missing):
    net = wide_net("middling", "strong", parents=3, levels=levels, leak=0.1)
    start, absent = net.copy(), np.eye(levels)[0]
    start.add_noisy_max("e0", {parent: [absent, absent] for parent in net.parents("e0")})
    fitted = jtree.fit(start, sample(net, 40_000, missing), max_iter=300).model.family("e0")
    assert np.array(fitted.effects) == pytest.approx(np.array(net.family("e0").effects), abs=0.02)
    assert fitted.leak == pytest.approx(net.family("e0").leak, abs=0.02)
    assert all((effect[0] == absent).all() for effect in fitted.effects)


def test_latent_causes_with_equal_links_part():
    net = wide_net("middling", "equal", parents=2, children=3)
    cases = sample(wide_net("middling", "strong", parents=2, children=3), 500)
    fitted = jtree.fit(net, cases[["e0", "e1", "e2"]], max_iter=5).model.family("e0")
    assert abs(fitted.effects[0][1, 1] - fitted.effects[1][1, 1]) > 0.01


def test_observed_parents_need_no_wide_tree():
    """Forty children share sixty parents, which no clique tree could hold."""
    net, random = wide_net("random", "weak", parents=60, children=40), np.random.default_rng(0)
    cases = pd.DataFrame(random.integers(2, size=(20, 100)), columns=list(net.variables))
    assert never_falls(jtree.fit(net, cases, max_iter=3).history)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_gradient_matches_finite_differences(missing):
    random = np.random.default_rng(0)
    field, weights = random_field(random), random.random(25)
    cases, domain = sample(field, 25, missing), Domain(field.variables)
    layout = TableLayout(domain.sizes, field.scopes(domain))
    likelihood = Likelihood(layout, TrainingCases(domain, cases, weights), Options())
    logs = flattened(field.factors)
    value, gradient = likelihood(logs)
    assert value == pytest.approx(log_likelihood(field, cases, weights))
    steps = 1e-5 * np.eye(len(logs))
    slopes = [(likelihood(logs + step)[0] - likelihood(logs - step)[0]) / 2e-5 for step in steps]
    assert gradient == pytest.approx(slopes, abs=1e-6)


def test_a_fitted_field_has_the_frequencies_of_the_cases():
    field = random_field(np.random.default_rng(1))
    cases = sample(field, 2000)
    result = jtree.fit(blank(field), cases)
    assert result.converged
    assert never_falls(result.history)
    assert result.history[-1] == pytest.approx(result.log_likelihood)
    assert type(result.model) is jtree.MarkovNet
    assert [f.log for f in result.model.factors] == [f.log for f in field.factors]
    for pair in ["ab", "bc", "dc", "da", "ac"]:
        frequencies = pd.crosstab(cases[pair[0]], cases[pair[1]], normalize=True).to_numpy()
        assert Oracle(result.model).posterior(pair) == pytest.approx(frequencies, abs=1e-5)


def test_a_field_is_recovered_despite_missing_cells():
    field = random_field(np.random.default_rng(2))
    fitted = jtree.fit(blank(field), sample(field, 40_000, 0.3)).model
    assert Oracle(fitted).posterior("abcd") == pytest.approx(
        Oracle(field).posterior("abcd"), abs=0.01
    )


def test_a_field_finds_a_latent_class():
    net, cases = mixture()
    fitted = jtree.fit(blank(net.to_factor_graph()), cases).model
    assert sorted(Oracle(fitted).posterior(["class"])) == pytest.approx([0.3, 0.7], abs=0.02)


def test_the_penalty_has_its_optimum():
    field = jtree.MarkovNet()
    field.add_variable("a", 2)
    field.add_factor("a", [0, 0], log=True)
    result = jtree.fit(field, pd.DataFrame({"a": [0, 0, 0]}), l2=0.5)
    logs = result.model.factors[0].values
    assert np.array([3, 0]) - 3 * Oracle(result.model).posterior("a") == pytest.approx(logs, 1e-4)
    assert result.history[-1] == pytest.approx(result.log_likelihood - 0.5 * logs @ logs)


def test_a_field_keeps_its_zeros_and_fixed_factors():
    field = jtree.FactorGraph()
    field.add_variable("a", 2)
    field.add_variable("b", 2)
    field.add_factor(["a", "b"], sparse.COO.from_numpy(np.array([[1.0, 0], [1, 1]])))
    field.add_factor(["a"], [1, 5])
    cases = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 0, 0, 1]})
    fitted = jtree.fit(field, cases, fixed=[("a",)]).model
    assert fitted.factors[0].values.nnz == 3
    assert fitted.factors[1].values.tolist() == [1, 5]
    expected = np.array([[0.5, 0], [0.25, 0.25]])
    assert Oracle(fitted).posterior("ab") == pytest.approx(expected, abs=1e-5)
    assert len(jtree.fit(field, cases, fixed=[0, 1]).history) == 1
    with pytest.raises(jtree.ImpossibleEvidenceError, match=r"row 1.*a=0, b=1"):
        jtree.fit(field, pd.DataFrame({"a": [0, 0], "b": [0, 1]}))


def test_polars_and_arrow_tables_serve():
    polars = pytest.importorskip("polars")
    table = polars.DataFrame({"coin": ["fair", None], "toss": ["heads", "tails"], "n": [2, 1]})
    expected = jtree.fit(coin(), table.to_pandas(), weights="n").history
    assert jtree.fit(coin(), table, weights="n").history == expected
    assert jtree.fit(coin(), table.to_arrow(), weights="n").history == expected


@pytest.mark.parametrize("build", [random_net, random_field])
def test_a_cluster_gives_the_same_fit(build, client):
    model = build(np.random.default_rng(3))
    cases = sample(model, 200, 0.3)
    expected = jtree.fit(model, cases, max_iter=3).history
    assert jtree.fit(model, cases, max_iter=3, executor=client).history == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior": -1}, "prior must be"),
        ({"prior": 1e308}, "at most 1e.100"),
        ({"weights": [1e308] * 4}, "row 0 has the weight 1e.308"),
        ({"tol": np.nan}, "tol must be"),
        ({"max_iter": -1}, "max_iter must be"),
        ({"experience": -1}, "experience must be"),
        ({"experience": {"tos": 1}}, "in experience.*toss"),
        ({"experience": {"toss": [1, 2]}}, r"'toss' has shape \(2,\).*shape \(3,\)"),
        ({"experience": {"toss": "many"}}, "'toss' must be from 0"),
        ({"weights": np.ma.masked_equal([1, 2, 1, 1], 2)}, "row 1 has the weight"),
        ({"seed": "x"}, "not a seed"),
        ({"l2": 1}, "undirected"),
        ({"fixed": ["tos"]}, "in fixed.*toss"),
        ({"executor": 4}, "Client"),
        ({"weights": "n"}, "no column 'n'"),
        ({"weights": "coin"}, "is a variable"),
        ({"weights": [1, 2]}, "hold 4 numbers"),
        ({"weights": [1, 1, -2, 1]}, "row 2 has the weight -2"),
        ({"weights": [1, None, 1, 1]}, "row 1 has the weight"),
        ({"weights": pd.Series([1, 2, 3, 4], [3, 2, 1, 0])}, "another index"),
        ({"weights": [0, 0, 0, 0]}, "no case"),
        ({"df": TOSSES[:0]}, "no case"),
        ({"df": pd.DataFrame({"toss": [None]})}, "nothing is observed"),
        ({"df": pd.DataFrame({"toss": ["head"]})}, "no state 'head'"),
        ({"df": [[0, 1]]}, "must be a pandas"),
        ({"model": "coin.bif"}, "expected a BayesNet"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(jtree.Error, match=message):
        jtree.fit(**{"model": coin(), "df": TOSSES, **arguments})


def test_a_latent_variable_that_touches_nothing_keeps_its_table():
    net = coin()
    net.add_variable("mood", 2)
    net.add_cpt("mood", [0.2, 0.8])
    assert jtree.fit(net, TOSSES, prior=0).model.cpt("mood").values == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize("other", [[1e300, 3e-300], [1e308, 5e-324]])
def test_extreme_weights_survive_fitting(other):
    field = jtree.MarkovNet()
    field.add_variable("a", 2)
    field.add_factor("a", 1 / np.maximum(other, 1e-308))
    field.add_factor("a", other)
    fitted = jtree.fit(field, pd.DataFrame({"a": [0, 1, 1]}), fixed=[1]).model
    assert Oracle(fitted).posterior(["a"]) == pytest.approx([1 / 3, 2 / 3], abs=1e-4)


def test_a_sparse_factor_over_one_state_variables():
    field = jtree.MarkovNet()
    field.add_variable("a", 1)
    field.add_factor("a", sparse.COO.from_numpy(np.array([2.0])))
    result = jtree.fit(field, pd.DataFrame({"a": [0, 0]}))
    assert result.model.factors[0].is_sparse
    assert result.log_likelihood == pytest.approx(0)


@pytest.mark.parametrize("weight", [1, 1e100])
def test_a_net_with_arcs_and_no_numbers(weight):
    net = jtree.BayesNet()
    net.add_variable("a", 2)
    net.add_variable("b", 2)
    net.add_cpt("a", parents=None)
    net.add_cpt("b", parents=["a"])
    cases = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, 1]})
    fitted = jtree.fit(net, cases, prior=weight, weights=[weight] * 3, fixed=None).model
    np.testing.assert_allclose(fitted.cpt("b").values, [[1 / 2, 1 / 2], [1 / 3, 2 / 3]])


@pytest.mark.parametrize("kind", ["table", "noisy", "undirected"])
def test_a_fit_that_is_too_large_names_the_variables(kind):
    model = jtree.MarkovNet() if kind == "undirected" else jtree.BayesNet()
    for name in "rain", "hose", "wet":
        model.add_variable(name, 2)
    if kind == "undirected":
        model.add_factor(["rain", "hose", "wet"], np.ones((2, 2, 2)))
    else:
        model.add_cpt("rain")
        model.add_cpt("hose")
        if kind == "noisy":
            model.add_noisy_or("wet", {"rain": 0.9, "hose": 0.8}, leak=0.1)
        else:
            model.add_cpt("wet", parents=["rain", "hose"])
    cases = pd.DataFrame({"rain": [0, None], "hose": [None, 1], "wet": [1, 1]})
    named = "link to wet" if kind == "noisy" else "'hose'"
    with pytest.raises(jtree.TooLargeError, match=named):
        jtree.fit(model, cases, max_seconds=1e-15)
