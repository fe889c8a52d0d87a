import subprocess
import sys

import pytest

import jtree
from tests.formats.models import SAMPLES, assert_same_net, garden


def test_format_overrides_the_suffix(tmp_path):
    jtree.save(garden(), str(tmp_path / "m.txt"), format="NET")
    assert_same_net(jtree.load(str(tmp_path / "m.txt"), format="net"), garden())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jtree.load("missing.bif"), "missing.bif: cannot read: No such file"),
        (lambda: jtree.load("model.txt"), "the suffix '.txt' names no format"),
        (lambda: jtree.load("model.bif", format="biff"), "no format 'biff'; the formats are bif"),
        (lambda: jtree.load(SAMPLES, format="bif"), "cannot read"),
        (lambda: jtree.save("model.bif", garden()), "path of a file"),
        (lambda: jtree.save({}, "model.bif"), "a dict cannot be saved"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(jtree.FormatError, match=message):
        call()


def test_loading_bif_imports_no_writer_and_no_other_format(tmp_path):
    jtree.save(garden(), path := tmp_path / "plain.bif")
    code = "import sys, jtree; jtree.load(sys.argv[1]); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code, path], text=True).split())
    assert not {"pyexpat", "numba", "sparse"} & modules
    formats = {name.split(".", 2)[2] for name in modules if name.startswith("jtree.formats.")}
    assert formats == {"bif", "builder", "content", "numbers", "source"}


def test_a_compiled_model_keeps_its_tree_or_converts_as_its_model(tmp_path):
    compiled = jtree.compile(garden())
    jtree.save(compiled, tmp_path / "m.jtree")
    found = jtree.load(tmp_path / "m.jtree")
    assert found.info.table_entries == compiled.info.table_entries
    assert found.marginals()["rain"]["yes"] == pytest.approx(0.37)
    jtree.save(found, tmp_path / "m.bif")
    assert_same_net(jtree.load(tmp_path / "m.bif"), garden())
