"""`jtree solve`: the best strategy of an influence diagram."""

from __future__ import annotations

from math import isnan
from typing import Any

import click

from jtree.cli.evidence import TypedEvidence, evidence_options
from jtree.cli.options import ModelSource, json_option, model_options
from jtree.cli.printing import print_json, print_text
from jtree.decisions import Strategy, solve


@click.command("solve")
@model_options
@evidence_options
@click.option("--forgetting", is_flag=True, help="A decision knows only its own parents.")
@json_option
def command(source: ModelSource, findings: TypedEvidence, forgetting: bool, as_json: bool) -> None:
    """Print the best policy of each decision, and what each option is worth."""
    diagram: Any
    diagram, settings = source.load()
    evidence, likelihood = findings.read(diagram)
    settings.pop("order", None)
    strategy = solve(diagram, evidence, forgetting, likelihood=likelihood, **settings)
    if not as_json:
        return print_text(strategy.text())
    policies = {name: _rules(strategy, name) for name in strategy.decisions}
    summary = {"expected_utility": strategy.expected_utility, "optimal": strategy.optimal}
    print_json({**summary, "policies": policies})


def _rules(strategy: Strategy, decision: Any) -> list[dict[str, Any]]:
    policy, worths = strategy.policy(decision), strategy.utilities(decision)
    rows = worths.values.reshape(-1, len(options := policy.states[-1])).tolist()
    return [
        {
            "known": dict(zip(policy.variables, setting, strict=False)),
            "choice": choice,
            "utilities": {o: None if isnan(u) else u for o, u in zip(options, row, strict=True)},
        }
        for (setting, choice), row in zip(policy.choices().items(), rows, strict=True)
    ]
