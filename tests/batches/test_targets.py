"""Targets over groups and ranges: on time, with no more calls than they need."""

from random import Random

import pytest

import headwater as hw
from tests.batches.tool import Tool
from tests.support.simulated import job, kinds, simulate
from tests.timetable.driver import Forecasting


def live(sim, minutes, every=30):
    for _ in range(minutes * 60 // every):
        sim.update("raw")
        sim.advance(f"{every}s")


@pytest.mark.parametrize("seed", range(12))
def test_targets_over_a_group_are_never_late(seed):
    random = Random(seed)
    tool = Tool(exclusive=seed % 2 == 0, startup=f"{random.choice([5, 20])}s")
    jobs, names = [job("extract", "raw", seconds=10, max_lag="downstream")], ["raw", "extract"]
    for number in range(12):
        reads = random.sample(names, random.randint(1, 2))
        lag = f"{random.choice([7, 10, 11, 25])}m" if number > 7 else "downstream"
        jobs.append(tool.job(f"m{number}", *reads, seconds=random.choice([1, 2, 8]), max_lag=lag))
        names.append(f"m{number}")
    with simulate(hw.Asset("raw"), *jobs, workers=random.choice([1, 4])) as sim:
        live(sim, 60, every=60)
        assert kinds(sim) == []
        assert len(sim.runs("m11")) >= 3


def test_a_pull_goes_early_to_share_a_call_only_where_that_saves_work():
    def alone(startup):
        tool = Tool(exclusive=True, startup=startup)
        jobs = [tool.job("tight", "raw", max_lag="5m"), tool.job("loose", "raw", max_lag="13m")]
        with simulate(hw.Asset("raw"), *jobs) as sim:
            live(sim, 60)
            assert kinds(sim) == []
            # It takes the last call that it can, and not every one.
            assert len(sim.runs("loose")) <= 0.6 * len(sim.runs("tight"))
        return tool.calls.count(["loose"])

    assert alone("20s") == 0
    assert alone("0.01s") >= 3


def test_a_range_is_planned_as_one_call():
    days = hw.Daily("2026-01-01")
    jobs = [
        job("clean", "raw", partitions=days, batch=50, seconds=60, max_lag="downstream"),
        job("total", "clean", max_lag="1h"),
    ]
    with simulate(hw.Asset("raw", partitions=days), *jobs, workers=1) as sim:
        sim.mark("raw")
        sim.backfill("clean")
        sim.advance("2h")
        began, before = sim.now, len(sim.runs("clean"))
        for number in range(1, 29):
            sim.update("raw", f"2026-02-{number:02}")
        sim.advance("2h")
        runs = sim.runs("clean")[before:]
        assert len(runs) == 28 and len({run.batch for run in runs}) == 1
        assert (runs[0].started - began).seconds > 55 * 60 and kinds(sim) == []


@pytest.mark.parametrize(
    ("startup", "calls"),
    [("2s", [["base", "target"], ["aside"]]), ("20s", [["base", "aside", "target"]])],
)
def test_a_call_takes_a_follower_only_if_its_target_has_the_time(startup, calls):
    tool = Tool(exclusive=True, startup=startup)
    jobs = [
        tool.job("base", max_lag="downstream"),
        tool.job("aside", "base", seconds=30),
        tool.job("target", "base", max_lag="10m"),
    ]
    with simulate(*jobs) as sim:
        sim.advance("1m")
        tool.take()
        sim.advance("10m")
        assert tool.take() == calls
        assert kinds(sim) == []


def test_a_call_ends_in_time_for_a_target_that_will_wait_for_it():
    tool = Tool(exclusive=True, startup="2s")
    models = [tool.job(f"m{number}", "raw", seconds=20) for number in range(6)]
    with simulate(hw.Asset("raw", present=True), *models, tool.job("target", max_lag="10m")) as sim:
        sim.advance("9m")
        tool.take()
        sim.update("raw")
        sim.advance("4m")
        assert tool.take() == [["m0", "m1"], ["target"], ["m2", "m3", "m4", "m5"]]
        assert kinds(sim) == []


def test_a_forecast_in_mid_call_counts_the_work_that_a_member_has_done():
    tool = Tool(startup="5s")
    jobs = [tool.job("first", seconds=10), tool.job("second", "first", seconds=60)]
    with Forecasting(jobs) as sim:
        began = sim.now.timestamp()
        sim.advance("45s")
        ends = {run.job: run.end - began for run in sim.forecast(600).runs}
        assert ends["second"] == 75
