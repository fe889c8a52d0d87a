"""Netica's DNET text format."""
