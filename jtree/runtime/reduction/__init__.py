"""Smaller graphs for the evidence at hand, each with a way back to the whole model's answers."""
