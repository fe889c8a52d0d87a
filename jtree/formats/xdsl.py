"""GeNIe's XDSL, with table, deterministic and noisy-MAX nodes.

A noisy-MAX node lists its states from the highest level to the lowest. `strengths` lists each
parent's states from the strongest to the one with no effect, and `parameters` holds one
distribution per state in that order, then the leak. If the model declares the states in another
order, as for a noisy-OR, a property of the node keeps it, and the reader restores it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import TypeGuard

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.formats.builder import NetBuilder, shaped, unsupported
from jtree.formats.elements import Element, escaped, parse
from jtree.formats.output import NameRule, bayes_net, cpt_rows, rows_text, spelled
from jtree.formats.reordering import reordered
from jtree.models import BayesNet, Factor, Model, NoisyMax

_NAME = NameRule("XDSL", r"\w+", "an identifier is made of letters, digits and _")
_TITLE = NameRule("XDSL", r".*", "")
_KINDS = ("cpt", "deterministic", "noisymax")
_DECLARED_STATES = "jtree_states"


def read(text: str) -> BayesNet:
    root = parse(text, "smile")
    for temporal in root.all("dynamic"):
        for node in temporal.children:
            with node:
                raise unsupported(node.attribute("id"), "temporal")
    builder = NetBuilder(root.attributes.get("id", ""))
    for stray in (child for child in root.children if child.tag in _KINDS):
        with stray:
            raise ModelError(f"node {stray.attribute('id')!r} stands outside <nodes>")
    nodes = root.one("nodes").children
    for node in nodes:
        with node:
            name = node.attribute("id")
            if node.tag not in _KINDS:
                raise unsupported(name, node.tag)
            builder.add_variable(name, [state.attribute("id") for state in node.all("state")])
    for node in nodes:
        with node:
            _add_family(node, builder)
    return reordered(builder.finish(), dict(_declared_orders(nodes)))


def write(model: Model) -> Iterator[str]:
    net = bayes_net(model, "XDSL")
    names, declared = spelled(net, _NAME, _NAME)
    net = reordered(net, dict(_descending_orders(net)))
    title = _TITLE.check(net.name or "unknown")
    identifier = title if re.fullmatch(r"[A-Za-z]\w*", title) else "Network"
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<smile version="1.0" id="{identifier}" numsamples="10000">\n  <nodes>\n'
    order = _parents_first(net)
    for name in order:
        family, states = net.family(name), list(map(str, net.variables[name]))
        noisy = _noisy_max_fields(family) if _stays_noisy(family) else ""
        tag = "noisymax" if noisy else "cpt"
        yield f'    <{tag} id="{names[name]}">\n'
        yield from (f'      <state id="{state}" />\n' for state in states)
        if parents := net.parents(name):
            yield f"      <parents>{' '.join(names[parent] for parent in parents)}</parents>\n"
        yield noisy or f"      <probabilities>{' '.join(cpt_rows(net, name))}</probabilities>\n"
        if states != declared[name]:
            yield f'      <property id="{_DECLARED_STATES}">{" ".join(declared[name])}</property>\n'
        yield f"    </{tag}>\n"
    yield "  </nodes>\n  <extensions>\n"
    yield f'    <genie version="1.0" app="jtree" name="{escaped(title)}">\n'
    yield from (_drawing(names[name], index) for index, name in enumerate(order))
    yield "    </genie>\n  </extensions>\n</smile>\n"


def _add_family(node: Element, builder: NetBuilder) -> None:
    name = node.attribute("id")
    parents = node.one("parents").words() if any(node.all("parents")) else []
    shape = builder.start_cpt(name, parents)
    if node.tag == "cpt":
        builder.add_cpt(name, parents, shape, node.one("probabilities").numbers())
    elif node.tag == "deterministic":
        builder.add_outcomes(name, parents, shape, node.one("resultingstates").words())
    else:
        *heights, size = shape
        owner = f"the noisy-MAX of {name!r}"
        rows = shaped(node.one("parameters").numbers(), (sum(heights) + 1, size), owner)
        if rows.dtype == object:
            raise node.error(f"{owner} has a parameter beyond float64's range; give it a table")
        strengths = iter(node.one("strengths").numbers().tolist() if parents else [])
        effects: dict[Label, np.ndarray] = {}
        for parent, height in zip(parents, heights, strict=True):
            order = list(islice(strengths, height))
            if sorted(order) != list(range(height)):
                raise node.error(f"the strengths in {owner} must list each state of {parent!r}")
            effects[parent], rows = rows[np.argsort(order)], rows[height:]
        builder.net.add_noisy_max(name, effects, rows[0], levels=builder.states[name][::-1])


def _declared_orders(nodes: list[Element]) -> Iterator[tuple[Label, list[str]]]:
    """The orders kept in properties, unless another tool has changed a node's states since."""
    for node in nodes:
        for kept in node.all("property"):
            if kept.attributes.get("id") == _DECLARED_STATES:
                states = [state.attribute("id") for state in node.all("state")]
                if sorted(kept.words()) == sorted(states):
                    yield node.attribute("id"), kept.words()


def _descending_orders(net: BayesNet) -> Iterator[tuple[Label, list[Label]]]:
    """The states of each noisy-MAX node from the highest level down, if declared otherwise."""
    for name, states in net.variables.items():
        if _stays_noisy(family := net.family(name)):
            descending = [states[level] for level in reversed(family.levels)]
            if descending != list(states):
                yield name, descending


def _stays_noisy(family: Factor | NoisyMax) -> TypeGuard[NoisyMax]:
    """GeNIe's noisy-MAX needs a state of each parent that has no effect."""
    return isinstance(family, NoisyMax) and not any(
        _has_effect(effect, family).all() for effect in family.effects
    )


def _has_effect(effect: np.ndarray, family: NoisyMax) -> np.ndarray:
    """Which states of a parent can raise the child above its lowest level."""
    return effect[:, list(family.levels[1:])].sum(axis=1) > 0


def _noisy_max_fields(family: NoisyMax) -> str:
    strengths, rows = [], []
    for effect in family.effects:
        order = np.argsort(~_has_effect(effect, family), kind="stable")
        strengths += order.tolist()
        rows.append(effect[order])
    parameters = " ".join(rows_text(np.vstack([*rows, family.leak]), " "))
    return (
        f"      <strengths>{' '.join(map(str, strengths))}</strengths>\n"
        f"      <parameters>{parameters}</parameters>\n"
    )


def _parents_first(net: BayesNet) -> list[Label]:
    """The variables in declared order, but each after its parents, as XDSL requires."""
    placed: dict[Label, None] = {}
    waiting = list(reversed(list(net.variables)))
    while waiting:
        if missing := [parent for parent in net.parents(waiting[-1]) if parent not in placed]:
            waiting += reversed(missing)
        else:
            placed[waiting.pop()] = None
    return list(placed)


def _drawing(name: str, index: int) -> str:
    """The place of a node on GeNIe's canvas: a grid, eight across."""
    left, top = 40 + 150 * (index % 8), 40 + 100 * (index // 8)
    return (
        f'      <node id="{name}"><name>{name}</name><interior color="e5f6f7" />'
        '<outline color="000080" /><font color="000000" name="Arial" size="8" />'
        f"<position>{left} {top} {left + 100} {top + 50}</position></node>\n"
    )
