"""A clock that jumps ahead and comes back, and a step that takes the service down."""

from datetime import timedelta

import pytest

import headwater as hw
from headwater.plan.memory.durations import timing
from headwater.scheduler.clock import SteadyClock
from tests.support.simulated import counts, job, keys, kinds, simulate

MONTH = 30 * 86400


def shift_clock(sim, seconds):
    """Attempts under way take as long as they would have."""
    world = sim._world
    world.now += seconds
    world._ends = [(time + seconds, attempt) for time, attempt in world._ends]


def jump(sim, restart, lasting="20s"):
    shift_clock(sim, MONTH)
    sim.advance(lasting)
    shift_clock(sim, -MONTH)
    if restart:
        sim.outage("1s")


@pytest.mark.parametrize("restart", [False, True])
def test_schedules_go_on_after_a_jump(restart):
    jobs = (
        job("cron", schedule="*/10 * * * *"),
        job("source", max_lag="downstream"),
        job("target", "source", max_lag="10m"),
        job("daily", partitions=hw.Daily("2026-03-01"), freeze_after="5d"),
        job("nightly", partitions=hw.Daily("2026-03-01"), schedule="0 3 * * *"),
    )
    with simulate(*jobs) as sim:
        sim.advance("65m")
        jump(sim, restart)
        sim.advance("1s")
        assert "clock has gone back" in " ".join(sim._outlook().notices.values())
        before, alerts = counts(sim, "cron", "target"), len(sim.alerts())
        sim.advance("1h")
        after = counts(sim, "cron", "target")
        assert after[0] - before[0] == 6
        assert 5 <= after[1] - before[1] <= 8
        assert not [alert for alert in sim.alerts()[alerts:] if alert.kind == "late"]
        assert sim._outlook().status("daily").counts == {"fresh": 1, "missing": 5}
        built = len(sim.runs("daily"))
        sim.until("2026-03-08T02:00:00Z")
        assert keys(sim, "daily", after=built) == ["2026-03-07"]
        assert sim.grid("nightly")["2026-03-07"] == "stale"
        sim.advance("2h")
        assert sim.grid("nightly")["2026-03-07"] == "fresh"
        assert not sim._outlook().notices


@pytest.mark.parametrize("restart", [False, True])
def test_times_from_a_jump_hide_no_lag(restart):
    with simulate(job("polls", max_lag="10m"), job("reads", "x", max_lag="10m")) as sim:
        sim.update("x")
        sim.advance("1m")
        sim.pause("reads")
        shift_clock(sim, MONTH)
        sim.update("x")
        sim.advance("5s")
        sim.pause("polls")
        shift_clock(sim, -MONTH)
        if restart:
            sim.outage("1s")
        sim.advance("11m")
        for name in ("polls", "reads"):
            assert sim.status(name).late
            assert timedelta(minutes=11) <= sim.status(name).lag <= timedelta(minutes=13)


@pytest.mark.parametrize("lasting", ["1s", "7s", "20s", "25s"])
def test_a_jump_spoils_no_measured_duration(lasting):
    dag = hw.DAG("dag", schedule="* * * * *")
    with dag:
        steps = [hw.task(lambda: None, name=name, expected_duration="10s") for name in "ab"]
        steps[0] >> steps[1]
    with simulate(job("a", schedule="* * * * *", seconds=10), dag) as sim:
        sim.advance("185s")
        jump(sim, False, lasting)
        sim.advance("2m")
        planner = sim._world.scheduler.planner
        means = [timing(planner.state, node).mean for node in planner.topology.order]
        assert sorted(means) == pytest.approx([10, 20])


def test_a_step_that_takes_the_service_down_is_stopped_and_its_neighbour_is_not():
    with simulate(job("deadly", seconds=60, retries=3), job("healthy", seconds=7200)) as sim:
        deaths = 0
        for _ in range(300):
            sim.advance("50s")
            if sim.status("deadly").state == "running" and _is_under_way(sim, "deadly"):
                deaths += 1
                sim.outage("1s")
        assert deaths == 10
        assert "scheduler went down" in sim.status("deadly").why
        assert (kinds(sim), sim.status("healthy").state) == ([("failed", "deadly")], "fresh")


def _is_under_way(sim, name):
    return any(each.outcome is None for each in sim._ledger.attempts(sim.runs(name)[-1].id))


def test_a_drain_that_ends_in_a_kill_costs_a_step_nothing():
    with simulate(job("long", seconds=7200)) as sim:
        for _ in range(15):
            sim.advance("1m")
            sim._world.scheduler.drain()
            sim.advance("30s")
            sim.outage("1s")
        sim.advance("3h")
        assert (sim.status("long").state, sim.alerts()) == ("fresh", [])


@pytest.mark.parametrize(("seconds", "believed"), [(5, False), (40, True)])
def test_a_serving_scheduler_believes_a_leap_only_if_it_lasts(seconds, believed):
    told, now = [], {"steady": 0, "error": 0}
    clock = SteadyClock(told.append, lambda: 1000 + sum(now.values()), lambda: now["steady"])
    now["error"] = MONTH
    assert clock() == 1000
    now["steady"] = seconds
    assert clock() == 1000 + seconds + MONTH * believed
    now["error"] = 0
    assert (clock(), len(told)) == (1000 + seconds, not believed)


@pytest.mark.parametrize("fingerprint", [False, True])
@pytest.mark.parametrize("restart", [False, True])
def test_a_sum_leaves_out_the_days_that_were_built_early_until_they_fall_due(restart, fingerprint):
    @hw.asset(partitions=hw.Daily("2026-03-01"), catchup=True, fingerprint=fingerprint)
    def daily():
        return 1

    @hw.asset
    def total(daily):
        return sum(daily.values())

    with simulate(daily, total) as sim:
        sim.advance("1h")
        days = sim.value("total")
        jump(sim, restart, "5m")
        assert sim.value("total") == days + 30
        sim.advance("1m")
        assert (sim.status("total").state, sim.value("total")) == ("fresh", days)
        before = len(sim.runs("total"))
        sim.advance("2d")
        assert (sim.status("total").state, sim.value("total")) == ("fresh", days + 2)
        assert len(sim.runs("total")) == before + 2


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("news", ["update", "code"])
def test_the_period_that_is_the_newest_again_gets_what_came_during_a_jump(restart, news):
    days = hw.Daily("2026-03-01")
    with simulate(job("daily", "rates", partitions=days, code_version="1")) as sim:
        sim.update("rates")
        sim.advance("1m")
        shift_clock(sim, MONTH)
        sim.advance("1m")
        if news == "update":
            sim.update("rates")
        else:
            sim.reload([job("daily", "rates", partitions=days, code_version="2")])
        sim.advance("1m")
        shift_clock(sim, -MONTH)
        if restart:
            sim.outage("1s")
        before = len(sim.runs("daily"))
        sim.advance("1m")
        assert sim.status("daily", "2026-03-06").state == "fresh"
        assert keys(sim, "daily", after=before) == ["2026-03-06"]
