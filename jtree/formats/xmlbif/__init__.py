"""XMLBIF 0.3, and the older XML of JavaBayes, whose tables have the child changing slowest."""

from __future__ import annotations

from math import prod

from jtree.formats.builder import NetBuilder, unsupported
from jtree.formats.content import FileContent
from jtree.formats.elements import Element, parsed
from jtree.formats.numbers import to_shape
from jtree.formats.properties import read_properties


def read(text: str) -> FileContent:
    with parsed(text, "bif") as root:
        network = root.one("network")
        builder = NetBuilder(next((name.content for name in network.all("name")), ""))
        builder.describe(None, **read_properties(_properties_in(network))[1])
        builder.details["older"] = bool(network.all("probability"))
        for variable in network.all("variable"):
            with variable:
                _add_node(variable, builder)
        with builder:
            for definition in network.all("definition", "probability"):
                with definition:
                    _add_table(definition, builder)
            builder.add_missing_tables()
        return builder.finish()


def _properties_in(owner: Element) -> list[str]:
    return [found.content for found in owner.all("property")]


def _add_node(variable: Element, builder: NetBuilder) -> None:
    name, kind = variable.one("name").content, "chance"
    for word in variable.get("type", "nature"), *[t.content for t in variable.all("type")]:
        if word.lower() in ("decision", "utility"):
            kind = word.lower()
        elif word.lower() not in ("nature", "chance", "discrete"):
            raise unsupported(name, word.lower())
    states = [state.content for state in variable.all("outcome", "value")]
    scale, metadata = read_properties(_properties_in(variable), states)
    builder.add_node(name, states, kind, scale)
    builder.describe(name, **metadata)


def _add_table(definition: Element, builder: NetBuilder) -> None:
    name = definition.one("for").content
    parents = [given.content for given in definition.all("given")]
    if name in builder.given and getattr(builder.net, "decisions", {}).get(name) == tuple(parents):
        return  # Some aGrUM files repeat a decision's definition.
    shape = builder.start_table(name, parents)
    for found in definition.all("entry", "default"):
        raise found.error(f"<{found.tag}> is not supported; give {name!r} one full <table>")
    if builder.kinds.get(name) == "decision" or not any(t.content for t in definition.all("table")):
        builder.add_no_table(name, parents, shape)
        return
    table, is_older = definition.one("table"), definition.tag == "probability"
    builder.details["tables"].append(name)

    def add() -> None:
        with table:
            values = table.numbers()
            if is_older and name not in builder.kinds:
                values = to_shape(values, (shape[-1], prod(shape[:-1])), f"the CPT of {name!r}").T
            builder.add_table(name, parents, shape, values)

    builder.add_words((*parents, name), shape, [] if is_older else table.words(), add)
