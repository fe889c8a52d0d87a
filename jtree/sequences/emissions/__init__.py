"""Families of distributions for what an HMM emits."""
