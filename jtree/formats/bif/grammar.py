"""The whole grammar of BIF, read word by word."""

from __future__ import annotations

from jtree.errors import FormatError
from jtree.formats.bif.quoting import with_quoted_states
from jtree.formats.builder import NetBuilder
from jtree.formats.content import FileContent
from jtree.formats.properties import read_properties
from jtree.formats.rows import read_cpt, read_states
from jtree.formats.tokens import C_COMMENT, PLAIN_STRING, Syntax, Tokens

SYNTAX = Syntax("{}()[];|", ",", f"{C_COMMENT}|{PLAIN_STRING}", '/"')


def read_words(text: str) -> FileContent:
    try:
        return _read(text)
    except FormatError:
        if (quoted := with_quoted_states(text)) == text:
            raise
    return _read(quoted)


def _read(text: str) -> FileContent:
    builder, own = NetBuilder(), []
    with builder, Tokens(text, SYNTAX) as tokens:
        cpts, in_network = [], False
        while tokens.peek() or in_network:
            keyword = tokens.take("'}'").lower()
            if keyword == "variable":
                _read_variable(tokens, builder)
                builder.details["nested"] = in_network
            elif keyword == "probability":
                cpts.append(tokens.at)
                tokens.at = tokens.find("}") + 1
            elif keyword == "network" and not in_network:
                builder.net.name, in_network = " ".join(tokens.names_until("{")), True
            elif keyword == "property" and in_network:
                own.append(" ".join(tokens.until(";")))
            elif keyword == "}" and in_network:
                in_network = False
            elif keyword != ";":
                tokens.at -= 1
                raise tokens.unexpected("the BIF word 'network', 'variable' or 'probability'")
        # A CPT may come before the variables that it names.
        for tokens.at in cpts:
            read_cpt(tokens, builder, builder.states)
    builder.details["tables"] = list(builder.given)
    builder.describe(None, **read_properties(own)[1])
    return builder.finish()


def _read_variable(tokens: Tokens, builder: NetBuilder) -> None:
    name, states, properties = tokens.name("a variable's name"), None, []
    tokens.expect("{")
    while (keyword := tokens.take("'}'").lower()) != "}":
        if keyword == "type" and states is None:
            states, declared = read_states(tokens, name), tokens.at
        elif keyword == "property":
            properties.append(" ".join(tokens.until(";")))
        else:
            tokens.at -= 1
            raise tokens.unexpected("one 'type', 'property' or '}'")
    if states is None:
        raise tokens.error(f"variable {name!r} has no 'type discrete' line")
    scale, metadata = read_properties(properties, states) if properties else (None, {})
    end, tokens.at = tokens.at, declared
    builder.add_node(name, states, scale=scale)
    if metadata:
        builder.describe(name, **metadata)
    tokens.at = end
