"""Two-slice dynamic Bayes nets."""

from jtree.sequences.dynamic.model import DynamicBayesNet

__all__ = ["DynamicBayesNet"]
