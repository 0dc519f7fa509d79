"""Drive an executor as the scheduler would, on definitions written to a folder."""

import contextlib
import itertools
import textwrap
import threading

import psutil

from headwater.execute import open_executor
from headwater.execute.host import Host
from headwater.execute.logs import read_log
from headwater.execute.store import Store
from headwater.model.facts import Workforce
from headwater.model.graph import Origin
from headwater.model.work import Assignment
from tests.support.waiting import eventually

PRELUDE = '''
import logging, os, pathlib, signal, subprocess, sys, time
import headwater as hw

HERE = pathlib.Path(__file__).parent

def tell(name, value=None):
    """Leave a number, by default this process's id, for the test."""
    with open(HERE / name, "a") as file:
        file.write(f"{value or os.getpid()}\\n")

def hold(name):
    while not (HERE / name).exists():
        time.sleep(0.01)
'''

_attempts = itertools.count(1)


def write_definitions(folder, source):
    path = folder / "jobs.py"
    path.write_text(PRELUDE + textwrap.dedent(source))
    return Origin("file", str(path), str(folder))


def told(folder, name):
    """Return the numbers that jobs have left so far with `tell`."""
    path = folder / name
    return [int(line) for line in path.read_text().splitlines()] if path.exists() else []


def alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Rig:
    def __init__(self, folder, source, workers=2, url=None, store_url=None):
        self.folder = folder
        self.store = Store(store_url or str(folder / "store"))
        self.workforce = None
        self.results = {}
        self.repeats = []
        self._reported = threading.Condition()
        self.origin = write_definitions(folder, source)
        host = Host(self.origin)
        try:
            host.wait()
            self.executor = open_executor(url, self.store.url, self._report, workers)
            self.executor.reload(host)
        except BaseException:
            host.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.executor.close()
        assert not self.repeats, "an attempt has exactly one result"

    def _report(self, report):
        with self._reported:
            if isinstance(report, Workforce):
                self.workforce = report
            elif self.results.setdefault(report.attempt, report) is not report:
                self.repeats.append(report)
            self._reported.notify_all()

    def start(self, job, **fields):
        attempt = next(_attempts)
        self.executor.start(Assignment(attempt, attempt, job, job, 1, 0.0, 0.0, **fields))
        return attempt

    def result(self, attempt):
        with self._reported:
            assert self._reported.wait_for(lambda: attempt in self.results, 60), self.workforce
        return self.results[attempt]

    def run(self, job, **fields):
        return self.result(self.start(job, **fields))

    def value(self, result):
        assert result.outcome == "succeeded", result.failure
        stored = result.outputs[0].value
        return stored and self.store.get(stored)

    def log(self, attempt):
        return read_log(self.store, attempt, attempt, limit=1 << 30)[0]

    def told(self, name, count=1):
        eventually(lambda: len(told(self.folder, name)) >= count)
        return told(self.folder, name)

    def release(self, name):
        (self.folder / name).touch()

    def reload(self, source):
        self.executor.reload(Host(write_definitions(self.folder, source)))

    def usable_slots(self):
        workers = self.workforce.workers if self.workforce else ()
        return sum(worker.slots for worker in workers if worker.problem is None)

    def problems(self):
        workers = self.workforce.workers if self.workforce else ()
        return [worker.problem for worker in workers if worker.problem]
