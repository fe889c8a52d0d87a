"""Elimination orders and clique trees, from integer scopes and state counts alone."""

from jtree.structure.budget import Effort, check_effort
from jtree.structure.order import best_tree, find_order, find_tree
from jtree.structure.tree import Tree, build_tree

__all__ = ["Effort", "Tree", "best_tree", "build_tree", "check_effort", "find_order", "find_tree"]
