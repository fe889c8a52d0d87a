"""The constants by which the runtime weighs one way to answer against another.

Each name ends in its unit. They change how long a query takes, and never its answer.
"""

# What things cost.

SECONDS_PER_OPERATION = 1e-9
"""One multiplication, on a backend that gives no estimate of its own."""

SECONDS_PER_SLICE = 1e-4
"""Starting the run of one slice, and merging its result."""

SECONDS_PER_FILTER_STEP = 2e-6
"""The least that one step of a filter takes."""

LOOP_LOWERING_SECONDS = 5e-3
"""Ordering, lowering and preparing the slices of a loop."""

LOOP_WRITING_SECONDS = 0.1
"""Writing machine code for a loop."""

SECONDS_PER_FRESH_BYTE = 4e-10
"""The system clears each page when it is first used. Later runs use the same pages again."""

BYTES_PER_PRODUCT = 64
"""The most that a backend could spend on listing its products."""

BYTES_PER_OBJECT = 64
"""A table entry that is a Python integer of a few hundred bits, with its pointer."""

EXPECTED_RUNS = 8
"""How often a plan is taken to run, when a cost that is paid once is set against its time."""

# When another way is worth looking for.

HUGE_TREE_ENTRIES = 10**10
"""A larger tree is checked against the time limit before any step is written."""

COMFORTABLE_BYTES = 2**28
"""A plan that needs far more is tried in less memory, even where the limit allows it."""

SPREAD_SECONDS = 2.0
"""A longer plan is sliced so that the workers of a cluster can share it."""

WIDE_TREE_ENTRIES = 10**6
"""With a larger greedy tree, a model compiled for one question is ordered after its evidence."""

COSTLY_SECONDS = 1.0
"""A longer plan is compared with one for the simplified model."""

QUICK_SECONDS = 1e-3
"""A shorter plan may run thousands of times, to find the fewest findings that clash."""

SIMPLIFY_ENTRIES = 10**9
"""A case that leaves less of the compiled tree runs on that tree."""

SIMPLIFY_GAIN = 3
"""The simplified model is used if its tree is this many times smaller."""

DISTINCT_ROWS_ENTRIES = 500
"""With more table entries for each variable, sorting out equal rows costs less than it saves."""

# The search for maxima over noisy families.

SEARCH_TREE_ENTRIES, SEARCH_TREE_GROWTH = 2**22, 4
"""A tree is used in place of a search if it has this size, or this many times the model's own."""

BOUND_ENTRIES = 2**16
"""Up to this size, an order that sums before it maximises is worth its tighter bounds."""

SECONDS_PER_SEARCH_TERM = 3e-9
"""Adding one term to one bound."""

SEARCH_SORTING_TERMS = 64
"""The cost of sorting one weight."""

SEARCH_SECONDS = 30.0
"""The default limit. It is short, because a search that is too long cannot be told in advance."""

SEARCH_CASES = 64
"""The states whose max-marginals are searched for together."""

# What is kept.

KEPT_PLANS = 24
"""Plans and runners of one model. The oldest go first, and sooner if memory is short."""

KEPT_PATTERNS = 1000
"""Patterns of observations whose use a dynamic net keeps count of."""

KEPT_SIMPLIFICATIONS = 4
