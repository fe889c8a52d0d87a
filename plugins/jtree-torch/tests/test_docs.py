"""The examples run: those of the README, of the docstrings, and of jtree's migration page."""

import doctest
import re
from pathlib import Path

import pytest

import jtree_torch
from jtree_torch import chain, layer

PLUGIN = Path(__file__).parents[1]


def run_blocks(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    names = {}
    for block in blocks:
        exec(block, names)
    return names


def test_the_network_in_the_readme_learns():
    names = run_blocks(PLUGIN / "README.md", "python")
    assert names["losses"][-1] < names["losses"][0] / 2
    by_pixel = ((names["pixels"][..., 0] > 0) == names["labels"]).float().mean()
    assert names["accuracy"] > by_pixel + 0.05


def test_the_script_ported_from_pytorch_crf():
    """Its block is marked `py`, so that jtree's own tests, which have no torch, pass it by."""
    run_blocks(PLUGIN.parents[1] / "docs/migrating.md", "py")


@pytest.mark.parametrize("module", [jtree_torch, layer, chain])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0
