import io
import sys

import numpy as np
import pytest

import jtree

POSTERIOR = jtree.Table(["$a_$"], [("$\\nosuch$", "жар")], np.array([0.25, 0.75]))


@pytest.fixture
def axes():
    """Axes that are rendered after the test, since that is when matplotlib parses labels."""
    figure = pytest.importorskip("matplotlib.figure").Figure()
    yield figure.gca()
    figure.savefig(io.BytesIO(), format="svg")


def texts(labels):
    return [label.get_text() for label in labels]


def test_one_variable_gives_bars_with_literal_labels(axes):
    assert POSTERIOR.plot(axes) is axes
    assert [bar.get_width() for bar in axes.patches] == [0.25, 0.75]
    assert texts(axes.get_yticklabels()) == ["$\\nosuch$", "жар"]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("probability", "$a_$")


def test_more_variables_give_a_heat_map(axes):
    values = np.arange(12.0).reshape(2, 2, 3)
    jtree.Table("abc", [(0, 1), "xy", "pqr"], values).plot(axes)
    np.testing.assert_array_equal(axes.images[0].get_array(), values.reshape(4, 3))
    assert texts(axes.get_yticklabels()) == ["0, x", "0, y", "1, x", "1, y"]
    assert texts(axes.get_xticklabels()) == ["p", "q", "r"]


@pytest.mark.parametrize("shape", [(), (2,), (5000,), (2, 2), (300, 300)])
def test_any_shape_plots_with_infinite_log_weights(axes, shape):
    values = np.full(shape, -1.0)
    values.flat[0] = -np.inf
    jtree.Table("ab"[: len(shape)], [range(size) for size in shape], values).plot(axes)
    assert 1 <= len(axes.get_yticks()) <= 40


def test_without_axes_it_makes_a_figure():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    figure = POSTERIOR.plot().figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_without_matplotlib_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(jtree.Error, match=r"needs matplotlib.*\[plot\]"):
        POSTERIOR.plot()


def test_a_heat_map_shows_either_sign_against_a_white_zero(axes):
    jtree.Table("ab", [[0], range(3)], np.array([[-0.5, 0, 0.2]])).plot(axes)
    negative, zero, positive = axes.images[0].to_rgba(np.array([-0.5, 0, 0.2]))
    assert zero.min() > 0.95
    assert negative[0] > negative[2] + 0.2
    assert positive[2] > positive[0] + 0.2
