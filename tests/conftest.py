"""Fixtures that several test modules share."""

import pytest

from jtree.runtime.starting import without_stand_ins

WORKERS = 2

# Tests are too short to be worth starting the native backend, and it is the one to test.
without_stand_ins()


@pytest.fixture(scope="session")
def cluster():
    """A real Dask cluster on loopback. Its nannies restart any worker that a test kills."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    """A client of the cluster, with both workers up."""
    from distributed import Client

    with Client(cluster, set_as_default=False) as connected:
        connected.wait_for_workers(WORKERS, timeout=60)
        connected.run(without_stand_ins)
        yield connected
