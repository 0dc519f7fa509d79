"""The timetable against what the scheduler then does, as its ledger records it."""

import random
from functools import partial

import pytest

import headwater as hw
from headwater import simulate
from headwater.model.commands import SetPaused
from headwater.service.forecast import forecast
from headwater.service.timetable import timetable
from tests.service.conftest import START
from tests.support.effort import effort

HOUR = 3600


def job(name, takes, reads=(), **options):
    return hw.asset(name=name, reads=list(reads), expected_duration=takes, **options)(lambda: None)


def ahead(made, seconds, **options):
    found = timetable(made.service, partial(simulate.occupancy, **options), seconds)
    return (
        found,
        {limit.id: limit for limit in found.limits},
        {each.job: each for each in found.late},
    )


def assert_alike(happened, told):
    for (name, time), (other, moment) in zip(sorted(happened), sorted(told), strict=True):
        assert (name, time) == (other, pytest.approx(moment.timestamp(), abs=2))


@pytest.mark.parametrize("seed", range(effort(2, 6)))
def test_the_picture_is_what_then_happens(bench, seed):
    chance, pool = random.Random(seed), hw.Pool("db", 1)
    jobs, pooled = [], set()
    for n in range(7):
        reads = chance.sample([f"j{k}" for k in range(n)], min(n, chance.randint(0, 2)))
        policy = chance.choice(
            [{}, {"max_lag": "25m"}, {"max_lag": "1h"}, {"schedule": "0 * * * *"}]
        )
        pooled |= {f"j{n}"} if chance.random() < 0.5 else set()
        takes = f"{chance.randint(100, 500)}s"
        jobs.append(job(f"j{n}", takes, reads, pool=pool if f"j{n}" in pooled else None, **policy))
    made = bench(pool, *jobs)
    made.advance(HOUR + 7)
    now = made.world.now
    found, limits, late = ahead(made, 3 * HOUR)
    made.advance(3 * HOUR)
    end = made.world.now

    runs = [run for run in made.ledger.runs(limit=1000) if run.started and (run.ended or end) > now]
    assert runs
    assert_alike([(run.job, run.started) for run in runs], [(s.job, s.start) for s in found.stints])
    for id, size, names in (("workers", 2, {run.job for run in runs}), ("pool:db", 1, pooled)):
        held = [(max(run.started, now), run.ended or end) for run in runs if run.job in names]
        assert limits[id].size == size >= max(limits[id].peak)
        assert limits[id].busy_seconds == pytest.approx(sum(b - a for a, b in held), abs=4)
    alerts = made.service.operations.alerts(kind="late", limit=1000).items
    assert_alike(
        [(a.asset, a.time.timestamp()) for a in alerts if a.time.timestamp() > now],
        [(name, start) for name, each in late.items() for start, _ in each.spans[each.already :]],
    )


def test_lateness_names_the_limit_to_raise(bench):
    pool = hw.Pool("api", 1)
    sources = [job(f"s{n}", "10m", pool=pool) for n in range(4)]
    made = bench(pool, *sources, job("report", "1m", [f"s{n}" for n in range(4)], max_lag="1h"))
    made.advance(1)
    _, limits, late = ahead(made, 6 * HOUR)
    assert late["report"].limits == ("pool:api",) and not late["report"].already
    assert late["report"].reasons[0].detail == "pool api: 1 slot; 2 would do"
    assert limits["pool:api"].pressed_seconds > HOUR and not limits["workers"].pressed_seconds


def test_lateness_that_no_limit_causes_blames_none(bench):
    made = bench(
        job("held", "1m"),
        job("below", "1m", ["held"], max_lag="1h"),
        job("slow", "40m", max_lag="30m"),
    )
    made.advance(300)
    made.service.send(SetPaused(True, ("held",)))
    _, _, late = ahead(made, 3 * HOUR)
    assert {name: (each.limits, each.reasons[0].kind) for name, each in late.items()} == {
        "below": ((), "paused"),
        "slow": ((), "impossible"),
    }


def test_with_no_effort_left_for_remedies_the_longest_queue_is_named(bench, monkeypatch):
    monkeypatch.setitem(simulate.forecast.__globals__, "EFFORT", 0)
    pool = hw.Pool("api", 1)
    sources = [job(f"s{n}", "10m", pool=pool) for n in range(4)]
    made = bench(pool, *sources, job("report", "1m", [f"s{n}" for n in range(4)], max_lag="1h"))
    made.advance(1)
    late = ahead(made, 6 * HOUR)[2]["report"]
    assert late.limits == ("pool:api",) and "room under the pool api" in late.reasons[0].text


def test_a_batch_takes_one_worker(bench):
    days = hw.Daily("2026-03-01")
    made = bench(job("sales", "1m", partitions=days, batch=30, catchup=True))
    made.advance(1)
    found, limits, _ = ahead(made, HOUR)
    assert sum(each.runs for each in found.stints) == 9 and len(found.stints) <= 2
    assert max(limits["workers"].peak) <= len(found.stints)


def test_rare_jobs_outlast_the_limits_of_a_forecast(bench, monkeypatch):
    made = bench(
        job("often", "1s", schedule="* * * * *"),
        job("early", "1s", schedule="30 1 * * *"),
        job("nightly", "1s", schedule="0 23 * * *"),
        job("target", "1s", max_lag="12h"),
        job("yearly", "1s", schedule="@yearly"),
    )
    made.advance(30)
    monkeypatch.setattr("headwater.service.forecast.MAX_PLANNED_RUNS", 50)
    bounded = partial(simulate.forecast, max_runs=100)
    found = forecast(made.service, bounded, 24 * HOUR)
    assert found.cut_short and {run.job for run in found.planned} == {"often"}
    hours = {
        j.job: j.next_run and round((j.next_run.timestamp() - START) / HOUR, 1) for j in found.jobs
    }
    assert hours == {
        "often": 0,
        "early": 1.5,
        "nightly": 23,
        "target": pytest.approx(12, abs=2),
        "yearly": None,
    }
    assert [
        run.job for run in forecast(made.service, bounded, 24 * HOUR, None, ["early"]).planned
    ] == ["early"]
