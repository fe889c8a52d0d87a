"""The cost model. Times are in nanoseconds, on one core of a recent x86 processor."""

# A whole program, for the choice of a backend and for the limit on time.
STEP_NS, OPERATION_NS = 100.0, 0.5
LOADING_NS = 4e8
"""Importing numba and reading the kernels from their cache."""
TRANSLATED_LOADING_NS = 4e7
"""Reading the machine code that orders and lowers, after that."""

WIDE_SLOWDOWN, LOG_SUM_SLOWDOWN = 2.5, 8.0
"""How many times as long a sum takes as it does on plain weights."""

ANSWER_NS = 3.0
"""Writing one probability or chosen state."""

# The circuit engine.
PRODUCT_NS, NODE_NS = 0.4, 0.5
LANES_SPEEDUP = 4
"""How many times as fast rows run when they fill the vector lanes."""
BOUND_NS = 3e4
"""A slower circuit gains little by a bound case."""

# The tiled engine.
PLANNED_STEP_NS = 40.0
"""Planning one step, whether or not the case needs it."""
NEEDED_STEP_NS = 240.0
"""The least that a step takes, with its planning, if the case needs it."""
JOB_NS, VECTOR_NS, OPTION_NS = 50.0, 0.7, 1.0
BLOCKED_SPEEDUP = 2.0
VECTORS_PER_STORE, VECTORS_PER_LANE_SUM = 1.5, 3.0
"""Writing a vector of results, or one result from all lanes, in multiplications of vectors."""
CACHED_ENTRIES = 2**18
"""Steps on tables of this size wait for memory, unless they are fused."""
MOST_STRIPS = 16
"""Of such a table. Smaller strips would not repay their calls."""
LIGHT_PRODUCTS = 4
"""With more products for each entry of its largest table, a step waits for arithmetic instead."""
STRIP_GAIN = 4
"""What is made in place of a table must be so many times smaller."""
STRIP_RUN, FUSED_STEPS = 32, 16
"""The consecutive entries that a strip leaves whole, and the most steps between rescalings."""
RANKED_PRODUCTS, RANKED_STEPS, PRODUCTS_PER_TRIAL, MAX_TRIALS = 4000, 2000, 1000, 10**6
"""The search for an order of axes weighs the heaviest steps, for about the time of one query."""

# The looped engine.
LOOP_STEP_NS, LOOP_ENTRY_NS = 20.0, 0.2
"""One step of a sequence, and each entry of its tables."""
ALIGNING_PRODUCTS = 4.5
"""Bringing an entry to a common exponent, or back, takes as long as so many wide products."""
FEW_OPTION_PRODUCTS = 100
"""A step with no more products is quicker to choose in for every state than for a given one."""
INLINED_STEPS = 64
"""In a time slice of more, steps of one shape call one function, which is quicker to compile."""
PREFETCHED_ENTRIES = range(48, 257)
"""The processor's own prefetching keeps up with smaller messages, and larger ones take longer."""
LISTED_SHARE, LISTED_FROM_ENTRIES = 1 / 16, 256
"""A dense factor is run as a list if it has so many entries, and this share weigh anything."""
LISTED_ENTRIES_PER_STATE = 3
"""Wide products cost more, so a list also pays if it has only so many entries for each state."""
SPAN_ENTRIES, KEPT_ENTRIES = 2**16, 2**23
"""The messages that fit in a cache, and those that a run keeps. The next run gets their memory."""

# Threads.
TASK_NS = 4e3
"""The least work that a thread takes at a time within one case."""
FEW_TASKS, MAX_TASKS = 8, 32
"""A job is worth sharing from the first number of tasks, and is cut into at most the second."""
LEAST_SHAREABLE = 0.25
"""With less of its time in such jobs, a plan loses more by moving tables between cores."""
SPINS = 20_000
"""How often a waiting thread looks before it gives up its core."""
WORTH_THREADS_NS = 2.5e5
"""The least work that repays waking another thread."""
ROW_BLOCK_NS, SEQUENCE_BLOCK_NS = 5e6, 1e6
"""The work that a thread takes at a time from a batch."""
LONG_NS = 2e8
"""During more work than this the caller only waits, to show progress and to hear Ctrl-C."""
