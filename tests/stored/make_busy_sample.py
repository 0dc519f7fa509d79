"""Kill a release in the middle of its work, and keep what it left on each database.

    git archive RELEASE src | tar -x -C FOLDER
    python -m tests.stored.make_busy_sample FOLDER/src

Only that release's own command touches the ledger. A sample is never changed or removed.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.stored.make_sample import PLACE
from tests.support.postgres import programs, running_server
from tests.support.project import Project
from tests.support.waiting import eventually

BUSY_SAMPLES = Path(__file__).parent / "busy_samples"

DEFINITIONS = """
import os
import time
from pathlib import Path

days = hw.Daily("2024-03-01", "2024-03-09")


def did(context, *words):
    with open("done.txt", "a") as file:
        print(*words, *(event.extra["n"] for event in context.events if event.extra), file=file)


def stall(name):
    while os.path.exists(f"hold-{name}"):
        Path(f"stalled-{name}").touch()
        time.sleep(0.05)


@hw.asset(partitions=days)
def sales(context):
    stall(f"sales-{context.partition.key}")
    did(context, "sales", context.partition.key)
    return context.partition.start.day


@hw.asset
def total(sales):
    return sum(sales.values())


@hw.asset(partitions=days)
def returns(context):
    stall(f"returns-{context.partition.key}")
    did(context, "returns", context.partition.key)


with hw.DAG("close", schedule="manual") as close:

    @hw.task
    def extract(context):
        did(context, "extract")
        return 20

    @hw.task
    def publish(context, rows):
        stall("publish")
        did(context, "publish", rows)

    publish(extract())


def turn(cursor):
    pages = Path("pages.txt").read_text().split()
    return [hw.Output(extra={"n": page}) for page in pages[cursor or 0 :]], len(pages)


feed = hw.Asset("feed", watch=hw.watch.Poll(turn))
drops = hw.Asset("drops", watch=hw.watch.Files("drop", settle="0s"))
left, right = hw.Asset("left"), hw.Asset("right")


@hw.task(schedule=feed, per_update=True)
def each_page(context):
    did(context, "each_page")


@hw.task(schedule=drops, per_update=True)
def each_file(context):
    with open("done.txt", "a") as file:
        print("each_file", Path(context.events[0].uri).name, file=file)


@hw.task(reads=[left])
def digest(context):
    did(context, "digest")


@hw.task(schedule=left & right)
def both(context):
    did(context, "both")
"""


def arrive(project, *names):
    """Give each watcher some news. A file's time is fixed, so that a copy is the same file."""
    (project.folder / "drop").mkdir(exist_ok=True)
    (project.folder / "pages.txt").write_text(" ".join(names))
    for name in names:
        if not (path := project.folder / "drop" / name).exists():
            path.write_text("rows")
            os.utime(path, (1_755_000_000, 1_755_000_000))


def post(server, asset, word, **options):
    body = {"asset": asset, "id": word, "extra": {"n": word}}
    server.post("/api/v1/updates", body, **options).raise_for_status()


def done(project):
    path = project.folder / "done.txt"
    return path.read_text().splitlines() if path.exists() else []


def fill(project):
    def start_and_stall(name, *command):
        (project.folder / f"hold-{name}").touch()
        request = project.json(*command, "--detach")["id"]
        server.until((project.folder / f"stalled-{name}").exists)
        return request

    def count(route):
        return len(server.get(f"/api/v1/{route}").raise_for_status().json()["items"])

    project.write(DEFINITIONS)
    arrive(project, "one")
    server = project.serve(workers=4)
    post(server, "left", "l1")
    server.until(lambda: len(done(project)) == 5)
    project.run("pause", "digest", "each_page", "each_file")
    server.stop()
    arrive(project, "one", "two")
    server = project.serve(workers=4)
    post(server, "left", "l2")
    server.until(lambda: count("updates?asset=feed") == count("updates?asset=drops") == 2)

    paused = start_and_stall("returns-2024-03-06", "backfill", "returns", "--concurrency", 1)
    project.run("backfills", "pause", paused)
    (project.folder / "hold-returns-2024-03-06").unlink()
    server.until(lambda: "returns 2024-03-06" in done(project))
    start_and_stall("sales-2024-03-04", "backfill", "sales", "--concurrency", 1)
    start_and_stall("publish", "trigger", "close")
    server.until(lambda: count("runs?state=running") == 2 and not count("runs?state=queued"))
    server.signal(signal.SIGSTOP)
    with contextlib.suppress(httpx.TimeoutException):
        post(server, "left", "l3", timeout=3)  # it stays in the inbox
    server.kill()
    eventually(lambda: not project.processes())


def as_text(project):
    """The statements that make the ledger again, with no trace of this machine."""
    if project.db_url.startswith("postgresql"):
        options = "--inserts", "--no-owner", "--no-privileges"
        dump = subprocess.check_output(
            [programs() / "pg_dump", *options, project.db_url], text=True
        )
        text = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog.set_config|$).*\n", "", dump)
    else:
        with contextlib.closing(sqlite3.connect(project.home / "ledger.db")) as connection:
            text = "".join(f"{line}\n" for line in connection.iterdump())
    return text.replace(str(project.folder), PLACE).replace(socket.gethostname(), "sample")


def keep(source, database, url=None):
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Project(Path(name))) as project:
        project.env |= {"PYTHONPATH": source} | ({"HEADWATER_DB": url} if url else {})
        sample = BUSY_SAMPLES / project.run("--version").stdout.strip() / database
        if sample.exists():
            sys.exit(f"{sample} exists.")
        fill(project)
        shutil.copytree(project.home / "store", sample / "store")
        shutil.copy(project.folder / "definitions.py", sample / "definitions.py.txt")
        shutil.copy(project.folder / "done.txt", sample)
        (sample / "ledger.sql").write_text(as_text(project))


if __name__ == "__main__":
    keep(sys.argv[1], "sqlite")
    with running_server() as postgres:
        keep(sys.argv[1], "postgresql", postgres.new_database())
