"""Dynamic nets with static variables, sets and likelihoods, against their unrolled nets."""

import pickle

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.program import Kind

pytestmark = pytest.mark.filterwarnings("error")


def plant(**options):
    """`site` acts on every step, and `batch` on the first alone."""
    net, rng = jtree.DynamicBayesNet("plant", **options), np.random.default_rng(0)
    net.add_variable("site", 2, static=True)
    net.add_variable("batch", 2, static=True)
    net.add_variable("wear", 2)
    net.add_variable("heat", bins=[0, 40, 60, 100])
    net.add_cpt("site", [0.3, 0.7])
    net.add_cpt("batch", rng.dirichlet([1, 1], 2), ["site"])
    net.add_initial_cpt("wear", rng.dirichlet([1, 1], 2), ["batch"])
    net.add_cpt("wear", rng.dirichlet([1, 1], (2, 2)), ["site"], previous=["wear"])
    net.add_cpt("heat", rng.dirichlet([1, 1, 1], 2), ["wear"])
    return net


CASES = [
    ({"heat": [35, None, 70]}, None),
    ({"heat": [35, 50, 70], "site": 1, "batch": [None, 0, None]}, None),
    ({"heat": [{35, 50}, 50, "?"], "wear": [0, 1, 1]}, {"batch": [0.2, 3]}),
    ({"wear": [None] * 3}, {"heat": [[1, 2, 0], None, [1, 1, 5]], "batch": [None, [1, 2], [1, 3]]}),
]


def unrolled(net, findings, soft, steps=3):
    """The oracle of three steps, given the findings of the first few."""
    graph, evidence = net.unroll(3).to_factor_graph(), {}
    for step in range(steps):
        for name in net.variables:
            node = name if name in net.static else f"{name}[{step}]"
            finding = findings.get(name)
            finding = finding[step] if isinstance(finding, list) else finding
            if finding not in (None, "?"):
                evidence[node] = finding
            rows = (soft or {}).get(name, [None] * 3)
            if (row := [rows, None, None][step] if len(rows) == 2 else rows[step]) is not None:
                graph.add_factor([node], row)
    return jtree.compile(graph, "dense"), evidence


def by_variable(net, marginals, step):
    return {n: marginals[n if n in net.static else f"{n}[{step}]"].values for n in net.variables}


@pytest.mark.parametrize(("findings", "soft"), CASES)
@pytest.mark.parametrize("backend", ["native", "dense"])
def test_queries_agree_with_the_unrolled_net(findings, soft, backend):
    net = plant(backend=backend)
    compiled, evidence = unrolled(net, findings, soft)
    marginals = compiled.marginals(evidence=evidence)
    posteriors = net.posteriors([[{}], findings], likelihood=[None, soft])[1]
    filtered = net.posteriors(findings, likelihood=soft, smooth=False)
    for step in range(3):
        prefix, given = unrolled(net, findings, soft, step + 1)
        so_far = by_variable(net, prefix.marginals(evidence=given), step)
        for name, expected in by_variable(net, marginals, step).items():
            assert posteriors[name][step] == pytest.approx(expected)
            assert filtered[name][step] == pytest.approx(so_far[name])
    best, total = net.viterbi(findings, likelihood=soft), compiled.log_partition(evidence)
    assert best.log_weight == pytest.approx(compiled.mpe(evidence).log_weight)
    assert best.log_probability == pytest.approx(best.log_weight - total)
    assert net.log_likelihood(best.path, likelihood=soft) == pytest.approx(best.log_weight)


@pytest.mark.parametrize(("findings", "soft"), CASES)
@pytest.mark.parametrize("stepped", [False, True])
def test_a_patterns_own_loop_agrees_with_the_general_one(findings, soft, stepped):
    def answers(own_loops_stepped):
        net = plant(backend="auto" if stepped else "dense")
        net._compiled().own_loops_stepped = own_loops_stepped
        fitted = net.fit([findings, findings], likelihood=[soft, soft], max_iter=1).model
        each = [net.posteriors(findings, likelihood=soft, smooth=smooth) for smooth in (0, 1)]
        tables = [fitted.cpt(name, initial) for name in net.variables for initial in (0, 1)]
        best = net.viterbi(findings, likelihood=soft).log_weight
        return np.concatenate([*each[0].values(), *each[1].values(), *tables, best], axis=None)

    assert answers(stepped) == pytest.approx(answers(None))


def test_changing_gaps_share_one_loop():
    net, rng = plant(), np.random.default_rng(0)
    compiled = net._compiled()
    windows = ({n: rng.choice([None, 1], 2) for n in ("wear", "heat", "site")} for _ in range(50))
    series = (compiled.reader.read(window, None) for window in windows)
    (_, is_stepped), *later = (compiled.choose(Kind.MARGINALS, each, [2]) for each in series)
    assert is_stepped  # A first question waits for no machine code.
    assert len(set(later[5:])) == 1
    long = compiled.reader.read({"heat": [35] * 10}, None)
    assert compiled.choose(Kind.MARGINALS, long, [2], runs=10**9)[0].known == {3}


def test_a_filter_agrees_with_each_prefix():
    net, steps = plant(), [{"heat": 35}, None, {"heat": {50, 70}, "batch": 1}]
    live, soft = net.filter(lag=1), [None, {"wear": [1, 4]}, None]
    for step, findings in enumerate(steps):
        live = pickle.loads(pickle.dumps(live))
        newest = live.update(findings, likelihood=soft[step])
        given = {"observations": [*steps[: step + 1], {}], "likelihood": [*soft[: step + 1], {}]}
        for name, expected in net.posteriors(**given).items():
            assert newest[name] == pytest.approx(expected[step])
            assert live.smoothed()[name] == pytest.approx(expected[max(step - 1, 0)])
            assert live.predict(1)[name] == pytest.approx(expected[-1])
        assert live.log_likelihood == pytest.approx(net.log_likelihood(**given))
    with pytest.raises(jtree.ImpossibleEvidenceError, match="position 3"):
        live.update({"batch": 0})
    assert live.steps == 3


def test_tables_and_mappings_read_alike():
    net, columns = plant(), {"heat": [{35, 50}, "?", ""], "wear": [1, None, "NA"]}
    weights = np.ma.masked_equal([[1, 2], [7, 7], [3, 1]], 7)
    expected = net.log_likelihood(columns, likelihood={"wear": [[1, 2], None, {1: 1, 0: 3}]})
    for form in weights, pd.DataFrame(weights)[[1, 0]]:
        assert net.log_likelihood(pd.DataFrame(columns), likelihood={"wear": form}) == expected


def test_fitting_keeps_what_the_net_knew():
    net = plant()
    net.add_cpt("wear", [[[0.9, 0.1]] * 2, [[0, 1]] * 2], ["site"], previous=["wear"])
    net.metadata["wear"].update(title="Wear", experience=10, initial_experience=[1, 1])
    data = {"wear": [0, 0, 1, 1], "site": 0, "batch": 1}
    fitted = net.fit(data, prior=3, fixed="batch").model
    assert all(fitted.family(name) is net.family(name) for name in ("heat", "batch"))
    assert fitted.cpt("wear")[:, 0] == pytest.approx(np.array([[10 / 12, 2 / 12], [0, 1]]))
    assert fitted.metadata["wear"]["experience"] == pytest.approx(np.array([[12, 10], [11, 10]]))
    assert fitted.metadata["wear"]["initial_experience"] == pytest.approx([1, 2])
    assert (fitted.metadata["wear"]["title"], fitted.scales) == ("Wear", net.scales)
    with pytest.warns(UserWarning, match="zeros in the CPT of 'wear'"):
        broken = net.fit({"wear": [1, 0], "site": 0}).model
    assert broken.cpt("wear")[1, :, 0] == pytest.approx([1 / 11, 0])
    with pytest.raises(jtree.ImpossibleEvidenceError, match="position 1"):
        net.fit({"wear": [1, 0]}, fixed=["wear"])
    with pytest.raises(jtree.EvidenceError, match=r"none shows a transition.*fixed=\['wear'\]"):
        net.fit([{"wear": [0]}, {"wear": [1]}])


def test_latent_states_that_start_alike_are_parted():
    net = jtree.DynamicBayesNet()
    net.add_variable("rain", 2)
    net.add_variable("umbrella", 2)
    net.add_initial_cpt("rain")
    net.add_cpt("rain", [[0.7, 0.3], [0.3, 0.7]], previous="rain")
    net.add_cpt("umbrella", parents="rain")
    data = {"umbrella": ([0] * 10 + [1] * 10) * 5}
    assert np.ptp(net.fit(data).model.cpt("umbrella")[:, 0]) > 0.9
    with pytest.warns(UserWarning, match="states of 'rain' started alike"):
        assert not net.fit(data, fixed="umbrella").converged


def test_edits_files_and_pictures(tmp_path):
    net = plant(max_seconds=5)
    net.metadata["wear"]["title"] = "Wear"
    expected = net.log_likelihood({"heat": [35, 70], "site": 1})
    net.rename({"site": "place", "wear": "age"})
    net.rename_states("place", {1: "north"})
    jtree.save(net, tmp_path / "plant.jtree")
    for twin in net, jtree.load(tmp_path / "plant.jtree"), pickle.loads(pickle.dumps(net)):
        assert twin.log_likelihood({"heat": [35, 70], "place": "north"}) == expected
        assert (twin.name, twin.static) == ("plant", ("place", "batch"))
    assert twin.unroll(2).metadata["age[1]"] == {"title": "Wear [1]"}
    net.add_cpt("heat", parents="age")
    assert net.log_likelihood({"heat": [35, 70]}) == pytest.approx(2 * np.log(1 / 3))
    assert repr(jtree.draw(net)) == "<Drawing: 5 nodes, 5 edges>"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.add_cpt("site", parents="wear"), "parents must be static too"),
        (lambda net: net.add_cpt("heat", previous="site"), "must list it in parents"),
        (lambda net: net.viterbi({"site": [0, None, 1]}), "state changes at position 2"),
        (lambda net: net.viterbi({"heat": [35, 101]}), "position 1; its bins run from 0 to 100"),
        (lambda net: net.viterbi([{}], likelihood={"wear": [1, 2]}), "each of the 1 steps"),
        (lambda net: net.viterbi([{}], likelihood={"wear": [[1, -2]]}), "at position 0.*>= 0"),
        (lambda net: net.viterbi([[{}], [{}]], likelihood={}), "each of 2 sequences"),
        (lambda net: net.fit({"wear": [0, 1]}, fixed="were"), "in fixed"),
        (jtree.compile, "unroll"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jtree.Error, match=message):
        call(plant())


@pytest.mark.parametrize(("findings", "soft"), CASES)
@pytest.mark.parametrize("backend", ["auto", "dense"])
def test_unrolled_sequences_agree_with_the_loop(findings, soft, backend):
    complete = {"site": 0, "batch": 1, "wear": [0, 1], "heat": [35, 50]}
    given, likelihood = [findings, [], complete, [{}] * 2], [soft, None, None, None]

    def answers(always_unrolled):
        net = plant(backend=backend)
        net._compiled().always_unrolled = always_unrolled
        fitted = net.fit(given, likelihood=likelihood, max_iter=2).model
        tables = [fitted.cpt(name, initial) for name in net.variables for initial in (0, 1)]
        posteriors = [p[n] for p in net.posteriors(given, likelihood=likelihood) for n in p]
        totals = net.log_likelihood(given, likelihood=likelihood)
        paths = [best.path for best in net.viterbi(given, likelihood=likelihood)]
        return np.concatenate([*tables, *posteriors, totals], axis=None), paths

    (ours, our_paths), (theirs, their_paths) = answers(True), answers(False)
    assert ours == pytest.approx(theirs)
    assert our_paths == their_paths


@pytest.mark.parametrize("always_unrolled", [False, True])
def test_an_impossible_static_finding_is_placed_at_its_own_step(always_unrolled):
    net = plant()
    net.add_cpt("batch", [1, 0])
    net._compiled().always_unrolled = always_unrolled
    given = [{"heat": [35]}, {"batch": [None, None, 1, None]}]
    for impossible in lambda: net.posteriors(given), lambda: net.fit(given, fixed="batch"):
        with pytest.raises(jtree.ImpossibleEvidenceError, match="position 2 of sequence 1"):
            impossible()
