"""Families of distributions for what an HMM emits. `gaussian` imports numba, which is slow."""
