"""`auto` answers on numpy until another backend is worth starting, with the same answers."""

import subprocess
import sys
from itertools import combinations, count, product
from math import inf

import numpy as np
import pytest

import jtree
from jtree.contract.registry import registry
from jtree_plugins.native import NativeBackend

_numbers = count()


class Late(NativeBackend):
    """The native backend, with a cost of starting that a test sets."""

    startup_seconds = inf
    prepared = 0

    def __init__(self):
        super().__init__()
        self.name = f"late {next(_numbers)}"

    def start(self, prepare, lost_seconds):
        self.prepared += 1
        return prepare()


@pytest.fixture
def late(monkeypatch):
    backend = Late()
    monkeypatch.delitem(registry().backends, "native")
    monkeypatch.setitem(registry().backends, backend.name, backend)
    return backend


def grid(side, seed=0, tied=False):
    random, model = np.random.default_rng(seed), jtree.MarkovNet()
    cells = list(product(range(side), repeat=2))
    for cell in cells:
        model.add_variable(str(cell), 3)
    for a, b in combinations(cells, 2):
        if abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1:
            table = random.choice([0.1, 0.3], (3, 3)) if tied else random.random((3, 3)) ** 8
            model.add_factor([str(a), str(b)], table)
    return model


def answers(compiled):
    given = {"evidence": {"(0, 1)": 2}, "likelihood": {"(1, 1)": [1e-300, 1, 1]}}
    numbers = [compiled.log_partition(**given), *compiled.marginals(**given).to_numpy().ravel()]
    best = [dict(found.assignment) for found in (compiled.mpe(), *compiled.top_k(5, **given))]
    return numbers, best, compiled.sample(200, seed=3, **given).to_numpy().tolist()


@pytest.mark.parametrize(("side", "tied"), [(2, True), (3, False), (4, True), (6, True)])
def test_answers_samples_and_ties_are_the_same_across_the_change(late, side, tied):
    compiled = jtree.compile(grid(side, side, tied))
    numbers, *choices = answers(compiled)
    assert not late.prepared
    late.startup_seconds = 0
    later_numbers, *later_choices = answers(compiled)
    assert late.prepared
    np.testing.assert_allclose(later_numbers, numbers, rtol=1e-12)
    assert later_choices == choices


def test_em_iterates_on_the_stand_in(late):
    import pandas as pd

    net = jtree.BayesNet()
    for name, parents in ("a", []), ("b", ["a"]):
        net.add_variable(name, ["no", "yes"])
        net.add_cpt(name, parents=parents)
    cases = pd.DataFrame({"a": ["no", "yes", None, None], "b": ["no", "yes", "yes", "yes"]})
    fitted = jtree.fit(net, cases, prior=0, tol=1e-12).model
    assert fitted.cpt("a")["yes"] == pytest.approx(0.75, abs=1e-4)


def test_a_sequence_model_changes_too(late):
    hmm = jtree.HMM([0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]], [[0.2, 0.4, 0.4], [0.4, 0.4, 0.2]])
    seen = [[0, 1, None, 2, 1], [1, 1]]

    def ask():
        paths = [found.path.tolist() for found in hmm.viterbi(seen)]
        return paths, np.vstack(hmm.posteriors(seen)), hmm.filter().update(0)

    before = ask()
    assert not late.prepared
    late.startup_seconds = 0
    after = ask()
    assert late.prepared >= 2
    assert after[0] == before[0]
    np.testing.assert_allclose(after[1], before[1], rtol=1e-12)


@pytest.mark.parametrize("once", [False, True])
def test_a_loop_of_queries_starts_the_backend_early(late, once):
    late.startup_seconds, compiled = 2.0, jtree.compile(grid(4), once=once)
    for _ in range(60):
        compiled.marginals()
    assert late.prepared == (not once)


def test_lost_time_adds_up_over_models(late):
    late.startup_seconds = 0.01
    for _ in range(1000):
        jtree.compile(grid(2), once=True).marginals()
        if late.prepared:
            break
    assert late.prepared == 1


def test_a_large_batch_does_not_begin_on_the_stand_in(late):
    late.startup_seconds, compiled = 0.1, jtree.compile(grid(4))
    compiled.sample(10)
    assert not late.prepared
    compiled.sample(10**5)
    assert late.prepared == 1


@pytest.mark.parametrize("limit", ["max_memory", "max_seconds"])
def test_a_stand_in_that_would_pass_a_limit_is_not_used(late, monkeypatch, limit):
    model, dense = grid(8), jtree.backends()["dense"]
    monkeypatch.setattr(type(dense), "prepare", None)
    peak = jtree.compile(model).info.peak_bytes
    compiled = jtree.compile(model, **{limit: {"max_memory": peak, "max_seconds": 0.005}[limit]})
    assert compiled.marginals().to_numpy().sum() == pytest.approx(64)


def test_a_named_backend_has_no_stand_in(late, monkeypatch):
    monkeypatch.setattr(type(jtree.backends()["dense"]), "prepare", None)
    assert jtree.compile(grid(2), late.name).marginals().to_numpy().sum() == pytest.approx(4)


def test_the_stand_in_goes_on_if_the_backend_is_broken(late):
    compiled = jtree.compile(grid(2))
    expected = compiled.log_partition()

    def fail(prepare, lost_seconds):
        raise ImportError("no numba")

    late.startup_seconds, late.start = 0, fail
    with pytest.warns(UserWarning, match="no numba") as caught:
        assert [compiled.log_partition() for _ in range(3)] == [expected] * 3
    assert len(caught) == 1


def test_first_questions_import_no_numba():
    code = """if True:
        import itertools, sys, jtree
        model = jtree.MarkovNet()
        for variable in range(17):
            model.add_variable(variable, 2)
        for pair in itertools.combinations(range(17), 2):
            model.add_factor(pair, [[1, 2], [3, 1]])
        compiled = jtree.compile(model)
        compiled.marginals(), compiled.mpe(), compiled.info
        jtree.HMM([1], [[1]], [[0.5, 0.5]]).viterbi([0, 1])
        print("numba" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
