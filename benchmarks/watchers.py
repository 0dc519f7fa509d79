"""What a thousand waiting watchers cost, and how soon a local marker starts its run."""

import statistics
import tempfile
import time
from contextlib import closing, redirect_stdout
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from headwater.model.facts import WatcherHealth
from tests.support.project import Project

WATCHERS = 1000
MARKERS = 30
IDLE_SECONDS = 60  # long enough to take in one of the periodic scans of every folder

DEFINITIONS = f"""
import time
from pathlib import Path

def partner(number):
    landing = hw.Asset(
        f"landing_{{number}}", watch=hw.watch.Files(f"drop/{{number}}", marker="_SUCCESS")
    )

    @hw.task(name=f"load_{{number}}", reads=[landing])
    def load():
        Path(f"started/{{number}}").write_text(repr(time.time()))

    return [landing, load]

partners = [partner(number) for number in range({WATCHERS})]
"""


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure() -> list[Figure]:
    with (
        redirect_stdout(None),  # the project prints its server's output when it closes
        tempfile.TemporaryDirectory() as scratch,
        closing(Project(Path(scratch))) as project,
    ):
        folder = project.folder
        (folder / "started").mkdir()
        for number in range(WATCHERS):
            (folder / f"drop/{number}").mkdir(parents=True)
        project.write(DEFINITIONS)
        server = project.serve(workers=2)
        server.until(lambda: len(project.ledger.facts(WatcherHealth)) == WATCHERS)
        time.sleep(5)

        processes = project.processes()
        before = _cpu_seconds(processes)
        time.sleep(IDLE_SECONDS)
        share = (_cpu_seconds(processes) - before) / IDLE_SECONDS
        runs = len(project.ledger.runs())

        delays = []
        for number in range(MARKERS):
            started = folder / f"started/{number}"
            written = time.time()
            (folder / f"drop/{number}/_SUCCESS").touch()
            text = server.until(lambda path=started: path.exists() and path.read_text())
            delays.append((float(text) - written) * 1000)
            time.sleep(0.1)
        server.stop()
    waiting = f"{WATCHERS:,} waiting watchers"
    return [
        Figure(f"{waiting}: runs that hold a worker", runs, "runs", 0),
        Figure(f"{waiting}: all of Headwater's processes", share * 100, "% of a core", 2),
        Figure(
            "Local marker to its function running, median", statistics.median(delays), "ms", 100
        ),
        Figure(f"Local marker to its function running, worst of {MARKERS}", max(delays), "ms"),
    ]
