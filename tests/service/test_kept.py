"""Random histories. After every commit, the kept statuses equal ones worked out afresh."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from msgspec.structs import replace

import headwater as hw
from headwater.define.loading import collect
from headwater.ledger import Ledger, Writer, commits
from headwater.model.commands import ReportWatcher
from headwater.model.facts import Pause, Review, WatcherHealth
from headwater.model.status import FLAGS, SlotState
from headwater.plan import Outlook
from headwater.plan.memory import state
from headwater.plan.reading import following
from headwater.service import Service
from tests.faults.checks import Checking
from tests.faults.harness import run_seed
from tests.faults.test_any_use import DAYS, JOBS, KEYS, act, random_definitions
from tests.support.effort import effort
from tests.support.simulated import job


class Reader:
    """It looks after some of the commits, by a clock that may run ahead of the scheduler's."""

    def __init__(self, random, chance, leads):
        self._random, self._chance, self._leads = random, chance, leads
        self._service = self._last = None
        self._now = self._scheduler_now = 0.0
        self.seen = Counter()

    def look(self, ledger, now):
        random = self._random
        if random.random() >= self._chance:
            return
        floor = self._now if now >= self._scheduler_now else 0.0
        self._now, self._scheduler_now = max(now + random.choice(self._leads), floor), now
        self._service = self._service or Service(ledger, "", clock=lambda: self._now)
        with self._service.read() as reading:
            self.seen["followed" if reading is self._last else "made"] += 1
            self._last, snapshot = reading, ledger.snapshot()
            afresh = Outlook(reading.topology, snapshot, ledger.archive, reading.now)
            expected = afresh.statuses()
            assert abs(reading.now - self._now) <= 1
            assert reading.statuses() == expected
            for mark in (*SlotState, *FLAGS):
                assert reading.kept.names(mark) == [s.name for s in expected if mark in s.marks]
            assert reading.kept.totals()[1] == Counter(status.shown for status in expected)
            assert sorted(reading.live_runs(), key=lambda run: run.id) == snapshot.runs
            for kind in (Pause, Review):
                stored = [fact for fact in snapshot.facts if isinstance(fact, kind)]
                assert sorted(map(repr, reading.facts(kind))) == sorted(map(repr, stored))
            self.seen.update(mark for status in expected for mark in status.marks)
            if random.random() < 0.2:
                name = random.choice(expected).name
                assert reading.outlook.grid(name, newest=9) == afresh.grid(name, newest=9)
                told = [each.why(name, ahead=False) for each in (reading.outlook, afresh)]
                assert str(told[0]) == str(told[1])
            if self.seen["followed"] % 50 == 49:
                assert [n for n, _ in reading.outlook.upcoming(3)] == [
                    name for name, _ in afresh.upcoming(3)
                ]


class Readers:
    def __init__(self, seed, monkeypatch):
        random = Random(seed)
        self._all = [
            Reader(random, 1.0, [0]),
            Reader(random, 0.05, [0]),
            Reader(random, 0.3, [0, 0, 50, 4000]),  # as when the scheduler is stopped or slow
        ]
        self.now = lambda: None
        self.ledger = None
        commit = Writer._commit

        def commit_and_look(writer, *arguments):
            commit(writer, *arguments)
            self.look()

        monkeypatch.setattr(Writer, "_commit", commit_and_look)

    def look(self):
        for reader in self._all if self.now() else ():
            reader.look(self.ledger, self.now())

    @property
    def seen(self):
        return sum((reader.seen for reader in self._all), Counter())


def definitions(random):
    """Any kind of job, with checks, periods that freeze, a running total and a failing source."""

    def flaky(context):
        if random.random() < 0.5:
            raise ValueError("bad")

    def check(name, severity):
        return hw.check(name, name="good", severity=severity)(lambda: random.random() < 0.7)

    @hw.asset(partitions=DAYS, reads={"before": hw.Previous(), "y": "y"}, max_lag="1h")
    def total(before, y): ...

    found = random_definitions(random)
    more = [
        total,
        job("closed", "y", partitions=DAYS, freeze_after=random.choice(["30m", "1d"])),
        job("source", body=flaky, max_lag="40m", retries=1, seconds=30),
        job("end", "source", hw.Complete("closed"), random.choice(JOBS), max_lag="1h"),
        # The random jobs may never run. The source runs in every history, so its check does too.
        *(
            check(name, random.choice(["error", "warn"]))
            for name in ("source", *random.sample([*JOBS, "y"], 2))
        ),
    ]
    for each in more:
        with suppress(hw.DefinitionError):
            collect([*found, each])
            found.append(each)
    return found


def act_more(random, sim, current):
    name, key = random.choice([*JOBS, "closed", "total", "y"]), random.choice(KEYS)
    health = WatcherHealth(random.choice("xy"), "w", sim._world.now, random.choice([None, "down"]))
    actions = [
        *[lambda: sim.update("y", random.choice(["2026-03-05", "2026-03-06", "2026-03-07"]))] * 4,
        *[lambda: sim.freeze(name, key, key), lambda: sim.thaw(name, key, key)] * 2,
        lambda: sim.accept(name, key, reason="known"),
        lambda: sim.backfill(f"+{name}", force=True),
        lambda: random.choice([sim.retire, sim.reinstate])(name, "a"),
        lambda: sim.pause(),
        lambda: sim.resume(),
        lambda: sim._world.apply(ReportWatcher(health)),
        lambda: sim.reload(random.choice([current, definitions(random)])),
    ]
    with suppress(hw.UsageError):
        random.choice(actions)()


def history(seed, monkeypatch, turns=22):
    random = Random(seed)
    with monkeypatch.context() as patch:
        readers, current = Readers(seed, patch), definitions(random)
        workers = 3 if seed % 2 else 1  # with one, runs have to queue
        with hw.Simulation(current, start="2026-03-08T03:00:00Z", workers=workers) as sim:
            readers.ledger, readers.now = sim._ledger, lambda: sim._world.now
            patch.setattr(sim, "_start", quietly(readers, sim._start))
            for _ in range(turns):
                act(random, sim) if random.random() < 0.4 else act_more(random, sim, current)
                for _ in range(2):
                    sim.advance(random.choice(["0s", "10s", "1m", "12m"]))
                    readers.look()
    return readers.seen


def quietly(readers, start):
    """While a simulation starts again, its clock is not to be had."""

    def started(now):
        clock, readers.now = readers.now, lambda: now
        start(now)
        readers.now = clock

    return started


def test_kept_statuses_equal_fresh_ones_after_every_commit(monkeypatch):
    seen = sum((history(seed, monkeypatch) for seed in range(effort(4, 150))), Counter())
    assert seen["followed"] > 8 * seen["made"]
    assert set(seen) >= {*SlotState, *FLAGS}


def test_and_when_rows_and_lists_are_soon_forgotten(monkeypatch):
    monkeypatch.setattr(state, "_CACHED_ROWS", 5)
    monkeypatch.setattr(commits, "KEPT_ROWS", 100)
    monkeypatch.setattr(commits, "MOST_ROWS_OF_A_COMMIT", 25)
    assert all(history(seed, monkeypatch)["followed"] for seed in range(200, effort(201, 220)))


def test_and_on_postgresql(monkeypatch, postgres_url):
    monkeypatch.setattr(Ledger, "throwaway", lambda: Ledger.open(postgres_url))
    assert history(300, monkeypatch, turns=effort(10, 60))["followed"]


@pytest.mark.parametrize("seed", range(effort(1, 30)))
def test_and_through_crashes_and_jumps_of_the_clock(seed, monkeypatch):
    readers = Readers(seed, monkeypatch)

    class Watched(Checking):
        def boot(self):
            readers.ledger, readers.now = self.ledger, lambda: self.now if self.faulty else None
            super().boot()

    run_seed(seed, kind=Watched)
    assert readers.seen["followed"]


@pytest.mark.parametrize(
    ("name", "planted"),
    [
        ("reached_by", lambda topology, names: set(names)),
        ("KeptStatuses._as_of_now", lambda self, status: replace(status)),
    ],
)
def test_a_planted_bug_is_caught(name, planted, monkeypatch):
    monkeypatch.setattr(f"{following.__name__}.{name}", planted)
    with pytest.raises(AssertionError):
        for seed in range(6):
            history(seed, monkeypatch)
