"""Arcs, and the edits that change them. An edit that fails leaves the model as it was."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.display.outline import Outline
from jtree.domain.arcs import ancestors
from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.errors import ModelError
from jtree.factors.checks import fill_zero_rows, shaped
from jtree.factors.factor import Factor
from jtree.factors.noisy import Family, renamed
from jtree.factors.tabulating import row_number
from jtree.models import editing
from jtree.models.conditional import ConditionalModel

if TYPE_CHECKING:
    import networkx as nx

Change = Callable[[], None]
"""An edit that has been worked out, and cannot fail when it is made."""


class DirectedModel(ConditionalModel):
    """What Bayes nets and influence diagrams share."""

    def set_row(self, name: Label, given: Mapping[Label, Any], row: Any, log: bool = False) -> None:
        """Change one row of a CPT. A noisy-MAX or a gate becomes a full table.

        Args:
            name: The child.
            given: A state of each parent, by name.
            row: The child's probabilities: a list, or a mapping by state.
            log: Whether `row` holds their logarithms.

        >>> from jtree import BayesNet
        >>> net = BayesNet()
        >>> net.add_variable("rain", ["no", "yes"])
        >>> net.add_variable("wet", ["no", "yes"])
        >>> net.add_arc("rain", "wet")
        >>> net.set_row("wet", {"rain": "yes"}, [0.1, 0.9])
        >>> net.cpt("wet").values.tolist()
        [[0.5, 0.5], [0.1, 0.9]]
        """
        family, owner = self._with_zero_rows(name), f"the CPT of {name!r}"
        parents = family.variables[:-1]
        if not (hasattr(given, "keys") and set(given.keys()) == set(parents)):
            raise ModelError(
                f"to name a row of {owner}, give a mapping with a state for each of "
                f"{list(parents)}, not {given!r}"
            )
        indexes = [LabelIndex(self._states[p], self._scales.get(p)) for p in parents]
        number = row_number([given[parent] for parent in parents], parents, indexes, owner)
        row = self._dense_rows(row, (name,), f"the new row of {owner}", log)
        shape = self.shape(family.variables, owner)
        self._replacing(editing.with_row(family, shape, number, row, log))()

    def add_arc(self, parent: Label, child: Label) -> None:
        """Make `parent` the last parent of `child`, which changes no probability.

        Each row of the CPT is repeated for the new parent's states, which share out its
        experience. A child with no CPT gets a uniform one.

        >>> from jtree.testing import garden
        >>> net = garden().model.copy()
        >>> net.add_arc("rain", "hose")
        >>> net.parents("hose")
        ('rain',)
        """
        self.shape((parent,), "the arc")
        self._check_node(child, "the arc")
        if parent in self._parents_so_far(child):
            raise ModelError(f"there is already an arc from {parent!r} to {child!r}")
        # Either walk would find a cycle, so the shorter one is enough.
        walks = ancestors([parent], self._parents_so_far), ancestors([child], self._children_of)
        if any(above == child or below == parent for above, below in zip(*walks, strict=False)):
            import networkx as nx

            cycle = [*nx.shortest_path(self.to_networkx(), child, parent), child]
            raise ModelError(f"the arc would close a cycle: {_arrows(cycle)}")
        self._add_parent(parent, child)

    def remove_arc(self, parent: Label, child: Label) -> None:
        """Remove an arc. The child's CPT is averaged over the parent's prior.

        The prior is the parent's marginal with nothing observed. The experience of the rows that
        are merged adds up.

        >>> from jtree import BayesNet
        >>> net = BayesNet()
        >>> net.add_variable("rain", ["no", "yes"])
        >>> net.add_variable("wet", ["no", "yes"])
        >>> net.add_cpt("rain", [0.75, 0.25])
        >>> net.add_cpt("wet", [[1, 0], [0, 1]], parents=["rain"])
        >>> net.remove_arc("rain", "wet")
        >>> net.parents("wet"), round(net.cpt("wet")["yes"], 6)
        ((), 0.25)
        """
        self._check_node(child, "the arc")
        if parent not in (parents := self._parents_so_far(child)):
            raise ModelError(f"{parent!r} is no parent of {child!r}; {nearest(parent, parents)}")
        self._dropping_parent(parent, child, lambda: self._log_prior(parent))()

    def remove_variable(self, name: Label) -> None:
        """Remove the variable `name`, and each arc out of it as `remove_arc` does.

        >>> from jtree.testing import garden
        >>> net = garden().model.copy()
        >>> net.remove_variable("hose")
        >>> net.parents("wet")
        ('rain',)
        """
        self._check_node(name, "the request to remove a variable")
        log_prior = cache(lambda: self._log_prior(name))
        for change in [self._dropping_parent(name, c, log_prior) for c in self._children_of(name)]:
            change()
        self._forget(name)

    def children(self, name: Label) -> tuple[Label, ...]:
        """The nodes that have `name` as a parent, in declared order.

        >>> from jtree.testing import garden
        >>> garden().model.children("rain")
        ('wet',)
        """
        self._check_node(name, "the request for children")
        found = self._children_of(name)
        return tuple(filter(found.__contains__, self._nodes()) if len(found) > 1 else found)

    def validate(self) -> None:
        """Raise `ModelError` for a missing CPT, a cycle, or an undefined row that can occur.

        >>> from jtree.testing import garden
        >>> garden().model.validate()
        """
        self.check_arcs()
        if self._undefined and not self._undefined_are_safe:
            from jtree.models.inference import check_unreachable

            net = self._as_bayes_net()
            for name in self._undefined:
                check_unreachable(net, name)
            self._undefined_are_safe = True

    def check_arcs(self) -> None:
        """As `validate`, but it lets any row be undefined.

        >>> DirectedModel().check_arcs()
        """
        families, seen = self._families, set[Label]()
        for name in self._states:
            seen.add(name)
            if not seen.issuperset(
                families[name].variables if name in families else self.parents(name)
            ):
                break
        else:
            return  # Parents come before their children, so there is no cycle to look for.
        try:
            TopologicalSorter({name: self.parents(name) for name in self._states}).prepare()
        except CycleError as error:
            raise ModelError(f"the arcs form a cycle: {_arrows(error.args[1])}") from None

    def to_networkx(self) -> nx.DiGraph:
        """The arcs from parents to children.

        >>> from jtree.testing import garden
        >>> list(garden().model.to_networkx().edges)
        [('rain', 'wet'), ('hose', 'wet')]
        """
        import networkx as nx

        graph = nx.empty_graph(self._nodes(), nx.DiGraph)
        graph.add_edges_from((p, name) for name in [*graph] for p in self._parents_so_far(name))
        return graph

    def moral_graph(self) -> nx.Graph:
        """The undirected graph that joins each variable to its parents, and those to each other.

        >>> from jtree.testing import garden
        >>> garden().model.moral_graph().has_edge("rain", "hose")
        True
        """
        import networkx as nx

        return nx.moral_graph(self.to_networkx())

    def outline(self) -> Outline:
        families = [(*self._parents_so_far(name), name) for name in self._nodes()]
        return super().outline()._replace(scopes=families, directed=True)

    def _as_bayes_net(self) -> ConditionalModel:
        return self

    def _log_prior(self, name: Label) -> np.ndarray:
        from jtree.models.inference import log_prior

        try:
            return log_prior(self._as_bayes_net(), name)
        except ModelError as error:
            raise ModelError(f"this edit averages over the prior of {name!r}: {error}") from None

    def _parents_so_far(self, name: Label) -> tuple[Label, ...]:
        """As `parents`, but none for a variable that has no CPT yet."""
        return self._families[name].variables[:-1] if name in self._families else ()

    def _children_of(self, name: Label) -> set[Label]:
        if self._children is None:
            children: dict[Label, set[Label]] = {}
            for child in self._nodes():
                for parent in self._parents_so_far(child):
                    children.setdefault(parent, set()).add(child)
            self._children = children
        return {c for c in [*self._children.get(name, ())] if name in self._parents_so_far(c)}

    def _add_parent(self, parent: Label, child: Label) -> None:
        if child not in self._families:
            return self.add_cpt(child, None, [parent])
        family, size = self._with_zero_rows(child), len(self._states[parent])
        shape = self.shape(family.variables, "the arc")
        wider = editing.with_parent(family, shape, parent, size)
        if (experience := self._experience(child, shape)) is not None:
            experience = experience / size
            if experience.ndim:
                experience = experience[..., None].repeat(size, axis=-1)
        return self._replacing(wider, experience)()

    def _dropping_parent(self, parent: Label, child: Label, log_prior: editing.LogPrior) -> Change:
        family = self._with_zero_rows(child)
        shape, axis = self.shape(family.variables, "the arc"), family.variables.index(parent)
        if (experience := self._experience(child, shape)) is not None:
            experience = experience.sum(axis) if experience.ndim else experience * shape[axis]
        return self._replacing(editing.without_parent(family, shape, parent, log_prior), experience)

    def _experience(self, name: Label, shape: tuple[int, ...]) -> np.ndarray | None:
        """A variable's stored experience: one number, or an array with an axis for each parent."""
        stored = self._metadata.get(name, {}).get("experience")
        if stored is None or not isinstance(self._families[name], Factor):
            return None
        try:
            counts = np.array(stored, float)
            return counts.reshape(shape[:-1]) if counts.ndim and shape[:-1] else counts.reshape(())
        except (TypeError, ValueError):
            raise ModelError(
                f"the experience of {name!r} must be a number, or an array of shape {shape[:-1]}"
            ) from None

    def _with_zero_rows(self, name: Label) -> Family:
        """The CPT with zeros in its undefined rows, as `editing` takes it."""
        family = self.family(name)
        if isinstance(family, Factor) and name in self._undefined:
            return editing.with_zero_rows(family, self._undefined[name])
        return family

    def _replacing(self, family: Family, experience: np.ndarray | None = None) -> Change:
        """The change to a CPT that `editing` made."""
        name, undefined = family.variables[-1], None
        if isinstance(family, Factor) and name in self._undefined:
            shape = self.shape(family.variables, "the CPT")
            values, undefined = fill_zero_rows(family.values, shape, "the CPT", family.log)
            family = family._replace(values=shaped(values, shape))

        def change() -> None:
            self.set_family(family, undefined)
            if experience is not None:
                self.metadata[name]["experience"] = (
                    experience if experience.ndim else float(experience)
                )

        return change

    def _rename(self, new: Callable[[Label], Label]) -> None:
        super()._rename(new)
        self._children = None
        self._undefined = {new(name): rows for name, rows in self._undefined.items()}
        self._families = {new(name): renamed(f, new) for name, f in self._families.items()}

    def _forget(self, name: Label) -> None:
        super()._forget(name)
        self._families.pop(name, None)
        self._undefined.pop(name, None)


def _arrows(path: list[Label]) -> str:
    return " -> ".join(map(repr, path))
