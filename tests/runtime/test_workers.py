"""Spreading parts over a real Dask cluster."""

import os
import socket
import time

import pytest

import jtree
from jtree.runtime import workers as dask_support
from jtree.runtime.workers import connect, spread


def test_without_an_executor_parts_run_here():
    assert spread(None, pow, 2, range(4)) == [1, 2, 4, 8]


def test_answers_come_in_order(client):
    assert spread(client, pow, 2, range(20)) == [2**power for power in range(20)]
    assert spread(client, pow, 2, []) == []


def test_shared_is_opened_once_on_each_worker(client):
    class Stamp:
        def __reduce__(self):
            return os.urandom, (8,)

    def stamped(stamp, _):
        time.sleep(0.02)
        return os.getpid(), stamp

    shared = Stamp()
    seen = {answer for _ in range(3) for answer in spread(client, stamped, shared, range(12))}
    assert len(seen) == len({process for process, _ in seen}) == 2


def test_a_change_to_shared_reaches_the_workers(client):
    shared = [1]
    assert spread(client, list.count, shared, [1]) == [1]
    shared.append(1)
    assert spread(client, list.count, shared, [1]) == [2]


def test_an_error_on_a_worker_is_raised_here(client):
    with pytest.raises(ZeroDivisionError):
        spread(client, divmod, 1, [1, 0])


def test_a_killed_worker_loses_nothing(client, tmp_path):
    def square_or_die(marker, number):
        if number == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return number**2

    marker = tmp_path / "killed"
    assert spread(client, square_or_die, marker, range(12)) == [n**2 for n in range(12)]
    assert marker.exists()


def test_an_executor_must_be_a_client():
    with pytest.raises(jtree.ModelError, match="Client, not str"):
        spread("tcp://127.0.0.1:8786", pow, 2, [1])


def test_connect(cluster):
    with connect(cluster.scheduler_address) as client:
        assert spread(client, pow, 3, [2]) == [9]
    with connect(None) as client:
        assert client is None


def test_connect_names_an_address_with_no_scheduler(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(dask_support, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(jtree.ModelError, match=address), connect(address):
            pass


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:notaport", "nothing://127.0.0.1:1"])
def test_connect_names_a_malformed_address(address):
    pytest.importorskip("distributed")
    with pytest.raises(jtree.ModelError, match=address), connect(address):
        pass
