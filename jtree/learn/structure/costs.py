"""The nominal time of each step of a search, in seconds. One core of a recent processor is faster.

A search is steered by these and not by the clock, so that a seed always gives the same net.
"""

STEP = 14e-6
"""The Python around one try to give a variable a further parent."""

VISIT = 0.15e-6
"""For each variable that is visited in the check for a cycle."""

RANKING = 20e-6
"""To rank the further parents of one family."""

_CALL, _ROW, _CELL, _COUNT = 6e-6, 1.2e-9, 0.6e-9, 3e-9
_WIDTH_CALL, _WIDTH_VARIABLE = 5e-6, 0.2e-6


def count_seconds(rows: int, counts: int) -> float:
    """To count one set of variables."""
    return _CALL + _ROW * rows + _COUNT * counts


def pass_seconds(rows: int, cells: int, counts: int) -> float:
    """To count a set with each further variable."""
    return 2 * _CALL + 3 * _ROW * rows + _CELL * cells + _COUNT * counts


def width_seconds(variables: int) -> float:
    """To check the width."""
    return _WIDTH_CALL + _WIDTH_VARIABLE * variables
