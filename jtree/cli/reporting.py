"""Errors, warnings and notices, each as one message on standard error."""

from __future__ import annotations

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from jtree.errors import Error

_INTERRUPTED = 130
"""The shell's exit status for Ctrl-C."""


@contextmanager
def reporting() -> Iterator[None]:
    """Turn whatever a user can cause into a message and a non-zero exit, with no traceback."""
    try:
        with _notices(), _insistent_interrupts():
            yield
    except Error as error:
        raise click.ClickException(str(error)) from None
    except BrokenPipeError:
        raise  # click leaves quietly, as `jtree ... | head` needs.
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{place}{error.strerror or error}") from None
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 20) : error.end + 20]
        raise click.ClickException(
            f"cannot write {text!a} as {error.encoding}: {error.reason}"
        ) from None
    except MemoryError:
        raise click.ClickException("out of memory; try a smaller --max-memory") from None
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        raise click.exceptions.Exit(_INTERRUPTED) from None


@contextmanager
def _insistent_interrupts() -> Iterator[None]:
    """Repeat a Ctrl-C that Python drops because it fell in a callback, as when LLVM compiles."""
    usual_hook, repeats = sys.unraisablehook, []

    def hook(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            usual_hook(dropped)
            return
        import signal

        # Raised at once, it would fall in this hook and be dropped again.
        repeats.append(threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]))
        repeats[-1].start()

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        for repeat in repeats:
            repeat.cancel()
        if repeats:  # This also replaces any error that the broken callback has caused.
            raise KeyboardInterrupt


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@contextmanager
def _notices() -> Iterator[None]:
    """Show warnings without their source lines, and what the library logs, such as a long wait."""
    logger, handler = logging.getLogger("jtree"), _Notices()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: click.echo(f"Warning: {message}", err=True)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
