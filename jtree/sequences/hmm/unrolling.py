"""An HMM as an ordinary Bayes net."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jtree.domain.labels import Label
from jtree.models import BayesNet, Factor
from jtree.sequences.common import check_unrolled
from jtree.sequences.hmm.parameters import HMMTables


def unroll(
    tables: HMMTables, length: int, states: Sequence[Label], symbols: Sequence[Label]
) -> BayesNet:
    """The net of so many steps, all of which share the HMM's tables."""
    children: dict[str, Any] = {"symbol": (symbols, tables.emission)} if symbols else {}
    if tables.end is not None:
        children["end"] = (0, 1), tables.stopping
    check_unrolled(length, [len(states), *(len(labels) for labels, _ in children.values())])
    net, steps = BayesNet(), tables.steps

    def add(name: str, labels: Sequence[Label], table: Any, *parents: str) -> None:
        net.add_variable(name, labels)
        net.set_family(Factor((*parents, name), table, child=name))

    for step in range(length):
        parents = [f"state[{before}]" for before in range(max(0, step - tables.order), step)]
        add(f"state[{step}]", states, steps[len(parents)], *parents)
        for name, (labels, table) in children.items():
            add(f"{name}[{step}]", labels, table, f"state[{step}]")
    return net
