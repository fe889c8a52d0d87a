"""Finding the starts that no iteration can leave, because they treat latent states alike."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jtree.learn.fitting.layout import TableLayout

_DIGITS = 6
"""Starting log weights that agree to so many decimals are the same."""

_IDLE_SPREAD = 0.02
"""Fitted log probabilities that lie this close together have not parted."""


class Latent(NamedTuple):
    """How an unobserved variable acts on others: log weights, with a row for each state."""

    name: str
    """Its states, as a message names them."""
    tables: Sequence[int]
    """The tables through which it acts."""
    on_observed: Sequence[np.ndarray]
    on_latent: Sequence[np.ndarray] = ()

    def has_twins(self) -> bool:
        """Whether two states act alike in all, or every state alike on what is observed."""
        each = [*self.on_observed, *self.on_latent]
        if self.on_observed and _distinct(each[0][:, :4]) == len(each[0]):
            return False  # Mostly, a few columns are enough to tell all the states apart.
        effects = np.hstack(each)
        blind = bool(self.on_observed) and _distinct(np.hstack(self.on_observed)) == 1
        return len(effects) > 1 and (blind or _distinct(effects) < len(effects))

    def is_idle(self) -> bool:
        """Whether the state makes next to no difference to any other variable."""
        effects = self.on_observed or self.on_latent
        return all(np.allclose(rows, rows[0], rtol=0, atol=_IDLE_SPREAD) for rows in effects)


def latents_in(
    layout: TableLayout,
    logs: np.ndarray,
    names: Mapping[int, object],
    ignored: Collection[int] = (),
) -> Iterator[Latent]:
    """The variables in `names` that have children, in the CPTs that are not `ignored`.

    In a dynamic net, a variable can be its own child. Such rows are sorted, since a swap of two
    states swaps their columns too.
    """
    children: dict[int, list[tuple[int, int]]] = {}
    for table, scope in enumerate(layout.scopes):
        for axis, variable in enumerate(scope[:-1]):
            if variable in names and table not in ignored:
                children.setdefault(variable, []).append((table, axis))
    for variable, places in children.items():
        on_observed, on_latent = list[np.ndarray](), list[np.ndarray]()
        for table, axis in places:
            rows, child = _by_state(layout, logs, table, axis), layout.scopes[table][-1]
            among = on_latent if child in names else on_observed
            among.append(np.sort(rows) if child == variable else rows)
        name = f"the states of {names[variable]!r}"
        yield Latent(name, [table for table, _ in places], on_observed, on_latent)


def latents_in_field(
    layout: TableLayout, logs: np.ndarray, names: Mapping[int, object], tables: Iterable[int]
) -> Iterator[Latent]:
    """The variables in `names` that some tables of an undirected model join to others."""
    joined: dict[int, list[int]] = {}
    for table in tables:
        for variable in layout.scopes[table] if len(layout.scopes[table]) > 1 else ():
            if variable in names:
                joined.setdefault(variable, []).append(table)
    for variable, among in joined.items():
        effects = [_by_state(layout, logs, t, layout.scopes[t].index(variable)) for t in among]
        scaled = [rows - np.nan_to_num(rows.max(axis=1, keepdims=True)) for rows in effects]
        yield Latent(f"the states of {names[variable]!r}", among, scaled)


def have_parted(twins: Iterable[Latent], fitted: Iterable[Latent]) -> bool:
    """Whether a fit has found a use for each of the twins. It warns of those that have none."""
    names = {latent.name for latent in twins}
    if idle := [latent.name for latent in fitted if latent.name in names and latent.is_idle()]:
        warnings.warn(
            f"{', '.join(idle)} started alike, and the cases do not tell them apart; "
            "start from tables in which they differ, or observe more",
            stacklevel=4,  # The call to `fit`.
        )
    return not idle


def _by_state(layout: TableLayout, logs: np.ndarray, table: int, axis: int) -> np.ndarray:
    """A table with a row for each state along one axis."""
    entries = np.moveaxis(layout.table(logs, table), axis, 0)
    return entries.reshape(len(entries), -1)


def _distinct(rows: np.ndarray) -> int:
    return len({row.tobytes() for row in rows.round(_DIGITS) + 0.0})  # Adding turns -0.0 into 0.0.
