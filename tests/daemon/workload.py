"""Definitions that report on themselves, and a load to put on them while things break.

Each attempt holds a file lock named after its slot, as does the child that it starts. So two live
attempts of one slot are seen by the kernel, whatever the ledger believes.
"""

import itertools
import threading

import httpx

from headwater.model.records import RunState
from tests.support.waiting import eventually

KEYS = ("a", "b", "c")
DEFINITIONS = f"""
import contextlib, fcntl, os, subprocess, time

def note(name, text):
    with open(name + ".txt", "a") as file:
        file.write(text + "\\n")

@contextlib.contextmanager
def alone(slot):
    with open(slot + ".lock", "w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note("overlaps", slot)
        yield file.fileno()

keys = hw.Keys({list(KEYS)})
events = hw.Asset("events", partitions=keys)

@hw.asset(partitions=keys, reads=["events"])
def totals(context):
    with alone(context.partition.key):
        time.sleep(0.02)
        for event in context.events:
            note("consumed", event.extra["receipt"])
    return len(context.events)

@hw.asset(schedule="manual")
def slow():
    with alone("slow") as lock:
        child = subprocess.Popen(["sleep", "600"], pass_fds=[lock])
        note("slow", str(os.getpid()))
        while not os.path.exists("finish"):
            time.sleep(0.02)
        child.kill()
        child.wait()
    return "done"
"""


def notes(project, name):
    path = project.folder / f"{name}.txt"
    return path.read_text().splitlines() if path.exists() else []


def await_slow(project, command, attempts):
    command.until(lambda: len(notes(project, "slow")) >= attempts)


def finish_slow(project):
    (project.folder / "finish").touch()


def assert_nothing_left(project):
    eventually(lambda: not project.processes())
    assert notes(project, "overlaps") == []


class Load:
    """Posts updates to `server`, which may be changed, repeating each until it is acknowledged."""

    def __init__(self, project, server):
        self.server = server
        self.acknowledged = []
        self._project = project
        self._enough = False
        self._abandoned = threading.Event()
        self._thread = threading.Thread(target=self._post, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._abandoned.set()

    def _post(self):
        for number, key in enumerate(itertools.cycle(KEYS)):
            receipt = f"r{number}"
            body = {"asset": "events", "partition": key, "id": receipt}
            while not self._accepted({**body, "extra": {"receipt": receipt}}):
                if self._abandoned.wait(0.05):
                    return
            self.acknowledged.append(receipt)
            if self._abandoned.wait(0.01) or self._enough:
                return

    def _accepted(self, body):
        try:
            return self.server.post("/api/v1/updates", body, timeout=5).is_success
        except httpx.TransportError:
            return False

    def flows(self, updates=10):
        """Wait until so many more updates have been acknowledged."""
        goal = len(self.acknowledged) + updates
        self.server.until(lambda: len(self.acknowledged) >= goal)

    def assert_nothing_lost(self):
        """Each update is stored once and consumed, and the faults cost no run its success."""
        self._enough = True
        self.server.until(lambda: not self._thread.is_alive())
        ledger = self._project.ledger
        stored = [update.receipt for update in ledger.updates("events", limit=10**6)]
        assert stored[::-1] == self.acknowledged
        finish_slow(self._project)
        self.server.until(lambda: set(notes(self._project, "consumed")) == set(stored))
        self.server.until(lambda: not ledger.snapshot().runs)
        assert {run.state for run in ledger.runs(limit=10**6)} == {RunState.SUCCEEDED}
