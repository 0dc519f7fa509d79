"""A value that is short of a failed partition is never shown as fresh."""

from datetime import timedelta

import pytest

import headwater as hw
from headwater.plan.reading.statuses import Statuses

START = "2026-01-06T06:00:00Z"
DAYS = hw.Daily("2026-01-01")
BAD = "2026-01-03"


def source(broken, partitions=DAYS, **options):
    @hw.asset(partitions=partitions, **options)
    def sales(context):
        if context.partition.key in broken:
            raise ValueError("no file")
        return 100

    return sales


def summed(**options):
    @hw.asset(**options)
    def total(sales):
        return sum(sales.values())

    return total


@hw.asset
def report(total):
    return total


@pytest.mark.parametrize("catchup", [True, False])
def test_a_sum_without_a_failed_day_is_stale_until_the_day_is_repaired(catchup):
    broken = {BAD}
    with hw.Simulation([source(broken, catchup=catchup), summed(), report], START) as sim:
        if not catchup:
            sim.backfill("sales", "2026-01-01", "2026-01-05")
        sim.advance("1h")
        sim.trigger("sales", BAD)  # failing again does not restart the lag
        sim.outage("1h")
        sim.advance("1m")
        assert sim.value("report") == 400
        for name in ("total", "report"):
            status = sim.status(name)
            assert status.state == "stale"
            assert status.lag > timedelta(hours=2)
            assert f"sales[{BAD}]" in status.why
            assert "no file" in status.why
        broken.clear()
        sim.trigger("sales", BAD)
        sim.advance("1m")
        assert sim.value("report") == 500
        assert (sim.status("report").state, sim.status("report").lag) == ("fresh", timedelta())


def test_a_day_that_a_failure_further_up_keeps_from_being_built_is_left_out_too():
    keyed = DAYS * hw.Keys(["eu", "us"])

    @hw.asset(partitions=keyed)
    def clean(sales):
        return sales

    @hw.asset(partitions=hw.Keys(["eu", "us"]))
    def total(clean):
        return sum(clean.values())

    with hw.Simulation([source({f"{BAD}|eu"}, keyed), clean, total], START) as sim:
        sim.backfill("sales", "2026-01-01", "2026-01-05")
        sim.advance("1h")
        assert sim.grid("total") == {"eu": "stale", "us": "fresh"}
        assert f"clean[{BAD}|eu], because sales[{BAD}|eu] failed" in sim.status("total").why


@pytest.mark.parametrize("options", [{}, {"catchup": True}, {"schedule": "0 7 * * *"}])
def test_a_target_is_late_over_a_gap_and_does_not_spin_on_it(options):
    broken = {BAD}
    with hw.Simulation([source(broken, **options), summed(max_lag="1h")], START) as sim:
        sim.backfill("sales", "2026-01-01", "2026-01-05")
        sim.advance("12h")
        assert sim.value("total") == 400
        assert len(sim.runs("total")) <= 3
        assert len(sim.runs("sales", BAD)) <= 20
        assert [a.kind for a in sim.alerts() if a.asset == "total"] == ["late"]
        broken.clear()
        sim.trigger("sales", BAD)
        sim.advance("2h")
        assert sim.value("total") == 500
        assert [a.kind for a in sim.alerts() if a.asset == "total"] == ["late", "recovered"]


def test_marking_a_failed_day_has_its_readers_take_it_in():
    @hw.asset
    def total(sales):
        return len(sales)

    with hw.Simulation([source({BAD}, catchup=True), total], START) as sim:
        sim.advance("1h")
        sim.mark("sales", BAD, BAD)
        sim.advance("1h")
        assert (sim.value("total"), sim.status("total").state) == (5, "fresh")


def test_a_failed_day_whose_earlier_value_is_read_is_no_gap():
    broken = set()
    with hw.Simulation([source(broken, catchup=True), summed()], START) as sim:
        sim.advance("1h")
        broken.add(BAD)
        sim.trigger("sales", BAD)
        sim.advance("1h")
        assert (sim.value("total"), sim.status("total").state) == (500, "fresh")


def test_a_running_balance_goes_on_over_empty_days():
    moves = hw.Asset("moves", partitions=DAYS, complete="time")

    @hw.asset(partitions=DAYS, depends_on_past=True, reads=[moves])
    def balance(context):
        return (context.previous or 0) + 10

    with hw.Simulation([moves, balance], "2026-01-01T06:00:00Z") as sim:
        for day in range(1, 7):
            if day not in (3, 4):
                sim.update("moves", f"2026-01-0{day}")
            sim.advance("1d")
        assert sim.grid("balance")[BAD] == "empty"
        assert [sim.value("balance", f"2026-01-0{day}") for day in (1, 2, 5, 6)] == [10, 20, 30, 40]


def test_a_sum_without_a_day_that_fell_due_and_was_cancelled_is_stale_until_it_is_built():
    sales = source(set(), catchup=True, expected_duration="10m")
    with hw.Simulation([sales, summed(), report], START) as sim:
        sim.until("2026-01-07T00:05Z")
        sim.cancel(sim.runs("sales")[-1].id)
        sim.outage("1m")
        sim.advance("1h")
        assert sim.value("report") == 500
        assert "sales[2026-01-06], which was cancelled" in sim.status("total").why
        for name in ("total", "report"):
            assert sim.status(name).state == "stale"
            assert "sales[2026-01-06]" in sim.status(name).why
            assert "failed" not in sim.status(name).why
        sim.trigger("sales", "2026-01-06")
        sim.advance("1h")
        assert (sim.value("report"), sim.status("report").state) == (600, "fresh")


def test_a_sum_without_a_day_that_a_cancelled_backfill_had_woken_is_stale():
    @hw.asset(partitions=DAYS, expected_duration="10m")
    def clean(sales):
        return sales

    @hw.asset
    def total(clean):
        return sum(clean.values())

    with hw.Simulation([source(set()), clean, total], START) as sim:
        sim.advance("1h")
        backfill = sim.backfill("sales", "2026-01-01", "2026-01-04", concurrency=1)
        sim.advance("5m")
        sim.steer(backfill, "cancel")
        sim.advance("1h")
        written = {run.partition for run in sim.runs("sales") if run.state == "succeeded"}
        left = written - {run.partition for run in sim.runs("clean") if run.state == "succeeded"}
        assert left
        assert sim.status("total").state == "stale"
        assert all(f"clean[{day}], which was cancelled" in sim.status("total").why for day in left)
        sim.backfill("clean", "2026-01-01", "2026-01-04")
        sim.advance("1h")
        assert (sim.value("total"), sim.status("total").state) == (500, "fresh")


def test_a_failed_partition_of_an_asset_with_several_writers_shows_failed_until_it_is_written():
    sales = hw.Asset("sales", partitions=DAYS)

    @hw.task(writes=[sales], partitions=DAYS, catchup=True)
    def load(context):
        if context.partition.key == BAD:
            raise ValueError("no file")

    @hw.task(writes=[sales], partitions=DAYS, schedule="manual")
    def mend():
        pass

    def counts(sim):
        statuses = Statuses(sim._world.scheduler.planner.parts)
        return statuses.status(*statuses.find("sales", None)).counts

    with hw.Simulation([load, mend], START) as sim:
        sim.advance("1h")
        assert sim.status("sales", BAD).state == "failed"
        assert "no file" in sim.status("sales", BAD).why
        assert counts(sim) == {"fresh": 4, "failed": 1}
        sim.trigger("mend", BAD)
        sim.advance("1h")
        assert sim.status("sales", BAD).state == "fresh"
        assert counts(sim) == {"fresh": 5}
