"""Stated limits on input. They stand far above real models; past them, refusal is quick."""

MAX_STATES = 10_000_000
"""States of one variable."""

MAX_TOTAL_STATES = 2**26
"""States of all the variables of one model together."""

MAX_VARIABLES = 10_000_000
"""Variables in one model."""

MAX_COLUMN_STATES = 1000
"""States or bins of a variable that is made from a column of a table."""

MAX_TABLE_ENTRIES = 2**28
"""Entries of one dense table that jtree builds for a model or returns from a query."""

MAX_FUNCTION_ROWS = 2**24
"""Settings of the parents for which a Python function is called, to make a table."""

MAX_COUNT = 1e100
"""A row's weight, a prior or a penalty in fitting, so that their sums and squares stay finite."""

MAX_AXES = 64
"""Axes of a numpy array. A table over more variables leaves out the one-state axes."""

MAX_FILE_BYTES = 2**28
"""Size of a model or evidence file in a text format, after decompression."""

MAX_FILE_WORDS = 40_000_000
"""Names, numbers and punctuation marks in such a file."""

MAX_IMPLIED_ENTRIES = 2**26
"""Table entries that one file may imply without listing them, as a `default` row does."""

MAX_GZIPPED_DOCUMENT_BYTES = 2**30
"""Size of a `.jtree.gz` file after decompression. A plain `.jtree` file has no limit."""

MAX_XML_TAGS = 5_000_000
"""Opening and closing tags in an XML file."""

MAX_XML_DEPTH = 100
"""Nesting of the elements in an XML file."""
