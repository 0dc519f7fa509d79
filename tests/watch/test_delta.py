import json
import shutil
import threading
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from headwater.model.errors import DefinitionError
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import parse_time
from headwater.watch import Delta
from tests.support.waiting import eventually
from tests.watch.rig import DAYS, write
from tests.watch.servers import serving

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


def test_a_store_that_stops_answering_stops_only_its_own_watcher(aws, rig):
    """The silent store answers from a thread here, which a held interpreter lock would stop too."""
    uri = f"s3://{aws.bucket()}/t"
    append(uri, ONE)
    lively = rig.watch(Delta(uri), DAYS)
    assert lively.keys() == [ONE]
    release = threading.Event()
    with serving(lambda _: (release.wait(), (403, ""))[1]) as server:
        options = {"aws_endpoint_url": server.url}
        silent = rig.watch(Delta("s3://lake/t", storage_options=options), name="silent")
        stuck = threading.Thread(target=silent.look)
        stuck.start()
        try:
            eventually(lambda: server.requests)
            append(uri, TWO)
            assert lively.keys() == [TWO]
            assert stuck.is_alive()
        finally:
            release.set()
            stuck.join()
    assert "Its log cannot be read" in silent.error


def test_metadata_without_a_schema_as_delta_live_tables_writes_it(rig, table, tmp_path):
    log = (table / "_delta_log" / f"{0:020d}.json").read_text().splitlines()
    (whole,) = (each["metaData"] for each in map(json.loads, log) if "metaData" in each)
    bare = {"metaData": {"id": whole["id"], "partitionColumns": [], "configuration": {}}}
    live = tmp_path / "live"
    write(live / "_delta_log" / f"{0:020d}.json", json.dumps(bare))
    early = rig.watch(Delta(live), DAYS, name="early")
    assert (early.look(), early.error) == ([], None)
    file = {"path": "a", "partitionValues": {"day": ONE}, "dataChange": True}
    commit(live, {"metaData": whole}, {"add": file})
    commit(live, bare, {"remove": file})  # a full refresh
    commit(live, {"metaData": whole}, {"add": {**file, "partitionValues": {"day": TWO}}})
    late = rig.watch(Delta(live, since="beginning"), DAYS)
    assert early.keys() == late.keys() == [ONE, ONE, TWO]


@pytest.mark.parametrize(
    ("value", "tz", "key"),
    [
        (f"{TWO} 00:00:00", "America/Los_Angeles", TWO),
        (f"{TWO} 00:00:00.000000", None, ONE),
        (f"{TWO} 00:00:00", "Asia/Tokyo", ONE),
        (f"{TWO}T00:00:00.000000Z", "America/Los_Angeles", ONE),
    ],
)
def test_timestamps_with_no_zone_are_in_tz(rig, tmp_path, value, tz, key):
    rows = pa.Table.from_pylist([{"at": datetime(2025, 1, 5, tzinfo=UTC), "n": 1}])
    write_deltalake(tmp_path, rows, partition_by=["at"])
    days = Periods("daily", parse_time("2025-01-01T08:00"), tz="America/Los_Angeles")
    watched = rig.watch(Delta(tmp_path, tz=tz), Partitions(days))
    watched.look()
    commit(tmp_path, {"add": {"path": "a", "partitionValues": {"at": value}, "dataChange": True}})
    assert watched.keys() == [key]


def test_a_tz_that_cannot_be_used_is_refused(rig):
    with pytest.raises(DefinitionError, match="America/Los_Angeles"):
        Delta("t", tz="America/Los_Angelos")
    with pytest.raises(DefinitionError, match="no partitions of time"):
        rig.watch(Delta("t", tz="UTC"))


@pytest.mark.parametrize("stray", [None, "soon", "1999-01-01"])
def test_a_partition_with_no_key_is_missed_until_it_is_deleted(rig, table, watched, stray):
    append(table, stray)
    append(table, THREE)
    assert watched.keys() == [THREE]
    assert json.dumps(stray) in watched.missed["stranded"]
    rig.restart()
    append(table, ONE)
    assert (watched.keys(), list(watched.missed), watched.error) == ([ONE], ["stranded"], None)
    DeltaTable(table).delete(f"day = '{stray}'" if stray else "day is null")
    assert (watched.keys(), watched.missed, watched.notes) == ([], {}, {})


def test_a_missed_partition_fires_once_the_asset_has_its_key(rig, table, watched):
    append(table, "2024-12-31")
    assert watched.keys() == [] and watched.missed
    rig.watched.clear()
    earlier = Partitions(Periods("daily", parse_time("2024-01-01")))
    watched = rig.watch(watched.spec, earlier)
    assert (watched.keys()[2:], watched.missed) == (["2024-12-31"], {})
    rig.restart()
    assert watched.look() == []


def test_commits_missed_under_a_wrong_partition_by_are_made_up_for(rig, tmp_path):
    rows = pa.table({"day": [ONE], "region": ["eu"], "n": [1]})
    write_deltalake(tmp_path, rows, partition_by=["day", "region"])
    wrong = rig.watch(Delta(tmp_path, partition_by="region", since="beginning"), DAYS)
    assert wrong.keys() == [] and "'eu' is not a key" in wrong.missed["stranded"]
    right = rig.watch(Delta(tmp_path, partition_by="day", since="beginning"), DAYS)
    assert (right.keys(), right.missed) == ([None, ONE], {})


@pytest.mark.parametrize("since", ["now", "beginning"])
def test_old_data_and_days_off_are_not_missed(rig, table, since):
    append(table, "1999-01-01")
    weekdays = Partitions(Periods("daily", parse_time("2025-01-01"), weekdays=(0, 1, 2, 3, 4)))
    watched = rig.watch(Delta(table, since=since), weekdays)
    assert (watched.keys(), watched.missed) == ([ONE], {})
    append(table, THREE)
    assert (watched.keys(), watched.missed) == ([], {})
    assert "calendar leaves it out" in watched.notes[""]
