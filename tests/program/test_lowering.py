from dataclasses import replace

import pytest

from jtree.program import Goal, Kind, Skeleton, lower
from jtree.structure import build_tree, find_order


def lowered(sizes, scopes, kind=Kind.MARGINALS):
    tree = build_tree(sizes, scopes, find_order(sizes, scopes))
    return lower(Skeleton(tree, tuple(scopes)), Goal(kind))


def test_a_hub_costs_a_fixed_amount_for_each_neighbour():
    small, large = (
        lowered([3] * (count + 1), [(0, leaf + 1) for leaf in range(count)])
        for count in (100, 1000)
    )
    assert len(large.steps) <= 10.1 * len(small.steps)
    assert large.operations <= 10.1 * small.operations


def test_a_clique_stays_factored():
    program = lowered([50] * 3, [(0, 1), (1, 2), (0, 2)])
    assert max(program.entries) == 50**2
    assert program.operations < 3.5 * 50**3


@pytest.mark.parametrize("kind", list(Kind))
def test_every_table_is_written_once_before_it_is_read(kind):
    program = lowered([2, 3, 1, 4, 2], [(0, 1), (1, 2, 3), (3, 0), (), (0, 1)], kind)
    written = set(range(program.one + 1))
    for step in program.steps:
        assert {step.left, step.right} <= written
        assert (step.out in written) == step.is_choice
        written.add(step.out)
    assert {program.total, *(output.table for output in program.outputs)} <= written
    assert not any(2 in scope for scope in program.scopes)


@pytest.mark.parametrize("kind", list(Kind))
def test_the_counts_of_lowering_are_those_of_the_steps(kind):
    """The strip has cliques of one shape, but for the state counts of a few variables."""
    sizes = [{7: 5, 12: 1, 20: 3}.get(variable, 2) for variable in range(30)]
    scopes = [(v + step, v) for step in (1, 3) for v in range(30 - step)]
    program = lowered(sizes, scopes, kind)
    recounted = replace(program)
    assert (program.entries, program.products) == (recounted.entries, recounted.products)
    options = [program.size(program.reduced(step)) for step in program.steps if step.is_choice]
    assert (program.choices, program.most_options) == (len(options), max(options, default=0))
