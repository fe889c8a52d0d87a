"""Seeded models that are small enough to enumerate, and awkward on purpose."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.models import BayesNet, InfluenceDiagram, MarkovNet, Model
from jtree.query import CompiledModel, compile

STYLES = ("plain", "zeros", "ties", "extreme", "bayes", "wide", "long")
"""Seed s gives the style at s modulo their number."""


class Problem(NamedTuple):
    """A model with some evidence, which may be impossible."""

    model: Model
    evidence: dict[Label, Any]
    likelihood: dict[Label, Any]

    @property
    def given(self) -> dict[str, Any]:
        """The keywords of a query."""
        return {"evidence": self.evidence, "likelihood": self.likelihood}


def garden() -> CompiledModel:
    """The compiled net of the docstrings' examples: `rain` and the `hose` make the grass `wet`."""
    net = BayesNet()
    for name, states in ("rain", ["no", "yes"]), ("hose", ["off", "on"]), ("wet", ["no", "yes"]):
        net.add_variable(name, states)
    net.add_cpt("rain", [0.8, 0.2])
    net.add_cpt("hose", [0.7, 0.3])
    net.add_cpt("wet", [[[1, 0], [0.1, 0.9]], [[0.2, 0.8], [0.02, 0.98]]], ["rain", "hose"])
    return compile(net)


def umbrella() -> InfluenceDiagram:
    """The diagram of the examples: take the `umbrella`, given a `forecast` of `rain`?"""
    diagram = InfluenceDiagram()
    diagram.add_variable("rain", ["no", "yes"])
    diagram.add_variable("forecast", ["dry", "wet"])
    diagram.add_cpt("rain", [0.7, 0.3])
    diagram.add_cpt("forecast", [[0.8, 0.2], [0.3, 0.7]], ["rain"])
    diagram.add_decision("umbrella", ["leave", "take"], ["forecast"])
    diagram.add_utility("comfort", [[100, 80], [0, 70]], ["rain", "umbrella"])
    return diagram


def random_problem(seed: int) -> Problem:
    """Among them are constant and repeated factors, one-state and isolated variables, zeros,
    ties, log weights of 1000, axes longer than a vector, and products that need rescaling."""
    generator = np.random.default_rng(seed)
    style = STYLES[seed % len(STYLES)]
    if style == "wide":
        sizes = generator.permutation([2, 3, 5, 9, 11, int(generator.integers(1, 18))])
    else:
        sizes = generator.choice([1, 2, 2, 2, 3, 3, 4], generator.integers(1, 9))
    model = BayesNet() if style == "bayes" else MarkovNet()
    for number, size in enumerate(sizes):
        model.add_variable(f"v{number}", [f"s{state}" for state in range(size)])
    if isinstance(model, BayesNet):
        _add_cpts(model, generator)
    else:
        _add_factors(model, style, generator)
    return Problem(model, *random_evidence(model, generator))


def _add_cpts(model: BayesNet, generator: np.random.Generator) -> None:
    names = generator.permutation(list(model.variables)).tolist()
    for position, name in enumerate(names):
        parents = generator.permutation(names[:position])[: generator.integers(4)].tolist()
        shape = [len(model.variables[variable]) for variable in [*parents, name]]
        table = generator.random(shape) * (generator.random(shape) < 0.8)
        table[..., 0] += table.sum(axis=-1) == 0
        model.add_cpt(name, table / table.sum(axis=-1, keepdims=True), parents)


def _add_factors(model: MarkovNet, style: str, generator: np.random.Generator) -> None:
    names = list(model.variables)
    for _ in range(80 if style == "long" else generator.integers(2 * len(names) + 1)):
        scope = generator.permutation(names)[: generator.choice([0, 1, 2, 2, 2, 3, 3])].tolist()
        shape = [len(model.variables[name]) for name in scope]
        possible = generator.random(shape) < (
            0.85 if style in ("zeros", "extreme") and scope else 1
        )
        if style == "extreme":
            logs = generator.choice([-1000, -400, 0, 400, 1000], shape) + generator.random(shape)
            model.add_factor(scope, np.where(possible, logs, -np.inf), log=True)
        elif style == "ties":
            model.add_factor(scope, generator.choice([0, 1, 1, 1, 2, 2] if scope else [2], shape))
        else:
            magnitude = 1e-9 if style == "long" else 3
            model.add_factor(scope, (0.05 + generator.random(shape)) * possible * magnitude)


def random_evidence(
    model: Model, generator: np.random.Generator
) -> tuple[dict[Label, Any], dict[Label, Any]]:
    """Hard and set evidence, and likelihoods that reach 1e-300 and zero."""
    evidence: dict[Label, Any] = {}
    likelihood = {}
    hard, soft = generator.choice([0, 0.15, 0.4]), generator.choice([0, 0.25])
    for name, states in model.variables.items():
        first, second = (states[index] for index in generator.integers(len(states), size=2))
        if generator.random() < hard:
            evidence[name] = {first, second} if generator.random() < soft else first
        if generator.random() < soft:
            likelihood[name] = generator.choice([0, 1e-300, 0.2, 0.5, 1, 1, 7, 7], len(states))
    return evidence, likelihood
