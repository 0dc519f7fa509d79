"""Random diamonds whose tables are written in place, and a judge that knows only what they hold.

Each table holds the versions of its ancestors that went into it. Nothing is returned, so an old
version cannot be read.
"""

import random
from datetime import timedelta

import headwater as hw

START = "2026-03-07T00:00:00Z"
KEYS = ("eu", "us", "asia")


class Diamond:
    def __init__(self, seed, consistent=True, *, troubled=False):
        self.random = rng = random.Random(seed)
        self.troubled = troubled
        self.tables = {}  # by name and key: a set of (ancestor, key, version)
        self.reads = []  # of the joins: name, key, and what each input held
        self.began = {}  # by name: when each attempt began
        self.lags, self.joins, self.jobs, self.keyed = {}, [], [], set()
        self.failing = troubled
        self.seconds = {}
        self.version = 0
        self.workers = rng.choice((1, 2, 8) if troubled else (4, 8))
        self.external = rng.random() < 0.3
        if self.external:
            self.jobs.append(hw.Asset("top"))
            self.workers = 8
        else:
            busy = rng.choice(
                ({"schedule": "* * * * *"}, {"schedule": "*/3 * * * *"}, {"max_lag": "6m"})
            )
            self._add("top", [], rng.choice((2, 20, 60) if troubled else (2, 20)), **busy)
        by_key = rng.random() < 0.3
        names = ["top"]
        for number in range(rng.randint(2, 5)):
            parents = ["top"] if number < 2 else rng.sample(names, rng.randint(1, 2))
            pace = rng.choice(({}, {"max_lag": "downstream"}, {"max_lag": self._lag()}))
            pace = {"max_lag": self._lag()} if number == 1 else pace
            inner = len(parents) > 1 and rng.random() < 0.5
            if by_key and rng.random() < 0.7:
                pace = {**pace, "partitions": hw.Keys(KEYS)}
                pace |= {"max_active_runs": 1} if troubled and rng.random() < 0.3 else {}
            if inner:
                self.joins.append(f"side{number}")
                pace = {**pace, "consistent": consistent}
            self._add(f"side{number}", parents, rng.randint(1, 12), **pace)
            names.append(f"side{number}")
        for number in range(rng.randint(1, 2)):
            pool = [name for name in names if name != "side1"]
            parents = ["side1", rng.choice(pool if rng.random() < 0.3 else pool[1:])]
            pace = rng.choice(({}, {}, {"max_lag": self._lag()}, {"schedule": "*/30 * * * *"}))
            if by_key and rng.random() < 0.5:
                pace = {**pace, "partitions": hw.Keys(KEYS)}
            self.joins.append(f"join{number}")
            self._add(f"join{number}", parents, rng.randint(1, 12), consistent=consistent, **pace)

    def _lag(self):
        return f"{self.random.choice((7, 11, 17, 29))}m"

    def _add(self, name, parents, seconds, **options):
        if "partitions" in options:
            self.keyed.add(name)
        if options.get("max_lag", "downstream") != "downstream":
            self.lags[name] = options["max_lag"]
        self.seconds[name] = seconds

        def write(context):
            key = context.partition.key if context.partition else ""
            held = {parent: self._read(parent, key) for parent in parents}
            self.began.setdefault(name, []).append(context.now)
            if name in self.joins:
                self.reads.append((name, key, context.now, held))
            self._write(name, key, set().union(*held.values()))
            if self.failing and self.random.random() < 0.05:
                raise ValueError("half written")

        duration = timedelta(seconds=seconds)
        retries = self.random.choice((0, 2))
        declare = hw.asset(
            name, reads=parents, expected_duration=duration, retries=retries, **options
        )
        self.jobs.append(declare(write))

    def _read(self, name, key):
        keys = ([key] if key else KEYS) if name in self.keyed else [""]
        return set().union(*(self.tables.get((name, each), set()) for each in keys))

    def _write(self, name, key, ancestors):
        self.version += 1
        self.tables[name, key] = ancestors | {(name, key, self.version)}

    def play(self, sim, minutes):
        rng = self.random
        end = sim.now + timedelta(minutes=minutes)
        while sim.now < end:
            if self.external:
                self._write("top", "", set())
                sim.update("top")
            sim.advance(timedelta(seconds=rng.choice((7, 45, 170, 400))))
            if self.troubled:
                self._meddle(sim, rng.choice(list(self.seconds)))

    def _meddle(self, sim, name):
        rng = self.random
        key = rng.choice(KEYS) if name in self.keyed else None
        match rng.randrange(8):
            case 0:
                sim.outage("5s")
            case 1 | 2:
                sim.trigger(name, key)
            case 3 if key:
                sim.backfill(name, force=True)
            case 4:
                sim.pause(name)
                sim.advance("30s")
                sim.resume(name)
            case 5:
                live = [run for run in sim.runs(name) if run.state in ("queued", "running")]
                for run in live[:1]:
                    sim.cancel(run)

    def mixed(self):
        """The reads at which two inputs held different versions of one ancestor."""
        found = []
        for name, key, time, held in self.reads:
            one, other = held.values()
            for ancestor in {each[:2] for each in one} & {each[:2] for each in other}:
                versions = {each[2] for each in one | other if each[:2] == ancestor}
                if len(versions) > 1:
                    found.append((name, key, time, ancestor, versions))
        return found

    def work_seconds(self):
        return sum(self.seconds[name] * len(times) for name, times in self.began.items())
