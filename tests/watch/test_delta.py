import json
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import parse_time
from headwater.watch import Delta
from tests.watch.rig import DAYS

ONE, TWO, THREE = "2025-08-01", "2025-08-02", "2025-08-03"


def append(table, *days, **options):
    rows = pa.table({"day": list(days), "n": [1] * len(days)})
    write_deltalake(table, rows, partition_by=["day"], mode="append", **options)


def commit(table, *actions):
    """Add a commit as another engine would write it."""
    version = max(int(each.stem) for each in (table / "_delta_log").glob("*.json")) + 1
    text = "\n".join(map(json.dumps, actions))
    (table / "_delta_log" / f"{version:020d}.json").write_text(text)


def expire(table):
    DeltaTable(table).create_checkpoint()
    for each in sorted((table / "_delta_log").glob("*.json"))[:-1]:
        each.unlink()


@pytest.fixture
def table(tmp_path):
    append(tmp_path / "t", ONE, TWO)
    return tmp_path / "t"


@pytest.fixture
def watched(rig, table):
    made = rig.watch(Delta(table, partition_by="DAY"), DAYS)
    assert [(each.partition, each.history) for each in made.look()] == [(ONE, True), (TWO, True)]
    return made


def test_append_optimize_and_vacuum_are_one_update(table, watched):
    append(table, ONE)
    assert DeltaTable(table).optimize.compact()["numFilesRemoved"] == 2
    assert DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    DeltaTable(table).alter.set_table_properties({"delta.checkpointInterval": "50"})
    (update,) = watched.look()
    assert (update.partition, update.history) == (ONE, False)
    assert update.extra == {"version": 1, "operation": "WRITE"}
    assert watched.look() == []


def test_each_commit_carries_its_version_and_deletes_count(rig, table, watched):
    append(table, THREE)
    DeltaTable(table).delete(f"day = '{TWO}'")
    DeltaTable(table).update({"n": "2"}, predicate=f"day = '{ONE}'")
    for data in table.glob("day=*"):  # the rows are never read
        shutil.rmtree(data)
    rig.restart()
    found = [(each.partition, each.extra["version"]) for each in watched.look()]
    assert found == [(THREE, 1), (TWO, 2), (ONE, 3)]


def test_expired_history_is_changed_with_partitions_unknown(table, watched):
    append(table, THREE)
    DeltaTable(table).delete(f"day = '{ONE}'")
    expire(table)
    found = [(each.partition, each.partitions_unknown) for each in watched.look()]
    assert found == [(None, True), (TWO, False), (THREE, False)]
    assert watched.notes[""].startswith("Changed, partitions unknown")
    append(table, ONE)
    assert (watched.keys(), watched.notes) == ([ONE], {})


def test_expiry_of_what_was_seen_loses_nothing(table, watched):
    append(table, THREE)
    expire(table)
    assert watched.keys() == [THREE]


@pytest.mark.parametrize("commits", [1, 3])
def test_a_recreated_table(table, watched, commits):
    shutil.rmtree(table)
    assert watched.look() == []
    assert "no Delta table there" in watched.error
    assert not table.exists()
    for _ in range(commits):
        append(table, THREE)
    assert watched.keys() == [None, THREE]
    assert "recreated" in watched.notes[""]


def test_a_table_that_comes_later_is_news(rig, tmp_path):
    watched = rig.watch(Delta(tmp_path / "later"), DAYS)
    watched.look()
    append(tmp_path / "later", ONE)
    assert [(each.partition, each.history) for each in watched.look()] == [(ONE, False)]


def test_since_beginning_and_no_partitions(rig, table):
    append(table, ONE)
    watched = rig.watch(Delta(f"file://{table}/_delta_log/", since="beginning"))
    assert [(u.partition, u.extra["version"]) for u in watched.look()] == [(None, 0), (None, 1)]


def test_removals_without_partition_values(table, watched):
    commit(table, {"remove": {"path": f"day={TWO}/a.parquet", "dataChange": True}})
    assert watched.keys() == [TWO]
    commit(table, {"remove": {"path": "x7/a.parquet", "dataChange": True}})
    assert [each.partitions_unknown for each in watched.look()] == [True]


def test_column_mapping(table, watched):
    lines = (table / "_delta_log" / f"{0:020d}.json").read_text().splitlines()
    metadata = next(each["metaData"] for each in map(json.loads, lines) if "metaData" in each)
    schema = json.loads(metadata["schemaString"])
    schema["fields"][0]["metadata"] = {"delta.columnMapping.physicalName": "col-7"}
    commit(table, {"metaData": {**metadata, "schemaString": json.dumps(schema)}})
    commit(table, {"add": {"path": "a", "partitionValues": {"col-7": THREE}, "dataChange": True}})
    assert watched.keys() == [THREE]


def test_strays_and_a_wrong_column(rig, table, watched):
    append(table, None, "1999-01-01", THREE)
    assert watched.keys() == [THREE]
    assert "was skipped" in watched.notes[""]
    wrong = rig.watch(Delta(table, partition_by="dya"), DAYS, name="wrong")
    wrong.look()
    assert "the table is partitioned by 'day'" in wrong.error


NEW_YORK = Periods("daily", parse_time("2025-01-01T05:00"), tz="America/New_York")
HOURS = Partitions(Periods("hourly", parse_time("2025-01-01")))


@pytest.mark.parametrize(
    ("row", "partitions", "keys"),
    [
        ({"year": 2025, "month": 8, "day": 1}, DAYS, [ONE]),
        ({"day": ONE, "hour": 7}, DAYS, [ONE]),
        ({"day": ONE, "hour": 7}, HOURS, [f"{ONE}T07:00+00:00"]),
        ({"day": ONE}, HOURS, [f"{ONE}T{hour:02}:00+00:00" for hour in range(24)]),
        ({"at": datetime(2025, 8, 2, 3, tzinfo=UTC)}, Partitions(NEW_YORK), [ONE]),
        ({"day": ONE, "region": "eu"}, Partitions(DAYS.periods, ("eu", "us")), [f"{ONE}|eu"]),
        ({"city": "New York"}, Partitions(growing=True), ["New York"]),
    ],
)
def test_partition_values_become_keys(rig, tmp_path, row, partitions, keys):
    rig.now = parse_time("2026-01-01")
    write_deltalake(tmp_path, pa.Table.from_pylist([{**row, "n": 1}]), partition_by=list(row))
    assert rig.watch(Delta(tmp_path), partitions).keys() == keys


def test_a_table_in_s3(aws, rig):
    uri = f"s3://{aws.bucket()}/t"
    append(uri, ONE)
    DeltaTable(uri).create_checkpoint()
    watched = rig.watch(Delta(uri.replace("s3", "s3a", 1)), DAYS)
    assert watched.keys() == [ONE]
    append(uri, TWO)
    assert [(each.partition, each.uri) for each in watched.look()] == [(TWO, uri)]
    assert (watched.look(), watched.error) == ([], None)
    missing = rig.watch(Delta("s3://no-such-bucket/t"), name="missing")
    missing.look()
    assert "location" in missing.error
