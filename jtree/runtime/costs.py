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

LOOP_WRITING_SECONDS_PER_TABLE = 0.02
"""Writing machine code for a loop."""

SECONDS_PER_FRESH_BYTE = 4e-10
"""The system clears each page when it is first used. Later runs use the same pages again."""

SECONDS_PER_ENTRY = 2e-9
"""One entry of a clique tree, in a query for marginals."""

ENTRIES_PER_ORDERED_FACTOR, ENTRIES_PER_SIMPLIFIED_ENTRY = 3000, 30
"""The entries that run in the time of a greedy pass over a factor, or of simplifying an entry."""

BYTES_PER_PRODUCT = 64
"""The most that a backend could spend on listing its products."""

BYTES_PER_OBJECT = 64
"""A table entry that is a Python integer of a few hundred bits, with its pointer."""

EXPECTED_RUNS = 8
"""How often a plan is taken to run, when a cost that is paid once is set against its time."""

# Answering on a stand-in.

STAND_IN_SECONDS_PER_OPERATION, STAND_IN_SECONDS_PER_CHOICE = 4e-9, 1e-7
"""What each further row adds to a run, and each further line of draws."""

SINGLE_RUNS, REPEATS = 2, 100
"""A runner that is run more often is in a loop, and each further run is taken for so many."""

RETRY_SECONDS = 0.25
"""The pause before a backend that was not ready is asked again."""

# When a model is wide.

WIDE_TREE_ENTRIES, WIDE_MARKOV_ENTRIES, WIDE_BAYES_ENTRIES = 10**6, 3 * 10**7, 10**9
"""The largest greedy tree that `compile` orders: for one question or a model with zeros or noisy
families to simplify; for another Markov net; and for another Bayes net."""

NARROW_GROWTH = 3
"""A tree is not wide either if it runs in so many times the time that ordering its graph takes."""

MANY_GATES = 32
"""With so many tables that could be two-input gates, a model is searched for those first."""

MANY_PARENTS = 6
"""A table that is a noisy family of so many parents gains much by becoming a chain."""

MANY_LINKS = 2000
"""With more parents in all its noisy families, a net is sized up before chains are written."""

# Renting plans for the evidence, or buying the whole tree.

SECONDS_PER_PLANNED_FACTOR = 5e-5
"""Pruning, ordering, lowering and preparing, for one factor of a query's own graph."""

SECONDS_PER_REDUCED_RUN = 5e-4
"""Finding a question's pattern and restating it for the pattern's graph, even if that is kept."""

SEARCH_GAIN = 10
"""How many times smaller than the greedy tree a search may be hoped to find one."""

READY_SEARCH_SECONDS = 3.5
"""The most that a search for the whole tree may take for the sake of plans not yet made."""

PLAIN_PLAN_ENTRIES = 10**9
"""A case that leaves less of the whole tree runs on it, in a model of plain tables."""

NOISY_PLAN_ENTRIES = 4 * 10**6
"""Such a tree runs in about the time that planning for one new pattern of noisy families takes."""

JUDGED_CLIQUES = 64
"""What findings leave of a tree is estimated from so many of its largest cliques."""

SIMPLIFY_GAIN = 10
"""A whole Bayes net is simplified if that makes its tree this many times smaller."""

COSTLY_SECONDS = 1.0
"""A longer plan is compared with one for the simplified model."""

# When another way is worth looking for.

HUGE_TREE_ENTRIES = 10**10
"""A larger tree is checked against the time limit before any step is written."""

COMFORTABLE_BYTES = 2**28
"""A plan that needs far more is tried in less memory, even where the limit allows it."""

MODEST_BYTES, MODEST_ENTRIES = 14 * 10**8, 4 * 10**10
"""By default, a query's own chains run in so much memory, if their tree is at most this large."""

SPREAD_SECONDS = 2.0
"""A longer plan is sliced so that the workers of a cluster can share it."""

WIDEST_PLAN_ENTRIES = 10**13
"""A query's greedy tree is given up at this size."""

SEARCHED_ENTRIES = 3 * 10**7
"""A query's own greedy tree runs as it is, up to this size."""

PROBED_ENTRIES, PROBE_MOVES = 10**9, 5 * 10**6
"""Where families tie so large a greedy tree, so short a search shows whether a long one may pay."""

SMALL_FAMILY_ENTRIES = 64
"""A noisy family of up to three parents is one table in a query's own plan, up to this size."""

MANY_LOOPS = 80
"""Chains of gates whose shared inputs close so many loops are wide in their declared order."""

ENTROPY_PLANS = 25
"""The entropy takes a tree of full tables that is worth at most so many plans."""

MANY_LEAVES = 16
"""So many unobserved findings get their marginals from one row each."""

QUICK_SECONDS = 1e-3
"""A shorter plan may run thousands of times, to find the fewest findings that clash."""

FED_LOOP_ENTRIES = 2**16
"""With fewer steps times transitions, EM reads every step's beliefs, and prepares only one loop."""

DISTINCT_ROWS_ENTRIES = 500
"""With more table entries for each variable, sorting out equal rows costs less than it saves."""

UNROLLED_MESSAGE_ENTRIES = 2**8
"""A dynamic net with a smaller message is never unrolled."""

ENTRIES_PER_UNROLLED_CELL, CELLS_PER_UNROLLED_CPT = 20_000, 4
"""A loop runs so many entries in the time that planning one hidden cell takes. Each CPT of each
sequence adds the time of a few cells."""

UNROLLED_GAIN = 8
"""A sequence's own tree must have so many times fewer entries than a message for each CPT."""

PROBED_STEPS = 100
"""A much longer sequence is not unrolled if so many of its steps are too wide already."""

UNROLLED_BYTES, BYTES_PER_UNROLLED_TABLE, BYTES_PER_INPUT = 2**31, 2000, 48
"""The most that such graphs may take, with their plans; and each of their tables, and entries."""

# The search for maxima over noisy families.

LARGEST_TREE_ENTRIES = 10**9
"""A larger tree is never a way round noisy families, neither for maxima nor for shared rows."""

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

PREFIX_VARIABLES, MOST_PREFIXES = 64, 2000
"""So few variables may be maximised one at a time, if a beam of so many is sure to be enough."""

ENTRIES_PER_PREFIX, PREFIX_SHARE = 10_000, 1 / 8
"""Weighing one takes as long as so many entries, besides those of the model's tree. A search, which
may fail, gets this share of the time of the greedy tree that it would spare."""

LEAST_PREFIXES = 16
"""However small that share, a search may follow so many prefixes for each answer."""

SEARCH_CASES = 64
"""The states whose max-marginals are searched for together."""

# What is kept.

UNBLOCKED_CELLS = 2**24
"""Posteriors of so few findings come from one run, which spares a copy of the answer."""

BLOCK_CELLS = 2**22
"""The states and answers that a query on many rows or samples holds at a time."""

KEPT_PLANS = 24
"""Plans and runners of one model. The oldest go first, and sooner if memory is short."""

KEPT_PATTERNS = 1000
"""Patterns of observations whose use a dynamic net keeps count of."""

BLOCK_ENTRIES = 2**22
"""The likelihoods of the rows that are made to run together."""

STEPPED_BLOCK_ENTRIES, KEPT_MESSAGE_ENTRIES = 2**18, 2**23
"""What a loop that runs one program a step gathers at a time, and the messages that it keeps."""
