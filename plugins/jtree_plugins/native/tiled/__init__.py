"""A program run on dense tables, planned anew for each case.

An observed variable keeps one state, and so does a barren one, whose CPT is dropped. Any other
keeps the states that the zeros leave possible. A table keeps only the variables that its operands
still have. What is left of each step becomes a nest of vectorised loops, which threads may share.
"""
