"""The sizes at which joins change their method. They change no answer."""

from typing import NamedTuple


class JoinSizes(NamedTuple):
    """In entries. A test makes them small, so that small models take every path."""

    block: int = 2**17
    """A larger join is made and reduced in blocks of about this size."""
    filtered: int = 2**12
    """The dense size from which a join repays being filtered by other factors."""
