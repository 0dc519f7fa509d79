"""Calendars whose holidays are edited, or run out."""

import random
from datetime import date, timedelta

import pytest

import headwater as hw
from tests.simulation.test_calendars import eight, span, tick_days
from tests.support.simulated import job, keys, simulate

MONDAY = "2026-03-09T00:30:00Z"


def off(*days):
    return hw.Calendar(skip=[f"2026-{day}" for day in days], until="2030-12-31")


def everything(work):
    days = hw.Daily("2026-03-02", calendar=work)
    return [
        job("own", schedule=eight(work)),
        job("member"),
        hw.Schedule(eight(work), ["member"]),
        job("waits", schedule=eight(work) | "never"),
        job("days", partitions=days, catchup=True),
        job("all", "days"),
    ]


def test_an_edit_of_the_future_runs_nothing_and_is_followed():
    with simulate(*everything(off("03-11")), start=MONDAY) as sim:
        sim.advance("12h")
        before = sim.runs()
        sim.reload(everything(off("03-12")))
        sim.advance("1h")
        assert sim.runs() == before
        sim.advance("4d12h")
        for name in ("own", "member", "waits"):
            assert tick_days(sim, name) == ["03-09", "03-10", "03-11", "03-13"]
        assert [key[8:] for key in keys(sim, "days", after=5)] == ["09", "10", "11", "13"]


def test_a_tick_missed_in_an_outage_survives_an_edit():
    with simulate(*everything(off("03-20")), start=MONDAY) as sim:
        sim.advance("12h")
        # Taken up without telling the running scheduler, as is an edit made while it is down.
        sim._take(everything(off("03-11", "12-25")), None)
        sim.outage("2d")
        sim.advance("1m")
        assert tick_days(sim, "own") == tick_days(sim, "member") == ["03-09", "03-10"]


def test_a_month_keeps_its_tick_when_an_edit_moves_that_into_the_past():
    with simulate(job("a", schedule=eight(off("03-02").nth(3))), start="2026-03-01") as sim:
        sim.until("2026-03-04T12:00:00Z")
        sim.reload([job("a", schedule=eight(off().nth(3)))])
        sim.until("2026-04-10")
        assert tick_days(sim, "a") == ["03-04", "04-03"]


@pytest.mark.parametrize("seed", range(6))
def test_after_any_edit_of_the_past_nothing_is_fresh_and_wrong(seed):
    rng = random.Random(seed)
    weekdays = [d for d in span(date(2026, 1, 1), date(2026, 2, 28)) if d.weekday() < 5]
    external = seed % 2

    def definitions(skip):
        work = hw.Calendar(skip=skip, until="2030-12-31")
        days = hw.Daily("2026-01-01", "2026-03-01", calendar=work)

        @hw.asset(partitions=days, catchup=True, reads={"near": hw.Window("raw", -2, 0)})
        def window(near):
            return list(near)

        @hw.asset(partitions=hw.Monthly("2026-01", "2026-03"), catchup=True)
        def month(raw):
            return list(raw)

        @hw.asset
        def whole(raw):
            return list(raw)

        owned = job("raw", partitions=days, catchup=True)
        return [hw.Asset("raw", partitions=days) if external else owned, window, month, whole]

    with simulate(*definitions([])) as sim:
        for day in weekdays if external else ():
            sim.update("raw", day)
        sim.advance("1h")
        skip = []
        for _ in range(4):
            skip = rng.sample(weekdays, 2) + skip[: rng.randint(0, 3)]
            before = len(sim.runs())
            sim.reload(definitions(skip))
            sim.advance("1h")
            days = [str(day) for day in weekdays if day not in skip]
            assert sim.grid("window") == dict.fromkeys(days, "fresh")
            for place, key in enumerate(days):
                assert sim.value("window", key) == days[max(place - 2, 0) : place + 1]
            assert sim.value("month", "2026-01") + sim.value("month", "2026-02") == days
            assert sim.value("whole") == days
            again = [run.job for run in sim.runs()[before:]]
            assert "raw" not in again and len(again) < 25


def test_a_day_that_works_again_takes_in_what_changed_meanwhile():
    def definitions(work):
        every = hw.Asset("raw", partitions=hw.Daily("2026-03-05"))
        return [every, job("a", "raw", partitions=hw.Daily("2026-03-05", calendar=work))]

    with simulate(*definitions(off())) as sim:
        for work in (off("03-05"), off()):
            sim.update("raw", "2026-03-05")
            sim.advance("1h")
            sim.reload(definitions(work))
        sim.advance("1h")
        assert keys(sim, "a") == ["2026-03-05"] * 2


@pytest.mark.parametrize("name", ["own", "member", "waits", "days", "feed"])
def test_why_warns_before_a_calendar_runs_out_and_after_until_it_is_extended(name):
    def definitions(last):
        work = hw.Calendar(skip=["2026-01-01", last])
        return [*everything(work), hw.Asset("feed", due_by=eight(work))]

    def said():
        return " ".join(map(str, sim.status(name).reasons)), str(sim._outlook().notices)

    with simulate(*definitions("2026-05-25"), execute=False) as sim:
        assert not any("calendar" in each for each in said())
        sim.advance("20d")
        assert all("runs out on 2026-05-25" in each for each in said())
        sim.until("2026-05-26T09:00:00Z")
        assert all("ran out on 2026-05-25" in each for each in said())
        assert tick_days(sim, "own")[-2:] == ["05-22", "05-26"]
        sim.reload(definitions(sim.now + timedelta(days=90)))
        assert not any("calendar" in each for each in said())
