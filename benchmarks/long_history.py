"""A million partitions and a million past runs: restarting, looking, and running on."""

import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

import psutil

import headwater as hw
from benchmarks.figures import Figure
from benchmarks.large import fill
from benchmarks.rig import COMMAND, seconds_of
from benchmarks.served import get, served
from headwater.define.loading import collect
from headwater.ledger import Holder, Ledger
from headwater.simulate.pretending import pretend
from headwater.simulate.world import World

RUNS = 1_000_000
JOBS = 100


def memory_growth_megabytes() -> tuple[float, float]:
    """The scheduler's size after the first fifth of a million runs, and after all of them.

    It is the real scheduler and ledger on a virtual clock. Half of the runs make a new partition.
    """
    hours, second = hw.Hourly("2020-01-01"), timedelta(seconds=1)
    definitions = collect(
        hw.asset(name=f"{kind}_{n}", expected_duration=second, **options)(lambda: None)
        for kind, options in (("hourly", {"partitions": hours}), ("cron", {"schedule": "@hourly"}))
        for n in range(JOBS // 2)
    )
    start, topology, sizes = 1_577_836_800.0, definitions.topology, []
    with tempfile.TemporaryDirectory() as folder, Ledger.open(f"sqlite:///{folder}/l.db") as ledger:
        writer = ledger.lock(Holder.here("benchmark"))
        world = World(writer, definitions.graph, start, JOBS, lambda a: (pretend(topology, a), 1.0))
        for share in (0.2, 1.0):
            world.run_until(start + share * 3600 * RUNS / JOBS + 60)
            sizes.append(psutil.Process().memory_info().rss / 1e6)
        assert sum(ledger.run_counts().values()) == RUNS
        writer.release()
    return sizes[0], sizes[1]


def measure() -> list[Figure]:
    early, late = memory_growth_megabytes()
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
        Figure("Scheduler memory after 200,000 runs", early, "MB"),
        Figure("Scheduler memory after 1,000,000 runs", late, "MB", 1.1 * early),
    ]
