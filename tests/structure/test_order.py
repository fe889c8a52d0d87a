import random
import subprocess
import sys

import pytest

import jtree
from jtree.structure import build_tree, find_order
from jtree.structure.budget import Moves
from jtree.structure.graph import least_width, moral_graph
from tests.published import DATA, needs_data
from tests.structure.graphs import complete, fewest_entries, grid, random_structure


def tree_of(sizes, scopes, **options):
    return build_tree(sizes, scopes, find_order(sizes, scopes, **options))


def small_loopy(seed):
    rng = random.Random(seed)
    ring = [(v, (v + 1) % 5) for v in range(5)]
    extra = [tuple(rng.sample(range(6), rng.choice([2, 2, 3]))) for _ in range(2)]
    return [rng.randint(2, 9) for _ in range(6)], ring + extra


@pytest.mark.parametrize("effort", ["auto", 0, 0.01])
def test_every_variable_comes_once_and_the_last_come_last(effort):
    for seed in range(120):
        sizes, scopes = random_structure(seed, most=20)
        last = random.Random(seed).sample(range(len(sizes)), len(sizes) * (seed % 4) // 3)
        order = find_order(sizes, scopes, effort, last)
        assert sorted(order) == list(range(len(sizes)))
        assert set(order[len(order) - len(last) :]) == set(last)


@pytest.mark.parametrize("last", [(), (0, 3), (1, 2, 4)])
def test_search_finds_the_optimum_of_small_graphs(last):
    for seed in range(25):
        sizes, scopes = small_loopy(seed)
        tree = tree_of(sizes, scopes, effort=60, last=last)
        assert tree.table_entries == fewest_entries(sizes, scopes, last), seed


def test_more_effort_is_never_worse():
    for seed in range(40):
        sizes, scopes = random_structure(seed, most=30)
        greedy = tree_of(sizes, scopes, effort=0).table_entries
        assert tree_of(sizes, scopes, effort=0.02).table_entries <= greedy


def test_auto_is_reproducible_and_beats_greedy():
    structure = grid(16, 16)
    tree = tree_of(*structure)
    assert tree == tree_of(*structure)
    assert tree.table_entries < tree_of(*structure, effort=0).table_entries


def test_a_chordal_graph_needs_no_search():
    scopes = [tuple(range(start, start + 30)) for start in range(50)]
    tree = tree_of([2] * 79, scopes, effort=1e6)
    assert sorted(map(sorted, tree.cliques)) == list(map(list, scopes))


def test_separate_components_are_all_annealed():
    sizes, scopes = grid(15, 15)
    twice = scopes + [(a + len(sizes), b + len(sizes)) for a, b in scopes]
    tree = tree_of(sizes * 2, twice)
    assert tree.parents.count(-1) == 2
    assert tree.table_entries < tree_of(sizes * 2, twice, effort=0).table_entries


def test_long_thin_graphs():
    count = 10_000
    assert tree_of([2] * count, [(v, v + 1) for v in range(count - 1)]).width == 1
    assert tree_of([2] * count, [(0, v) for v in range(1, count)]).width == 1
    assert tree_of(*grid(2, count // 2)).width == 2


def test_hopeless_graphs_still_get_an_order():
    assert tree_of(*complete(70)).width == 69
    assert tree_of(*grid(85, 85)).width == 85


def test_sizes_past_float_range():
    sizes, scopes = [10**200] * 5, [(v, (v + 1) % 5) for v in range(5)]
    for effort in ("auto", 1):
        assert tree_of(sizes, scopes, effort=effort).table_entries == 3 * 10**600


def test_a_constraint_that_joins_too_many_variables_is_refused():
    count = 5000
    with pytest.raises(jtree.TooLargeError, match="4,999 variables"):
        find_order([2] * count, [(0, v) for v in range(1, count)], last=range(1, count))


@pytest.mark.parametrize("effort", [-1, float("nan"), float("inf"), "fast", None])
def test_bad_effort(effort):
    with pytest.raises(jtree.ModelError, match="effort"):
        find_order([2], [], effort)


def test_cheap_trees_do_not_import_numba():
    sizes, scopes = grid(10, 10)
    script = (
        "import sys; from jtree.structure import find_order;"
        f"find_order({sizes}, {scopes}); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@needs_data
@pytest.mark.parametrize(
    ("file", "optimum"),
    [
        ("alarm.bif", 996),
        ("insurance.bif", 23_880),
        ("hailfinder.bif", 9_406),
        ("pathfinder.bif.gz", 182_641),
        ("water.bif.gz", 3_028_305),
        ("barley.bif.gz", 17_140_796),
    ],
)
def test_published_optima(file, optimum):
    model = jtree.load(DATA / "networks" / file)
    assert jtree.triangulate(model, effort=Moves(3_000_000)).table_entries == optimum


def test_a_broken_numba_leaves_a_greedy_order(tmp_path):
    (tmp_path / "numba.py").write_text("raise OSError('no shared library')")
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); "
        "from jtree.structure import find_order; "
        "grid = [(v, w) for v in range(400) for w in (v + 1, v + 20) if w < 400]; "
        "print(sorted(find_order([2] * 400, grid)) == list(range(400)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True"


def test_a_bound_on_the_width_is_never_too_high():
    def bound(sizes, scopes):
        return least_width([*map(sorted, moral_graph(len(sizes), scopes))])

    for structure in map(random_structure, range(100)):
        assert bound(*structure) <= tree_of(*structure).width
    assert bound(*complete(41)) == 20
