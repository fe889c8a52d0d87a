"""The sizes at which one way to check or to hold a table gives way to another."""

FEW_ENTRIES = 64
"""Entries. Python checks such a table sooner than numpy starts a reduction, and it is packed."""

FEW_STATES = 32
"""States. A list up to this long is checked once, and all variables that have it share a tuple."""

FULL_TABLE_ENTRIES = 4096
"""Entries. A noisy-MAX up to this size compiles as one table; a larger one as a chain."""
