"""The constants by which learning weighs time and memory. Each name ends in its unit."""

# CRFs.

SHARD_TOKEN_ENTRIES, SHARD_EDGE_ENTRIES = 2**18, 2**21
"""The scores of a shard: enough to repay a call, and few enough to stay near the processor."""

BLOCK_TOKENS = 1024
"""Read at a time, since a number in a list takes four times the memory of one in an array."""

KEPT_CODES = 2**20
"""Of named features, however much text a service sees. They take about 100 MB."""

DENSE_SHARE = 1 / 8
"""A feature's weights are padded if it has some for this share of the labels, and for several."""

# Fitting, of CRFs too.

KEPT_GRAPH_BYTES, BYTES_PER_STEP = 2**30, 2000
"""Without `max_memory`, graphs stay compiled up to so much: their tables, and their steps."""

BLOCK_ENTRIES = 2**21
"""The beliefs that are held at once, unless eight rows have more."""

STARTING_ENUMERATION_ENTRIES = 10**8
"""Rows are enumerated once their work on the tree would add up to this, which repays a kernel."""

ENTRIES_PER_TERM, ENTRIES_PER_LINK = 4, 2
"""The entries of a tree that take as long as a term of an enumeration, and as reading a state."""

MOST_ENUMERATED_TERMS = 2**18
"""Past this, a plan for the row's own evidence is quicker than a tree or an enumeration."""

NOISY_GROWTH, SHARED_TREE_ENTRIES = 20, 2 * 10**9
"""Rows share a tree that noisy families make only so many times larger; and none past this size."""

KEPT_PATTERN_BYTES = 2**24
"""A larger plan for one pattern of noisy findings takes about as long to run as to make again."""

BYTES_PER_OPERATION, MOST_LISTED_BYTES = 16, 2**21
"""What a backend may hold beside such a plan's tables, as a list of its products."""

# Structure. A search is steered by these nominal times and not by the clock, so that a seed always
# gives the same net. One core of a recent processor is faster.

KEPT_SCORES = 2**23

COPIED_CELLS = 2**23
"""The most that heavy rows with gaps are copied to, to give each of their cases its own draw."""

EM_ENTRIES, LEAST_CLIQUE_ENTRIES, MOST_CLIQUE_ENTRIES = 2**25, 2**10, 2**22
"""EM may visit every clique for each row with a gap. So the entries of a clique times those rows
are held to the first figure, and the entries themselves between the other two."""

TRY_SECONDS = 14e-6
"""The Python around one try to give a variable a further parent."""

VISIT_SECONDS = 0.15e-6
"""For each variable that is visited in the check for a cycle."""

RANKING_SECONDS = 20e-6
"""To rank the further parents of one family."""


def count_seconds(rows: int, counts: int) -> float:
    """To count one set of variables."""
    return 6e-6 + 1.2e-9 * rows + 3e-9 * counts


def pass_seconds(rows: int, cells: int, counts: int) -> float:
    """To count a set with each further variable."""
    return 12e-6 + 3.6e-9 * rows + 0.6e-9 * cells + 3e-9 * counts


def width_seconds(variables: int) -> float:
    """To check the width."""
    return 5e-6 + 0.2e-6 * variables
