from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwater.model.cron import Cron
from headwater.model.errors import UsageError
from headwater.model.times import format_duration, parse_duration, parse_time, to_datetime, zone
from tests.model.schemes import moments


def ticks(expression, tz, start, count):
    cron, time = Cron.parse(expression, tz), parse_time(start)
    return [f"{to_datetime(time := cron.after(time)):%m-%d %H:%M}" for _ in range(count)]


def test_local_ticks_follow_the_clock_change():
    assert ticks("0 7,8 * * *", "America/Los_Angeles", "2020-03-07", 6) == [
        *("03-07 15:00", "03-07 16:00"),
        *("03-08 14:00", "03-08 15:00"),
        *("03-09 14:00", "03-09 15:00"),
    ]


def test_a_skipped_tick_fires_at_the_end_of_the_gap_and_a_repeated_one_once():
    assert ticks("30 2 * * *", "America/New_York", "2026-03-08", 2) == [
        "03-08 07:00",
        "03-09 06:30",
    ]
    assert ticks("30 1 * * *", "America/New_York", "2026-11-01", 2) == [
        "11-01 05:30",
        "11-02 06:30",
    ]
    assert ticks("30 1 * * *", "America/New_York", "2026-11-01T06:10Z", 1) == ["11-02 06:30"]


@settings(max_examples=500)
@given(
    moments(),
    st.sampled_from(
        ["@daily", "@hourly", "30 1 * * *", "15 2 * * *", "*/20 * * * *", "45 23 * * *"]
    ),
    st.sampled_from([0, 0.5, -0.5]),
)
def test_the_ticks_before_and_after_an_instant_are_neighbours(moment, expression, nudge):
    tz, time = moment[0], moment[1] + nudge
    cron = Cron.parse(expression, tz)
    before, after = cron.before(time), cron.after(time)
    assert before <= time < after
    assert cron.after(before) == after
    assert cron.before(after) == after
    assert cron.before(after - 0.5) == before
    assert datetime.fromtimestamp(after, zone(tz)).second == 0


@pytest.mark.parametrize(
    "text", ["", "* * * *", "* * * * * *", "0 25 * * *", "0 0 31 2 *", "@often"]
)
def test_a_bad_cron_is_refused(text):
    with pytest.raises(UsageError, match="is not a cron expression"):
        Cron.parse(text)


@pytest.mark.parametrize(
    ("text", "seconds", "shown"),
    [
        ("90s", 90, "1m30s"),
        ("1h30m", 5400, "1h30m"),
        (" 2 Hours ", 7200, "2h"),
        (".5s", 0.5, "500ms"),
    ],
)
def test_durations(text, seconds, shown):
    assert (parse_duration(text), format_duration(seconds)) == (seconds, shown)


@pytest.mark.parametrize("value", [5, "5", "", "-1m", "1 month", "1h30", None, "999999w"])
def test_a_bad_duration_is_refused(value):
    with pytest.raises(UsageError, match="duration"):
        parse_duration(value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 6 ? * MON", ["03-02 06:00", "03-09 06:00", "03-16 06:00"]),
        ("0 6 15 * ?", ["03-15 06:00", "04-15 06:00", "05-15 06:00"]),
        ("45 1 * * L4", ["03-26 01:45", "04-30 01:45", "05-28 01:45"]),
        ("0 1 * * l0,L5", ["03-27 01:00", "03-29 01:00", "04-24 01:00"]),
        ("0 1 * * sat-sun", ["03-01 01:00", "03-07 01:00", "03-08 01:00"]),
        ("0 1 * * 6-0", ["03-01 01:00", "03-07 01:00", "03-08 01:00"]),
        ("0 1 * * WED-SUN/2", ["03-01 01:00", "03-04 01:00", "03-06 01:00"]),
        ("0 1 * * 7-1", ["03-01 01:00", "03-02 01:00", "03-08 01:00"]),
        ("0 23-01 * * *", ["03-01 01:00", "03-01 23:00", "03-02 00:00"]),
        ("0 1 1 DEC-MAR *", ["03-01 01:00", "12-01 01:00", "01-01 01:00"]),
        ("0 1 */2 * 1", ["03-09 01:00", "03-23 01:00", "04-13 01:00"]),
        ("0 1 13 * +FRI", ["03-13 01:00", "11-13 01:00", "08-13 01:00"]),
    ],
)
def test_the_spellings_of_other_tools(text, expected):
    assert ticks(text, "UTC", "2026-03-01", 3) == expected


@pytest.mark.parametrize("text", ["0 0 */2 * 1", "05 1-5/2 L jan-mar 5L", "0 0 * * SUN-sun,5-7"])
def test_the_text_that_identifies_a_stored_tick_is_kept(text):
    assert Cron.parse(text) == Cron(text)


@pytest.mark.parametrize("text", ["? 0 * * *", "0 0 * * L8", "0 0 * * FRI-MON/0", "0 30-2 * * *"])
def test_near_misses_of_those_spellings_are_refused(text):
    with pytest.raises(UsageError, match="is not a cron expression"):
        Cron.parse(text)
