"""Tables of cases: DataFrames and files in, and the same kinds out."""
