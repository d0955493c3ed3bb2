"""A real Dask cluster on loopback."""

import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler in this process. Its workers are processes that start in another folder."""
    from distributed import LocalCluster

    workers, folder = [], tmp_path_factory.mktemp("workers")

    def add_worker():
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        options = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard", "--memory-limit=0"]
        workers.append(subprocess.Popen([*command, *options], cwd=folder, stderr=subprocess.DEVNULL))
        return workers[-1]

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        local.add_worker = add_worker
        yield local
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.fixture(scope="module")
def scheduler(cluster):
    """The address of a cluster with one worker."""
    cluster.add_worker()
    return cluster.scheduler_address
