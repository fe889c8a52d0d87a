"""Writing UAI."""

from __future__ import annotations

from collections.abc import Iterator

from jtree.domain.labels import Label
from jtree.errors import FormatError
from jtree.formats.output.rows import dense_weights, rows_text
from jtree.models import BayesNet, InfluenceDiagram, Model

_PLURALS = {"title": "titles", "comment": "comments", "position": "positions"}
_PLURALS |= {"state_titles": "state titles", "experience": "experience counts"}


def write(model: Model, lost: dict[str, None]) -> Iterator[str]:
    if isinstance(model, InfluenceDiagram):
        raise FormatError("UAI holds no decisions or utilities; save as .xdsl, .net or .dne")
    number = {name: index for index, name in enumerate(model.variables)}
    sizes = [len(states) for states in model.variables.values()]
    if isinstance(model, BayesNet):
        model.validate()
        kind, factors = "BAYES", [model.family(name) for name in number]
    else:
        kind, factors = "MARKOV", model.to_factor_graph().factors
    yield f"{kind}\n{len(sizes)}\n{' '.join(map(str, sizes))}\n{len(factors)}\n"
    for factor in factors:
        scope = [number[name] for name in factor.variables]
        yield " ".join(map(str, [len(scope), *scope])) + "\n"
    for factor in factors:
        values = dense_weights(factor)
        yield f"\n{values.size}\n"
        for row in rows_text(values.reshape(-1, values.shape[-1] if values.ndim else 1), " "):
            yield f" {row}\n"
    if not (_is_numbered(tuple(number)) and all(map(_is_numbered, set(model.variables.values())))):
        lost["names: variables and states are numbered from 0 in declared order"] = None
    for scale in model.scales.values():
        lost["bins" if scale.bins else "state values"] = None
    for entry in model.metadata.model, *model.metadata.filled().values():
        for key in sorted(entry.keys() - {"deterministic"}, key=str):
            lost[_PLURALS.get(key, f"metadata {key!r}")] = None


def _is_numbered(labels: tuple[Label, ...]) -> bool:
    return all(str(label) == str(index) for index, label in enumerate(labels))
