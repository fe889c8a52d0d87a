"""One compiled model, used from many places."""

import gc
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jtree
from tests.plugins.models import grid

CASES = [{(index * 7) % 16: index % 2, 17: 1} for index in range(24)]


def answers(compiled, cases=CASES):
    return np.array(
        [[*compiled.marginals(evidence=e).to_numpy(), compiled.mpe(e).log_weight] for e in cases]
    )


@pytest.fixture(scope="module", params=[(3, 6), (13, 13)], ids=["circuit", "threaded"])
def compiled(request):
    return jtree.compile(grid(*request.param), threads=2)


def test_eight_threads_get_the_same_answers_from_a_fresh_model(compiled):
    fresh = pickle.loads(pickle.dumps(compiled))
    with ThreadPoolExecutor(8) as pool:
        for result in list(pool.map(answers, [fresh] * 8)):
            assert_array_equal(result, answers(compiled))


def send_answers(compiled, pipe):
    pipe.send(answers(compiled))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))
def test_another_process_gets_the_same_answers(compiled, method):
    expected, context = answers(compiled), multiprocessing.get_context(method)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=send_answers, args=(compiled, sender), daemon=True)
    child.start()
    assert receiver.poll(200)
    assert_allclose(receiver.recv(), expected, rtol=1e-12)  # A new process begins on numpy.
    child.join()


def test_the_thread_count_does_not_change_a_bit(compiled):
    alone = jtree.compile(compiled.model, order=compiled.clique_tree.order, threads=1)
    assert_array_equal(answers(alone), answers(compiled))


def test_a_saved_model_keeps_its_tree(compiled, tmp_path):
    jtree.save(compiled, tmp_path / "grid.jtree")
    loaded = jtree.load(tmp_path / "grid.jtree")
    assert loaded.clique_tree.cliques == compiled.clique_tree.cliques
    assert_array_equal(answers(loaded), answers(compiled))


def test_editing_the_source_or_a_result_changes_nothing():
    model, table = jtree.MarkovNet(), np.array([1.0, 3.0])
    model.add_variable("a", 2)
    model.add_factor(["a"], table)
    compiled = jtree.compile(model)
    table[:] = 1
    model.add_factor(["a"], [1, 0])
    model.add_variable("b", 2)
    compiled.marginals().to_numpy()[:] = 0
    assert compiled.marginals().to_dict() == {"a": {0: 0.25, 1: 0.75}}
    assert list(compiled.variables) == ["a"]


def test_changing_questions_do_not_grow_memory():
    compiled, generator = jtree.compile(grid(3, 6)), np.random.default_rng(0)

    def ask(times):
        for _ in range(times):
            a, b, c = generator.permutation(18)[:3].tolist()
            compiled.joint([a, b], {c: 1})
            for _ in range(20):
                compiled.marginals([a], {b: 0}, {c: generator.random(2)})
        gc.collect()  # It also empties Python's free lists, which fill up to a bound.
        return tracemalloc.get_traced_memory()[0]

    ask(1)
    tracemalloc.start()
    try:
        settled = ask(40)
        assert ask(120) < 1.25 * settled
    finally:
        tracemalloc.stop()
