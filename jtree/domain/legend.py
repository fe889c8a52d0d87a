"""What a result needs, beside labels, to explain itself: titles, bins and values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jtree.domain.labels import Label
from jtree.domain.scales import Scale


class Caption(NamedTuple):
    """Of one variable. `state_titles` and the `scale` follow the order of `states`."""

    states: Sequence[Label]
    title: str
    state_titles: Sequence[str]
    scale: Scale | None


class Legend(dict[Label, Caption]):
    """The caption of each variable that has a title, state titles or a scale.

    A title is `brief` in a picture. In print it is followed by the label that a query needs,
    unless the two differ only in spaces, punctuation and letter case.
    """

    __slots__ = ()

    @classmethod
    def of(
        cls,
        variables: Mapping[Label, Sequence[Label]],
        scales: Mapping[Label, Scale],
        metadata: Mapping[Label, Mapping[str, Any]],
    ) -> Legend:
        legend = cls()
        for name in {**scales, **metadata}:
            entry, states = metadata.get(name, {}), variables.get(name, ())
            title, titles = str(entry.get("title") or ""), state_titles(entry, states)
            if title or titles or name in scales:
                legend[name] = Caption(states, title, titles, scales.get(name))
        return legend

    def name(self, name: Label, brief: bool = False) -> str:
        """The text that stands for a variable."""
        return _text(name, self[name].title if name in self else "", brief)

    def states(self, name: Label, states: Sequence[Label], brief: bool = False) -> Sequence[Label]:
        """The text that stands for each of these states of a variable."""
        if name not in self or not self[name].state_titles:
            return states
        titles = dict(zip(self[name].states, self[name].state_titles, strict=False))
        return [_text(state, titles.get(state, ""), brief) for state in states]

    def finding(self, name: Label, state: Label) -> tuple[str, str]:
        """The text that stands for a variable, and for one of its states."""
        return self.name(name), str(self.states(name, [state])[0])


NO_LEGEND = Legend()


def state_titles(entry: Mapping[str, Any], states: Sequence[Label]) -> tuple[str, ...]:
    """The titles in a variable's metadata, given in order or by state: one a state, or none."""
    titles = entry.get("state_titles")
    if titles is None:
        return ()
    by_state = titles if isinstance(titles, Mapping) else dict(zip(states, titles, strict=False))
    return tuple([str(by_state.get(state) or "") for state in states])


def _text(label: Label, title: str, brief: bool) -> str:
    title = " ".join(title.split())
    if title and not brief and _letters(title) != _letters(str(label)):
        return f"{title} ({label})"
    return title or str(label)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
