"""Schedules, deadlines and partitions that keep to working days."""

import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import holidays
import pytest

import headwater as hw
from tests.support.simulated import at, counts, job, keys, simulate

NEW_YORK = "America/New_York"
US = hw.Calendar(skip=holidays.US())
NAMES = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
ZONES = ["UTC", NEW_YORK, "Europe/London", "Australia/Sydney", "America/Santiago", "Asia/Kolkata"]


def span(first, last):
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def ticks(sim, name):
    return [run.run_after for run in sim.runs(name)]


def tick_days(sim, name):
    return [f"{tick:%m-%d}" for tick in ticks(sim, name)]


def eight(calendar):
    return hw.Cron("0 8 * * *", calendar=calendar)


def drawn(seed):
    """Return a random calendar, and its days around a winter as plain code finds them."""
    rng = random.Random(seed)
    every = span(date(2026, 8, 1), date(2027, 5, 31))
    names = rng.sample(NAMES, rng.randint(2, 7))
    off = set(rng.sample(every, rng.randint(1, 90)))
    days = [day for day in every if NAMES[day.weekday()] in names and day not in off]
    calendar = hw.Calendar(names, rng.choice([off, [str(day) for day in off]]))
    if n := rng.choice([0, 0, 0, 1, 3, 8, -1, -2]):
        months = [[day for day in days if day.month == month] for month in range(1, 13)]
        days = sorted(each[n - (n > 0)] for each in months if len(each) >= abs(n))
        calendar = calendar.nth(n)
    return rng, calendar, days


@pytest.mark.parametrize("seed", range(16))
def test_random_calendars_tick_on_their_days_across_both_clock_changes(seed):
    rng, calendar, days = drawn(seed)
    tz, hour = rng.choice(ZONES), rng.choice([0, 1, 2, 8, 23])
    cron = hw.Cron(f"0 {hour} * * *", tz=tz, calendar=calendar)
    start, end = at("2026-09-01T00:10:00Z"), at("2027-04-20T00:10:00Z")
    times = (datetime(d.year, d.month, d.day, hour, tzinfo=ZoneInfo(tz)) for d in days)
    expected = [time for each in times if start < (time := each.astimezone(UTC)) <= end]
    late = hw.Asset("late", due_by=cron)
    jobs = job("own", schedule=cron), job("member"), hw.Schedule(cron, ["member"])
    with simulate(*jobs, late, start=start, execute=False) as sim:
        assert sim.status("own").next_run == expected[0]
        sim.until(end)
        assert ticks(sim, "own") == ticks(sim, "member") == expected
        assert [alert.time for alert in sim.alerts()] == expected[:1]
        # Missed ticks collapse into the newest, which is found by looking back.
        sim.outage("39d")
        sim.advance("1m")
        times = (datetime(d.year, d.month, d.day, hour, tzinfo=ZoneInfo(tz)) for d in days)
        missed = [time for each in times if end < (time := each.astimezone(UTC)) <= sim.now]
        assert ticks(sim, "own")[len(expected) :] == missed[-1:]


@pytest.mark.parametrize("seed", range(100, 106))
def test_random_calendars_shape_partitions_windows_and_roll_ups(seed):
    rng, calendar, days = drawn(seed)
    tz, width = rng.choice(ZONES), rng.randint(1, 4)
    scheme = hw.Daily("2026-10-01", "2027-04-01", tz=tz, calendar=calendar)
    inside = [str(day) for day in days if date(2026, 10, 1) <= day < date(2027, 4, 1)]

    @hw.asset(partitions=scheme, depends_on_past=True)
    def chain(context):
        return (context.previous or 0) + 1

    @hw.asset(partitions=scheme, reads={"near": hw.Window("chain", -width, 0)})
    def window(near):
        return list(near)

    @hw.asset(partitions=hw.Monthly("2026-10", "2027-04", tz=tz))
    def month(chain):
        return list(chain)

    with simulate(chain, window, month, start="2026-09-29T00:00:00Z") as sim:
        sim.until("2027-04-05T00:00:00Z")
        assert keys(sim, "chain") == inside
        assert sim.grid("window") == dict.fromkeys(inside, "fresh")
        for place, key in enumerate(inside):
            assert sim.value("chain", key) == place + 1
            assert sim.value("window", key) == inside[max(place - width, 0) : place + 1]
        for key in {key[:7] for key in inside}:
            assert sim.value("month", key) == [day for day in inside if day.startswith(key)]


def test_the_holidays_package_answers_past_the_years_that_it_was_made_for():
    work = hw.Calendar(skip=holidays.US(years=2026))
    jobs = [job(f"day{n}", schedule=eight(work.nth(n))) for n in (1, -1)]
    with simulate(*jobs, start="2026-12-20T00:00:00Z") as sim:
        sim.until("2028-01-10T00:00:00Z")
        assert tick_days(sim, "day1")[0::12] == ["01-04", "01-03"]
        # Memorial Day is 31 May 2027, and New Year's Day 2028 is observed on 31 December.
        assert [tick_days(sim, "day-1")[n] for n in (0, 5, 12)] == ["12-31", "05-28", "12-30"]


def test_a_month_is_due_by_the_third_working_day_of_the_next():
    due = hw.Cron("0 8 * * *", tz=NEW_YORK, calendar=US.nth(3))
    months = hw.Monthly("2026-12", tz=NEW_YORK)
    source = hw.Asset("books", partitions=months, due_by=due)
    close = job("close", "books", partitions=months, due_by=due)
    with simulate(source, close, start="2026-12-20T00:00:00Z") as sim:
        sim.until("2027-01-06T12:59:00Z")
        assert not sim.alerts()
        sim.advance("2m")
        assert sorted(alert.kind for alert in sim.alerts()) == ["late", "overdue"]


def test_a_target_rests_on_days_off_and_meets_each_deadline():
    with simulate(job("a", due_by=eight(US)), start="2026-12-23T12:00:00Z") as sim:
        sim.until("2026-12-29T12:00:00Z")
        assert tick_days(sim, "a")[1:] and "12-25" not in tick_days(sim, "a")
        assert not {"12-26", "12-27"} & set(tick_days(sim, "a")) and not sim.alerts()


def test_one_cron_on_two_calendars_keeps_both():
    us, uk = eight(US), eight(hw.Calendar(skip=holidays.UK()))
    schedules = hw.Schedule(us, ["us"]), hw.Schedule(uk, ["uk"])
    jobs = job("us"), job("uk"), job("either", schedule=us | uk), job("both", schedule=us & uk)
    with simulate(*jobs, *schedules, start="2026-11-25T12:00:00Z") as sim:
        sim.advance("2d")
        assert (tick_days(sim, "us"), tick_days(sim, "uk")) == (["11-27"], ["11-26", "11-27"])
        assert counts(sim, "either", "both") == (2, 1)


def test_a_range_may_end_on_a_day_off_and_a_key_may_not_be_one():
    days = hw.Daily("2025-12-01", calendar=US)
    with simulate(job("a", partitions=days, schedule="manual")) as sim:
        sim.backfill("a", "2026-01-01", "2026-01-04")
        sim.advance("1m")
        assert sim.grid("a", "2026-01-01", "2026-01-04") == {"2026-01-02": "fresh"}
        refusal = r"calendar leaves it out\. Nearest: '2026-01-02', '2026-01-05'"
        with pytest.raises(hw.UsageError, match=refusal):
            sim.trigger("a", "2026-01-03")
        with pytest.raises(hw.UsageError, match=refusal):
            sim.backfill("a", "2026-01-03", "2026-01-04")
