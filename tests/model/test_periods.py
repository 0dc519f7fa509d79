from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import headwater as hw
from headwater.model.cron import Cron
from headwater.model.keys import parse_key
from headwater.model.mapping import Mapping
from headwater.model.times import parse_time
from tests.model.schemes import ZONES, compiled, moments, periods

NEW_YORK = "America/New_York"


@settings(max_examples=400)
@given(st.data(), moments())
def test_periods_tile_time_and_keys_round_trip(data, moment):
    tz, time = moment
    scheme = data.draw(periods(tz))
    each = scheme.periods
    number = each.number_at(time)
    assert each.starts(number) <= time < each.ends(number)
    for near in range(number - 3, number + 4):
        assert each.starts(near) <= each.ends(near) == each.starts(near + 1)
        if each.has(near):
            assert each.number_at(each.starts(near)) == each.number_at(each.ends(near) - 1) == near
            assert each.number(each.key(near)) == near
            assert parse_key(scheme, each.key(near)) == each.key(near)
            assert each.following(each.before(near)) == near


@settings(max_examples=300)
@given(st.data(), moments(), st.sampled_from([None, "30 2 * * *", "0 0 * * 1-5"]))
def test_the_newest_due_period_is_due_and_the_next_is_not(data, moment, cron):
    tz, time = moment
    each = replace(data.draw(periods(tz)).periods, due_on=cron and Cron(cron, tz))
    newest = each.newest_due(time)
    assert each.falls_due(newest) <= time < each.falls_due(each.following(newest))


@settings(max_examples=300)
@given(st.data(), moments(), st.sampled_from([None, (-2, 0), (-1, -1), (0, 1)]))
def test_the_two_directions_of_a_mapping_agree(data, moment, window):
    tz, time = moment
    reader = data.draw(periods(data.draw(st.sampled_from([tz, *ZONES]))))
    asset = data.draw(periods(tz))
    mapping = Mapping(reader, asset, window)

    def key_at(scheme):
        return scheme.periods.key(scheme.periods.before(scheme.periods.number_at(time) + 1))

    slot, partition = key_at(reader), key_at(asset)
    parents, children = mapping.parents(slot), mapping.children(partition, time)
    assert (partition in parents) == (slot in children)
    assert all(slot in mapping.children(each, time) for each in parents[:2] + parents[-2:])
    assert all(partition in mapping.parents(each) for each in children[:1] + children[-1:])
    assert len(parents) <= 1 or not mapping.single
    if window is None:
        own = reader.describe(slot)
        for parent in map(asset.describe, parents):
            assert parent.start < own.end and own.start < parent.end


def test_a_day_reads_23_or_25_hours_when_the_clocks_change():
    days, hours = (compiled(kind("2024-01-01", tz=NEW_YORK)) for kind in (hw.Daily, hw.Hourly))
    spring, autumn = map(Mapping(days, hours).parents, ("2024-03-10", "2024-11-03"))
    assert (len(spring), len(autumn)) == (23, 25)
    assert autumn[1:3] == ["2024-11-03T01:00-04:00", "2024-11-03T01:00-05:00"]


def test_an_hour_that_straddles_midnight_is_not_passed_as_one_value():
    zone = "Australia/Lord_Howe"
    hours, days = (compiled(kind("2024-01-01", tz=zone)) for kind in (hw.Hourly, hw.Daily))
    mapping = Mapping(hours, days)
    midnight = hours.periods.key(hours.periods.number_at(parse_time("2024-07-01T00:00+10:30")))
    assert len(mapping.parents(midnight)) == 2
    assert not mapping.single


def test_weekday_partitions():
    weekdays = compiled(hw.Daily("2023-10-01", days="mon-fri"))
    assert weekdays.falls_due("2023-10-27") == parse_time("2023-10-28T00:00Z")
    assert not weekdays.has("2023-10-28") and not weekdays.has("2023-10-29")
    assert weekdays.previous("2023-10-30") == "2023-10-27"
    assert weekdays.previous("2023-10-02") is None


def test_crossed_partitions_map_to_either_part():
    days, regions = hw.Daily("2026-01-01"), hw.Keys(["us", "eu"])
    crossed, now = compiled(regions * days), parse_time("2026-01-04")
    by_day, by_region = Mapping(compiled(days), crossed), Mapping(crossed, compiled(regions))
    assert by_day.parents("2026-01-02") == ["2026-01-02|us", "2026-01-02|eu"]
    assert by_day.children("2026-01-02|eu", now) == ["2026-01-02"]
    assert by_region.parents("2026-01-02|eu") == ["eu"]
    assert by_region.children("eu", now) == ["2026-01-03|eu"]
