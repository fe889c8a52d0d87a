"""Ordering and lowering give the same results as Python and as machine code."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import jtree
from jtree.compilable import compiler
from jtree.program import Goal, Kind, Skeleton, lower
from jtree.program.slicing import lower_slice
from jtree.rows import Rows
from jtree.structure import build_tree, find_order, find_tree
from jtree.structure.graph import least_width, moral_graph
from jtree_plugins.native.translated import translate
from tests.structure.graphs import complete, grid, random_structure


@pytest.fixture(scope="module")
def machine_code():
    return {function: translate(function) for function in compiler.functions}


@pytest.fixture
def both(machine_code, monkeypatch):
    """It gives the results of a call in Python and as machine code."""
    monkeypatch.setattr(compiler, "translate", lambda *_: None)

    def results(call, *arguments):
        for code in ({}, machine_code):
            monkeypatch.setattr(compiler, "machine_code", code)
            yield call(*arguments)

    return lambda *given: tuple(results(*given))


def summary(program):
    fields = "scopes steps outputs total entries products peak_entries most_options last_use"
    return [getattr(program, name) for name in fields.split()]


def programs(seed):
    rng = random.Random(seed)
    sizes, scopes = random_structure(seed, most=16)
    tree, found = find_tree(sizes, scopes), []
    for kind in Kind:
        some, hidden, fixed = ([v for v in tree.order if rng.random() < 0.15] for _ in range(3))
        skeleton = Skeleton(tree, scopes, hidden=frozenset(hidden).difference(some))
        found.append(summary(lower_slice(skeleton, Goal(kind, tuple(some)), frozenset(fixed))))
    return tree, tree.width, tree.table_entries, found


def test_every_kind_of_program(both):
    for seed in range(60):
        interpreted, compiled = both(programs, seed)
        assert interpreted == compiled, seed
    assert type(compiled[0].cliques) is Rows


def wheel(count):
    return [3] * (count + 1), [(v, w) for v in range(count) for w in ((v + 1) % count, count)]


def tangle(seed):
    rng = random.Random(seed)
    scopes = [tuple(rng.sample(range(90), 3)) for _ in range(70)]
    return [rng.randint(1, 3) for _ in range(90)], scopes


@pytest.mark.parametrize("structure", [grid(9, 14, 1), wheel(700), *map(tangle, range(4))])
def test_orders_of_graphs_whose_sets_are_hashed(both, structure):
    interpreted, compiled = both(find_tree, *structure, 0)
    assert interpreted == compiled
    graph = [*map(sorted, moral_graph(len(structure[0]), structure[1]))]
    assert len(set(both(least_width, graph))) == 1


def test_a_call_that_outgrows_its_memory_starts_again(both):
    sizes, scopes = [2] * 1000, [(0, leaf) for leaf in range(1, 1000)]
    interpreted, compiled = both(build_tree, sizes, scopes, range(1000))
    assert interpreted == compiled


@pytest.mark.parametrize("count", [30, 31, 32, 63, 70])
def test_python_takes_over_where_integers_would_overflow(both, count):
    sizes, scopes = complete(count)

    def counts():
        tree = build_tree(sizes, scopes, range(count))
        joint = lower(Skeleton(tree, [tuple(range(count))]), Goal(Kind.TOTAL))
        return tree.table_entries, max(joint.entries)

    assert both(counts) == ((2**count, 2**count),) * 2


def test_errors_keep_their_messages(both):
    def message(*arguments):
        with pytest.raises(jtree.TooLargeError) as raised:
            build_tree(*arguments)
        return str(raised.value)

    star = [2] * 2000, [(0, leaf) for leaf in range(1, 2000)], range(2000)
    assert all("2,000 variables" in text for text in both(message, *star))
    assert set(both(message, *complete(9), range(9), 8)) == {"the clique tree would be too large"}


def test_threads_do_not_disturb_each_other(both):
    def orders():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda seed: find_order(*tangle(seed % 3), 0), range(12)))

    interpreted, compiled = both(orders)
    assert interpreted == compiled


def test_a_lazy_program_pickles_alike_before_and_after_it_is_read(both):
    sizes, scopes = grid(3, 3)
    for program in both(lambda: lower(Skeleton(find_tree(sizes, scopes), scopes), Goal(Kind.BEST))):
        before = pickle.dumps(program.steps)
        assert program.steps + program.steps[:1] == (*program.steps, program.steps[0])
        assert pickle.dumps(program.steps) == before
        assert summary(pickle.loads(pickle.dumps(program))) == summary(program)
