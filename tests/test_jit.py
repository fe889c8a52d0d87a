"""A kernel runs whatever state its cache is in."""

import errno
import os
import runpy
import subprocess
import sys
from types import ModuleType

import pytest

import jtree
from jtree.jit import interpreter, kernel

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


def test_small_first_jobs_run_as_python_and_agree_with_machine_code():
    code = """if True:
        import sys, jtree, pandas as pd
        from jtree.jit import interpreter

        interpreter.seconds_left = 100.0  # However busy the machine is.
        X = [[{"word": w, "size": len(w) / 3} for w in s.split()] for s in ("a bb a", "bb ccc")]
        df = pd.DataFrame({"a": [0, 0, 1, 1] * 9, "b": [0, None, 1, 1] * 9, "c": [0, 1, 2] * 12})

        def answers():
            crf = jtree.CRF(max_iter=3, backend="dense").fit(X, [["x", "y", "y"], ["y", "x"]])
            alone, together = crf.predict_proba([[{"word": "new"}, *X[0]]]), crf.predict_proba(X)
            found = *crf.history, *alone[0].flat, *together[1].flat
            found += (jtree.learn_structure(df, 2).bic,)
            print("numba" in sys.modules, *found)

        answers()
        interpreter.stop()
        answers()
    """
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    first, second = map(str.split, printed.splitlines())
    assert (first[0], second[0]) == ("False", "True")
    assert list(map(float, first[1:])) == pytest.approx(list(map(float, second[1:])))


def test_a_large_call_ends_the_interpreting(monkeypatch):
    monkeypatch.setattr(interpreter, "seconds_left", 100.0)
    scaled = kernel(steps=lambda x: x)(lambda x: 2**62 * x)
    assert scaled(4) == 2**64
    assert scaled(2**20) == scaled(4) == 0  # Machine integers wrap round.


def test_a_filter_that_runs_as_python_gives_a_plain_float(monkeypatch):
    monkeypatch.setattr(interpreter, "seconds_left", 100.0)
    live = jtree.HMM([1.0], [[1.0]], [[0.5, 0.5]]).filter()
    live.update(0)
    assert type(live.log_likelihood) is float


INTERRUPTED = """
import jtree, numba.core.serialize as serialize

def interrupt(*arguments):
    global countdown
    countdown -= 1
    if not countdown:
        raise KeyboardInterrupt
    return unpickle(*arguments)

countdown, unpickle, serialize._numba_unpickle = 0, serialize._numba_unpickle, interrupt
jtree.warm_up()
ring = jtree.MarkovNet.from_ising({}, {(n, (n + 1) % 4): 1.0 for n in range(4)})
expected = jtree.compile(ring).log_partition()
for turn in range(1, 1000):
    countdown = turn
    try:
        assert jtree.compile(ring).log_partition() == expected
    except KeyboardInterrupt:
        continue
    assert countdown > 0 and turn > 10
    break
"""


def test_ctrl_c_while_a_kernel_returns_arrays_is_an_ordinary_interrupt():
    """Handlers run in the first Python code after a kernel, which numba calls for each array."""
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", INTERRUPTED], check=True)


@pytest.mark.parametrize("error", [TimeoutError, InterruptedError])
def test_a_kernel_is_not_run_again_after_a_signals_handler_raises(fresh, monkeypatch, error):
    double, runs = fresh(), []
    assert double(1) == 2

    def interrupted(machine_code, *arguments):
        runs.append(machine_code(*arguments))
        raise error

    monkeypatch.setattr("jtree.jit.call_for_arrays", interrupted)
    with pytest.raises(error):
        double(2)
    assert runs == [4]
