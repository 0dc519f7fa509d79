"""A backfill of empty partitions with the ledger on PostgreSQL, which syncs each commit."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import Figure
from headwater.ledger import Ledger
from headwater.model.records import RunState
from tests.support.postgres import programs, running_server

RUNS = 5000
DEFINITIONS = f"""
import headwater as hw

@hw.asset(partitions=hw.Keys([f"{{n:05}}" for n in range({RUNS})]), schedule="manual")
def empty(): ...
"""


def measure() -> list[Figure]:
    if programs() is None:
        print("PostgreSQL's server is not installed, so it is not measured.", file=sys.stderr)
        return []
    with tempfile.TemporaryDirectory() as folder, running_server(durable=True) as server:
        url = server.new_database()
        Path(folder, "definitions.py").write_text(DEFINITIONS)
        ignored = ("HEADWATER_", "PYTHONDONTWRITEBYTECODE")
        inherited = {
            name: text for name, text in os.environ.items() if not name.startswith(ignored)
        }
        span = ["--from", "00000", "--to", f"{RUNS - 1:05}"]
        subprocess.run(
            [sys.executable, "-m", "headwater", "backfill", "empty", "-f", "definitions.py", *span],
            cwd=folder,
            env={**inherited, "HEADWATER_DB": url},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        with Ledger.open(url) as ledger:
            assert ledger.run_counts() == {("empty", RunState.SUCCEEDED): RUNS}
            (request,) = ledger.requests("backfill")
    assert request.ended is not None
    rate = RUNS / (request.ended - request.created)
    workload = f"Backfill of {RUNS:,} empty partitions on PostgreSQL"
    return [Figure(workload, rate, "runs/s", higher_is_better=True)]
