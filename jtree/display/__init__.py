"""Results for people to read: in a terminal, in a notebook, as charts and as graphs.

Nothing here imports a table or a model, which show themselves through this package.
"""

from jtree.display.sheet import Displayed, Sheet
from jtree.display.tables import bars
from jtree.display.text import printable, probability

__all__ = ["Displayed", "Sheet", "bars", "printable", "probability"]
