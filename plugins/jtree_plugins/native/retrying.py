"""Whether a run should try plain weights first."""

_MOST_DOUBLINGS = 5


class Backoff:
    """Cases that leave the range tend to come together, and each wastes a plain run.

    So after each such run in a row, the next 0, 1, 3 and up to 31 start on wide weights. Threads
    may race here, which changes the time alone.
    """

    def __init__(self) -> None:
        self.losses = self._skips = 0

    def skips_plain(self) -> bool:
        skips, self._skips = self._skips, max(self._skips - 1, 0)
        return skips > 0

    def record(self, lost: bool) -> None:
        """Note how a plain run ended."""
        self._skips = 2 ** min(self.losses, _MOST_DOUBLINGS) - 1 if lost else 0
        self.losses = self.losses + 1 if lost else 0
