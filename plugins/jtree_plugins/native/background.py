"""The child process that fills the cache. Its argument is the module that is needed first."""

import os
import sys
from threading import Thread

from jtree_plugins.native import NativeBackend
from jtree_plugins.native.exercises import exercise


def _end_with_parent() -> None:
    """The parent holds the other end of standard input, which closes however the parent ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_end_with_parent, daemon=True).start()
    exercise(NativeBackend, first=sys.argv[1])
