"""A tornado chart: how far each of some numbers swings one result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jtree.display.charts import LITERAL, new_axes
from jtree.display.sheet import BAR_COLOUR
from jtree.display.text import shortened

_LOWER_COLOUR = "#e08a3c"


def tornado(
    ends: Mapping[str, tuple[float, float]], centre: float, result: str, spread: float, axes: Any
) -> Any:
    """For each name, two bars from `centre`: to the result with that number lower, and higher."""
    axes = new_axes(8, 1.4, len(ends)) if axes is None else axes
    for side, (word, colour) in enumerate([("lower", _LOWER_COLOUR), ("higher", BAR_COLOUR)]):
        lengths = [pair[side] - centre for pair in ends.values()]
        label = f"{100 * spread:g}% {word}"
        axes.barh(range(len(ends)), lengths, left=centre, color=colour, label=label)
    axes.axvline(centre, color="black", linewidth=0.8)
    axes.set_yticks(range(len(ends)), [shortened(name, 64) for name in ends], **LITERAL)
    axes.set_xlabel(shortened(result), **LITERAL)
    axes.use_sticky_edges = False
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
