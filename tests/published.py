"""The optional folder of reference data, named by the variable JTREE_DATA."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ["JTREE_DATA"]) if os.environ.get("JTREE_DATA") else None

needs_data = pytest.mark.skipif(DATA is None, reason="JTREE_DATA is not set")


def data_files(pattern):
    """One test parameter per matching file, or a single one that skips."""
    if DATA is None:
        return [pytest.param(None, marks=needs_data)]
    return [pytest.param(path, id=path.name) for path in sorted(DATA.glob(pattern))]
