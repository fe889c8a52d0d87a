"""Files of cases, in text, Parquet or a workbook, read and written a batch at a time."""

from jtree.data.files.base import CaseOptions
from jtree.data.files.reading import CaseFile, open_cases, read_cases
from jtree.data.files.writing import write_tables

__all__ = ["CaseFile", "CaseOptions", "open_cases", "read_cases", "write_tables"]
