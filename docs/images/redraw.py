"""Redraw the pictures in this folder: `python docs/images/redraw.py`.

The exception is scaling.svg, which comes from `python -m benchmarks.regression --plot`.
"""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import matplotlib
import numpy as np

import jtree
from jtree.drawing import Drawing
from jtree.program import Goal, Kind, Program, Skeleton, lower
from jtree.structure import build_tree

HERE = Path(__file__).parent
SVG = "http://www.w3.org/2000/svg"

PARENTS = {"a": "", "b": "a", "c": "a", "d": "bc", "e": "d"}
ORDER = "eadbc"

GAP, TOP, LINE, LISTING_WIDTH = 44, 44, 13, 265


def diamond() -> jtree.BayesNet:
    net = jtree.BayesNet()
    for name, parents in PARENTS.items():
        net.add_variable(name, 2)
        net.add_cpt(name, np.full([2] * (len(parents) + 1), 0.5), list(parents))
    return net


def marginals_program() -> Program:
    number = list(PARENTS).index
    scopes = tuple(tuple(map(number, parents + name)) for name, parents in PARENTS.items())
    tree = build_tree([2] * len(PARENTS), scopes, list(map(number, ORDER)))
    return lower(Skeleton(tree, scopes), Goal(Kind.MARGINALS))


def listing(program: Program) -> list[tuple[str, str]]:
    """Each step as a formula, with a remark if it makes the total or a posterior."""
    letters = list(PARENTS)
    names = [f"P({name}|{parents})".replace("|)", ")") for name, parents in PARENTS.items()]
    names += [f"λ({name})" for name in PARENTS] + ["1"]
    for index, scope in enumerate(program.scopes[len(names) :], 1):
        names.append(f"t{index}({''.join(letters[v] for v in sorted(scope))})".replace("()", ""))
    remarks = {table: f"belief of {letters[scope[0]]}" for table, scope in program.outputs}
    remarks[program.total] = "P(evidence)"
    lines = []
    for step in program.steps:
        summed = "".join(letters[variable] for variable in program.reduced(step))
        operands = " ".join(names[t] for t in (step.left, step.right) if t != program.one)
        formula = f"{names[step.out]:<8} = {'Σ' + summed if summed else '':<3} {operands}"
        lines.append((formula, remarks.get(step.out, "")))
    return lines


def write(page: Element, x: float, y: float, text: str, **style: str) -> None:
    attributes = {name.replace("_", "-"): value for name, value in style.items()}
    label = SubElement(page, f"{{{SVG}}}text", attributes, x=f"{x:g}", y=f"{y:g}")
    label.text = text.replace(" ", "\N{NO-BREAK SPACE}")


def pipeline(panels: dict[str, Drawing], lines: list[tuple[str, str]]) -> Element:
    """The drawings side by side, and the program's listing after them."""
    page = Element(f"{{{SVG}}}svg", {"font-family": "Helvetica,Arial,sans-serif"})
    SubElement(page, f"{{{SVG}}}rect", width="100%", height="100%", fill="white")
    heading = {"font_size": "14", "font_weight": "bold"}
    left, height = 16.0, TOP + LINE * (len(lines) + 2)
    for title, drawing in panels.items():
        panel = ElementTree.fromstring(drawing.to_svg())
        wide, high = map(float, panel.attrib["viewBox"].split()[2:])
        panel.attrib |= {"x": f"{left:g}", "y": f"{TOP}", "width": f"{wide}", "height": f"{high}"}
        page.append(panel)
        write(page, left + wide / 2, 26, title, text_anchor="middle", **heading)
        write(page, left + wide + GAP / 2, 27, "→", text_anchor="middle", font_size="18")
        left, height = left + wide + GAP, max(height, TOP + high)
    write(page, left, 26, "program", **heading)
    remark = {"font_size": "10", "fill": "#b85c00"}
    for row, (formula, result) in enumerate(lines, 1):
        write(page, left, TOP + LINE * row, formula, font_size="10", font_family="monospace")
        if result:
            write(page, left + LISTING_WIDTH - 65, TOP + LINE * row, result, **remark)
    note = "λ is the evidence on a variable."
    write(page, left, TOP + LINE * (len(lines) + 1.6), note, font_size="10", fill="#55606c")
    width, height = left + LISTING_WIDTH + 12, height + 8
    page.attrib |= {"viewBox": f"0 0 {width:g} {height:g}", "width": f"{width:g}pt"}
    return page


def main() -> None:
    espresso = jtree.compile(jtree.load(HERE.parent / "examples" / "espresso.bif"))
    jtree.draw(espresso, HERE / "espresso.svg", evidence={"taste": "sour", "steam": "weak"})
    jtree.draw(espresso, HERE / "espresso-factors.svg", kind="factors", posteriors=False)
    jtree.draw(espresso, HERE / "espresso-cliques.svg", kind="cliques")
    seen = {"taste": "sour", "noise": "loud", "steam": "weak"}
    chart = espresso.sensitivity("scale", "heavy", seen, covary=True).plot(8).figure
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jtree"}):
        chart.savefig(HERE / "tornado.svg", metadata={"Date": None, "Creator": None})

    net = diamond()
    panels = {
        "model": jtree.draw(net),
        "factor graph": jtree.draw(net, kind="factors"),
        "clique tree": jtree.draw(jtree.triangulate(net, order=list(ORDER))),
    }
    ElementTree.register_namespace("", SVG)
    page = pipeline(panels, listing(marginals_program()))
    ElementTree.ElementTree(page).write(HERE / "pipeline.svg", encoding="utf-8")


if __name__ == "__main__":
    main()
