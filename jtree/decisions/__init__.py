"""Influence diagrams, solved by ordinary programs.

`problem` numbers a diagram, and `relevance` finds what each decision needs to know. `selectors`
turns a sum of utilities into a product of weights. `strong` then solves by a strong junction tree,
and `evaluation` weighs given policies, which serves where that tree does not.
"""

from jtree.decisions.solving import solve, value_of_information
from jtree.decisions.strategy import Policy, Strategy

__all__ = ["Policy", "Strategy", "solve", "value_of_information"]
