"""A backfill of empty partitions on Dask: a scheduler and two workers of four threads, all here."""

import tempfile
from pathlib import Path

import distributed

from benchmarks.figures import Figure
from benchmarks.rig import backfill_rate
from tests.support.dask import Cluster


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        for name in ("one", "two"):
            cluster.add_worker(name, threads=4)
        with distributed.Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(2)
        return [backfill_rate(" on Dask", 2000, "--executor", cluster.url, goal=500)]
