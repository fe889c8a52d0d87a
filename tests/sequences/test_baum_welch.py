"""Fitting an HMM: the prior, known states, an end, and starts that need help."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import jtree

pytestmark = pytest.mark.filterwarnings("error")

START, STICKY = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]
EMISSION = [[0.7, 0.3, 0.0], [0.1, 0.3, 0.6]]


def test_one_iteration_matches_enumeration():
    """With a prior, an end, sets of symbols and partly known states."""
    end, members = np.array([0.1, 0.3]), lambda s, size: {s} if type(s) is int else s or range(size)
    hmm = jtree.HMM(START, STICKY, EMISSION, end=end, backend="dense")
    data, known = [[0, {1, 2}, None, 1], [2, 0]], [[None, None, 1, {0, 1}], [None, None]]
    ends = np.column_stack([1 - end, end])
    old = [hmm.start, hmm.transition, hmm.emission, ends]
    counts, total = [0.5 * table.shape[-1] * table for table in old], 0
    for symbols, states in zip(data, known, strict=True):
        seen, weight = [np.zeros_like(table) for table in old], 0
        choices = [members(s, 2) for s in states] + [members(s, 3) for s in symbols if s != None]  # noqa: E711
        for choice in itertools.product(*choices):
            path, emitted = choice[: len(states)], choice[len(states) :]
            emitting = [state for state, s in zip(path, symbols, strict=True) if s is not None]
            uses = [(0, path[0]), (3, (path[-1], 1)), *((3, (state, 0)) for state in path[:-1])]
            uses += [(1, pair) for pair in itertools.pairwise(path)]
            uses += [(2, pair) for pair in zip(emitting, emitted, strict=True)]
            weight += (chance := np.prod([old[table][entry] for table, entry in uses]))
            for table, entry in uses:
                seen[table][entry] += chance
        counts, total = (
            [c + s / weight for c, s in zip(counts, seen, strict=True)],
            total + np.log(weight),
        )
    assert hmm.fit(data, known=known, max_iter=0).log_likelihood == pytest.approx(total)
    new = hmm.fit(data, known=known, prior=0.5, max_iter=1).model
    expected = [table / table.sum(axis=-1, keepdims=True) for table in counts]
    expected[3] = expected[3][:, 1]
    for ours, theirs in zip(
        [new.start, new.transition, new.emission, new.end], expected, strict=True
    ):
        np.testing.assert_allclose(ours, theirs)


def test_rows_may_leave_room_for_the_end():
    """The sequences of all lengths then share a probability of one."""
    hmm = jtree.HMM([1, 0], [[0.5, 0.4], [0, 0]], [[1], [1]], end=[0.1, 1], backend="dense")
    chances = np.exp(hmm.log_likelihood([[0] * length for length in range(1, 40)]))
    assert chances[:2] == pytest.approx([0.1, 0.45])
    assert chances.sum() == pytest.approx(1)
    lengths = [len(hmm.sample(100, seed)[0]) for seed in range(500)]
    assert np.mean(lengths) == pytest.approx(chances @ np.arange(1, 40), rel=0.1)
    unrolled = jtree.compile(hmm.unroll(2), "dense")
    assert unrolled.log_probability({"end[0]": 0, "end[1]": 1}) == pytest.approx(np.log(0.45))


def test_known_states_are_counted():
    level = np.full((2, 2), 0.5)
    guess = jtree.HMM(level[0], level, level, states=["noun", "verb"], symbols=["dogs", "run"])
    words, tags = ["dogs", "run", "run", "dogs"], ["noun", "verb", "noun", "noun"]
    result = guess.fit(words, [2, 2], known=tags)
    assert result.converged
    assert result.model.emission == pytest.approx(np.array([[2 / 3, 1 / 3], [0, 1]]))
    assert result.model.transition.tolist() == [[0.5, 0.5], [0.5, 0.5]]
    with pytest.raises(jtree.EvidenceError, match=r"states have the lengths \[3\]"):
        guess.fit(words, known=tags[:3])


def test_what_no_step_informs_stays():
    hmm = jtree.HMM([1, 0], [[1, 0], [0.2, 0.8]], EMISSION)
    fitted = hmm.fit([0, 1, 1, 1], experience={"emission": 4}, prior=50).model
    assert fitted.transition.tolist() == hmm.transition.tolist()
    assert fitted.emission[1].tolist() == EMISSION[1]
    assert fitted.emission[0] == pytest.approx([3.8 / 8, 4.2 / 8, 0])


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_only_a_contradicted_zero_gives_way(form):
    hmm = jtree.HMM([1, 0], form(np.eye(2)), np.eye(2))
    with pytest.warns(UserWarning, match="zeros in the transition table, so") as caught:
        fitted = hmm.fit([0, 0, 0, 1, 1, 1]).model
    assert caught[0].filename == __file__
    assert type(fitted.transition) is type(hmm.transition)
    assert [fitted.transition[0, 1], fitted.transition[1, 0]] == pytest.approx([1 / 3, 0])
    assert fitted.emission.tolist() == np.eye(2).tolist()


def test_sequences_that_teach_nothing_are_refused():
    hmm = jtree.HMM(START, STICKY, EMISSION)
    with pytest.raises(jtree.EvidenceError, match="more than 1 step, so none shows a transition"):
        hmm.fit([[0], [1], [1]])
    for nothing in [], [None, None]:
        with pytest.raises(jtree.EvidenceError, match="nothing is observed"):
            hmm.fit(nothing)
    assert hmm.fit([[0], [1], [1]], fixed="transition").converged


@pytest.mark.parametrize("transition", [STICKY, [[0.5, 0.5], [0.5, 0.5]]])
def test_states_that_start_alike_are_parted(transition):
    truth = jtree.HMM(START, STICKY, EMISSION)
    data = truth.sample(1000, seed=0)[1]
    guess = jtree.HMM(START, transition, np.full((2, 3), 1 / 3))
    assert guess.fit(data, max_iter=500).log_likelihood > truth.log_likelihood(data)
    with pytest.warns(UserWarning, match="hidden states started alike"):
        assert not guess.fit(data, fixed="emission").converged


TRUTHS = {
    "gaussian": jtree.Gaussian([[0, 0], [0, 0], [3, 1]], [np.eye(2), [[9, 8], [8, 9]], np.eye(2)]),
    "poisson": jtree.Poisson([1, 5, 12]),
    "categorical": 0.8 * np.eye(3, 4) + 0.05,
}


@pytest.mark.parametrize("family", TRUTHS)
def test_learning_reaches_the_model_that_made_the_data(family):
    truth = jtree.HMM(np.ones(3) / 3, 0.85 * np.eye(3) + 0.05, TRUTHS[family])
    data = [truth.sample(length, seed=length)[1] for length in (400, 401)]
    fits = [jtree.HMM.learn(data, states, family, restarts=4, tol=1e-5) for states in (2, 3, 4)]
    assert fits[1].log_likelihood > truth.log_likelihood(data).sum()
    assert fits[1].log_likelihood == pytest.approx(fits[1].model.log_likelihood(data).sum())
    size = 2 + 6 + {"gaussian": 15, "poisson": 3, "categorical": 9}[family]
    assert fits[1].bic == pytest.approx(fits[1].log_likelihood - size * np.log(801) / 2)
    assert fits[0].bic < fits[1].bic > fits[2].bic
    assert jtree.HMM.learn(data, 3, family, restarts=4, tol=1e-5).history == fits[1].history


def test_learning_finds_the_symbols_and_takes_known_states():
    words = [["the", "dog", "ran"], ["the", "cat", "ran"]]
    tags = [["det", "noun", "verb"], ["det", None, "verb"]]
    hmm = jtree.HMM.learn(
        words, ["det", "noun", "verb"], "categorical", known=tags, prior=0.1, unknown="missing"
    ).model
    assert hmm.symbols == ("cat", "dog", "ran", "the")
    assert hmm.viterbi(["the", "fox", "ran"]).path.tolist() == tags[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": 0}, "states must be"),
        ({"restarts": 0}, "restarts must be"),
        ({"emission": "gauss"}, "no emission 'gauss'"),
        ({"covariance": "diag"}, "no covariance 'diag'.*diagonal"),
        ({"emission": "categorical"}, "0.5 is no symbol"),
        ({"emission": "poisson"}, "position 1 holds 0.5, but must hold a count"),
        ({"observations": [[1, 2, 3], [4, 5, 6]]}, "say which with dimensions="),
        ({"observations": ["ACG", "GT"], "emission": "categorical"}, "list its letters"),
        ({"observations": [np.nan, np.nan]}, "nothing is observed"),
    ],
)
def test_bad_requests_to_learn_are_named(arguments, message):
    with pytest.raises(jtree.Error, match=message):
        jtree.HMM.learn(**{"observations": [1, 0.5, 2], **arguments})


@pytest.mark.parametrize("prior", [0, 0.5])
def test_unseen_symbols_are_fitted_as_if_each_were_counted(prior):
    rng = np.random.default_rng(0)
    emission = rng.dirichlet(np.ones(400), 2)
    emission[0] = np.where(np.arange(400) % 7 == 1, 0, emission[0])
    emission /= emission.sum(axis=1, keepdims=True)
    hmm = jtree.HMM([0.4, 0.6], [[0.8, 0.2], [0.3, 0.7]], emission)
    symbols = [399, 5, None, {5, 200}, 5, 70, 399]
    fit = hmm.fit(symbols, prior=prior, max_iter=1, fixed=["start", "transition"])
    counts = np.zeros_like(emission)
    for symbol, belief in zip(symbols, hmm.posteriors(symbols), strict=True):
        if symbol is not None:
            members = list(symbol) if isinstance(symbol, set) else [symbol]
            shares = emission[:, members] / emission[:, members].sum(axis=1, keepdims=True)
            counts[:, members] += belief[:, None] * shares
    pseudo = 400 * prior * emission
    expected = (counts + pseudo) / (counts + pseudo).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fit.model.emission, expected, rtol=1e-10)
    log_prior = pseudo[pseudo > 0] @ np.log(expected[pseudo > 0])
    assert fit.history == pytest.approx([fit.model.log_likelihood(symbols) + log_prior])
    free = np.count_nonzero(emission) - 2
    assert fit.bic == pytest.approx(fit.log_likelihood - np.log(len(symbols)) / 2 * free)
