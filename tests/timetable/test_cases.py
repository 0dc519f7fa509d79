"""Set-ups with known answers. Durations are exact, and inner jobs are "downstream"."""

from datetime import timedelta

import pytest

import headwater as hw
from headwater.model.commands import Backfill
from tests.support.simulated import START, at, counts, job, kinds, simulate
from tests.timetable.driver import Forecasting, play
from tests.timetable.judge import unexcused
from tests.timetable.lag import Lags
from tests.timetable.shapes import scenario

SECOND = timedelta(seconds=1)


def inner(name, *reads, seconds, **options):
    return job(name, *reads, seconds=seconds, max_lag="downstream", **options)


def quiet(*definitions, **options):
    return simulate(*definitions, execute=False, **options)


def test_ten_sources_in_a_one_slot_pool_start_early_enough():
    pool, names = hw.Pool("db", 1), [f"s{n}" for n in range(10)]
    sources = [inner(name, seconds=60, pool=pool) for name in names]
    with quiet(*sources, job("report", *names, seconds=60, max_lag="1h")) as sim:
        sim.advance("1d")
        assert sim.alerts() == []
        assert 24 <= len(sim.runs("report")) <= 32


def test_ten_keys_that_run_one_at_a_time_start_early_enough():
    keys = hw.Keys([f"k{n}" for n in range(10)])
    source = inner("source", seconds=60, partitions=keys, max_active_runs=1)
    with quiet(source, job("report", "source", seconds=60, max_lag="1h")) as sim:
        sim.advance("1d")
        assert sim.alerts() == []
        assert 24 <= len(sim.runs("report")) <= 32


def test_twenty_equal_targets_share_four_workers():
    sources = [inner(f"s{n}", seconds=30) for n in range(20)]
    targets = [job(f"t{n}", f"s{n}", seconds=30, max_lag="1h") for n in range(20)]
    with quiet(*sources, *targets, workers=4) as sim:
        sim.advance("1d")
        assert sim.alerts() == []
        assert all(24 <= len(sim.runs(target)) <= 28 for target in targets)


def test_a_pull_takes_along_nothing_that_would_make_it_late():
    source = inner("src", "x", seconds=120)
    with quiet(source, job("report", "y", "src", seconds=600, max_lag="1h")) as sim:
        sim.update("x")
        sim.update("y")
        sim.advance("3h")
        sim.update("y")
        changed = sim.now
        sim.advance("2410s")
        sim.update("x")
        sim.advance("3h")
        assert sim.runs("report")[1].ended <= changed + timedelta(hours=1)
        assert sim.alerts() == []
        assert sim.status("report").state == "fresh"


@pytest.mark.parametrize("feature", ["external", "pool", "few_workers"])
def test_random_graphs_with_room_for_two_rebuilds_are_never_late(feature):
    late = []
    for seed in range(1000, 1040, 2):
        made = scenario(seed, [feature], runs=80)
        history = play(made, ask=False)
        lags = Lags(made, history.runs)
        alerts = [name for name, time in history.late_alerts if time > lags.built(made.jobs[name])]
        if alerts or any(unexcused(made, history.runs).values()):
            late.append(seed)
    assert late == []


def test_all_that_waited_for_a_failing_source_goes_at_once():
    def fetch(context):
        if at(START) < context.now < at("2026-03-07T06:00:00Z"):
            raise ConnectionError("down")

    lags = {"quarter": "15m", "hour": "1h", "two_hours": "2h"}
    targets = [job(name, "source", seconds=10, max_lag=lag) for name, lag in lags.items()]
    with simulate(inner("source", seconds=10, body=fetch), *targets) as sim:
        sim.until("2026-03-07T05:59:59Z")
        assert all(sim.status(name).late for name in lags)
        sim.advance("2h")
        mended = next(run.ended for run in sim.runs("source")[1:] if run.state == "succeeded")
        assert mended <= at("2026-03-07T06:15:30Z")
        assert [sim.runs(name)[1].started for name in lags] == [mended] * 3


def test_an_update_during_the_first_build_waits_for_the_deadline():
    with quiet(job("report", "x", seconds=600, max_lag="1d")) as sim:
        sim.update("x")
        sim.advance("5m")
        sim.update("x")
        sim.advance("23h")
        assert counts(sim, "report") == (1,)
        sim.advance("2h")
        assert counts(sim, "report") == (2,)
        assert sim.alerts() == []


def test_why_knows_that_six_parents_queue_for_one_worker():
    names = [f"p{n}" for n in range(6)]
    parents = [inner(name, seconds=300) for name in names]
    with quiet(*parents, job("report", *names, seconds=60, max_lag="3h"), workers=1) as sim:
        sim.advance("1h")
        said = {name: sim.status(name).next_run for name in [*names, "report"]}
        sim.advance("2h")
        for name, time in said.items():
            assert abs(sim.runs(name)[1].started - time) <= SECOND, name
        assert sim.alerts() == []


def test_a_forecast_gives_a_run_in_flight_the_time_that_it_has_left():
    jobs = [inner("source", seconds=50), job("report", "source", seconds=10, max_lag="3m")]
    with Forecasting(jobs, START, execute=False) as sim:
        sim.advance("70s")
        sim.until(sim.status("source").next_run + 40 * SECOND)
        assert sim.now - sim.runs("source")[1].started == 40 * SECOND
        found = sim.forecast(3600)
        first = found.runs[0]
        assert (first.job, first.end) == ("source", pytest.approx(found.start + 10, abs=0.001))
        assert [each.late_seconds for each in found.jobs] == [0, 0]


@pytest.mark.parametrize("hours", [(23, 13), (13, 23)])
def test_the_next_run_of_an_asset_is_that_of_its_soonest_writer(hours):
    writers = [
        hw.task(name=name, writes=["orders"], schedule=f"0 {hour} * * *")(lambda: None)
        for name, hour in zip(("one", "other"), hours, strict=True)
    ]
    with quiet(*writers) as sim:
        sim.until("2026-03-08T11:49:00Z")
        assert sim.status("orders").next_run - sim.now == timedelta(hours=1, minutes=11)


def test_due_by_alone_delivers_that_mornings_data_each_day():
    report = job("report", "landing", seconds=600, due_by="0 8 * * 1-5")
    with quiet(report, start="2026-03-09T00:00:00Z") as sim:
        for day in range(9, 21):
            sim.until(f"2026-03-{day:02}T03:00:00Z")
            sim.update("landing")
            landed = sim.now
            sim.until(f"2026-03-{day:02}T08:00:00Z")
            if landed.weekday() < 5:
                last = sim.runs("report")[-1]
                assert last.state == "succeeded" and last.started >= landed, landed
        assert counts(sim, "report") == (10,)
        assert kinds(sim) == []


def test_a_backfills_estimate_knows_of_the_worker_that_is_kept_free():
    days = job("days", seconds=1, partitions=hw.Daily("2026-01-01"))
    with quiet(days, workers=2) as sim:
        sim.advance("1m")
        command = Backfill(("days",), "2026-01-01", "2026-01-14")
        estimate = sim._outlook().preview(command, 2).elapsed_seconds
        began = sim.now
        sim.backfill("days", command.first, command.last)
        sim.advance("1m")
        assert max(run.ended for run in sim.runs("days")) - began == 14 * SECOND
        assert estimate == pytest.approx(14, abs=0.5)
