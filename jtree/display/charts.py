"""A table as a matplotlib chart."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from jtree.arrays import states_at
from jtree.display.extra import plotting_library
from jtree.display.sheet import BAR_COLOUR
from jtree.display.tables import Labelled, Titled, is_distribution
from jtree.display.text import probability, shortened
from jtree.errors import TooLargeError

MAX_PLOTTED_ENTRIES = 2**22

_TICKS = 40
"""Labels on one axis. With more states than this, only some are labelled."""
_WRITTEN_COLUMNS = 12
"""A heat map up to this wide has its numbers written in."""
_ROW_INCHES = 0.3
LITERAL = {"parse_math": False, "usetex": False}


@np.errstate(all="ignore")
def plot(labelled: Labelled, axes: Any = None) -> Any:
    """Bars for one variable. For more, a heat map with the last variable running across."""
    table = Titled.of(labelled, brief=True)
    shape = [len(states) for states in table.states]
    if prod(shape) > MAX_PLOTTED_ENTRIES:
        raise TooLargeError(
            f"the table has {prod(shape):,} entries, and a plot can hold "
            f"{MAX_PLOTTED_ENTRIES:,}; ask about fewer variables"
        )
    down = slice(-1) if len(shape) > 1 else slice(None)
    values = np.asarray(labelled).reshape(prod(shape[down]), -1)
    if axes is None:
        axes = new_axes(6.4, 1.1, min(len(values) + (len(shape) > 1), _TICKS))
    if len(shape) > 1:
        _heat_map(axes, values)
        _label(axes.xaxis, table.variables[-1:], table.states[-1:])
        if sum(len(label.get_text()) for label in axes.get_xticklabels()) > 40:
            axes.tick_params(axis="x", labelrotation=90)
    else:
        _bars(axes, values[:, 0])
    _label(axes.yaxis, table.variables[down], table.states[down])
    return axes


def new_axes(width: float, margins: float, rows: int) -> Any:
    """Those of a new figure with room for some rows. Lengths are in inches."""
    size = width, margins + _ROW_INCHES * rows
    return plotting_library("matplotlib.pyplot").figure(None, size, layout="constrained").gca()


def _bars(axes: Any, values: np.ndarray) -> None:
    probabilities = is_distribution(values)
    lengths = np.where(np.isfinite(values), values, 0)
    if len(values) <= _TICKS:
        texts = [probability(value) if probabilities else f"{value:.4g}" for value in values]
        axes.bar_label(axes.barh(range(len(values)), lengths, color=BAR_COLOUR), texts, padding=3)
        axes.margins(x=0.15)
        if probabilities:
            axes.set_xlim(0, 1.12)
        elif lengths.min() < 0:
            axes.use_sticky_edges = False
            axes.axvline(0, color="black", linewidth=0.8)
    else:
        axes.fill_betweenx(np.arange(len(values)), lengths, step="mid", color=BAR_COLOUR)
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.set_xlabel("probability" if probabilities else "value")
    axes.spines[["top", "right"]].set_visible(False)


def _heat_map(axes: Any, values: np.ndarray) -> None:
    """White is zero, blue is above it and red below. Grey is an infinite value."""
    finite = values[np.isfinite(values)]
    reach, signed = np.abs(finite).max(initial=0) or 1, finite.min(initial=0) < 0
    colours = plotting_library("matplotlib").colormaps["RdBu" if signed else "Blues"]
    colours = colours.with_extremes(bad="lightgrey")
    image = axes.imshow(values, cmap=colours, aspect="auto", vmin=-reach * signed, vmax=reach)
    if len(values) > _TICKS or values.shape[1] > _WRITTEN_COLUMNS:
        axes.figure.colorbar(image, ax=axes)
        return
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if 0.6 * reach < abs(value) < np.inf else "black"
        axes.text(column, row, f"{value:.3g}", color=colour, ha="center", va="center")


def _label(axis: Any, variables: Sequence[Any], states: Sequence[Sequence[Any]]) -> None:
    """Name the variables of an axis, and the combination of their states at each tick."""
    count = prod(map(len, states))
    ticks = range(0, count, ceil(count / _TICKS))
    labels = [", ".join(map(shortened, states_at(tick, states))) for tick in ticks]
    axis.set_ticks(ticks, labels, **LITERAL)
    axis.set_label_text(", ".join(map(shortened, variables)), **LITERAL)
