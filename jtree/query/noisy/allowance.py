"""What a search may spend. Its cost is not known in advance, so it is counted on the way."""

from __future__ import annotations

from jtree.errors import TooLargeError
from jtree.runtime import costs
from jtree.runtime.options import Options


class Allowance:
    """The limits on memory and time, for all the passes of one search."""

    def __init__(self, options: Options) -> None:
        self.options, self._seconds = options, 0.0
        self.held = 0
        """The numbers that stay in memory until the pass ends."""

    def spend(self, terms: int, numbers: int) -> None:
        """Call this before work that adds so many terms, with so many more numbers in memory."""
        self._seconds += terms * costs.SECONDS_PER_SEARCH_TERM
        needed = 8 * (self.held + numbers)
        if needed > (limit := self.options.memory_limit(needed)):
            passed = f"{int(limit):,} bytes; raise max_memory"
        elif self._seconds > (limit := self.options.max_seconds or costs.SEARCH_SECONDS):
            passed = f"{limit:,g} seconds; raise max_seconds"
        else:
            return
        raise TooLargeError(
            "maximising over the parents of a large noisy-MAX exactly would pass the limit of "
            f"{passed}, observe more variables, ask about fewer, or use marginals or sample"
        )
