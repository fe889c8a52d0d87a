"""XMLBIF 0.3, and the older XML of JavaBayes, whose tables have the child changing slowest."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from jtree.formats.builder import NetBuilder, shaped, unsupported
from jtree.formats.elements import Element, escaped, parse
from jtree.formats.output import NameRule, bayes_net, cpt_rows, spelled
from jtree.models import BayesNet, Model

_NAME = NameRule("XMLBIF", r"\S(?:.*\S)?", "a name cannot be empty, or start or end with a space")


def read(text: str) -> BayesNet:
    network = parse(text, "bif").one("network")
    builder = NetBuilder(next((name.text for name in network.all("name")), ""))
    for variable in network.all("variable"):
        with variable:
            _add_variable(variable, builder)
    for definition in network.all("definition", "probability"):
        with definition:
            _add_cpt(definition, builder)
    return builder.finish()


def write(model: Model) -> Iterator[str]:
    net = bayes_net(model, "XMLBIF")
    names, states = spelled(net, _NAME, _NAME)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n'
    yield f"<NAME>{escaped(_NAME.check(net.name or 'unknown'))}</NAME>\n"
    for name, text in names.items():
        yield f'<VARIABLE TYPE="nature">\n  <NAME>{escaped(text)}</NAME>\n'
        yield from (f"  <OUTCOME>{escaped(state)}</OUTCOME>\n" for state in states[name])
        yield "</VARIABLE>\n"
    for name, text in names.items():
        yield f"<DEFINITION>\n  <FOR>{escaped(text)}</FOR>\n"
        yield from (f"  <GIVEN>{escaped(names[parent])}</GIVEN>\n" for parent in net.parents(name))
        yield "  <TABLE>\n"
        yield from (f"    {row}\n" for row in cpt_rows(net, name))
        yield "  </TABLE>\n</DEFINITION>\n"
    yield "</NETWORK>\n</BIF>\n"


def _add_variable(variable: Element, builder: NetBuilder) -> None:
    name = variable.one("name").text
    for kind in variable.attributes.get("type", "nature"), *[t.text for t in variable.all("type")]:
        if kind.lower() not in ("nature", "chance", "discrete"):
            raise unsupported(name, kind)
    builder.add_variable(name, [state.text for state in variable.all("outcome", "value")])


def _add_cpt(definition: Element, builder: NetBuilder) -> None:
    name = definition.one("for").text
    parents = [given.text for given in definition.all("given")]
    shape = builder.start_cpt(name, parents)
    for element in definition.all("entry", "default"):
        raise element.error(f"<{element.tag}> is not supported; give {name!r} one full <table>")
    with definition.one("table") as table:
        values = table.numbers()
        if definition.tag == "probability":
            values = shaped(values, (shape[-1], prod(shape[:-1])), f"the CPT of {name!r}").T
        builder.add_cpt(name, parents, shape, values)
