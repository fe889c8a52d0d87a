"""The `jtree` command. Each subcommand is the `command` of a module, imported when it is run."""

from __future__ import annotations

import atexit
import gc
from functools import cache
from importlib import import_module
from typing import Any

import click

from jtree.cli.reporting import reporting
from jtree.collector import collector_paused

COMMANDS = (
    "query",
    "joint",
    "mpe",
    "explain",
    "rank",
    "sensitivity",
    "sample",
    "solve",
    "score",
    "fit",
    "learn",
    "info",
    "draw",
    "convert",
    "uai",
    "plugins",
)


@cache
@collector_paused
def _imported(module: str) -> Any:
    """Modules are never garbage, and searching them for cycles takes a tenth of a small query."""
    # From deep inside other imports these take a tenth longer: CPython's stack of frames then
    # outgrows its first block, and another is allocated and freed for call after call.
    for name in "numpy", "jtree.factors", "jtree.contract.registry":
        import_module(name)
    found = import_module(module)
    gc.freeze()
    return found


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return _imported(f"jtree.cli.{cmd_name}").command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        from jtree.domain.labels import nearest

        ctx.fail(f"there is no command {cmd_name!r}; {nearest(cmd_name, COMMANDS)}")

    def invoke(self, ctx: click.Context) -> Any:
        with reporting():
            return super().invoke(ctx)


@click.group("jtree", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jtree-pgm", prog_name="jtree")
def main() -> None:
    """Exact inference in Bayes nets and Markov random fields."""
    atexit.register(gc.freeze)  # Python would search them all again as it exits.
