"""Elimination orders and clique trees, from integer scopes and state counts alone."""

from jtree.structure.budget import Effort, check_effort
from jtree.structure.order import find_order, find_tree
from jtree.structure.tree import Tree, build_tree

__all__ = ["Effort", "Tree", "build_tree", "check_effort", "find_order", "find_tree"]
