"""What a query runs on: it takes labelled models, and chooses the whole tree or a reduction."""
