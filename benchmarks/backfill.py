"""How many runs a second the default set-up gets through."""

from benchmarks.figures import Figure
from benchmarks.rig import backfill_rate


def measure() -> list[Figure]:
    return [
        backfill_rate("", 10_000, goal=2000),
        backfill_rate(", with batch=1000", 10_000, goal=5000, batch=1000),
    ]
