"""What users build and edit. Each model converts to a factor graph."""

from jtree.factors import Factor, FactorGraph, Family, Gate, Model, NoisyMax
from jtree.models.bayes import BayesNet
from jtree.models.influence import InfluenceDiagram
from jtree.models.markov import MarkovNet

__all__ = [
    "BayesNet",
    "Factor",
    "FactorGraph",
    "Family",
    "Gate",
    "InfluenceDiagram",
    "MarkovNet",
    "Model",
    "NoisyMax",
]
