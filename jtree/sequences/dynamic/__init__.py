"""Dynamic Bayes nets, in which a step depends on the one before."""

from jtree.sequences.dynamic.model import DynamicBayesNet

__all__ = ["DynamicBayesNet"]
