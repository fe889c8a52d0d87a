"""Variables and their tables, in the forms that the compiler takes."""

from jtree.factors.base import Model
from jtree.factors.bayes import BaseBayesNet
from jtree.factors.factor import Factor
from jtree.factors.graph import FactorGraph
from jtree.factors.noisy import Family, Gate, NoisyMax
from jtree.factors.packed import FactorList

__all__ = [
    "BaseBayesNet",
    "Factor",
    "FactorGraph",
    "FactorList",
    "Family",
    "Gate",
    "Model",
    "NoisyMax",
]
