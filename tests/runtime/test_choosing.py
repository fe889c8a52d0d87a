"""The rules by which every backend draws and ranks options."""

from math import inf

import numpy as np

from jtree.runtime.runners.choosing import best, draw, ranked


def test_a_draw_never_takes_an_option_of_no_weight():
    options = np.tile([-inf, -2000, -inf, -2000, -inf], (4, 1))
    assert draw(options, np.array([0, 0.49, 0.5, 1 - 2**-53])).tolist() == [1, 1, 3, 3]


def test_ranks_break_ties_by_position():
    option, gap = ranked(np.tile([1, 3, -inf, 3], (3, 1)), np.arange(3), 0.0)
    assert (option.tolist(), gap.tolist()) == ([1, 3, 0], [0, 2, inf])


def test_options_that_only_rounding_parts_are_tied():
    option, gap = ranked(np.tile([-1, 0, 2e-15, 1e-15], (4, 1)), np.arange(4), 1e-13)
    assert (option.tolist(), gap.tolist()) == ([1, 2, 3, 0], [0, 0, 1, inf])


def test_the_best_option_is_that_of_rank_zero():
    options = np.random.default_rng(0).choice([-inf, -1, 0, 2e-15, 3], (300, 3))
    np.testing.assert_equal(best(options, 1e-13), ranked(options, np.zeros(300), 1e-13))
