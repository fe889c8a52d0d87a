"""The options that give evidence."""

from __future__ import annotations

import sys
from functools import wraps
from typing import Any, NamedTuple

import click

from jtree.cli.options import Command, ModelSource, bundled, json_option, model_options
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError
from jtree.formats.evidence import Modelled, WrittenFindings, domain_of

Case = tuple[dict[Label, Any], dict[Label, list[float]]]
"""The `evidence` and `likelihood` of a query, in the model's own labels."""


class TypedEvidence(NamedTuple):
    """The evidence options, as typed."""

    assignments: tuple[str, ...]
    likelihoods: tuple[str, ...]
    evidence_files: tuple[str, ...]

    def read(self, model: Modelled) -> Case:
        findings = WrittenFindings(domain_of(model))
        for path in self.evidence_files:
            findings.add_file(path)
        for text in self.assignments:
            findings.add_assignment(text)
        likelihood: dict[Label, list[float]] = {}
        for text in self.likelihoods:
            variable, value = findings.split(text, "NAME=W1,W2,...")
            weights = _weights(name := findings.domain.names[variable], value)
            if likelihood.setdefault(name, weights) is not weights and likelihood[name] != weights:
                raise EvidenceError(f"the likelihood of {name!r} is given twice")
        return findings.evidence, likelihood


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


def one_case(function: Command) -> Command:
    """Adds MODEL, evidence and `--json`. The command receives the compiled model, and the case."""

    @model_options
    @evidence_options
    @json_option
    @wraps(function)
    def command(source: ModelSource, findings: TypedEvidence, **others: Any) -> None:
        compiled = source.compile(once=True)
        function(compiled, findings.read(compiled), **others)

    return command


target_argument = click.argument("target", metavar="VARIABLE=STATE", nargs=-1, required=True)


def read_target(words: tuple[str, ...], domain: Domain) -> tuple[Label, Label]:
    """The variable and the state, typed as one word or as two."""
    variable, state = WrittenFindings(domain).split("=".join(words), "VARIABLE=STATE")
    return domain.names[variable], state


def _weights(name: Label, value: str) -> list[float]:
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
    return weights
