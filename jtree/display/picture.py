"""A graph in the DOT language, and its rendering by Graphviz."""

from __future__ import annotations

import os
from pathlib import Path
from threading import Lock

from jtree.display.extra import plotting_library
from jtree.display.text import shortened
from jtree.errors import FormatError, TooLargeError
from jtree.files import atomic_write

MAX_NODES = 1500
MAX_EDGES = 3000

_FONT = "Helvetica,Arial,sans-serif"
_LINE = "#6b7785"
_PNG_DPI = 144
_PNG_PIXELS = 8000
"""The longest side of a PNG. A larger picture is scaled down."""

_GRAPHVIZ = Lock()  # Graphviz keeps global state.


class Markup(str):
    """One of Graphviz's HTML-like labels. Users' text enters one only through `text`."""

    __slots__ = ()


def text(label: object) -> Markup:
    """A label as markup that shows it literally.

    Graphviz expands backslash escapes even here, and rejects an element with nothing in it.
    """
    from html import escape

    return Markup(escape(shortened(label)).replace("\\", "\\\\").replace("]", "&#93;") or " ")


class DotGraph:
    """DOT statements. `layout` names a Graphviz engine; values are markup or jtree's own words."""

    def __init__(self, layout: str, edge_inches: float = 1, **attributes: object) -> None:
        self.layout = layout
        self.nodes: list[str] = []
        self.edges: list[str] = []
        self.defaults = [
            _statement("graph", {"layout": layout, "fontname": _FONT, "pad": 0.15, **attributes}),
            _statement("node", {"fontname": _FONT, "fontsize": 11}),
            _statement(
                "edge", {"fontname": _FONT, "fontsize": 9, "color": _LINE, "len": edge_inches}
            ),
        ]

    def add_node(self, key: str, **attributes: object) -> None:
        check_size(len(self.nodes) + 1, MAX_NODES, "nodes")
        self.nodes.append(_statement(key, attributes))

    def add_edge(self, tail: str, head: str, **attributes: object) -> None:
        check_size(len(self.edges) + 1, MAX_EDGES, "edges")
        self.edges.append(_statement(f"{tail} -> {head}", attributes))


class Drawing:
    """A picture. A notebook shows it inline.

    >>> import jtree
    >>> jtree.draw(jtree.BayesNet()).to_dot().split()[0]
    'digraph'
    """

    def __init__(self, graph: DotGraph) -> None:
        self._graph = graph

    def to_dot(self) -> str:
        """The Graphviz source. It needs no optional library.

        >>> import jtree
        >>> "digraph" in jtree.draw(jtree.testing.garden()).to_dot()
        True
        """
        graph = self._graph
        return "".join(["digraph jtree {\n", *graph.defaults, *graph.nodes, *graph.edges, "}\n"])

    def to_svg(self) -> str:
        """The picture as the text of an SVG file.

        >>> import jtree
        >>> "rain" in jtree.draw(jtree.testing.garden()).to_svg()
        True
        """
        return self._render("svg").decode()

    def to_png(self) -> bytes:
        """The picture as the bytes of a PNG file.

        >>> import jtree
        >>> jtree.draw(jtree.testing.garden()).to_png()[1:4]
        b'PNG'
        """
        return self._render("png", dpi=_PNG_DPI, size=_PNG_PIXELS // _PNG_DPI)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an SVG, PNG, PDF or DOT file, according to the suffix of `path`.

        >>> import tempfile, jtree
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jtree.draw(jtree.testing.garden()).save(f"{folder}/garden.dot")
        """
        match Path(path).suffix.lower():
            case ".svg" | ".pdf" as suffix:
                content = self._render(suffix[1:])
            case ".png":
                content = self.to_png()
            case ".dot" | ".gv":
                content = self.to_dot().encode()
            case _:
                cause = "a picture's name must end in .svg, .png, .pdf, .dot or .gv"
                raise FormatError(cause, os.fspath(path))
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)

    def _render(self, format: str, **attributes: object) -> bytes:
        graphviz = plotting_library("pygraphviz")
        with _GRAPHVIZ:
            graph = graphviz.AGraph(string=self.to_dot())
            graph.graph_attr.update(attributes)
            return graph.draw(format=format, prog=self._graph.layout)

    _repr_svg_ = to_svg

    def __repr__(self) -> str:
        return f"<Drawing: {len(self._graph.nodes):,} nodes, {len(self._graph.edges):,} edges>"


def _statement(subject: str, attributes: dict[str, object]) -> str:
    settings = (
        f"{name}=<{value}>" if isinstance(value, Markup) else f'{name}="{value}"'
        for name, value in attributes.items()
    )
    return f"  {subject} [{', '.join(settings)}];\n"


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(
            f"the picture would have more than {limit:,} {what}; name the variables to draw"
        )
