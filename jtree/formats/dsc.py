"""DSC, the format of Microsoft's MSBN, as bnlearn writes it. Rows name states by number."""

from __future__ import annotations

from jtree.formats.builder import NetBuilder
from jtree.formats.content import FileContent
from jtree.formats.numbers import optional_numbers
from jtree.formats.rows import read_cpt, read_states
from jtree.formats.tokens import C_COMMENT, PLAIN_STRING, Syntax, Tokens, unquoted

SYNTAX = Syntax("{}()[];|", ",:=", f"{C_COMMENT}|{PLAIN_STRING}", '/"')


def read(text: str) -> FileContent:
    builder = NetBuilder()
    with builder, Tokens(text, SYNTAX) as tokens:
        cpts = []
        while tokens.peek():
            if tokens.accept("node"):
                _read_node(tokens, builder)
            elif tokens.accept("probability"):
                cpts.append(tokens.at)
                tokens.at = tokens.find("}") + 1
            elif tokens.accept("belief") or tokens.peek() == "network":
                tokens.expect("network")
                builder.net.name = tokens.name("the network's name")
            elif tokens.peek() in ("properties", "{"):
                tokens.skip_block()
            elif not tokens.accept(";"):
                raise tokens.unexpected("the DSC word 'belief', 'node' or 'probability'")
        numbers = {
            name: [str(number) for number in range(len(states))]
            for name, states in builder.states.items()
        }
        for tokens.at in cpts:
            read_cpt(tokens, builder, numbers)
    return builder.finish()


def _read_node(tokens: Tokens, builder: NetBuilder) -> None:
    name = tokens.name("a node's name")
    tokens.expect("{")
    while not tokens.accept("}"):
        attribute = tokens.name("an attribute or '}'")
        if attribute == "type":
            builder.add_node(name, read_states(tokens, name))
            continue
        words = [unquoted(word) for word in tokens.until(";") if word not in "()"]
        if attribute == "name":
            builder.describe(name, title=" ".join(words))
        elif attribute == "position":
            builder.describe(name, position=optional_numbers(words))
    if name not in builder.states:
        raise tokens.error(f"node {name!r} has no 'type : discrete' line")
