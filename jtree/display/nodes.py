"""How a variable, a factor and a clique look: the attributes of their nodes."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, sqrt
from textwrap import wrap
from typing import NamedTuple

import numpy as np

from jtree.display.picture import Markup, text
from jtree.display.sheet import BAR_COLOUR
from jtree.display.tables import Labelled, Titled
from jtree.display.text import counted, probability, shortened
from jtree.domain.labels import Label

Attributes = dict[str, object]

MAX_BARS = 10
"""A variable with more states shows its likeliest, and one bar for all the others."""

CARD = "plain"
"""The shape of a node that is all label."""

_BAR_POINTS = 56
_LINE_LETTERS = 24
_GREY, _TRACK = "#55606c", "#edf0f3"


class Colours(NamedTuple):
    fill: str
    line: str


FREE = Colours("#dfeaf5", BAR_COLOUR)
OBSERVED = Colours("#fde3c0", "#d9730d")

FACTOR: Attributes = {
    "shape": "square",
    "label": "",
    "width": 0.14,
    "style": "filled",
    "color": "#39424c",
}


_ROLES: dict[str, Attributes] = {
    "chance": {"shape": "ellipse", "style": "filled"},
    "decision": {"style": "filled", "fillcolor": "#dff0dc", "color": "#4f9446"},
    "utility": {"shape": "diamond", "style": "filled", "fillcolor": "#efe0f3", "color": "#94509f"},
}
"""The usual shapes of an influence diagram."""


def variable(title: str, observed: bool = False, role: str = "") -> Attributes:
    look = _box(wrapped(title), FREE) | _ROLES.get(role, {})
    marked = {"fillcolor": OBSERVED.fill, "color": OBSERVED.line, "penwidth": 2}
    return look | marked if observed else look


def posterior(labelled: Labelled, observed: bool) -> Attributes:
    """A card with the variable's name over a bar for each state."""
    table, colours = Titled.of(labelled, brief=True), OBSERVED if observed else FREE
    mark = ' <font point-size="8"><i>(evidence)</i></font>' if observed else ""
    rows = [
        f'<td align="right">{_small(state)}</td><td>{_bar(share, colours.line)}</td>'
        f'<td align="right">{_small(text(probability(share)))}</td>'
        for state, share in _likeliest(table.states[0], table.values)
    ]
    heading = (
        f'<td colspan="3" cellpadding="3" bgcolor="{colours.fill}">'
        f"<b>{wrapped(table.variables[0])}</b>{mark}</td>"
    )
    frame = f'border="{1 + observed}" color="{colours.line}" bgcolor="white" cellpadding="2"'
    return {"shape": CARD, "label": _table([heading, *rows], frame)}


def clique(names: Sequence[Label], entries: int, weight: float) -> Attributes:
    """A clique's variables over its size. `weight`, from 0 to 1, deepens its colour."""
    fill = f"0.58 {0.04 + 0.36 * weight:.2f} 0.97"
    size = _small(counted(entries, "entry", "entries"))
    rows = [f"<td>{listed(names)}</td>", f"<td><b>{size}</b></td>"]
    return _box(_table(rows, 'border="0" cellpadding="1"'), Colours(fill, FREE.line))


def separator(names: Sequence[Label]) -> Attributes:
    """The attributes of the edge between two cliques."""
    label = _table([f"<td>{listed(names)}</td>"], 'border="0" cellpadding="3"')
    return {"label": label, "fontcolor": _GREY}


def wrapped(title: str) -> Markup:
    """A title, broken between words if it is long."""
    lines = wrap(shortened(title, 3 * _LINE_LETTERS), _LINE_LETTERS, break_long_words=False)
    return Markup("<br/>".join(map(text, lines))) if len(lines) > 1 else text(title)


def listed(names: Sequence[Label]) -> str:
    """Names on as many lines as make a compact block."""
    letters = sum(len(str(name)) + 2 for name in names)
    per_line = ceil(len(names) / ceil(max(1, min(letters / 20, sqrt(letters / 5)))))
    lines = (names[start : start + per_line] for start in range(0, len(names), per_line))
    return ",<br/>".join(", ".join(map(text, line)) for line in lines)


def _likeliest(states: Sequence[Label], values: np.ndarray) -> list[tuple[str, float]]:
    if len(states) <= MAX_BARS:
        return list(zip(map(text, states), values.tolist(), strict=True))
    kept, rest = np.split(np.argsort(-values, kind="stable"), [MAX_BARS - 1])
    shown: list[tuple[str, float]] = [(text(states[i]), values[i]) for i in sorted(kept)]
    return [*shown, (f"<i>{len(rest):,} others</i>", values[rest].sum())]


def _bar(share: float, colour: str) -> str:
    filled = round(_BAR_POINTS * share)
    cells = "".join(
        f'<td fixedsize="true" width="{points}" height="8" bgcolor="{fill}"></td>'
        for points, fill in [(filled, colour), (_BAR_POINTS - filled, _TRACK)]
        if points
    )
    size = f'fixedsize="true" width="{_BAR_POINTS}" height="8"'
    return _table([cells], f'border="0" cellpadding="0" {size}')


def _box(label: Markup, colours: Colours) -> Attributes:
    return {
        "label": label,
        "shape": "box",
        "style": "rounded,filled",
        "width": 0.4,
        "height": 0.32,
        "fillcolor": colours.fill,
        "color": colours.line,
    }


def _small(markup: str) -> str:
    return f'<font point-size="9">{markup}</font>'


def _table(rows: Sequence[str], attributes: str) -> Markup:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return Markup(f'<table cellborder="0" cellspacing="0" {attributes}>{body}</table>')
