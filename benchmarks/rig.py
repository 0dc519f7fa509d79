"""What several benchmarks need: a scratch project, the real command, and its processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from headwater.ledger import Ledger
from headwater.model.records import RunState
from headwater.scheduler.settings import Settings

COMMAND = str(Path(sys.executable).with_name("headwater"))


@contextmanager
def project(definitions: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "definitions.py").write_text(f"import headwater as hw\n{definitions}")
        yield Path(folder)


def seconds_of(command: list[str], folder: Path | None = None, **variables: str) -> float:
    """Run a command with compiled bytecode and none of this shell's Headwater settings."""
    ignored = ("HEADWATER_", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(ignored)}
    began = time.perf_counter()
    subprocess.run(
        command,
        cwd=folder,
        env=inherited | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - began


def backfill_rate(
    where: str,
    runs: int,
    *options: str,
    db_url: str | None = None,
    goal: float | None = None,
    batch: int | None = None,
) -> Figure:
    """Backfill empty hourly partitions, a run each, timed from the request to its end."""
    definitions = f"""
from datetime import datetime, timedelta
start = datetime(2020, 1, 1)
hours = hw.Hourly(start, end=start + timedelta(hours={runs}))

@hw.asset(partitions=hours, schedule="manual", batch={batch})
def empty(): ...
"""
    with project(definitions) as folder:
        url = db_url or Settings.at(folder / ".headwater").db_url
        command = [COMMAND, "backfill", "empty", "-f", "definitions.py", "--from", "2020-01-01"]
        seconds_of([*command, "--yes", *options], folder, HEADWATER_DB=url)
        with Ledger.open(url) as ledger:
            assert ledger.run_counts() == {("empty", RunState.SUCCEEDED): runs}
            (request,) = ledger.requests("backfill")
    rate = runs / (request.ended - request.created)
    return Figure(f"Backfill of {runs:,} empty partitions{where}", rate, "runs/s", goal, True)


def memory_megabytes() -> float:
    """The summed PSS of every process that this one has started."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_full_info().pss
    return total / 1e6


def cpu_seconds() -> float:
    """The time that they have spent on a core, from the kernel's own count in nanoseconds."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        for thread in Path(f"/proc/{child.pid}/task").glob("*/schedstat"):
            with suppress(OSError):
                total += int(thread.read_text().split()[0])
    return total / 1e9
