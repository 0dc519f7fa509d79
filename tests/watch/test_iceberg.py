from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from msgspec.structs import replace
from pyiceberg.catalog import load_catalog
from pyiceberg.table.snapshots import Operation, Summary
from pyiceberg.table.update import AddSnapshotUpdate
from pyiceberg.transforms import (
    BucketTransform,
    DayTransform,
    HourTransform,
    MonthTransform,
    TruncateTransform,
    YearTransform,
)

from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import parse_time
from headwater.watch import Iceberg
from tests.watch.rig import DAYS

ONE, TWO, THREE = "2025-08-01", "2025-08-02", "2025-08-03"
SCHEMA = pa.schema({"day": pa.date32(), "at": pa.timestamp("us", "UTC"), "n": pa.int64()})


def rows(*days):
    return pa.Table.from_pylist(
        [
            {
                "day": date.fromisoformat(day),
                "at": datetime.fromisoformat(day).replace(hour=2, tzinfo=UTC),
                "n": 1,
            }
            for day in days
        ],
        SCHEMA,
    )


def create(catalog, column="day", transform="identity"):
    table = catalog.create_table("sales.orders", SCHEMA)
    with table.update_spec() as update:
        update.add_field(column, transform)
    return table


def compact(table, day):
    """pyiceberg cannot compact, so this rewrites a day's files and labels that as Spark does."""
    with table.transaction() as transaction:
        transaction.overwrite(table.scan(f"day = '{day}'").to_arrow(), f"day = '{day}'")
        label = {"summary": Summary(Operation.REPLACE)}
        transaction._updates = tuple(
            AddSnapshotUpdate(snapshot=each.snapshot.model_copy(update=label))
            if isinstance(each, AddSnapshotUpdate)
            else each
            for each in transaction._updates
        )


@pytest.fixture
def properties(tmp_path):
    return {"type": "sql", "uri": f"sqlite:///{tmp_path}/c.db", "warehouse": f"file://{tmp_path}"}


@pytest.fixture
def catalog(properties):
    made = load_catalog("default", **properties)
    made.create_namespace("sales")
    return made


@pytest.fixture
def table(catalog):
    made = create(catalog)
    made.append(rows(ONE, TWO))
    return made


@pytest.fixture
def watched(rig, table, properties):
    made = rig.watch(Iceberg("sales.orders", properties, partition_by="day"), DAYS)
    assert [(each.partition, each.history) for each in made.look()] == [(ONE, True), (TWO, True)]
    return made


def test_five_compactions_then_an_append(table, watched):
    for _ in range(5):
        compact(table, ONE)
    assert len(table.snapshots()) > 5
    assert watched.look() == []
    compact(table, ONE)
    table.append(rows(TWO))
    (update,) = watched.look()
    assert update.partition == TWO
    assert len(table.scan(snapshot_id=update.extra["snapshot_id"]).to_arrow()) == 3


def test_deletes_count_and_empty_appends_do_not(rig, table, watched):
    table.delete(f"day = '{ONE}'")
    table.append(rows())
    rig.restart()
    assert [(u.partition, u.extra["operation"]) for u in watched.look()] == [(ONE, "delete")]
    assert watched.look() == []


def test_expired_history(table, watched):
    table.append(rows(THREE))
    table.append(rows(ONE))
    old = [each.snapshot_id for each in table.snapshots()[:-1]]
    table.maintenance.expire_snapshots().by_ids(old).commit()
    assert watched.keys() == [None, ONE, TWO, THREE]
    assert watched.notes[""].startswith("Changed, partitions unknown")


def test_the_cursor_is_that_of_the_first_release(rig, table, properties):
    place = {"table": table.metadata.table_uuid, "snapshot": table.current_snapshot().snapshot_id}
    rig.sink.cursors["landing"] = {name: str(value) for name, value in place.items()}
    table.append(rows(THREE))
    assert rig.watch(Iceberg("sales.orders", properties), DAYS).keys() == [THREE]


def test_a_rollback(table, watched):
    first = table.current_snapshot().snapshot_id
    table.append(rows(THREE))
    assert watched.keys() == [THREE]
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert watched.keys() == [None, ONE, TWO]


def test_a_dropped_and_recreated_table(catalog, watched):
    catalog.drop_table("sales.orders")
    assert watched.look() == []
    assert "no such table" in watched.error
    create(catalog).append(rows(THREE))
    assert watched.keys() == [None, THREE]


NEW_YORK = Partitions(Periods("daily", parse_time("2025-01-01T05:00"), tz="America/New_York"))


@pytest.mark.parametrize(
    ("column", "transform", "partitions", "keys"),
    [
        ("at", DayTransform(), DAYS, [TWO]),
        ("at", DayTransform(), NEW_YORK, [ONE, TWO]),  # a day in UTC has part of both
        ("at", HourTransform(), NEW_YORK, [ONE]),
        ("day", MonthTransform(), DAYS, [ONE, TWO, THREE]),  # those that have begun
    ],
)
def test_transforms(rig, catalog, column, transform, partitions, keys):
    rig.now = parse_time(THREE)
    table = create(catalog, column, transform)
    watched = rig.watch(Iceberg("sales.orders", catalog), partitions)
    assert (watched.look(), watched.error) == ([], None)
    table.append(rows(TWO))
    assert watched.keys() == keys


def test_a_catalog_that_is_not_configured(rig):
    watched = rig.watch(Iceberg("sales.orders", "nowhere"))
    watched.look()
    assert "Its catalog is not configured" in watched.error


@pytest.mark.parametrize("transform", [BucketTransform(4), "identity"])
def test_a_second_partition_column_loses_no_commit(rig, catalog, properties, transform):
    table = create(catalog, "at", DayTransform())
    watched = rig.watch(Iceberg("sales.orders", properties), DAYS)
    watched.look()
    with table.update_spec() as update:
        update.add_field("n", transform)
    table.append(rows(THREE))
    if transform == "identity":
        assert watched.look() == []
        assert "Set partition_by to a date" in watched.error and "Span" not in watched.error
        rig.restart()
        watched = rig.watch(Iceberg("sales.orders", properties, partition_by="at"), DAYS)
    assert [(each.partition, each.history) for each in watched.look()] == [(THREE, False)]


WEEKDAYS = Partitions(replace(NEW_YORK.periods, weekdays=(0, 1, 2, 3, 4)))


@pytest.mark.parametrize(
    ("column", "transform", "day", "now", "keys"),
    [
        ("at", DayTransform(), "2025-08-04", "2026-01-01", ["2025-08-04"]),  # a Monday
        ("at", DayTransform(), "2025-08-02", "2026-01-01", [ONE]),  # Friday evening in New York
        ("at", DayTransform(), "2025-08-03", "2026-01-01", []),
        ("at", MonthTransform(), "2025-06-03", "2025-06-03T12:00", ["2025-06-02", "2025-06-03"]),
        ("at", YearTransform(), "2025-01-02", "2025-01-02T12:00", ["2025-01-01", "2025-01-02"]),
    ],
)
def test_each_weekday_that_overlaps(rig, catalog, column, transform, day, now, keys):
    rig.now = parse_time(now)
    table = create(catalog, column, transform)
    watched = rig.watch(Iceberg("sales.orders", catalog), WEEKDAYS)
    watched.look()
    table.append(rows(day))
    assert (watched.keys(), watched.missed, watched.error) == (keys, {}, None)


@pytest.mark.parametrize(
    ("column", "transform"), [("day", BucketTransform(4)), ("n", TruncateTransform(10))]
)
def test_a_transform_that_hides_the_time_fails_and_loses_nothing(rig, catalog, column, transform):
    table = create(catalog, column, transform)
    watched = rig.watch(Iceberg("sales.orders", catalog), DAYS)
    watched.look()
    cursor = rig.sink.cursor("landing")
    table.append(rows(ONE))
    assert watched.look() == []
    assert "does not tell the time" in watched.error
    assert rig.sink.cursor("landing") == cursor


def test_a_partition_with_no_key_is_missed_until_it_is_deleted(rig, table, watched):
    table.append(rows("1999-01-01", THREE))
    assert watched.keys() == [THREE]
    rig.restart()
    watched.look()
    assert "1999-01-01" in watched.missed["stranded"]
    table.delete("day = '1999-01-01'")
    assert (watched.keys(), watched.missed) == ([], {})
