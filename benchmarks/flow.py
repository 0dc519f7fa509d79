"""Many items in one run, and many waiting steps on one worker."""

import http.client
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure
from benchmarks.rig import COMMAND, cpu_seconds, project, seconds_of
from benchmarks.served import served
from headwater.ledger import Ledger
from headwater.model.records import RunState
from headwater.scheduler.settings import Settings
from tests.support.waiting import eventually

WAITING = 300
PROBES = 100
MAPPED = """
with hw.DAG("job", schedule="manual"):
    @hw.task
    def names(): return [f"file-{{number}}" for number in range({items})]

    @hw.task
    def fetch(name): return name

    @hw.task
    def total(parts):
        assert parts == [f"file-{{number}}" for number in range({items})]
        open("done", "w").close()

    total(fetch.map(names()))
"""
WAITS = """
import time

def export(context):
    if context.state is None:
        with open("waiting.log", "a") as log:
            print(file=log)
    raise hw.Wait("10s", state=True)

exports = [hw.task(name=f"export_{{n}}", schedule="manual")(export) for n in range({waiting})]

@hw.task(schedule="manual")
def job():
    with open("started.log", "a") as log:
        print(time.time(), file=log)
"""


def trigger(port: int, job: str) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/api/v1/trigger", json.dumps({"job": job}), headers)
        answer = connection.getresponse()
        assert answer.status < 300, answer.read()


def lines(path: Path) -> list[str]:
    return path.read_text().split("\n")[:-1] if path.exists() else []


def mapped(items: int) -> tuple[float, float]:
    """The seconds, and the CPU seconds of all processes, from the trigger to the last step."""
    with project(MAPPED.format(items=items)) as folder, served(folder) as port:
        began, used = time.perf_counter(), cpu_seconds()
        trigger(port, "job")
        eventually((folder / "done").exists, timeout=1200)
        return time.perf_counter() - began, cpu_seconds() - used


def ledger_bytes(items: int) -> int:
    """The size of every row that a run writes, however often the same one is written again."""

    with project(MAPPED.format(items=items)) as folder:
        url = Settings.at(folder / ".headwater").db_url
        Ledger.open(url).close()
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            script = "CREATE TABLE written (bytes); INSERT INTO written VALUES (0);"
            for table in ("runs", "attempts", "facts", "slots", "requests"):
                script += "".join(
                    f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN "
                    "UPDATE written SET bytes = bytes + length(new.body); END;"
                    for event in ("INSERT", "UPDATE")
                )
            database.executescript(script)
            command = [COMMAND, "trigger", "job", "-f", "definitions.py", "--wait"]
            seconds_of([*command, "--workers", "2"], folder)
            with Ledger.open(url) as ledger:
                assert ledger.run_counts() == {("job", RunState.SUCCEEDED): 1}
            return database.execute("SELECT bytes FROM written").fetchone()[0]


def start_delays(waiting: int) -> list[float]:
    """Milliseconds from a trigger to its function, with one worker, over two rounds of waits."""
    with project(WAITS.format(waiting=waiting)) as folder, served(folder, workers=1) as port:
        for number in range(waiting):
            trigger(port, f"export_{number}")
        eventually(lambda: len(lines(folder / "waiting.log")) == waiting, timeout=300)
        delays, log = [], folder / "started.log"
        for probe in range(PROBES):
            time.sleep(0.2)
            sent = time.time()
            trigger(port, "job")
            eventually(lambda probe=probe: len(lines(log)) > probe)
            delays.append(1000 * (float(lines(log)[probe]) - sent))
        return delays


def measure() -> list[Figure]:
    figures = []
    for items in (1_000, 10_000):
        (seconds, cpu), what = mapped(items), f"{items:,} mapped items on 2 workers"
        figures.append(Figure(f"{what}: trigger to last step", seconds, "s"))
        figures.append(Figure(f"{what}: CPU for each", 1000 * cpu / items, "ms"))
        figures.append(Figure(f"{what}: ledger writes for each", ledger_bytes(items) / items, "B"))
    for waiting in (0, WAITING):
        delays, what = start_delays(waiting), f"Trigger to start beside {waiting} waiting steps"
        figures.append(Figure(f"{what}: median", median(delays), "ms"))
        figures.append(Figure(f"{what}: worst of {PROBES}", max(delays), "ms"))
    return figures
