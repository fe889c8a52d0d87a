"""What users build. Each model converts to a factor graph."""

from jtree.models.base import Model
from jtree.models.bayes import BayesNet
from jtree.models.factor import Factor
from jtree.models.graph import FactorGraph
from jtree.models.influence import InfluenceDiagram
from jtree.models.markov import MarkovNet
from jtree.models.noisy import Family, Gate, NoisyMax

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
