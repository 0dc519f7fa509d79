from itertools import product

import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.model.times import parse_time
from tests.support.simulated import job

SCHEMES = [
    hw.Hourly("2026-02-20"),
    hw.Daily("2026-02-10"),
    hw.Daily("2026-02-12", days="mon-fri", tz="America/New_York"),
    hw.Weekly("2026-02-02"),
]


@pytest.mark.parametrize("window", [(-6, 0), (-3, -1), (-1, 2), (1, 2)])
def test_the_due_readers_of_a_window_are_its_readers_less_those_not_due(window):
    now, found = parse_time("2026-03-04T12:00:00Z"), 0
    for mine, theirs in product(SCHEMES, repeat=2):
        reader = job("b", hw.Window("a", *window), partitions=mine)
        mapping = (
            collect([job("a", partitions=theirs), reader]).topology.jobs["b"].inputs[0].mapping
        )
        periods = mapping.asset.periods
        numbers = list(periods.between(periods.first, periods.newest_due(now + 3 * 86400)))
        for key in map(periods.key, numbers[:: len(numbers) // 25 + 1]):
            due = [k for k in mapping.children(key, now) if mapping.reader.falls_due(k) <= now]
            assert mapping.due_children(key, now) == due
            found += len(due)
    assert found
