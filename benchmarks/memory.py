"""The scheduler's memory over a million runs."""

import tempfile
from datetime import timedelta

import psutil

import headwater as hw
from benchmarks.figures import Figure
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
    return [
        Figure("Scheduler memory after 200,000 runs", early, "MB"),
        Figure("Scheduler memory after 1,000,000 runs", late, "MB", 1.1 * early),
    ]
