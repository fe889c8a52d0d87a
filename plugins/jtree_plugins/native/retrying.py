"""Whether a run should try plain weights first."""

_MOST_SKIPPED = 15


class Backoff:
    """Cases that leave the range tend to come together, and each wastes a plain run.

    So after n such runs in a row, the next n - 1 start on wide weights. Threads may race here,
    which changes the time alone.
    """

    def __init__(self) -> None:
        self.losses = self._skips = 0

    def skips_plain(self) -> bool:
        skips, self._skips = self._skips, max(self._skips - 1, 0)
        return skips > 0

    def record(self, lost: bool) -> None:
        """Note how a plain run ended."""
        self._skips = min(self.losses, _MOST_SKIPPED) if lost else 0
        self.losses = self.losses + 1 if lost else 0
