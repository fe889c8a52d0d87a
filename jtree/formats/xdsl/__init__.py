"""GeNIe's XDSL.

A noisy-MAX node lists its states from the highest level to the lowest. `strengths` lists each
parent's states from the strongest to the one with no effect, and `parameters` holds one
distribution per state in that order, then the leak.

The table of a node in later steps has its parents in the step before after the others.

Properties of a node keep what XDSL has no field for: its declared order of states if that
differs, its bins or values, labels that are no identifiers, and its experience.
"""
