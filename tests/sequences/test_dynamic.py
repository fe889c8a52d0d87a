import pickle

import numpy as np
import pandas as pd
import pytest

import jtree


def random_net(rng):
    net, sizes = jtree.DynamicBayesNet(), {"a": 2, "b": 3, "c": 2}
    for name, size in sizes.items():
        net.add_variable(name, size)
    for index, (name, size) in enumerate(sizes.items()):
        parents = [other for other in list(sizes)[:index] if rng.random() < 0.6]
        previous = [other for other in rng.permutation(list(sizes)).tolist() if rng.random() < 0.4]
        shape = [sizes[other] for other in previous + parents]
        net.add_cpt(name, rng.dirichlet(np.ones(size), shape), parents, previous)
        if previous:
            table = rng.dirichlet(np.ones(size), shape[len(previous) :])
            net.add_initial_cpt(name, table, parents)
    return net


def umbrella_net(stay=0.7, sure=0.9):
    net = jtree.DynamicBayesNet()
    net.add_variable("rain", ["no", "yes"])
    net.add_variable("umbrella", ["no", "yes"])
    net.add_initial_cpt("rain", [0.5, 0.5])
    net.add_cpt("rain", [[stay, 1 - stay], [1 - stay, stay]], previous="rain")
    net.add_cpt("umbrella", [[0.8, 0.2], [1 - sure, sure]], parents="rain")
    return net


def test_axes_that_could_be_taken_in_the_wrong_order_are_refused():
    net = umbrella_net()
    with pytest.raises(jtree.ModelError, match="give an array"):
        net.add_initial_cpt("rain", pd.Series({"yes": 0.1, "no": 0.9}))
    with pytest.raises(jtree.ModelError, match="set"):
        net.add_cpt("rain", np.full((2, 2, 2), 0.5), previous={"rain", "umbrella"})


@pytest.mark.parametrize("seed", range(6))
def test_queries_agree_with_the_unrolled_net(seed):
    rng = np.random.default_rng(seed)
    net = random_net(rng)
    shares = dict(zip("abc", rng.choice([0, 0.5, 1], 3) if seed else [1, 1, 1], strict=True))
    sequences = [
        [
            {n: int(rng.integers(2)) for n in "abc" if rng.random() < shares[n]}
            for _ in range(length)
        ]
        for length in (3, 1, 4)
    ]
    answers = net.posteriors(sequences), net.viterbi(sequences), net.log_likelihood(sequences)
    for steps, posteriors, best, total in zip(sequences, *answers, strict=True):
        compiled = jtree.compile(net.unroll(len(steps)), "dense")
        evidence = {f"{n}[{t}]": s for t, step in enumerate(steps) for n, s in step.items()}
        assert total == pytest.approx(compiled.log_probability(evidence=evidence))
        assert best.log_weight == pytest.approx(compiled.mpe(evidence=evidence).log_weight)
        path = {f"{n}[{t}]": s for n, states in best.path.items() for t, s in enumerate(states)}
        assert evidence.items() <= path.items()
        assert compiled.log_probability(evidence=path) == pytest.approx(best.log_weight)
        for name, table in compiled.marginals(evidence=evidence).items():
            np.testing.assert_allclose(posteriors[name[0]][int(name[2])], table.values)
    history = net.fit(sequences, prior=0.1, max_iter=4, tol=0).history
    assert np.diff(history).min(initial=0) > -1e-9


def test_every_form_of_a_sequence_gives_the_same_answer():
    net, column = umbrella_net(), ["yes", None, "no"]
    expected = net.posteriors({"umbrella": column})["rain"]
    steps = [{"umbrella": "yes"}, {}, {"umbrella": "no", "rain": None}]
    for form in steps, pd.DataFrame({"umbrella": column}):
        np.testing.assert_allclose(net.posteriors(form, "rain")["rain"], expected)
        np.testing.assert_allclose(net.posteriors([[], form])[1]["rain"], expected)
    assert net.posteriors({"umbrella": ["yes"] * 2})["rain"][0, 1] == pytest.approx(0.883, abs=5e-4)
    assert net.posteriors([])["rain"].shape == (0, 2)
    assert net.log_likelihood([]) == 0


@pytest.mark.parametrize("hidden", [0.0, 0.3])
def test_fit_recovers_known_tables(hidden):
    truth = umbrella_net(0.9, 0.7)
    hmm = jtree.HMM([0.5, 0.5], truth.cpt("rain"), truth.cpt("umbrella"))
    rain, umbrella = np.array(["no", "yes"], object)[np.array(hmm.sample(8000, seed=0))]
    rain[np.random.default_rng(0).random(len(rain)) < hidden] = None
    guess = umbrella_net(0.5, 0.5)
    fitted = guess.fit({"rain": rain, "umbrella": umbrella}).model
    for name in "rain", "umbrella":
        np.testing.assert_allclose(fitted.cpt(name), truth.cpt(name), atol=0.03)
    assert (guess.cpt("rain") == 0.5).all()


def test_from_slices():
    net = random_net(np.random.default_rng(3))
    previous = {f"{name}[0]": name for name in "abc"}
    initial, transition = jtree.BayesNet(), jtree.BayesNet()
    unrolled, plain = net.unroll(2), {f"{name}[1]": name for name in "abc"}
    for name, states in unrolled.variables.items():
        transition.add_variable(plain.get(name, name), states)
        if name in previous:
            initial.add_variable(previous[name], states)
            parents = [previous[parent] for parent in unrolled.parents(name)]
            initial.add_cpt(previous[name], unrolled.cpt(name).values, parents)
    for name in unrolled.variables:
        *parents, child = [plain.get(v, v) for v in unrolled.cpt(name).variables]
        axes = [*reversed(range(len(parents))), len(parents)]
        transition.add_cpt(child, unrolled.cpt(name).values.transpose(axes), parents[::-1])
    twin, data = jtree.DynamicBayesNet.from_slices(initial, transition, previous), {"c": [0, 1, 1]}
    assert twin.log_likelihood(data) == pytest.approx(net.log_likelihood(data))
    with pytest.raises(jtree.ModelError, match="step before"):
        jtree.DynamicBayesNet.from_slices(initial, transition, {})


def test_pickles_and_files_keep_the_net(tmp_path):
    net, data = umbrella_net(), {"umbrella": ["yes", "no"]}
    jtree.save(net, tmp_path / "net.jtree")
    for twin in jtree.load(tmp_path / "net.jtree"), pickle.loads(pickle.dumps(net)):
        assert twin.viterbi(data) == net.viterbi(data)


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ({"umbrela": ["no"]}, "unknown variable 'umbrela'"),
        ([[], {"rain": ["no", "maybe"]}], "'rain' has no state 'maybe'.* position 1 of sequence 1"),
        ({"rain": ["no"], "umbrella": []}, "the lengths are"),
        ({"rain": "no"}, "needs a list"),
        ([["no"]], "each step must be a mapping"),
    ],
)
def test_bad_observations_are_named(observations, message):
    with pytest.raises(jtree.EvidenceError, match=message):
        umbrella_net().posteriors(observations)


def test_bad_nets_and_impossible_observations():
    with pytest.raises(jtree.ImpossibleEvidenceError, match="position 1"):
        umbrella_net(stay=1).viterbi({"rain": ["no", "yes"]})
    net = umbrella_net()
    net.add_cpt("umbrella", np.eye(2), previous="rain")
    with pytest.raises(jtree.ModelError, match="needs add_initial_cpt"):
        net.posteriors([{}])
    net = umbrella_net()
    net.add_cpt("rain", np.eye(2), parents="umbrella")
    with pytest.raises(jtree.ModelError, match="cycle"):
        net.posteriors([{}])


def test_a_time_slice_of_many_variables():
    net = umbrella_net()
    for name in range(400):
        net.add_variable(name, 2)
        net.add_cpt(name, [[0.6, 0.4], [0.3, 0.7]], parents="rain")
    days = {"umbrella": ["yes", None, "no"]}
    rain = umbrella_net().posteriors(days)["rain"]
    np.testing.assert_allclose(net.posteriors(days)[399], rain @ net.cpt(399))


def test_a_time_slice_that_is_too_wide_is_refused():
    with pytest.raises(jtree.TooLargeError, match="a time slice of this model does not fit"):
        ring(45, coupled=True).posteriors([{}] * 1000)


def ring(count, coupled, **options):
    """Each variable keeps a 1 for good. If `coupled`, it also depends on its neighbour's past."""
    net, rng = jtree.DynamicBayesNet(**options), np.random.default_rng(0)
    for name in range(count):
        net.add_variable(name, 2)
    for name in range(count):
        previous = [name, (name + 1) % count][: 1 + coupled]
        table = rng.dirichlet([20, 1], (2,) * len(previous))
        table[1] = [0, 1]
        net.add_initial_cpt(name, [0.9, 0.1])
        net.add_cpt(name, table, previous=previous)
    return net


@pytest.mark.parametrize(("coupled", "share"), [(True, 0.1), (False, 0.9)])
def test_few_gaps_and_separate_chains_need_no_message_over_all(coupled, share):
    net, steps = ring(40, coupled), 12
    compiled = jtree.compile(net.unroll(steps))
    cells = compiled.sample(1, seed=0).to_numpy(float).reshape(steps, 40)
    cells[np.random.default_rng(0).random(cells.shape) < share] = np.nan
    cells[np.arange(40) % steps, np.arange(40)] = np.nan
    seen = {f"{v}[{t}]": int(cells[t, v]) for t, v in np.argwhere(cells >= 0)}
    df, marginals = pd.DataFrame(cells), compiled.marginals(evidence=seen).to_numpy()
    assert np.hstack([*net.posteriors(df).values()]).ravel() == pytest.approx(marginals)
    assert net.log_likelihood(df) == pytest.approx(compiled.log_probability(seen))
    assert net.viterbi(df).log_weight == pytest.approx(compiled.mpe(seen).log_weight)
    result = net.fit(df, max_iter=2)
    assert net.log_likelihood(df) < result.log_likelihood
    assert result.log_likelihood == pytest.approx(result.model.log_likelihood(df))

    df[3] = [0, 0, 1, None, None, 0, *[None] * 6]
    assert net.log_likelihood(df) == -np.inf
    for impossible in lambda: net.posteriors(df), lambda: net.fit(df, fixed=3):
        with pytest.raises(jtree.ImpossibleEvidenceError, match="position 5 is"):
            impossible()


def test_unrolled_sequences_keep_to_the_limits_one_at_a_time():
    net, given = ring(40, coupled=False), [[{0: 0}, {}, {}, {name: 1}] for name in range(12)]
    expected = net.log_likelihood(given)
    net = ring(40, coupled=False, max_memory=10**6)
    assert net.log_likelihood(given) == pytest.approx(expected)
    with pytest.raises(jtree.TooLargeError, match=r"whole sequence, it needs .* is 1,000,000"):
        net.log_likelihood([{}] * 20)
