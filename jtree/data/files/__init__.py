"""Files of cases, in CSV or Parquet, read and written a batch at a time."""

from jtree.data.files.layout import Layout
from jtree.data.files.reading import CaseFile, open_cases, read_cases
from jtree.data.files.writing import write_tables

__all__ = ["CaseFile", "Layout", "open_cases", "read_cases", "write_tables"]
