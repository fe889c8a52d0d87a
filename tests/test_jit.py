"""A kernel runs whatever state its cache is in."""

import errno
import os
import runpy
import sys
from types import ModuleType

import pytest

from jtree.jit import kernel

SOURCE = """
from jtree.jit import kernel

@kernel
def double(x):
    if x < 0:
        raise OverflowError("its own error")
    return 2 * x
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Makes the kernel anew, as another process would."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "doubling", ModuleType("doubling"))
    (tmp_path / "doubling.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "doubling.py"), run_name="doubling")["double"]


def test_a_kernel_runs_where_it_cannot_be_cached():
    # numba finds no cache folder for a function that has no source file.
    namespace = {}
    exec("def double(x): return 2 * x", namespace)
    double = kernel(fastmath=True)(namespace["double"])
    assert double(21) == 42
    assert double.targetoptions["nogil"]
    assert double.targetoptions["fastmath"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_written_again(fresh, tmp_path, suffix):
    assert fresh()(1) == 2
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damaged := path.read_bytes()[:40])
    assert fresh()(21) == 42
    assert len(path.read_bytes()) > len(damaged)


def test_a_full_disk_leaves_a_kernel_uncached(fresh, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    double = fresh()
    assert double(21) == 42
    assert not list(tmp_path.rglob("*.nb?"))
    with pytest.raises(OverflowError, match="its own"):
        double(-1)
