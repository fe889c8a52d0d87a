"""BIF, the Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import product

from jtree.formats.builder import NetBuilder
from jtree.formats.output import NameRule, bayes_net, cpt_rows, spelled
from jtree.formats.rows import read_cpt, read_states
from jtree.formats.tokens import C_COMMENT, PLAIN_STRING, Syntax, Tokens, unquoted
from jtree.models import BayesNet, Model

SYNTAX = Syntax("{}()[];|", ",", f"{C_COMMENT}|{PLAIN_STRING}", '/"')

_NAME = NameRule("BIF", r'[^"]*', "a name cannot hold a double quote")
_RESERVED = (
    "network",
    "variable",
    "probability",
    "property",
    "type",
    "discrete",
    "default",
    "table",
)
_BARE = r'(?:[^\s{}()\[\];|,"/]|/(?![/*]))+'


def read(text: str) -> BayesNet:
    builder = NetBuilder()
    with Tokens(text, SYNTAX) as tokens:
        cpts = []
        while tokens.peek():
            keyword = tokens.take().lower()
            if keyword == "variable":
                _read_variable(tokens, builder)
            elif keyword == "probability":
                cpts.append(tokens.at)
                tokens.at = tokens.find("}") + 1
            elif keyword == "network":
                builder.net.name = " ".join(map(unquoted, tokens.until("{")))
                while not tokens.accept("}"):
                    _skip_property(tokens, "'property' or '}'")
            elif keyword != ";":
                tokens.at -= 1
                raise tokens.unexpected("the BIF word 'network', 'variable' or 'probability'")
        # A CPT may come before the variables that it names.
        for tokens.at in cpts:
            read_cpt(tokens, builder, builder.states)
    return builder.finish()


def write(model: Model) -> Iterator[str]:
    net = bayes_net(model, "BIF")
    names, states = spelled(net, _NAME, _NAME)
    words = {name: _word(text) for name, text in names.items()}
    labels = {name: [_word(text) for text in texts] for name, texts in states.items()}
    yield f"network {_word(_NAME.check(net.name or 'unknown'))} {{\n}}\n"
    for name, word in words.items():
        yield f"variable {word} {{\n"
        yield f"  type discrete [ {len(labels[name])} ] {{ {', '.join(labels[name])} }};\n}}\n"
    for name, word in words.items():
        parents, rows = net.parents(name), cpt_rows(net, name, ", ")
        if parents:
            yield f"probability ( {word} | {', '.join(words[parent] for parent in parents)} ) {{\n"
            for case, row in zip(product(*[labels[p] for p in parents]), rows, strict=True):
                yield f"  ({', '.join(case)}) {row};\n"
        else:
            yield f"probability ( {word} ) {{\n  table {next(rows)};\n"
        yield "}\n"


def _word(text: str) -> str:
    return text if re.fullmatch(_BARE, text) and text not in _RESERVED else f'"{text}"'


def _skip_property(tokens: Tokens, expected: str) -> None:
    if tokens.peek().lower() != "property":
        raise tokens.unexpected(expected)
    tokens.until(";")


def _read_variable(tokens: Tokens, builder: NetBuilder) -> None:
    name = tokens.name("a variable's name")
    tokens.expect("{")
    while not tokens.accept("}"):
        if tokens.peek().lower() == "type":
            tokens.at += 1
            builder.add_variable(name, read_states(tokens, name))
        else:
            _skip_property(tokens, "'type', 'property' or '}'")
    if name not in builder.states:
        raise tokens.error(f"variable {name!r} has no 'type discrete' line")
