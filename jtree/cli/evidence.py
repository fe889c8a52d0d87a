"""The options that give evidence."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import click

from jtree.cli.options import bundled
from jtree.domain.labels import Label, LabelIndex
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError
from jtree.formats.evidence import HasVariables, load_evidence, split_assignment


@dataclass(frozen=True)
class TypedEvidence:
    """The evidence options, as typed."""

    assignments: tuple[str, ...]
    likelihoods: tuple[str, ...]
    evidence_files: tuple[str, ...]

    def read(self, model: HasVariables) -> tuple[dict[Label, Any], dict[Label, list[float]]]:
        """The `evidence` and `likelihood` of a query, in the model's own labels."""
        domain = Domain(model.variables)
        findings = [f for path in self.evidence_files for f in load_evidence(path, model).items()]
        findings += [_finding(text, domain) for text in self.assignments]
        likelihoods = [_likelihood(text, domain) for text in self.likelihoods]
        return _once_each(findings), _once_each(likelihoods)


evidence_options = bundled(
    "findings",
    TypedEvidence,
    click.option(
        "-e",
        "--evidence",
        "assignments",
        multiple=True,
        metavar="NAME=STATE",
        help='A finding. NAME=A,B means "one of these". Repeat for each variable.',
    ),
    click.option(
        "-l",
        "--likelihood",
        "likelihoods",
        multiple=True,
        metavar="NAME=W1,W2,...",
        help="A weight for each state, which multiplies the model.",
    ),
    click.option(
        "--evidence-file",
        "evidence_files",
        multiple=True,
        type=click.Path(),
        metavar="FILE",
        help="Findings as JSON, lines of NAME=STATE, or a UAI evidence file.",
    ),
)
"""Adds the evidence options. The command receives `findings`, a `TypedEvidence`."""


def _split(text: str, domain: Domain, form: str) -> tuple[int, str]:
    """The variable and the rest."""
    if "=" not in text:
        raise EvidenceError(f"expected {form}, found {text!r}")
    name, value = split_assignment(text, LabelIndex(domain.names))
    return domain.variable(name), value


def _finding(text: str, domain: Domain) -> tuple[Label, Any]:
    variable, value = _split(text, domain, "NAME=STATE")
    is_state = domain.state_indexes[variable].find(value) is not None
    parts = [value] if is_state else value.strip().strip("{}").split(",")
    states = {domain.states[variable][domain.state(variable, part)] for part in parts}
    return domain.names[variable], states if len(states) > 1 else states.pop()


def _likelihood(text: str, domain: Domain) -> tuple[Label, list[float]]:
    variable, value = _split(text, domain, "NAME=W1,W2,...")
    name = domain.names[variable]
    words = value.strip().strip("[]").split(",")
    try:
        weights = list(map(float, words))
    except ValueError:
        raise EvidenceError(
            f"the likelihood of {name!r} must be numbers set apart by commas, not {value!r}"
        ) from None
    for word, weight in zip(words, weights, strict=True):
        if abs(weight) < sys.float_info.min and float(word.lower().partition("e")[0]):
            raise EvidenceError(
                f"the likelihood of {name!r} holds {word.strip()}, which is too small for a "
                "float64; multiply all its weights by one number, as only their ratios matter"
            )
    return name, weights


def _once_each(pairs: list[tuple[Label, Any]]) -> dict[Label, Any]:
    values: dict[Label, Any] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise EvidenceError(
                f"{name!r} is given twice, as {values[name]!r} and {value!r}; give it once, "
                'with NAME=A,B for "one of these"'
            )
    return values
