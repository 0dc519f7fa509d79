"""A million partitions and a million past runs: restarting and looking."""

import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure
from benchmarks.large import fill
from benchmarks.rig import COMMAND, seconds_of
from benchmarks.served import get, served


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill(folder, assets=1000, series=100, hours=10_000)
        began = time.perf_counter()
        with served(folder) as port:
            restart = time.perf_counter() - began
            status = median(seconds_of([COMMAND, "status", "--json"], folder) for _ in range(3))
            grids = []
            for job in range(1, 6):  # each for the first time
                began = time.perf_counter()
                assert get(port, f"/api/v1/partitions/hourly_{job}?limit=1000")[0] == 200
                grids.append(time.perf_counter() - began)
            whole = seconds_of([COMMAND, "partitions", "hourly_7", "--json"], folder)
    million = "A million partitions and past runs"
    return [
        Figure(f"{million}: restart", restart, "s", 5),
        Figure(f"{million}: headwater status", status, "s", 1),
        Figure(f"{million}: the grid of one job, over HTTP", 1000 * median(grids), "ms", 200),
        Figure(f"{million}: headwater partitions, all 10,000 of one job", whole, "s"),
    ]
