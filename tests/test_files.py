import os
import signal
import stat
import subprocess
import sys

import pytest

import jtree
from jtree.files import atomic_write


def write(path, text, failure=None):
    with atomic_write(path) as temporary:
        assert temporary.suffix == path.suffix
        temporary.write_text(text)
        if failure:
            raise failure


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "disk full"), jtree.FormatError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    path = tmp_path / "out.csv"
    write(path, "old")
    with pytest.raises(raised):
        write(path, "new", failure)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_permissions_and_links_are_kept(tmp_path):
    target, link = tmp_path / "target.data", tmp_path / "link.svg"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write(link, "new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    write(tmp_path / "new.txt", "")
    (tmp_path / "plain.txt").touch()
    assert (tmp_path / "new.txt").stat().st_mode == (tmp_path / "plain.txt").stat().st_mode


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic_write(tmp_path / "pipe") as path:
        assert path == tmp_path / "pipe"


def test_a_bad_place_is_named(tmp_path):
    for path in tmp_path, tmp_path / "missing" / "out.txt":
        with pytest.raises(jtree.FormatError, match="cannot write") as caught:
            write(path, "")
        assert caught.value.path == str(path)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="no paths for open files")
def test_a_file_behind_an_open_stream_keeps_what_it_held(tmp_path):
    log = tmp_path / "log"
    log.write_text("old ")
    with log.open("a") as stream, atomic_write(f"/dev/fd/{stream.fileno()}") as temporary:
        temporary.write_text("new")
    assert log.read_text() == "old new"


@pytest.mark.skipif(sys.platform == "win32", reason="no process can catch SIGTERM")
def test_sigterm_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    write(path, "old")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    code = (
        "import signal, sys, jtree.files as files\n"
        "with files.atomic_write(sys.argv[1]), files.atomic_write(sys.argv[1] + '.2'):\n"
        "    signal.raise_signal(signal.SIGTERM)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGTERM
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
