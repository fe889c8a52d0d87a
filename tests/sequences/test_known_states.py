"""Counting along known paths gives what inference does. A set of one state is always inferred."""

import warnings

import numpy as np
import pytest
import scipy.sparse
import sparse
from numpy.testing import assert_allclose

import jtree
from jtree.arrays import dense
from jtree.sequences.hmm.counting import ChainCounter

STATES = 3


def as_sets(known):
    return [[state if state is None else {state} for state in path] for path in known]


def random_fit(seed):
    """A model with zeros, the known states, and the other keywords of `fit`."""
    generator = np.random.default_rng(seed)

    def rows(*shape):
        table = generator.random(shape) * (generator.random(shape) < 0.9)
        table[..., 0] += 0.1
        return table / table.sum(axis=-1, keepdims=True)

    def observation():
        if generator.random() < 0.2:
            return None
        if family == "symbols" and generator.random() < 0.2:
            return {0, 2}
        return generator.normal() if family == "gaussian" else int(generator.integers(4))

    family, order = ["symbols", "gaussian", "poisson", "logs"][seed % 4], generator.integers(1, 3)
    emission = {
        "symbols": rows(STATES, generator.choice([4, 300])),
        "gaussian": jtree.Gaussian([-1, 0, 1], [1, 2, 3]),
        "poisson": jtree.Poisson([1, 2, 3]),
    }.get(family)
    transition = rows(*[STATES] * (order + 1))
    backend = "sparse" if generator.random() < 0.3 else "dense"
    transition = sparse.COO(transition) if backend == "sparse" else transition
    end = generator.random(STATES) if generator.random() < 0.5 else None
    hmm = jtree.HMM(rows(STATES), transition, emission, end=end, backend=backend)
    lengths = generator.permutation([9, 7, 2, 1, 0])
    known = [generator.integers(STATES, size=length).tolist() for length in lengths]
    if generator.random() < 0.5:
        known[lengths.argmax()][3:5] = None, None
    keywords = {"prior": generator.choice([0, 0.5]), "max_iter": 3}
    keywords["fixed"] = [(), (), "transition", "start"][generator.integers(4)]
    if family == "logs":
        keywords["log_likelihoods"] = [generator.normal(size=(n, STATES)) for n in lengths]
    else:
        keywords["observations"] = [observation() for _ in range(lengths.sum())]
        keywords["lengths"] = lengths
    return hmm, known, keywords


def outcome(hmm, known, keywords):
    """The messages of a fit, and its numbers."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fit = hmm.fit(known=known, **keywords)
        except jtree.ImpossibleEvidenceError as error:
            return [str(error)], []
    tables = map(dense, fit.model.to_document().arrays.values())
    numbers = [fit.history, fit.log_likelihood, fit.bic, fit.converged, *tables]
    return [str(warning.message) for warning in caught], np.concatenate(numbers, axis=None)


@pytest.mark.parametrize("seed", range(60))
def test_counting_agrees_with_inference(seed):
    hmm, known, keywords = random_fit(seed)
    counted, inferred = (outcome(hmm, each, keywords) for each in (known, as_sets(known)))
    assert counted[0] == inferred[0]
    assert_allclose(counted[1], inferred[1], rtol=1e-7, atol=1e-9)


def test_only_sequences_in_doubt_are_inferred(monkeypatch):
    steps, count = set(), ChainCounter.count

    def counted(self, factors, feeds):
        steps.add(len(feeds[0].lines))
        return count(self, factors, feeds)

    monkeypatch.setattr(ChainCounter, "count", counted)
    data, known = [[0, 1, 1], [1, 0], [0, 0, 1, 0]], [[0, 1, 1], [1, 0], [0, 1, 1, 0]]
    jtree.HMM.learn(data, 2, "categorical", known=known)
    assert not steps
    known[1][0] = None
    jtree.HMM.learn(data, 2, "categorical", known=known)
    assert steps == {2}


def test_a_large_sparse_transition_keeps_its_zeros():
    size = 2000
    ring = scipy.sparse.eye_array(size, k=1) + scipy.sparse.eye_array(size, k=1 - size)
    hmm = jtree.HMM(np.ones(size) / size, ring, np.ones((size, 1)))
    assert hmm.fit([0] * 3, known=[1999, 0, 1]).log_likelihood == 0
    with pytest.raises(jtree.ImpossibleEvidenceError, match="position 2 is impossible"):
        hmm.fit([0] * 3, known=[1998, 1999, 1999])


def test_a_state_that_is_never_known_is_learnt_like_the_data():
    fit = jtree.HMM.learn([100, 102, 110, 112], 3, known=[0, 0, 1, 1])
    assert fit.converged
    assert fit.model.emission.means == pytest.approx([101, 111, 106])
