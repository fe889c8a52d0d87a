"""Hugin's NET language, and its classes without instances."""
