from collections import Counter, defaultdict
from itertools import pairwise

import pytest

import headwater as hw
from tests.support.simulated import counts, fail, job, keys, simulate

DAYS = hw.Daily("2025-01-01")


def manual(name, *reads, **options):
    return job(name, *reads, partitions=DAYS, schedule="manual", **options)


def test_newest_first_and_in_dependency_order():
    with simulate(manual("a"), manual("b", "a"), workers=1) as sim:
        sim.backfill("+b", "2025-01-01", "2025-01-03")
        sim.advance("1m")
        assert [run.job + run.partition[-1] for run in sim.runs()] == [
            "a3",
            "b3",
            "a2",
            "b2",
            "a1",
            "b1",
        ]


def test_oldest_first_when_the_past_is_needed():
    with simulate(manual("a"), manual("b", "a", depends_on_past=True), workers=1) as sim:
        sim.backfill("b", "2025-01-02", "2025-01-03")
        sim.advance("1m")
        assert [run.job + run.partition[-1] for run in sim.runs()] == [
            "a1",
            "b1",
            "a2",
            "b2",
            "a3",
            "b3",
        ]


def test_cancel_stops_what_runs_and_keeps_what_is_done():
    with simulate(manual("a", seconds=10)) as sim:
        sim.backfill("a", "2025-04-01", "2025-04-10")
        sim.advance("1m")
        backfill = sim.backfill("a", "2025-01-01", "2025-04-10", concurrency=4)
        sim.advance("5s")
        sim.steer(backfill, "cancel")
        sim.advance("1h")
        assert Counter(run.state for run in sim.runs()) == {"succeeded": 10, "cancelled": 4}
        assert Counter(sim.grid("a", "2025-01-01", "2025-04-10").values()) == {
            "fresh": 10,
            "missing": 90,
        }


def test_cancel_spares_a_run_that_another_request_wants():
    with simulate(manual("a", seconds=10)) as sim:
        backfill = sim.backfill("a", "2025-01-01", "2025-01-02")
        sim.advance("5s")
        sim.build("a", partition="2025-01-02")
        sim.steer(backfill, "cancel")
        sim.advance("1m")
        assert {run.partition[-1]: run.state for run in sim.runs()} == {
            "1": "cancelled",
            "2": "succeeded",
        }


def test_overlapping_requests_never_run_a_partition_twice_at_once():
    with simulate(manual("a", seconds=10), workers=4) as sim:
        sim.backfill("a", "2025-01-01", "2025-01-20")
        sim.advance("5s")
        sim.backfill("a", "2025-01-10", "2025-01-30")
        sim.trigger("a", "2025-01-20")
        sim.advance("1h")
        runs = defaultdict(list)
        for run in sim.runs():
            runs[run.partition].append(run)
        assert all(a.ended <= b.started for each in runs.values() for a, b in pairwise(each))
        assert [key for key, each in runs.items() if len(each) > 1] == ["2025-01-20"]
        assert list(sim.grid("a", "2025-01-01", "2025-01-30").values()) == ["fresh"] * 30


def test_a_forced_backfill_resumes_after_a_restart():
    with simulate(manual("a", seconds=10), workers=3) as sim:
        sim.mark("a", "2025-01-01", "2025-01-20")
        sim.backfill("a", "2025-01-01", "2025-01-20", force=True)
        sim.advance("35s")
        sim.outage("1m")
        sim.advance("1h")
        assert sorted(keys(sim, "a")) == list(sim.grid("a", "2025-01-01", "2025-01-20"))


def test_pause_and_resume():
    with simulate(manual("a", seconds=10)) as sim:
        backfill = sim.backfill("a", "2025-01-01", "2025-01-10", concurrency=2)
        sim.advance("5s")
        sim.steer(backfill, "pause")
        sim.outage("1m")
        sim.advance("1h")
        assert [run.state for run in sim.runs()] == ["succeeded"] * 2
        sim.steer(backfill, "resume")
        sim.advance("1h")
        assert len(sim.runs()) == 10


def test_a_backfill_leaves_room_for_live_work():
    with simulate(manual("a", seconds=600), job("live", "x"), workers=3) as sim:
        sim.backfill("a", "2025-01-01", "2025-03-01")
        sim.advance("1m")
        sim.update("x")
        sim.advance("2s")
        assert sim.status("live").state == "fresh"


def test_a_summary_waits_for_a_backfill_but_not_with_live_news():
    jobs = job("a", partitions=DAYS, seconds=60), job("total", "a", "x")
    with simulate(*jobs, workers=3) as sim:
        sim.update("x")
        sim.advance("5m")
        sim.backfill("a", "2025-01-01", "2025-03-01")
        sim.advance("10m")
        assert len(sim.runs("total")) == 1
        sim.update("x")
        sim.advance("2s")
        assert len(sim.runs("total")) == 2
        sim.advance("1h")
        assert (len(sim.runs("total")), sim.status("total").state) == (3, "fresh")


@pytest.mark.parametrize(
    ("only", "expected"), [("missing", "4"), ("stale", "1"), ("failed", "2"), (None, "124")]
)
def test_only(only, expected):
    first = manual("a", body=lambda c: c.partition.key.endswith("2") and fail(c))
    with simulate(first) as sim:
        sim.backfill("a", "2025-01-01", "2025-01-02")
        sim.advance("1m")
        sim.reload([manual("a", code_version="2")])
        sim.trigger("a", "2025-01-03")
        sim.advance("1m")
        sim.backfill("a", "2025-01-01", "2025-01-04", only=only)
        sim.advance("1m")
        assert "".join(sorted(key[-1] for key in keys(sim, "a", after=3))) == expected


@pytest.mark.parametrize(("quiet", "runs", "state"), [(True, 3, "stale"), (False, 6, "fresh")])
def test_a_quiet_backfill_leaves_consumers_stale(quiet, runs, state):
    days = hw.Daily("2026-03-04")
    with simulate(job("a", partitions=days), job("b", "a", partitions=days, catchup=True)) as sim:
        sim.advance("1m")
        sim.backfill("a", force=True, quiet=quiet)
        sim.advance("1h")
        assert counts(sim, "a", "b") == (6, runs)
        assert set(sim.grid("b").values()) == {state}


def test_a_backfill_waits_for_a_failed_parent_and_goes_on_once_it_is_repaired():
    broken = [True]
    with simulate(manual("a", body=lambda c: broken and fail(c)), manual("b", "a")) as sim:
        sim.backfill("b", "2025-01-01", "2025-01-01")
        sim.advance("1h")
        assert counts(sim, "a", "b") == (1, 0)
        broken.clear()
        sim.retry(sim.runs()[0])
        sim.advance("1m")
        assert sim.status("b", "2025-01-01").state == "fresh"


@pytest.mark.parametrize("options", [{"schedule": "manual"}, {"max_lag": "downstream"}])
def test_a_parent_is_pulled_once_it_falls_due(options):
    week = job("week", partitions=hw.Weekly("2026-02-02"), **options)
    with simulate(week, manual("middle", "week"), manual("day", "middle")) as sim:
        sim.backfill("day", "2026-03-05", "2026-03-05")
        sim.advance("1h")
        assert "week[2026-03-02], which does not fall due" in sim.status("day", "2026-03-05").why
        sim.advance("2d")
        assert [(run.job, run.state) for run in sim.runs()] == [
            (name, "succeeded") for name in ("week", "middle", "day")
        ]


def test_a_tick_pulls_a_parent_that_falls_due_after_it():
    slow = job("slow", partitions=hw.Daily("2026-03-06", delay="2h"), max_lag="downstream")
    report = job("report", "slow", partitions=hw.Daily("2026-03-06"), schedule="0 1 * * *")
    with simulate(slow, report) as sim:
        sim.advance("2h1m")
        assert keys(sim, "report") == ["2026-03-06"]


@pytest.mark.parametrize("repaired", [1, 2])
def test_a_backfill_fails_only_for_what_is_still_failed_at_its_end(repaired):
    broken = {("a", "2026-03-02"), ("b", "2026-03-03")}

    def step(name, *reads):
        return manual(name, *reads, body=lambda c: (name, c.partition.key) in broken and fail(c))

    with simulate(step("a"), step("b", "a"), job("total", "b")) as sim:
        id = sim.backfill("a+", "2026-03-01", "2026-03-04")
        sim.advance("1h")
        broken.clear()
        for name, key in [("b", "2026-03-03"), ("a", "2026-03-02")][-repaired:]:
            sim.trigger(name, key)
        sim.advance("1h")
        request = sim._ledger.archive.request(id)  # a simulation does not show its requests
        assert request.state == ("succeeded" if repaired == 2 else "failed")
        assert sim.status("total").state == ("fresh" if repaired == 2 else "stale")


def test_a_range_of_days_takes_every_key_of_a_selected_job_that_has_no_days():
    regions = hw.Keys(["eu", "us"])
    sales = job("sales", partitions=hw.Daily("2026-03-01") * regions)
    with simulate(sales, job("totals", "sales", partitions=regions, schedule="manual")) as sim:
        sim.backfill("sales+", "2026-03-01", "2026-03-03")
        sim.advance("1h")
        assert sim.grid("totals") == {"eu": "fresh", "us": "fresh"}
