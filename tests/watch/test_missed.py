"""A change that does not become an update is reported for as long as its cause lasts."""

import os

import pytest

import headwater as hw
from headwater.model.commands import ReportWatcher
from headwater.model.facts import WatcherHealth
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import parse_time
from headwater.watch import Change, Files, Look, Poll
from tests.watch.rig import DAYS, write
from tests.watch.test_loop import Scripted

DAY = "2025-08-14"


def settled(watched):
    return watched.keys() + watched.keys()


@pytest.mark.parametrize("name", ["14.08.2025", "latest", "1999-01-01"])
@pytest.mark.parametrize("marker", [None, "OK"])
def test_a_file_that_fits_no_partition(rig, tmp_path, name, marker):
    watched = rig.watch(Files(tmp_path / "{partition}", marker=marker, settle="0s"), DAYS)
    watched.look()
    write(tmp_path / name / "OK")
    watched.look()
    assert watched.missed == {}  # it may be about to be renamed
    watched.look()
    rig.restart()
    watched.look()
    assert f"{tmp_path}/{name}" in watched.missed["stranded"]
    (tmp_path / name).rename(tmp_path / DAY)
    assert (watched.keys(), watched.missed, watched.notes) == ([DAY], {}, {})
    assert len(rig.sink.cursor("landing")) == 2


def test_files_that_the_asset_leaves_out_on_purpose_are_not_missed(rig, tmp_path):
    def watch(start):
        periods = Periods("daily", parse_time(start), weekdays=(0, 1, 2, 3, 4))
        return rig.watch(Files(tmp_path / "{partition}.csv", settle="0s"), Partitions(periods))

    write(tmp_path / "1999-01-01.csv")
    write(tmp_path / f"{DAY}.csv")
    watched = watch("2025-01-01")
    assert settled(watched) == [DAY]
    write(tmp_path / "2025-08-16.csv")
    assert (settled(watched), watched.missed) == ([], {})
    watched = watch("2025-08-15")
    settled(watched)
    assert (len(watched.updates), watched.missed) == (1, {})
    write(tmp_path / "1999-01-01.csv", "corrected")
    settled(watched)
    assert "1999-01-01.csv" in watched.missed["stranded"]


@pytest.mark.parametrize("time", [1_000_000_000, 2_000_000_000])
def test_a_drop_that_changes_and_is_not_sent_again(rig, tmp_path, time):
    for name in ("a", "b", "OK"):
        write(tmp_path / name)
    watched = rig.watch(Files(tmp_path, marker="OK"))
    assert len(watched.look()) == 1
    os.utime(write(tmp_path / "a", "corrected"), (time, time))
    assert (watched.look(), watched.missed) == ([], {})
    rig.restart()
    watched.look(600)
    assert "Write it again" in watched.missed["stranded"]
    os.utime(tmp_path / "OK", (2_000_000_001, 2_000_000_001))
    assert (len(watched.look()), watched.missed) == (1, {})
    (tmp_path / "a").unlink()
    assert (watched.look(), watched.look(600), watched.missed, watched.notes) == ([], [], {}, {})


def test_a_drop_that_is_sent_again_and_stays_short(rig, tmp_path):
    write(tmp_path / "a")
    write(tmp_path / "m.json", '{"count": 1}')
    watched = rig.watch(Files(tmp_path, manifest="m.json", settle="0s"))
    assert len(watched.look()) == 1
    write(tmp_path / "b")
    write(tmp_path / "m.json", '{"count": 3} ')
    assert watched.look() == watched.look(600) == []
    assert "2 of 3 files" in watched.missed["stranded"]


def test_a_loss_ends_with_the_next_update_and_a_run_of_them_with_a_quiet_hour(rig):
    keys = iter(["soon", None, DAY, "later", DAY, None, None])

    def feed(cursor):
        key = next(keys)
        return [hw.Output(partition=key)] if key else [], None

    watched = rig.watch(Poll(feed), DAYS)
    going_on = []
    for seconds in (1, 60, 1, 1, 1, 3600):
        watched.look(seconds)
        going_on.append(bool(watched.missed))
    assert going_on == [True, True, False, True, True, False]
    assert watched.notes[""].startswith("Skipped 2 with no valid partition")
    watched.look(86400)
    assert (watched.notes, rig.sink.cursor("landing")) == ({}, {"value": "null"})


def test_a_crash_cannot_lose_the_report_of_a_loss(rig):
    def look(cursor):
        assert set(cursor) <= {"at"}
        missed = [] if cursor else [("gap", "Tickets 3 to 9 were purged.")]
        return Look([Change()], {"at": "10"}, missed=missed)

    watched = rig.watch(Scripted(look))
    rig.sink.crash = "after"
    watched.look()
    rig.restart()
    watched.look()
    assert watched.missed == {"gap": "Tickets 3 to 9 were purged."}


def test_an_open_alert_hides_no_later_miss_and_closes_in_true_words():
    orders = hw.Asset("orders", watch=hw.watch.Kafka("orders", "127.0.0.1:9"))
    with hw.Simulation([orders], start="2026-01-01") as simulation:

        def report(after, **missed):
            simulation.advance(after)
            count = len(simulation.alerts())
            health = WatcherHealth("orders", "Kafka orders orders", missed=missed)
            simulation._world.apply(ReportWatcher(health))
            return [(each.kind, each.message) for each in simulation.alerts()[count:]]

        opening = "The watcher of orders has missed a change."
        assert report("1m", skipped="One.") == [("watcher", f"{opening} One.")]
        assert report("1m", skipped="Two.", gap="A gap.") == [("watcher", f"{opening} A gap.")]
        assert report("1h", skipped="Three.", gap="A gap.") == [("watcher", f"{opening} Three.")]
        simulation.reload([orders])
        closing = "The watcher of orders has missed nothing more. This is not made up for: A gap."
        assert report("1m", skipped="Three.") == [("recovered", closing)]
