"""What `gc` removes and spares, on a real ledger and store whose rows are written by hand."""

import os
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from headwater.execute.store import Store
from headwater.ledger import Holder, Ledger
from headwater.model.errors import UsageError
from headwater.model.facts import Counters
from headwater.model.graph import Asset, Graph, Job, Read, Step
from headwater.model.partitions import UNPARTITIONED, Partitions
from headwater.model.records import Alert, Attempt, RequestState, RunState, Slot, StepProgress
from headwater.model.storage import Changes
from headwater.scheduler import upkeep
from headwater.scheduler.settings import Settings
from tests.ledger.rows import ids, request, run, update
from tests.support.waiting import eventually

REGIONS = Partitions(names=("eu", "us"))


class Past:
    def __init__(self, ledger, writer, store):
        self.ledger, self.store, self._writer = ledger, store, writer
        self.commit(facts=[Counters(position=100, run=100, attempt=100)])

    def commit(self, **changes):
        self._writer.commit(Changes(**changes))

    def declare(self, partitions=UNPARTITIONED, **reader):
        steps = (Step("report", reads=(Read("sales"),)),)
        job = Job("report", steps, partitions=partitions, **reader)
        self.commit(graph=Graph((job,), (Asset("sales", partitions=partitions),)))

    def value(self, attempt):
        value = self.store.put(attempt, attempt)
        os.utime(f"{self.store.url}/{value.path}", (1, 1))
        return value

    def log(self, run):
        self.store.files.write(f"logs/{run}/1.log", b"hello")

    def gc(self, **options):
        return upkeep.gc(self.ledger, self.store.url, **{"keep_seconds": 3600, **options})

    def values(self):
        return sorted(
            int(file.path.split("/")[-1].split("-")[0]) for file in self.store.list_values()
        )

    def updates(self):
        return ids(self.ledger.updates())[::-1]


@pytest.fixture
def past(project, on_each_database):
    writer = project.ledger.lock(Holder.here("serve"))
    yield Past(project.ledger, writer, Store(str(project.home / "store")))
    writer.release()


def test_the_old_goes_and_the_recent_and_the_head_stay(past):
    now = time.time()
    values = [past.value(attempt) for attempt in (1, 2, 3, 4)]
    past.commit(
        updates=[
            update(1, value=values[0]),
            update(2, value=values[1], time=now),
            update(3, value=values[2]),
        ],
        runs=[run(1, ended=2.0, request=1), run(2, ended=now), run(3, ended=2.0, request=2)],
        attempts=[Attempt(1, 1, "sales", 1, 1.0, 2.0, "succeeded")],
        requests=[request(1, state=RequestState.SUCCEEDED, ended=2.0), request(2)],
        alerts=[Alert(1, "late", "sales", "", 1.0, ""), Alert(2, "late", "sales", "", now, "")],
    )
    past.log(1)
    past.log(2)
    counts = past.ledger.run_counts()
    foreseen = past.gc(dry_run=True)
    assert (past.values(), past.updates()) == ([1, 2, 3, 4], [1, 2, 3])
    freed = values[0].size + values[3].size + 5
    assert past.gc() == foreseen == upkeep.Collected(2, 1, freed, 1, 1, 1, 1)
    assert (past.values(), past.updates(), ids(past.ledger.runs())) == ([2, 3], [2, 3], [3, 2])
    assert [run for run, _ in past.store.list_logs()] == ids(past.ledger.alerts()) == [2]
    assert (past.ledger.attempts(1), past.ledger.run_counts()) == ([], counts)
    assert past.gc() == upkeep.Collected(0, 0, 0, 0, 0, 0, 0)


def test_what_a_live_run_reads_and_writes_stays(past):
    steps = {"first": StepProgress(value=past.value(4))}
    live = run(1, "report", state=RunState.RUNNING, position=2, started=1.0, steps=steps)
    past.value(5)
    past.log(1)
    past.commit(
        updates=[update(id, value=past.value(id)) for id in (1, 2, 3)],
        runs=[live],
        attempts=[Attempt(5, 1, "second", 1, 1.0)],
    )
    assert past.gc(keep_seconds=0).logs == 0
    assert (past.values(), past.updates()) == ([2, 3, 4, 5], [2, 3])


def test_a_run_that_a_retry_will_resume_stays_with_its_values(past):
    steps = {"first": StepProgress(value=past.value(1))}
    failed = run(1, state=RunState.FAILED, ended=2.0, steps=steps)
    past.commit(runs=[failed], requests=[request(1, "trigger", resumes=1)])
    past.gc()
    assert (past.values(), past.ledger.run(1)) == ([1], failed)


def test_the_results_of_a_slot_stay_and_so_do_those_that_a_live_run_was_given(past):
    def success(id, value):
        return run(id, "task", "eu", ended=2.0, steps={"task": StepProgress(value=value)})

    def slot(value, ended):
        return Slot("task", "keys", "eu", complete=True, ended=ended, results={"task": value})

    first = past.value(1)
    reader = run(2, "task", "us", RunState.RUNNING, position=1, started=5.0)
    past.commit(runs=[success(1, first), reader], slots=[slot(first, 2.0)])
    past.gc()
    assert past.values() == [1]
    second = past.value(3)
    past.commit(runs=[success(3, second)], slots=[slot(second, 6.0)])
    past.gc()
    assert past.values() == [1, 3]
    past.commit(runs=[run(2, "task", "us", ended=7.0)])
    past.gc()
    assert past.values() == [3]


def test_an_update_stays_until_the_slot_that_reads_it_has_consumed_it(past):
    past.declare(REGIONS)
    past.commit(
        updates=[update(id, key="eu" if id <= 3 else "us") for id in range(1, 6)],
        slots=[Slot("report", "keys", "eu", complete=True, position=1)],
    )
    past.gc()
    assert past.updates() == [2, 3, 4, 5]
    past.commit(slots=[Slot("report", "keys", "us", complete=True, position=5)])
    past.gc()
    assert past.updates() == [2, 3, 5]


def test_an_update_stays_while_its_own_run_has_not_succeeded(past):
    past.declare(per_update=True)
    failed = Slot("report", "update", "2", outcome=RunState.FAILED, run=1)
    past.commit(updates=[update(id) for id in (1, 2, 3)], slots=[failed], runs=[run(1, ended=2.0)])
    past.gc()
    assert (past.updates(), ids(past.ledger.runs())) == ([2, 3], [1])


def test_a_recent_receipt_and_an_unsent_alert_outlast_any_setting(past):
    lately = time.time() - 60
    past.commit(
        updates=[update(1, time=lately, receipt="abc"), update(2, time=lately), update(3)],
        alerts=[Alert(id, "late", "sales", "", lately, "") for id in (1, 2)],
    )
    past.ledger.mark_delivered("pager", 1)
    past.gc(keep_seconds=0)
    assert (past.updates(), ids(past.ledger.alerts())) == ([1, 3], [2])


def test_the_wrong_ledger_removes_nothing_from_a_store(past):
    past.value(1)
    past.log(1)
    assert not upkeep.gc(Ledger.throwaway(), past.store.url, keep_seconds=0).bytes
    assert past.gc().values == 1


def test_a_scheduler_collects_by_itself(past, project, monkeypatch):
    past.commit(updates=[update(1), update(2)])
    settings = Settings(project.home, project.db_url, past.store.url)
    monkeypatch.setattr(upkeep, "FIRST_PASS_SECONDS", 0)
    with upkeep.collecting(settings):
        eventually(lambda: past.updates() == [2])


def test_a_leap_of_the_clock_makes_nothing_old(past, project, monkeypatch):
    now = time.time()
    past.commit(updates=[update(1), replace(update(2), time=now), replace(update(3), time=now)])
    leaping = SimpleNamespace(time=lambda: now + 9e7)
    monkeypatch.setattr(upkeep, "time", leaping)
    assert past.gc(not_after=now, dry_run=True).updates == 1
    assert past.gc(dry_run=True).updates == 2


def test_how_long_to_keep_comes_from_the_environment(monkeypatch):
    for text, seconds in (("", 30 * 86400), (" 2h ", 7200), ("Forever", None)):
        monkeypatch.setenv("HEADWATER_KEEP", text)
        assert upkeep.configured_keep_seconds() == seconds
    monkeypatch.setenv("HEADWATER_KEEP", "30")
    with pytest.raises(UsageError, match=r"HEADWATER_KEEP.*no unit"):
        upkeep.configured_keep_seconds()
