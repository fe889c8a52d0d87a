"""Hidden Markov models."""

from jtree.sequences.hmm.model import HMM

__all__ = ["HMM"]
