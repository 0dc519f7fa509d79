"""Watchers on a virtual clock, one look at a time, with a sink that can be made to crash."""

import threading
import time
from collections import defaultdict

from headwater.model.graph import Asset
from headwater.model.partitions import UNPARTITIONED, Partitions
from headwater.model.periods import Periods
from headwater.model.times import parse_time
from headwater.watch import Site
from headwater.watch.follower import Follower
from headwater.watch.sharing import Commons

DAYS = Partitions(Periods("daily", parse_time("2025-01-01")))


class Crash(Exception):
    pass


class Sink:
    """Keeps what the scheduler would: updates, cursors and receipts."""

    def __init__(self):
        self.updates = []
        self.commands = []
        self.cursors = defaultdict(dict)
        self.health = {}
        self.reports = 0
        self.crash = None  # "before" or "after" the commit of the next command with updates
        self.spared = 0  # such commands that pass first
        self._receipts = set()
        self._lock = threading.Lock()

    def cursor(self, watcher):
        return dict(self.cursors[watcher])

    def store(self, command):
        with self._lock:
            crash = None
            if command.updates and self.spared:
                self.spared -= 1
            elif command.updates:
                crash, self.crash = self.crash, None
            if crash != "before":
                self._commit(command)
            if crash:
                raise Crash(crash)

    def _commit(self, command):
        self.commands.append(command)
        for update in command.updates:
            if update.receipt is None or (update.asset, update.receipt) not in self._receipts:
                self._receipts.add((update.asset, update.receipt))
                self.updates.append(update)
        if command.cursor:
            merged = {**self.cursors[command.cursor.watcher], **command.cursor.entries}
            self.cursors[command.cursor.watcher] = {
                key: value for key, value in merged.items() if value is not None
            }

    def report(self, health):
        self.reports += 1
        self.health[health.asset] = health


class Rig:
    def __init__(self):
        self.now = time.time()
        self.sink = Sink()
        self.commons = Commons()
        self.watched = []

    def watch(self, spec, partitions=UNPARTITIONED, name="landing"):
        spec.check(partitions)
        self.watched.append(Watched(self, spec, Asset(name, partitions=partitions)))
        return self.watched[-1]

    def restart(self):
        """Lose all that was not stored."""
        self.close()
        self.commons = Commons()
        for each in self.watched:
            each.open()

    def close(self):
        for each in self.watched:
            each.follower.close()
        self.commons.close()


class Watched:
    def __init__(self, rig, spec, asset):
        self.rig, self.spec, self.asset = rig, spec, asset
        self.wait = None
        self._taken = 0
        self.open()

    def open(self):
        rig, asset = self.rig, self.asset
        site = Site(asset.name, asset.partitions, lambda: rig.now, lambda: None, rig.commons)
        self.follower = Follower(asset.name, self.spec, site, rig.sink)

    def look(self, after=60):
        """Move the clock, look, and return the new updates. By default a full scan is due."""
        self.rig.now += after
        self.wait = self.follower.run_once()
        new, self._taken = self.updates[self._taken :], len(self.updates)
        return new

    def keys(self, after=60):
        return [update.partition for update in self.look(after)]

    def gather(self, count):
        """Look until there are this many updates in all."""
        deadline = time.monotonic() + 90
        while len(self.updates) < count:
            assert time.monotonic() < deadline, (self.updates, self.error)
            self.look(0)
        return self.updates

    @property
    def updates(self):
        return [each for each in self.rig.sink.updates if each.asset == self.asset.name]

    @property
    def error(self):
        return self.rig.sink.health[self.asset.name].error

    @property
    def missed(self):
        return self.rig.sink.health[self.asset.name].missed

    @property
    def notes(self):
        return self.rig.sink.health[self.asset.name].notes


def write(path, content="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
