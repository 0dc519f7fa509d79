"""Work that nobody asked for is bounded too: a target's pull, and what one update reaches."""

import headwater as hw
from tests.support.simulated import job, simulate

STORES = hw.Keys([f"s{n}" for n in range(800)])


def notices(sim):
    return " ".join(sim._outlook().notices.values())


def test_a_target_does_not_pull_more_than_a_person_could_ask_for():
    jobs = (
        job("hours", partitions=hw.Hourly("2026-01-01") * STORES, max_lag="downstream"),
        job("days", "hours", partitions=hw.Daily("2026-01-01"), max_lag="downstream"),
        job("month", "days", partitions=hw.Monthly("2026-01"), max_lag="1h"),
    )
    with simulate(*jobs) as sim:
        sim.advance("2m")
        assert len(sim._world.scheduler.planner.state.book(hours(sim)).slots) < 50_000
        assert "month[2026-02] does not build its parents" in notices(sim)
        assert "waits for days[2026-02-01]" in sim.status("month").why


def hours(sim):
    return sim._world.scheduler.planner.topology.jobs["hours"]


def test_an_update_that_reaches_too_many_slots_leaves_history_alone_but_not_what_is_built():
    prices = hw.Asset("prices", partitions=hw.Monthly("2026-01"))
    reader = job("hours", prices, partitions=hw.Hourly("2026-01-01") * STORES, schedule="manual")
    built = "2026-01-05T03:00+00:00|s7"
    with simulate(prices, reader) as sim:
        sim.update("prices", "2026-01")
        sim.trigger("hours", partition=built)
        sim.advance("1m")
        assert sim.status("hours", built).state == "fresh"
        sim.update("prices", "2026-01")
        assert sim.status("hours", built).state == "stale"
        assert len(sim._world.scheduler.planner.state.book(hours(sim)).pending) == 1
        assert "prices[2026-01] reaches over 500,000 partitions of hours" in notices(sim)
