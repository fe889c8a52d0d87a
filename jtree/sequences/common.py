"""The checks and options that HMMs and dynamic nets share."""

from __future__ import annotations

from typing import Any

from jtree.domain.arguments import check_count
from jtree.errors import EvidenceError, TooLargeError
from jtree.limits import MAX_TOTAL_STATES, MAX_VARIABLES
from jtree.runtime.options import Options
from jtree.sequences.findings import Packing


def keywords(options: Options, named: bool = False) -> dict[str, Any]:
    """The options as a constructor takes them. With `named`, the backend goes by its name."""
    backend = getattr(options.backend, "name", options.backend) if named else options.backend
    limits = {"max_memory": options.max_memory, "max_seconds": options.max_seconds}
    return {"backend": backend, "threads": options.threads, **limits}


def check_unrolled(length: int, sizes: list[int]) -> None:
    """Refuse at once to unroll so many steps of variables with these `sizes`."""
    check_count(length, "length")
    if int(length) * len(sizes) > MAX_VARIABLES or int(length) * sum(sizes) > MAX_TOTAL_STATES:
        raise TooLargeError(
            f"a net of {length:,} steps would pass the limit of {MAX_VARIABLES:,} variables or "
            f"{MAX_TOTAL_STATES:,} states; query the sequence model itself"
        )


def check_informative(packing: Packing, observes: bool, needed: int, advice: str) -> None:
    """Refuse to fit to sequences that say nothing, or are all shorter than `needed` steps."""
    if not (packing.steps and observes):
        raise EvidenceError("nothing is observed, so there is nothing to fit to")
    if (longest := int(packing.lengths.max())) < needed:
        raise EvidenceError(
            f"no sequence has more than {longest} step{'s' * (longest > 1)}, so none shows a "
            f"transition; {advice}"
        )
