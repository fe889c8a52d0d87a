"""Learning the arcs of a Bayes net from a table, within a limit on its clique tree."""

from jtree.learn.structure.learning import learn_structure

__all__ = ["learn_structure"]
