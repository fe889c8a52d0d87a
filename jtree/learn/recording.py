"""The history of a fit, as it grows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jtree.progress import progress_bar


@contextmanager
def recording(history: list[float], max_iter: int) -> Iterator[Callable[[float], None]]:
    """A function that adds an iteration's objective to `history`, and shows it on a bar."""

    def record(objective: float) -> None:
        history.append(float(objective))
        bar.set_postfix_str(f"objective {objective:.8g}", refresh=False)
        bar.update()

    with progress_bar("fitting", total=max_iter, initial=len(history)) as bar:
        yield record
