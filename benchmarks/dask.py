"""A backfill of empty partitions on Dask: a scheduler and two workers of four threads, all here."""

import contextlib
import tempfile
from pathlib import Path

import distributed

from benchmarks.figures import Figure
from headwater.model.records import RunState
from tests.support.dask import Cluster
from tests.support.project import Project

RUNS = 2000
DEFINITIONS = f"""
@hw.asset(partitions=hw.Keys([f"{{n:05}}" for n in range({RUNS})]), schedule="manual")
def empty(): ...
"""


def measure() -> list[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder)) as cluster,
        contextlib.closing(Project(Path(folder))) as project,
    ):
        for name in ("one", "two"):
            cluster.add_worker(name, threads=4)
        with distributed.Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(2)
        project.write(DEFINITIONS)
        span = ["--from", "00000", "--to", f"{RUNS - 1:05}"]
        project.run("backfill", "empty", *span, "--executor", cluster.url)
        assert project.ledger.run_counts() == {("empty", RunState.SUCCEEDED): RUNS}
        (request,) = project.ledger.requests("backfill")
    rate = RUNS / (request.ended - request.created)
    workload = f"Backfill of {RUNS:,} empty partitions on Dask"
    return [Figure(workload, rate, "runs/s", higher_is_better=True)]
