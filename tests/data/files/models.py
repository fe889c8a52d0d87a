"""A model whose labels trouble readers of tables."""

import jtree
from jtree.data.encoding import read_findings
from jtree.data.matching import match_columns
from jtree.domain.frames import as_frame


def garden():
    """With rain=NA and taps=0, the lawn cannot be wet."""
    model = jtree.BayesNet()
    model.add_variable("rain", ["None", "NA", "TRUE"])
    model.add_variable("taps", 3)
    model.add_variable("lawn", ["dry", "wet"])
    model.add_cpt("rain", [0.5, 0.3, 0.2])
    model.add_cpt("taps", [0.6, 0.3, 0.1])
    wet = [[0.1, 0.5, 0.8], [0.0, 0.6, 0.85], [0.7, 0.9, 0.95]]
    model.add_cpt("lawn", [[[1 - p, p] for p in row] for row in wet], parents=["rain", "taps"])
    return model


def well():
    model = jtree.BayesNet()
    model.add_variable("depth", ["dry", "shallow", "deep", "abyss"], bins=[0, 0.7, 2, 100, 5000])
    model.add_variable("water", ["no", "yes"])
    model.add_cpt("depth", [0.4, 0.3, 0.2, 0.1])
    model.add_cpt("water", [[1, 0], [0.6, 0.4], [0.3, 0.7], [0.1, 0.9]], ["depth"])
    return model


def encode(domain, table):
    """The states in a table: (rows, variables), with -1 where unobserved."""
    frame = as_frame(table, domain)
    return read_findings(domain, frame, match_columns(domain, frame.columns, frame)).states()
