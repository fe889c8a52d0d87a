"""Expected counts in a net that noisy families make wide: each row is planned as a query is."""
