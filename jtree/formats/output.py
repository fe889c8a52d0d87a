"""What the writers share: names that a format can hold, and numbers at full precision."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jtree.domain.labels import Label, repeated
from jtree.errors import FormatError, TooLargeError
from jtree.limits import MAX_FILE_WORDS
from jtree.models import BayesNet, Factor, Model, NoisyMax
from jtree.models.factor import LOG_RANGE

_NOT_TEXT = "[\x00-\x1f\ud800-\udfff\ufffd-\uffff]"


class NameRule(NamedTuple):
    """The names that a format can hold, as a pattern and in words."""

    format: str
    pattern: str
    rule: str

    def check(self, label: Label, place: str = "") -> str:
        """The text of `label`, if the format can hold it."""
        text = str(label)
        if re.search(_NOT_TEXT, text):
            rule = "a name cannot hold control characters or invalid text"
        elif not re.fullmatch(self.pattern, text):
            rule = self.rule
        else:
            return text
        raise FormatError(
            f"{self.format} cannot hold the name {label!r}{place}: {rule}; "
            "rename it, or save as .jtree"
        )

    def check_all(self, labels: Sequence[Label], place: str = "") -> list[str]:
        texts = [self.check(label, place) for label in labels]
        if len(set(texts)) < len(texts):
            text = repeated(texts)
            raise FormatError(
                f"{self.format} cannot tell the number {text} from the text {text!r}{place}"
            )
        return texts


def bayes_net(model: Model, format: str) -> BayesNet:
    """`model`, which must be a complete Bayes net."""
    if not isinstance(model, BayesNet):
        raise FormatError(
            f"{format} holds only Bayes nets, not a {type(model).__name__}; save as .uai or .jtree"
        )
    if not model.variables:
        raise FormatError(f"{format} needs at least one variable")
    model.validate()
    return model


def spelled(
    model: Model, names: NameRule, states: NameRule
) -> tuple[dict[Label, str], dict[Label, list[str]]]:
    """The text of each variable's name, and of its states."""
    variables = model.variables
    return (
        dict(zip(variables, names.check_all(list(variables)), strict=True)),
        {name: states.check_all(labels, f" in {name!r}") for name, labels in variables.items()},
    )


def dense_weights(table: Factor | NoisyMax) -> np.ndarray:
    """Every weight of a table. Refuses one that would be lost or could not be read back."""
    entries = table.entries if isinstance(table, NoisyMax) else table.values.size
    if entries > MAX_FILE_WORDS // 2:
        raise TooLargeError(
            f"the table over {len(table.variables)} variables that ends in "
            f"{table.variables[-1]!r} is too large to write out in full; save as .jtree"
        )
    factor = table.full_factor() if isinstance(table, NoisyMax) else table
    if factor.is_sparse:
        factor = factor._replace(values=factor.values.todense())
    if factor.log and (np.abs(factor.values[factor.values > -np.inf]) > LOG_RANGE).any():
        raise FormatError(
            f"the table over {list(factor.variables)} has log weights beyond the range of "
            "float64, which other tools would read as zero or infinite; save as .jtree"
        )
    return np.asarray(factor.weights())


def rows_text(rows: np.ndarray, separator: str) -> Iterator[str]:
    """Each row of a matrix, in the fewest digits that read back as the same float64."""
    for start in range(0, len(rows), 4096):
        block = rows[start : start + 4096]
        spell = _all_digits if ((block > 0) & (block < sys.float_info.min)).any() else repr
        for row in block.tolist():
            yield separator.join(map(spell, row))


def _all_digits(weight: float) -> str:
    """The shortest text of a subnormal number can be 1% off, for a reader with a wider range."""
    return f"{weight:.16e}" if 0 < weight < sys.float_info.min else repr(weight)


def cpt_rows(net: BayesNet, name: Label, separator: str = " ") -> Iterator[str]:
    """The rows of a CPT as text, the last parent changing fastest."""
    values = dense_weights(net.family(name))
    return rows_text(values.reshape(-1, len(net.variables[name])), separator)
