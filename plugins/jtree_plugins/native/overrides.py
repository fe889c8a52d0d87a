"""The choices that the backend makes by itself, which a test or a benchmark may fix."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jtree_plugins.native.costs import CACHED_ENTRIES, SEQUENCE_BLOCK_NS


class Overrides(NamedTuple):
    """No field changes an answer by more than rounding."""

    engine: Literal["circuit", "tiled"] | None = None
    """The engine for every program that it can run. By default the cost model picks one."""
    plain: bool = True
    """Whether sums are first tried on plain weights, which needs the processor's range flags."""
    cached_entries: int = CACHED_ENTRIES
    """The size of table from which the tiled engine fuses steps."""
    span: int | None = None
    """The most steps of a sequence whose messages are kept at once."""
    sequence_block_ns: float = SEQUENCE_BLOCK_NS
