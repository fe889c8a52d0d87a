"""Loops, run on machine code that is written for each time slice.

A time slice of a few states takes nanoseconds, less than any interpreter needs to read a step. So
its program becomes LLVM functions with every extent and stride a constant, which compile in a
fraction of a second and serve sequences of any length. One numba kernel calls them step by step.
"""
