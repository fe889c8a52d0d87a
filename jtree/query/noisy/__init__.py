"""Queries on noisy-MAX families that are too large for tables: `entropy`, `parameters`, `maxima`.

A large family compiles as a chain of auxiliary variables, which must be summed while the rest
are maximised. That is as hard as a knapsack problem, so it takes a search: `factoring` and
`problem` lay out its steps, `bounds` says how good a partial assignment can still become, and
`search` runs it.
"""
