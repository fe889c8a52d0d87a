"""The cost model. Times are in nanoseconds, on one core of a recent x86 processor."""

# A whole program, for the choice of a backend and for the limit on time.
STEP_NS, OPERATION_NS = 100.0, 0.5
LOADING_NS = 4e8
"""Importing numba and reading the kernels from their cache."""

WIDE_SLOWDOWN, LOG_SUM_SLOWDOWN = 2.5, 8.0
"""How many times as long a sum takes as it does on plain weights."""

ANSWER_NS = 3.0
"""Writing one probability or chosen state."""

# The circuit engine.
PRODUCT_NS, NODE_NS = 0.4, 0.5
LANES_SPEEDUP = 4
"""How many times as fast rows run when they fill the vector lanes."""

# The tiled engine.
PLANNED_STEP_NS = 40.0
"""Planning one step, whether or not the case needs it."""
NEEDED_STEP_NS = 240.0
"""The least that a step takes, with its planning, if the case needs it."""
JOB_NS, VECTOR_NS, OPTION_NS = 50.0, 0.7, 1.0
BLOCKED_SPEEDUP = 2.0

# The looped engine: one step of a sequence, and each entry of its tables.
LOOP_STEP_NS, LOOP_ENTRY_NS = 20.0, 0.2

# Threads.
TASK_NS = 4e3
"""The least work that a thread takes at a time within one case."""
WORTH_THREADS_NS = 2.5e5
"""The least work that repays waking another thread."""
ROW_BLOCK_NS, SEQUENCE_BLOCK_NS = 5e6, 1e6
"""The work that a thread takes at a time from a batch."""
LONG_NS = 2e8
"""During more work than this the caller only waits, to show progress and to hear Ctrl-C."""
