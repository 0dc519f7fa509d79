"""From the last line of one Airflow DAG's task to the first of the next DAG's."""

import io
import tempfile
import time
from contextlib import redirect_stdout
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

from benchmarks.figures import Figure
from benchmarks.rig import cpu_seconds
from tests.runtimes.airflow.rig import airflow_project
from tests.support.waiting import eventually

CHAIN = 5
ROUNDS = 30
DAGS = f"""
import time
from airflow.sdk import DAG, Asset, task

for i in range({CHAIN}):
    with DAG(f"hop{{i}}", schedule=[Asset(f"asset{{i - 1}}")] if i else None):

        @task(outlets=[Asset(f"asset{{i}}")])
        def link():
            with open("times.log", "a") as times:
                print(time.time(), file=times)

        link()
"""


def measure() -> list[Figure]:
    with (
        redirect_stdout(io.StringIO()),  # a project prints its server's log as it closes
        tempfile.TemporaryDirectory() as folder,
        airflow_project(Path(folder)) as project,
    ):
        (project.folder / "dags" / "chain.py").write_text(DAGS)
        log = project.folder / "times.log"
        log.touch()
        server = project.serve()
        spent = []
        for done in range(1, ROUNDS + 1):
            server.post("/api/v1/trigger", {"job": "hop0"})
            time.sleep(0.3)  # so that looking for the end takes no core from the chain
            eventually(lambda done=done: log.read_text().count("\n") == done * CHAIN)
            spent.append(cpu_seconds())
        times = list(map(float, log.read_text().split()))
        server.stop()
    rounds = (times[first : first + CHAIN] for first in range(0, len(times), CHAIN))
    hops = [1000 * (later - earlier) for each in rounds for earlier, later in pairwise(each)]
    cpu = median(later - earlier for earlier, later in pairwise(spent))
    workload = "One Airflow DAG's end to the next one's start"
    return [
        Figure(f"{workload}: median", median(hops), "ms", 25),
        Figure(f"{workload}: p95", quantiles(hops, n=20)[-1], "ms"),
        Figure("CPU time of all processes for each of those runs", 1000 * cpu / CHAIN, "ms"),
    ]
