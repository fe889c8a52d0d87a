"""The constants by which `solve` chooses its method. Each name ends in its unit."""

UNSEARCHED_ENTRIES = 10**8
"""A greedy tree of fewer entries runs sooner than a search for a better one."""

ENUMERATED_OPERATIONS = 10**9
"""All strategies are tried if that takes no more multiplications."""

BLOCK_ENTRIES = 2**21
"""The tables of the strategies that are tried together."""

SWEEP_PROPAGATIONS = 32
"""A sweep over any number of decisions starts with at most so many, to keep its cost linear."""
