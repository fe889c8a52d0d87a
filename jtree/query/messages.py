"""Belief propagation on a factor tree as textbooks show it (Kschischang, Frey and Loeliger 2001).

Each variable and each factor becomes a clique, so the messages are those of a calibration.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jtree.arrays import dense
from jtree.display import Displayed, Sheet
from jtree.display.tables import MAX_ROWS, MAX_SHOWN_STATES, left_out
from jtree.display.text import factor_name
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.errors import EvidenceError, ModelError
from jtree.models import Factor
from jtree.program import Goal, Kind
from jtree.query.base import Interventions, Queries
from jtree.query.editing import FactorIndex
from jtree.runtime.engine import MAX, SUM, Engine
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.solvers.solver import GraphSolver
from jtree.structure import Tree
from jtree.table import Table

_Edge = tuple[int, int]
"""From one node to another. Variable v is node v, and the factors follow the variables."""


class Messages(Displayed):
    """The unscaled messages of a factor tree.

    A factor is named as in `with_tables`: by its child, its position or its tuple of variables.

    >>> from jtree.testing import garden
    >>> garden().messages().to_variable("rain", "rain").variables
    ('rain',)
    """

    def __init__(self, solver: GraphSolver, logs: Mapping[_Edge, np.ndarray]) -> None:
        self._domain, self._graph, self._logs = solver.domain, solver.graph, logs
        self._index = FactorIndex(solver.factors)

    def to_factor(self, variable: Label, factor: Any, log: bool = False) -> Table:
        """The message from `variable` to `factor`; with `log`, its logarithms.

        >>> from jtree.testing import garden
        >>> garden().messages().to_factor("rain", "wet").values.round(2).tolist()
        [0.8, 0.2]
        """
        return self._table(self._edge(variable, factor), log)

    def to_variable(self, factor: Any, variable: Label, log: bool = False) -> Table:
        """The message from `factor` to `variable`; with `log`, its logarithms.

        >>> from jtree.testing import garden
        >>> garden().messages().to_variable("hose", "hose").values.round(2).tolist()
        [0.7, 0.3]
        """
        return self._table(self._edge(variable, factor)[::-1], log)

    def _edge(self, variable: Label, factor: Any) -> _Edge:
        node = len(self._domain.names) + self._index.position(factor)
        if (edge := (self._domain.variable(variable), node)) not in self._logs:
            raise EvidenceError(f"{variable!r} is not a variable of {self._name(node)}")
        return edge

    @np.errstate(over="ignore", under="ignore")
    def _table(self, edge: _Edge, log: bool = False) -> Table:
        logs = self._logs[edge]
        return Table.over(self._domain, [min(edge)], logs if log else np.exp(logs))

    def _name(self, node: int) -> str:
        if (position := node - len(self._domain.names)) < 0:
            return str(self._domain.names[node])
        factor = self._graph.factors[position]
        return factor_name(position, list(map(str, factor.variables)), factor.child is not None)

    def _sheet(self) -> Sheet:
        rows = []
        for edge in list(self._logs)[:MAX_ROWS]:
            entries = [f"{s}: {weight:.4g}" for s, weight in self._table(edge).to_dict().items()]
            more = ", ..." * (len(entries) > MAX_SHOWN_STATES)
            rows.append([*map(self._name, edge), ", ".join(entries[:MAX_SHOWN_STATES]) + more])
        notes = left_out(len(rows), len(self._logs), "messages")
        return Sheet([["from", "to", "message"]], rows, notes=notes)


class MessageQueries(Queries):
    def messages(
        self,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        semiring: str = SUM,
        do: Interventions = None,
    ) -> Messages:
        """Every message of belief propagation, on a model whose factor graph has no loop.

        `semiring` is "sum-product" or "max-product". A finding multiplies the messages that its
        variable sends. They print in an order in which they can be computed.

        >>> from jtree.testing import garden
        >>> garden().messages({"wet": "yes"}).to_variable("wet", "rain").values.round(2)
        array([0.27, 0.85])
        """
        if semiring not in (SUM, MAX):
            raise EvidenceError(f"semiring must be {SUM!r} or {MAX!r}, not {semiring!r}")
        solver = (self.do(do) if do else self)._unchained
        findings = solver.encoder.findings(solver.encoder.encode(evidence, likelihood))
        logs: dict[_Edge, np.ndarray] = {}
        for parents in _trees(solver):
            logs |= _propagate(solver, parents, findings, semiring)
        return Messages(solver, logs)


def _trees(solver: GraphSolver) -> Iterator[dict[int, int]]:
    """For each connected part, the parent of each node, children first. The root has -1."""
    count = len(solver.domain.names)
    neighbours: list[list[int]] = [[] for _ in range(count)]
    for node, scope in enumerate(solver.scopes, count):
        neighbours.append(list(scope))
        for variable in scope:
            neighbours[variable].append(node)
    seen: set[int] = set()
    for root in (variable for variable in range(count) if variable not in seen):
        parents, pending = {root: -1}, [root]
        for node in pending:
            for child in (other for other in neighbours[node] if other != parents[node]):
                if child in parents:
                    raise ModelError(
                        f"{solver.domain.names[min(node, child)]!r} lies on a loop of the factor "
                        "graph; calibrate gives the messages of its clique tree"
                    )
                parents[child] = node
                pending.append(child)
        seen.update(parents)
        yield dict(reversed(parents.items()))


def _propagate(
    solver: GraphSolver, parents: dict[int, int], findings: dict[int, np.ndarray], semiring: str
) -> dict[_Edge, np.ndarray]:
    """The log messages of one tree: towards its root, and then back."""
    sizes, count = solver.domain.sizes, len(solver.domain.sizes)
    place = {node: index for index, node in enumerate(parents)}
    # Node i stands for variable i, which has one state if the node is a factor. Each node also
    # gets a private one-state variable that goes first, so that its table stays in its clique.
    own_sizes = [*(sizes[node] if node < count else 1 for node in parents), *[1] * len(parents)]
    scopes, factors = [], []
    for node, index in place.items():
        scope: Sequence[int] = [node] if node < count else solver.scopes[node - count]
        scopes.append((len(place) + index, *(place[variable] for variable in scope)))
        if node < count:
            factors.append(Factor((), findings.get(node, np.zeros(sizes[node])), True))
        else:
            factors.append(solver.factors[node - count]._replace(child=None))
    above = [place.get(parent, -1) for parent in parents.values()]
    homes = [
        up if node < count and up >= 0 else place[node]
        for node, up in zip(parents, above, strict=True)
    ]
    order = (*range(len(place), 2 * len(place)), *range(len(place)))
    tree = Tree(tuple(own_sizes), order, tuple(scopes), tuple(above), (*homes, *place.values()))
    graph = NumberedGraph(tree.sizes, tree.cliques, factors)
    runner = Engine(graph, solver.options, tree).runner(Goal(Kind.CALIBRATION, log=True), semiring)

    edges = list(parents.items())[:-1]
    wanted = np.array([n * len(place) + i for n in (1, 2) for i in range(len(edges))], np.int64)
    values = runner.run(Cases(np.full((1, len(own_sizes)), -1, np.int32), None, wanted)).values[0]
    lengths = 2 * [sizes[min(edge)] for edge in edges]
    tables = np.split(dense(values), np.cumsum(lengths))
    back = [(edge[::-1], table) for edge, table in zip(edges, tables[len(edges) :], strict=False)]
    return dict([*zip(edges, tables, strict=False), *reversed(back)])
