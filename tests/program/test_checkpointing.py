"""The memory and the work of checkpointed programs. Their answers are tested with the slices."""

from itertools import pairwise
from math import inf

import pytest

from jtree.program import Goal, Kind, Skeleton, lower
from jtree.program.checkpointing import checkpoint
from jtree.program.slicing import by_branches, next_to_fix
from jtree.structure import build_tree

WIDTH = 16
TABLE = 2**WIDTH


def band(length):
    """A chain of equal, large messages."""
    scopes = (*pairwise(range(length)), *((v, v + WIDTH) for v in range(length - WIDTH)))
    return Skeleton(build_tree([2] * length, scopes, range(length)), scopes)


@pytest.mark.parametrize("kind", [Kind.MARGINALS, Kind.BEST])
@pytest.mark.parametrize(("slots", "passes"), [(30, 2), (12, 3), (5, 7)])
def test_a_chain_is_reversed_in_the_binomial_number_of_passes(kind, slots, passes):
    skeleton = band(300)
    whole, collect = lower(skeleton, Goal(kind)), lower(skeleton, Goal(Kind.TOTAL))
    lean = checkpoint(whole, slots * TABLE, inf)
    assert whole.peak_entries > 250 * TABLE
    assert lean.peak_entries <= (slots + 5) * TABLE
    assert lean.operations <= whole.operations + (passes - 1) * collect.operations


def test_enough_room_changes_nothing():
    whole = lower(band(60), Goal(Kind.MARGINALS))
    assert checkpoint(whole, 1000 * TABLE, inf).steps == whole.steps


def test_it_gives_up_past_the_work_allowed():
    whole = lower(band(300), Goal(Kind.MARGINALS))
    assert checkpoint(whole, 0, 10 * whole.operations) is None


def test_by_branches_finishes_each_branch():
    scopes = [(0, 2), (2, 4), (4, 6), (1, 3), (3, 5), (5, 6)]
    tree = build_tree([2] * 7, scopes, range(7))
    walked = by_branches(tree)
    assert [walked.cliques[c] for c in walked.home] == [tree.cliques[c] for c in tree.home]
    for parent in set(walked.parents) - {-1}:
        assert walked.parents[parent - 1] == parent


def test_the_variable_to_fix_lies_in_every_large_table():
    scopes = (*band(40).scopes, *((v, 40) for v in range(40)))
    skeleton = Skeleton(build_tree([2] * 41, scopes, range(41)), scopes)
    assert next_to_fix(lower(skeleton, Goal(Kind.TOTAL)), range(41)) == 40
