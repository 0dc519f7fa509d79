"""From a stretch of time in a table to keys, judged by walking through it."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from headwater.model.errors import UsageError
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import parse_time
from headwater.watch.partitioning import Span, keys_for

ZONES = ["UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Kiritimati"]
LATER = parse_time("2030-01-01")


@pytest.mark.parametrize("seed", range(4))
def test_each_day_that_overlaps_and_no_other(seed):
    chance = random.Random(seed)
    for _ in range(60):
        tz = ZoneInfo(chance.choice(ZONES))
        weekdays = tuple(sorted(chance.sample(range(7), chance.randint(1, 7))))
        first = datetime(2025, 1, 1, tzinfo=tz) + timedelta(chance.randrange(90))
        start = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=chance.randrange(9000))
        hours = chance.choice([1, 24, 24 * 31])
        moments = (start + timedelta(minutes=15 * n) for n in range(hours * 4))
        days = {moment.astimezone(tz).date() for moment in moments}
        expected = sorted(str(d) for d in days if d.weekday() in weekdays and d >= first.date())
        periods = Periods("daily", first.timestamp(), tz=tz.key, weekdays=weekdays)
        span = Span(start.isoformat(), (start + timedelta(hours=hours, seconds=-1)).isoformat())
        if expected:
            assert keys_for(Partitions(periods), [span], LATER) == expected
        else:
            with pytest.raises(UsageError, match="is not a key"):
                keys_for(Partitions(periods), [span], LATER)


def test_an_hour_that_comes_twice_gives_both():
    hours = Partitions(Periods("hourly", parse_time("2025-01-01"), tz="America/New_York"))
    both = ["2025-11-02T01:00-04:00", "2025-11-02T01:00-05:00"]
    assert keys_for(hours, ["2025-11-02", 1], LATER) == both


def test_data_ahead_of_its_time_has_keys():
    days = Partitions(Periods("daily", parse_time("2025-01-01")))
    assert len(keys_for(days, [2031, 2], LATER)) == 28
