"""The limits on memory and on work."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jtree
from jtree.program import Goal, Kind
from jtree.runtime import memory
from tests.query.wide_models import complete, grid

ROOT = Path(__file__).parents[2]

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's accounts of memory")


@pytest.mark.parametrize("backend", ["native", "dense"])
@pytest.mark.parametrize("model", [grid(12, 16), complete(17)], ids=["grid", "complete"])
def test_a_limit_changes_no_answer(model, backend):
    given = {"evidence": {3: 1, 5: {0, 1}}, "likelihood": {7: [0.2, 3]}}
    order = list(model.variables)
    whole = jtree.compile(model, backend, order)
    limit = whole.info.peak_bytes // 6
    lean = jtree.compile(model, backend, order, max_memory=limit)
    assert lean.info.peak_bytes <= limit
    assert lean.info.operations >= whole.info.operations
    np.testing.assert_allclose(
        lean.marginals(**given).to_numpy(), whole.marginals(**given).to_numpy()
    )
    assert lean.log_partition(**given) == pytest.approx(whole.log_partition(**given))
    assert lean.mpe(**given).assignment == whole.mpe(**given).assignment


def test_a_long_grid_recomputes_and_a_clique_is_sliced():
    long = jtree.compile(grid(40, 16), order=range(640), max_memory=16e6)
    assert long.solver.engine.plan(Goal(Kind.MARGINALS)).slices == 1
    assert (
        jtree.compile(complete(24), max_memory=16e6).solver.engine.plan(Goal(Kind.MARGINALS)).slices
        > 1
    )


def test_memory_that_buys_no_speed_is_not_taken():
    assert jtree.compile(complete(27), max_memory=2**40).info.peak_bytes < 2**29


def test_a_limit_below_the_factors_is_refused():
    with pytest.raises(jtree.TooLargeError, match=r"limit of 100; raise max_memory.* 12 variables"):
        jtree.compile(complete(12), max_memory=100).marginals()


@pytest.mark.parametrize(
    ("make", "size"),
    [
        (lambda: complete(70), r"1\.2e\+21"),
        (lambda: grid(12, 12, states=60), r"e\+\d\d"),
    ],
)
def test_hopeless_work_is_refused(make, size):
    with pytest.raises(
        jtree.TooLargeError, match=f"{size} operations.*3,600 seconds.*largest clique"
    ):
        jtree.compile(make()).marginals()


@pytest.mark.parametrize("backend", ["auto", "dense", "log"])
def test_sizes_past_the_range_of_a_float(backend):
    model = jtree.MarkovNet()
    for variable in range(160):
        model.add_variable(variable, 100)
    table = np.ones((100, 100))
    for first in range(160):
        for second in range(first):
            model._factors.append(jtree.Factor((first, second), table))
    with pytest.raises(jtree.TooLargeError, match=r"1\.0e\+320 operations"):
        jtree.compile(model, backend, order=range(160)).info  # noqa: B018


def test_the_work_limit_is_adjustable():
    with pytest.raises(jtree.TooLargeError, match=r"limit is 0\.01 seconds; raise max_seconds"):
        jtree.compile(complete(28), max_seconds=0.01).marginals()
    with pytest.raises(jtree.TooLargeError, match="hours"):
        jtree.compile(complete(44)).marginals()
    patient = jtree.compile(complete(43), max_memory=2**50, max_seconds=1e6)
    assert pickle.loads(pickle.dumps(patient)).info == patient.info


@pytest.mark.parametrize("seconds", [0, -1, "1h", float("nan")])
def test_the_work_limit_must_be_positive(seconds):
    with pytest.raises(jtree.ModelError, match="max_seconds"):
        jtree.compile(complete(2), max_seconds=seconds)


def test_the_default_limit_follows_free_memory(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 50e6)
    assert jtree.compile(complete(25)).info.peak_bytes <= 30e6


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/pod/job", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/hidden\n3:cpu:/",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_container_limit_is_read(tmp_path, membership, folder, files):
    contents = {
        "proc/self/cgroup": membership,
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        f"sys/fs/cgroup/{folder}/{files[0]}": "1000\n",
        f"sys/fs/cgroup/{folder}/{files[1]}": "400\n",
        f"sys/fs/cgroup/{folder}/memory.stat": f"anon 300\n{files[2]} 100\n",
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory.left_by_cgroups(tmp_path)) == [700]


def run(script):
    """What a script prints in a fresh process."""
    preamble = "import resource, psutil, jtree\nfrom tests.query.wide_models import *\n"
    done = subprocess.run(
        [sys.executable, "-c", preamble + script], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    return float(done.stdout)


@on_linux
def test_real_memory_stays_near_the_limit():
    growth = run("""
jtree.warm_up()
jtree.compile(grid(12, 12), "native").marginals()
open("/proc/self/clear_refs", "w").write("5")
before = psutil.Process().memory_info().rss
compiled = jtree.compile(grid(18, 18), "native", order=range(324), max_memory=40e6)
compiled.marginals(), compiled.mpe(), compiled.log_partition()
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(1024 * int(peak.split()[1]) - before)
""")
    assert 20e6 < growth < 1.25 * 40e6


@on_linux
def test_a_limit_on_address_space_is_respected():
    peak = run("""
room = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (room, room))
compiled = jtree.compile(complete(25), threads=2)
compiled.marginals()
print(compiled.info.peak_bytes)
""")
    assert peak < 300e6


def test_earlier_questions_leave_the_sparse_backend_its_memory():
    model = complete(12)
    compiled = jtree.compile(model, backend="sparse", max_memory=1_000_000)
    for pair in ([0, 1], [2, 3], [4, 5], [6, 7], [8, 9], [10, 11]):
        assert compiled.joint(pair).values == pytest.approx(jtree.compile(model).joint(pair).values)
