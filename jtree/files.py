"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import errno
import os
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jtree.errors import FormatError

_OPEN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_FATAL_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_temporaries: dict[Path, int] = {}
"""The process that made each temporary file. A forked child must not remove its parent's."""


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

    An existing file keeps its permissions, and a symbolic link stays a link to the new content.
    A device or a pipe cannot be replaced, so it is yielded itself, and a file behind
    `/dev/stdout` is added to. An `OSError` becomes a `FormatError`.
    """
    try:
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            yield Path(path)
        elif os.path.abspath(path).startswith(_OPEN_STREAMS):
            with _appendix(Path(path)) as temporary:
                yield temporary
        else:
            suffix = "".join(Path(path).suffixes[-2:])
            with _replacement(Path(os.path.realpath(path)), suffix) as temporary:
                yield temporary
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FormatError(f"cannot write: {error.strerror or error}", os.fspath(path)) from error


@contextmanager
def _appendix(stream: Path) -> Iterator[Path]:
    import tempfile

    with _temporary(Path(tempfile.gettempdir()), stream.suffix, 0o600) as temporary:
        yield temporary
        with stream.open("ab") as file:
            file.write(temporary.read_bytes())


@contextmanager
def _replacement(target: Path, suffix: str) -> Iterator[Path]:
    old = target.stat() if target.exists() else None
    if old and (target.is_dir() or not os.access(target, os.W_OK)):
        code = errno.EISDIR if target.is_dir() else errno.EACCES
        raise OSError(code, os.strerror(code))
    # The new content of a private file is never readable by others, even for a moment.
    with _temporary(target.parent, suffix, 0o600 if old else 0o666) as temporary:
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        if old:
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(temporary, -1, old.st_gid)
                    os.chown(temporary, old.st_uid, -1)
            temporary.chmod(stat.S_IMODE(old.st_mode))
        os.replace(temporary, target)


@contextmanager
def _temporary(folder: Path, suffix: str, mode: int) -> Iterator[Path]:
    """A new file that is removed when the block ends, or when a signal ends the process."""
    path = folder / f".jtree-{os.urandom(8).hex()}{suffix}"
    # Only the main thread may set a handler, and one that the program has set is left alone.
    settable = _FATAL_SIGNALS if threading.current_thread() is threading.main_thread() else []
    caught = [number for number in settable if signal.getsignal(number) == signal.SIG_DFL]
    _temporaries[path] = os.getpid()
    try:
        for number in caught:
            signal.signal(number, _remove_temporaries_and_end)
        path.touch(mode, exist_ok=False)
        yield path
    finally:
        with suppress(OSError):
            path.unlink()
        del _temporaries[path]
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _remove_temporaries_and_end(number: int, frame: object) -> None:
    for path, process in list(_temporaries.items()):
        if process == os.getpid():
            with suppress(OSError):
                path.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
