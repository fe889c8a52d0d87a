"""What users build. Each model converts to a factor graph."""

from jtree.models.base import Model
from jtree.models.bayes import BayesNet
from jtree.models.factor import Factor
from jtree.models.graph import FactorGraph
from jtree.models.markov import MarkovNet
from jtree.models.noisy import NoisyMax

__all__ = ["BayesNet", "Factor", "FactorGraph", "MarkovNet", "Model", "NoisyMax"]
