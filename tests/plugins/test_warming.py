"""With no kernel in the cache, `auto` waits only when that pays, and leaves no process behind."""

import os
import subprocess
import sys

import numba
import psutil
import pytest

from jtree_plugins.native import llvm, warming  # noqa: F401 (llvm listens to numba)
from jtree_plugins.native.warming import COMPILING_SECONDS, Warming, when_worthwhile

WANTING = """if True:
    import sys, psutil, jtree
    from jtree_plugins.native import NativeBackend
    backend = NativeBackend()
    model = jtree.MarkovNet()
    model.add_variable("x", 2)
    assert backend.start(lambda: jtree.compile(model, backend).marginals(), 5.0) is None
    print(*[child.pid for child in psutil.Process().children()], flush=True)
    sys.stdin.read()
"""


def uncompiled():
    def seven():
        return 7

    seven.__module__ = "jtree_plugins.native"
    return numba.njit(seven)


@pytest.fixture
def process(tmp_path, monkeypatch):
    """Begins anew, as another process would. It is frozen, so it starts no child."""
    monkeypatch.setattr(sys, "frozen", True, raising=False)

    def begin(folder=tmp_path):
        own = Warming(folder)
        monkeypatch.setattr(warming, "_warming", lambda: own)
        return own

    return begin


@pytest.mark.parametrize("folder", ["writable", "missing", None])
def test_a_process_compiles_once_it_has_lost_as_long(process, tmp_path, folder):
    own = process({"writable": tmp_path, "missing": tmp_path / "gone", None: None}[folder])
    kernel = uncompiled()
    assert when_worthwhile(kernel, COMPILING_SECONDS / 2) is None
    assert not own.has_child
    assert when_worthwhile(kernel, COMPILING_SECONDS) == 7
    assert when_worthwhile(kernel, 0) == 7


def test_the_losses_of_short_processes_add_up(process, tmp_path):
    kernel, answers = uncompiled(), []
    for _ in range(4):
        process()
        answers.append(when_worthwhile(kernel, COMPILING_SECONDS / 4))
    assert answers == [None, None, None, 7]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("killed", [False, True])
def test_the_child_ends_with_its_parent(tmp_path, killed):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", WANTING], env=environment, **pipes) as parent:
        (child,) = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        if killed:
            parent.kill()
        assert parent.communicate(timeout=60) == (b"", b"")
    if killed:
        while is_working(child):
            psutil.wait_procs([child], timeout=0.05)
        assert not list(tmp_path.rglob("*.run_*"))
    else:
        assert not child.is_running()
        assert not list(tmp_path.rglob("compiling-*"))


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_warming_up_reaches_every_kernel():
    code = """if True:
        import sys, jtree
        from jtree.jit import Kernel
        jtree.warm_up()
        for name, module in list(sys.modules.items()):
            for key, value in vars(module).items() if name.startswith("jtree_plugins") else ():
                if isinstance(value, Kernel) and not value._cached.signatures:
                    print(name, key)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""
