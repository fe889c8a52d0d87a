"""The format of the UAI inference competitions. Variables and states are numbered from 0."""

from __future__ import annotations

from math import prod

import numpy as np

from jtree.errors import ModelError
from jtree.formats.builder import check_states
from jtree.formats.content import FileContent
from jtree.formats.numbers import amount, as_weights, to_shape
from jtree.formats.tokens import UAI_SYNTAX, Tokens
from jtree.models import BayesNet, MarkovNet

_ROUNDING = 1e-12
"""How far from one the rows of a BAYES file may sum for it to be read as a `BayesNet`."""


def read(text: str) -> FileContent:
    """The tables as written. BAYES files that have evidence folded in give a `MarkovNet`."""
    net = MarkovNet()
    with Tokens(text, UAI_SYNTAX) as tokens:
        if tokens.peek().upper() not in ("BAYES", "MARKOV"):
            raise tokens.unexpected("the UAI word 'BAYES' or 'MARKOV'")
        directed = tokens.take().upper() == "BAYES"
        sizes = tokens.counted("variables", "a number of states")
        check_states(sizes)
        for variable, size in enumerate(sizes):
            net.add_variable(variable, size)
        scopes = [_scope(tokens, len(sizes)) for _ in range(tokens.count("the number of factors"))]
        for index, scope in enumerate(scopes):
            shape = [sizes[variable] for variable in scope]
            entries = tokens.count(f"the size of table {index}")
            if entries != prod(shape):
                raise tokens.error(
                    f"table {index} declares {entries:,} entries, "
                    f"but its variables need {amount(shape)}"
                )
            table = to_shape(tokens.numbers(entries), shape, "the table")
            net.add_factor(scope, *as_weights(table, f"table {index}"))
        tokens.expect_end(f"{len(scopes)} tables")
    return FileContent((directed and _as_bayes_net(net)) or net)


def _scope(tokens: Tokens, variables: int) -> list[int]:
    scope = tokens.counted("a factor's variables", "a variable's number")
    if scope and max(scope) >= variables:
        raise tokens.error(f"there is no variable {max(scope)}; the file declares {variables}")
    if len(set(scope)) < len(scope):
        raise tokens.error("this factor lists a variable twice")
    return scope


def _as_bayes_net(net: MarkovNet) -> BayesNet | None:
    factors = net.factors
    if len(factors) != len(net.variables):
        return None
    bayes = BayesNet.over(net)
    try:
        for scope, values, log, _ in factors:
            if log or not scope:
                return None
            sums = values.reshape(-1, len(net.variables[scope[-1]])).sum(axis=1)
            if np.abs(sums - 1).max() > _ROUNDING:
                return None
            bayes.add_cpt(scope[-1], values, scope[:-1])
        bayes.validate()
    except ModelError:
        return None
    return bayes
