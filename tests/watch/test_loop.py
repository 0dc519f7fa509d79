import shutil
import sys
import threading
from datetime import date

import pytest
import watchfiles

import headwater as hw
from headwater.model.graph import Asset
from headwater.watch import Change, Extension, Files, Kafka, Look, Poll, Watcher, WatchError
from headwater.watch.loop import WatcherLoop
from tests.support.waiting import eventually
from tests.watch.rig import DAYS, Sink, write


@pytest.fixture
def start():
    loops = {}

    def start(**specs):
        sink = Sink()
        loop = WatcherLoop([(name, Asset(name), each) for name, each in specs.items()], sink)
        loops[loop] = threading.Thread(target=loop.run)
        loops[loop].start()
        return sink

    yield start
    for loop, thread in loops.items():
        loop.stop()
        thread.join()


class Scripted(Extension):
    """A watcher as another package would write it."""

    def __init__(self, look, patience_seconds=300, **options):
        super().__init__("script", **options)
        self.look, self.patience_seconds = look, patience_seconds

    def open(self, site):
        spec = self

        class Opened(Watcher):
            patience_seconds = spec.patience_seconds

            def look(self, cursor):
                return spec.look(cursor)

        return Opened()


def test_events_find_markers_with_no_poll(start, tmp_path):
    root = tmp_path / "not" / "yet"
    sink = start(a=Files(root / "*", marker="_SUCCESS", every="1d"))
    eventually(lambda: sink.health)
    for count in (1, 2, 3):
        write(root / str(count) / "deep" / "a.csv")
        write(root / str(count) / "_SUCCESS")
        eventually(lambda count=count: len(sink.updates) == count)
    shutil.rmtree(root)
    write(root / "4" / "_SUCCESS")
    eventually(lambda: len(sink.updates) == 4)
    write(root / "5" / "_SUCCESS")
    eventually(lambda: len(sink.updates) == 5)


def test_a_single_file_is_noticed_as_it_is_replaced(start, tmp_path):
    sink = start(a=Files(tmp_path / "rates.csv", settle="0s", every="1d"))
    for count in (1, 2):
        write(tmp_path / "next", "x" * count).rename(tmp_path / "rates.csv")
        eventually(lambda count=count: len(sink.updates) == count)


def test_without_events_folders_are_polled(start, tmp_path, monkeypatch, caplog):
    def exhausted(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", exhausted)
    sink = start(a=Files(tmp_path, marker="_SUCCESS"))
    eventually(lambda: "folders are polled" in caplog.text)
    write(tmp_path / "_SUCCESS")
    eventually(lambda: sink.updates, timeout=30)


def test_hung_watchers_hold_up_no_other_and_are_reported(start):
    release = threading.Event()

    def hang(cursor):
        release.wait()
        return Look()

    hung = {f"hung{n}": Scripted(hang, patience_seconds=0.01) for n in range(40)}
    sink = start(**hung, lively=Scripted(lambda _: Look([Change()]), every="10ms"))
    eventually(lambda: len(sink.updates) > 3 and len(sink.health) == 41)
    assert "has gone on for more than" in sink.health["hung0"].error
    release.set()
    eventually(lambda: not any(each.error for each in sink.health.values()))


def test_a_failing_watcher_backs_off_and_keeps_its_last_good_time(rig):
    trouble = []

    def look(cursor):
        if trouble:
            raise WatchError(trouble[0])
        return Look()

    watched = rig.watch(Scripted(look))
    watched.look()
    good = rig.now
    trouble.append("It is down.\nSee https://me:hunter2@127.0.0.1/.")
    waits = []
    for _ in range(11):
        watched.look(watched.wait)
        waits.append(watched.wait)
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert watched.error == "Scripted script: It is down. See https://127.0.0.1/."
    assert (rig.sink.health["landing"].last_good, rig.sink.reports) == (good, 2)
    trouble.clear()
    watched.look()
    assert (watched.error, watched.wait) == (None, 30)


def test_nothing_is_acknowledged_before_it_is_stored(rig):
    stored_then = []
    look = Look([Change(id="1")], acknowledge=lambda: stored_then.append(len(rig.sink.updates)))
    watched = rig.watch(Scripted(lambda _: look))
    rig.sink.crash = "before"
    watched.look()
    assert stored_then == []
    watched.look()
    assert stored_then == [1]


def test_strays_and_oversized_extras_do_not_stop_the_rest(rig):
    big = {"text": "x" * 3_000_000}
    changes = [Change("1999-01-01"), Change(), Change("2025-8-14", extra=big), Change("2900-01-01")]
    watched = rig.watch(Scripted(lambda _: Look(changes)), DAYS)
    assert watched.keys() == ["2025-08-14", "2900-01-01"]
    assert "the limit is" in watched.updates[0].extra["omitted"]
    assert watched.notes[""].startswith("Skipped 2 with no valid partition")


def test_a_missing_extra_is_named(rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    watched = rig.watch(Kafka("orders", "127.0.0.1:9"))
    watched.look()
    assert "headwater[kafka]" in watched.error


def test_poll_resumes_from_its_cursor(rig):
    async def days(cursor):
        day = (cursor or {"day": 0})["day"] + 1
        return [hw.Output(7, partition=date(2025, 1, day), data_version=day)], {"day": day}

    watched = rig.watch(Poll(days, since="now"), DAYS)
    watched.look()
    rig.sink.crash = "before"
    watched.look()
    rig.restart()
    watched.look()
    assert [(u.partition, u.data_version, u.extra, u.history) for u in watched.updates] == [
        ("2025-01-01", "1", {"value": 7}, True),
        ("2025-01-02", "2", {"value": 7}, False),
    ]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _: 1 / 0, f"ZeroDivisionError: division by zero ({__file__}:"),
        (lambda _: sys.exit(3), "SystemExit: 3"),
        (lambda _: None, "Return (outputs, cursor)"),
        (lambda _: (["a"], 1), "Return hw.Output"),
        (lambda _: ([hw.Output()], object()), "cursor must be JSON data"),
        (lambda _: ([hw.Output()], "x" * 2_000_000), "the limit is"),
        (lambda _: ([hw.Output(extra={"a": object()})], 1), "extra must be JSON data"),
    ],
)
def test_a_mistake_in_a_poll_function_stores_nothing(rig, function, message):
    watched = rig.watch(Poll(function))
    assert watched.look() == []
    assert message in watched.error
    assert rig.sink.commands == []


def test_a_fault_is_shown_without_colours_and_is_not_cut_inside_a_password(rig):
    def failing(cursor):
        raise OSError("\x1b[31mred\x1b[0m " + "db://me:hush-hush-hush-hush@host " * 100)

    watched = rig.watch(hw.watch.Poll(failing))
    assert watched.look() == []
    assert "OSError: red db://host" in watched.error and "me:" not in watched.error
