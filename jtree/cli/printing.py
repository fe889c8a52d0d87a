"""Results on standard output."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Mapping
from typing import Any

import click

from jtree.display import Sheet


def print_json(value: Any) -> None:
    """Strict JSON, which has no infinities. A set of states becomes a list."""
    click.echo(json.dumps(value, allow_nan=False, default=lambda states: sorted(states, key=str)))


def print_text(text: str) -> None:
    """Text for people. Where the terminal lacks a character, bars use # and labels an escape."""
    encoding = sys.stdout.encoding or "utf-8"
    if not "▏".encode(encoding, "ignore"):
        text = text.translate({ord("█"): "#", **dict.fromkeys(map(ord, "▏▎▍▌▋▊▉"), " ")})
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def print_facts(facts: Mapping[str, Any]) -> None:
    """A line for each name and its value."""
    forms = {int: ",", str: ""}
    rows = [
        (name.replace("_", " "), format(value, forms.get(type(value), ".8g")))
        for name, value in facts.items()
    ]
    print_text(Sheet([], rows).text())


def exponential(log_value: float) -> str:
    """exp(log_value) to six figures, even outside the range of a float."""
    if abs(log_value) < 700:
        return f"{math.exp(log_value):.6g}"
    exponent, fraction = divmod(log_value / math.log(10), 1)
    return f"{10**fraction:.6g}e{exponent:+.0f}"
