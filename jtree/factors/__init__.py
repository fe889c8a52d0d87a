"""Variables and their tables, in the forms that the compiler takes."""

from jtree.factors.base import Model
from jtree.factors.bayes import BaseBayesNet
from jtree.factors.factor import Factor
from jtree.factors.graph import FactorGraph
from jtree.factors.noisy import Family, Gate, NoisyMax

__all__ = ["BaseBayesNet", "Factor", "FactorGraph", "Family", "Gate", "Model", "NoisyMax"]
