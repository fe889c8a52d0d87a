"""Learning tables and weights from cases."""
