"""Interventions, explanations, conflicts and rankings, against enumeration."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jtree
from jtree.testing import Oracle, garden, random_problem
from jtree.testing.models import STYLES, Problem
from tests.query.test_together import net as mixed_net
from tests.query.wide_models import check_queries, complete
from tests.strategies import compile_with

PROBLEMS = [random_problem(seed) for seed in range(42)]
POSSIBLE = [p for p in PROBLEMS if Oracle(*p).log_partition > -np.inf]
BAYES = [random_problem(STYLES.index("bayes") + len(STYLES) * turn) for turn in range(8)]


def binary_net(**families):
    """Each family is (parents, the probability of state 1 for each setting of theirs)."""
    net = jtree.BayesNet()
    for name, (parents, ones) in families.items():
        net.add_variable(name, 2)
        net.add_cpt(name, np.stack([1 - np.array(ones), ones], axis=-1), parents)
    return net


class Under:
    """A compiled model that passes `do=` to every query."""

    def __init__(self, compiled, do):
        self.compiled, self.do = compiled, do

    def __getattr__(self, query):
        return lambda *args, **given: getattr(self.compiled, query)(*args, **given, do=self.do)


@pytest.mark.parametrize("problem", [*BAYES, Problem(mixed_net(True, True), {"c3": 1}, {})])
def test_every_query_takes_do(problem):
    do = {name: states[-1] for name, states in list(problem.model.variables.items())[-2:]}
    compiled, cut = jtree.compile(problem.model), problem.model.do(do)
    check_queries(Under(compiled, do), problem._replace(model=cut))
    rows, reference = compiled.sample(4, seed=0).iloc[:, ::3], jtree.compile(cut)
    assert_allclose(compiled.score_samples(rows, do=do), reference.score_samples(rows))
    assert_allclose(compiled.predict_proba(rows, do=do), reference.predict_proba(rows), atol=1e-12)
    assert compiled.evaluate("count", do=do) == reference.evaluate("count")
    assert compiled.do(do) is compiled.do(do)


def test_simpsons_paradox():
    """Kidney stones (Charig and others 1986): open surgery looks worse, and is better."""
    stones = jtree.compile(
        binary_net(
            large=([], 343 / 700),
            surgery=(["large"], [87 / 357, 263 / 343]),
            cured=(["large", "surgery"], [[234 / 270, 81 / 87], [55 / 80, 192 / 263]]),
        )
    )
    seen = [stones.marginals("cured", {"surgery": s})["cured"][1] for s in (0, 1)]
    done = [stones.marginals("cured", do={"surgery": s})["cured"][1] for s in (0, 1)]
    assert_allclose(seen, [289 / 350, 273 / 350])
    assert_allclose(done, [0.7789, 0.8325], atol=5e-5)
    assert stones.do({"surgery": 1}).clique_tree.cliques == stones.clique_tree.cliques
    slopes = stones.sensitivity("cured", 1, do={"surgery": 1})
    assert not slopes["surgery"].values.any()
    assert slopes["cured"].values.any()


def test_the_front_door_formula_needs_no_hidden_confounder():
    compiled = jtree.compile(
        binary_net(
            hidden=([], 0.3),
            x=(["hidden"], [0.2, 0.9]),
            z=(["x"], [0.1, 0.75]),
            y=(["hidden", "z"], [[0.1, 0.5], [0.6, 0.95]]),
        )
    )
    x, z = compiled.joint("x").values, compiled.joint("z", given="x").values
    adjusted = np.einsum("az,x,xzy->ay", z, x, compiled.joint("y", given=["x", "z"]).values)
    assert_allclose([compiled.joint("y", do={"x": a}).values for a in (0, 1)], adjusted)


@pytest.mark.parametrize(
    ("do", "message"),
    [({"rian": "yes"}, "'rain'"), ({"rain": "wet"}, "no state"), (["rain"], "mapping")],
)
def test_a_bad_intervention_is_named(do, message):
    with pytest.raises(jtree.EvidenceError, match=message):
        garden().marginals(do=do)


def test_an_undirected_model_takes_no_intervention():
    with pytest.raises(jtree.ModelError, match="needs a BayesNet"):
        jtree.compile(complete(3)).mpe(do={0: 1})


def given_only(problem, names):
    return [{name: given[name] for name in names if name in given} for given in problem[1:]]


@pytest.mark.parametrize(("number", "problem"), list(enumerate(POSSIBLE)))
def test_explain_retracts_each_finding(number, problem):
    model, way = problem.model, number % 4
    target, states = next(iter(model.variables.items()))
    compiled = compile_with(
        model, ["native", "dense", "sparse", "auto"][way], once=way == 3, simplify=way == 3
    )
    why, whole, none = (
        compiled.explain(target, states[-1], **problem.given),
        Oracle(*problem),
        Oracle(model),
    )
    table = why.to_pandas()
    assert_allclose(
        [why.posterior, why.prior], [o.posterior([target])[-1] for o in (whole, none)], atol=1e-9
    )
    conflict = none.log_partition - whole.log_partition
    for name in {*problem.evidence, *problem.likelihood}:
        rest = Oracle(model, *given_only(problem, set(model.variables) - {name}))
        alone = Oracle(model, *given_only(problem, [name]))
        conflict += alone.log_partition - none.log_partition
        without = table.loc[name, "without"] if name in table.index else why.posterior
        assert without == pytest.approx(rest.posterior([target])[-1], abs=1e-9)
        if name in table.index and name not in problem.likelihood:
            expected = np.exp(whole.log_partition - rest.log_partition)
            assert table.loc[name, "expected"] == pytest.approx(expected, abs=1e-9)
    assert why.conflict == pytest.approx(conflict, abs=1e-8)
    assert table["change"].abs().is_monotonic_decreasing
    assert "conflict" in str(why)


@pytest.mark.parametrize("seed", range(12))
def test_the_conflict_is_a_smallest_one(seed):
    generator, model = np.random.default_rng(seed), jtree.MarkovNet()
    for variable in range(8):
        model.add_variable(variable, 3)
    for _ in range(3):
        scope = generator.permutation(8)[: generator.integers(2, 5)].tolist()
        table = np.ones([3] * len(scope))
        table[(slice(2),) * len(scope)] = 0
        model.add_factor(scope, table)
    evidence = {0: {0, 1}, **dict.fromkeys(range(2, 8), 0)}
    with pytest.raises(jtree.ImpossibleEvidenceError) as raised:
        jtree.compile(model).marginals(evidence=evidence, likelihood={1: [0.5, 0.2, 0]})
    conflict, findings = raised.value.conflict, {**evidence, 1: {0, 1}}
    assert conflict.items() <= findings.items()
    assert Oracle(model, conflict).log_partition == -np.inf
    for fewer in combinations(findings.items(), len(conflict) - 1):
        assert Oracle(model, dict(fewer)).log_partition > -np.inf
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.conflict, copy.args) == (conflict, (str(raised.value),))


def test_the_error_names_only_the_findings_that_clash():
    net = binary_net(a=([], 0.5), b=(["a"], [0, 1]), bystander=(["a"], [0.5, 0.5]))
    with pytest.raises(jtree.ImpossibleEvidenceError, match="has a=0, b=1; remove"):
        jtree.compile(net).mpe({"a": 0, "bystander": 1, "b": 1})


@pytest.mark.parametrize("problem", [p for p in POSSIBLE if len(p.model.variables) > 2])
def test_top_k_rankings_and_conditionals_over_chosen_variables(problem):
    compiled, oracle, given = jtree.compile(problem.model), Oracle(*problem), problem.given
    *chosen, other = list(problem.model.variables)[:-4:-1]
    weights = np.sort(oracle.reduce(chosen), axis=None)[::-1][:5]
    best = compiled.top_k(5, variables=chosen, **given)
    assert_allclose([found.log_weight for found in best], weights[weights > -np.inf], atol=1e-9)
    assert_allclose([oracle.log_weight(b.assignment) - b.log_weight for b in best], 0, atol=1e-9)

    nats = oracle.entropy(chosen) + oracle.entropy([other]) - oracle.entropy([*chosen, other])
    ranked = compiled.rank_tests(chosen, other, costs={other: 4}, **given)
    assert ranked == {other: pytest.approx(nats / 4, abs=1e-9)}

    with np.errstate(invalid="ignore"):
        expected = np.exp(oracle.reduce([*chosen, other]) - oracle.reduce(chosen)[..., None])
    assert_allclose(compiled.joint(other, given=chosen, **given).values, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("costs", "message"), [({"rain": 0}, "positive"), ({"rain": 1}, "'hose' has no cost")]
)
def test_bad_costs(costs, message):
    with pytest.raises(jtree.EvidenceError, match=message):
        garden().rank_tests("wet", ["rain", "hose"], costs=costs)


def test_the_swings_of_a_sensitivity_are_exact():
    compiled, seen = garden(), {"wet": "yes"}
    slopes = compiled.sensitivity("rain", "yes", seen, covary=True)
    table = slopes.to_pandas(spread=0.5)
    assert table["slope"].abs().is_monotonic_decreasing
    assert table.loc["P(hose=on)", "slope"] == slopes["hose"]["on"]
    for entry, end, row in [("on", "low", [0.85, 0.15]), ("off", "high", [1, 0])]:
        changed = compiled.with_tables({"hose": row}).marginals("rain", seen)["rain"]["yes"]
        assert table.loc[f"P(hose={entry})", end] == pytest.approx(changed)
    assert "P(wet=yes | rain=no, hose=off)" in str(slopes)


def test_a_tornado_has_the_widest_swing_on_top():
    pytest.importorskip("matplotlib").use("agg")
    slopes = garden().sensitivity("rain", "yes", {"wet": "yes"}, covary=True)
    swings = slopes.to_pandas().eval("abs(high - low)").sort_values(ascending=False)
    labels = [label.get_text() for label in slopes.plot(3).get_yticklabels()]
    assert labels == swings.index[:3].tolist()


def test_compile_says_what_to_do_with_a_fit():
    with pytest.raises(jtree.ModelError, match=r"pass its \.model"):
        jtree.compile(jtree.fit(garden().model, pd.DataFrame({"rain": ["yes"]})))
    with pytest.raises(jtree.ModelError, match=r"pass its \.model\.unroll"):
        jtree.compile(jtree.HMM([1], [[1]], [[0.5, 0.5]]).fit([0, 1]))


@pytest.mark.parametrize("log_chance", [-80, -800])
def test_covaried_slopes_hold_where_those_by_the_weights_overflow(log_chance):
    net = jtree.BayesNet()
    net.add_variable("a", 2)
    net.add_variable("b", 3)
    net.add_cpt("a", [0.5, 0.5])
    net.add_cpt("b", [[np.log(0.5), np.log(0.5), log_chance]] * 2, ["a"], log=True)
    slopes = jtree.compile(net).sensitivity("a", 1, {"b": 2}, covary=True)
    assert np.allclose(slopes["b"].values, [[0.25, 0.25, -0.25], [-0.25, -0.25, 0.25]])
