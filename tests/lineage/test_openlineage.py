"""Events, through the official client, to a collector on loopback."""

import json
import os
import sys

import pytest
from msgspec.structs import replace

import headwater as hw
from headwater.define.loading import collect
from headwater.model.facts import Observed
from headwater.model.lineage import Observation
from headwater.model.records import Run, RunState
from headwater.model.storage import Changes
from headwater.scheduler.datasets import dataset_name
from headwater.scheduler.openlineage import Emitter
from tests.lineage.collector import Collector
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """The client adds variables of its own, and looks for a file in the home folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    clean = {k: v for k, v in os.environ.items() if not k.startswith("OPENLINEAGE")}
    monkeypatch.setattr(os, "environ", clean)


def definitions():
    assets = [
        hw.Asset("raw", uri="s3a://lake/raw/"),
        hw.Asset("rates", uri="postgresql://me:hunter2@db:5432/shop/public/rates"),
    ]
    job = hw.asset(name="sales", reads=["raw"], partitions=hw.Daily("2026-01-01"))(lambda: None)
    return collect([*assets, job]).graph


def running(graph, id=1):
    scheme = graph.jobs[0].partitions.scheme
    return Run(id, "sales", scheme, "2026-03-08", None, 0, 1.0, RunState.RUNNING, started=2.0)


@pytest.mark.parametrize(
    ("state", "kind"),
    [(RunState.SUCCEEDED, "COMPLETE"), (RunState.FAILED, "FAIL"), (RunState.CANCELLED, "ABORT")],
)
def test_a_run_is_a_start_and_an_end(state, kind):
    graph = definitions()
    run = running(graph)
    with Collector() as collector:
        os.environ.update(OPENLINEAGE_URL=collector.url, OPENLINEAGE_NAMESPACE="shop")
        emitter = Emitter.from_environment()
        emitter.load(graph)
        emitter.on_commit(Changes(runs=[replace(run, state=RunState.QUEUED, started=None)]))
        emitter.on_commit(Changes(runs=[run]))
        emitter.on_commit(Changes(runs=[run]))
        ended = replace(run, state=state, ended=5.0, error="ValueError: no rows")
        seen = Observed("sales", "sales", Observation(reads=("rates",)), run.id)
        emitter.on_commit(Changes(runs=[ended], facts=[seen]))
        eventually(lambda: len(collector.events) >= 2)
        emitter.close()
    start, end = collector.events
    assert (start["eventType"], end["eventType"]) == ("START", kind)
    assert start["run"]["runId"] == end["run"]["runId"]
    assert (end["job"]["namespace"], end["job"]["name"]) == ("shop", "sales")
    assert [(each["namespace"], each["name"]) for each in end["inputs"] + end["outputs"]] == [
        ("s3://lake", "raw"),
        ("postgres://db:5432", "shop.public.rates"),
        ("shop", "sales"),
    ]
    facets = end["run"]["facets"]
    assert facets["nominalTime"]["nominalStartTime"] == "2026-03-08T00:00:00+00:00"
    assert ("no rows" in json.dumps(facets)) == (kind == "FAIL")


def test_a_collector_that_hangs_blocks_nothing_and_the_queue_is_bounded(caplog):
    from openlineage.client import OpenLineageClient

    graph = definitions()
    with Collector() as collector:
        collector.answering.clear()
        os.environ["OPENLINEAGE_URL"] = collector.url
        emitter = Emitter(OpenLineageClient(), "shop", capacity=5)
        emitter.load(graph)
        emitter.on_commit(Changes(runs=[running(graph)]))
        eventually(lambda: collector.events)
        emitter.on_commit(Changes(runs=[running(graph, id) for id in range(2, 102)]))
        assert emitter.dropped == 95
        assert caplog.text.count("being dropped") == 1
        collector.answering.set()
        eventually(lambda: len({event["run"]["runId"] for event in collector.events}) == 6)
        emitter.close()


def test_sending_goes_on_after_an_event_is_refused(caplog):
    graph = definitions()
    with Collector() as collector:
        collector.statuses = [400]
        os.environ["OPENLINEAGE_URL"] = collector.url
        emitter = Emitter.from_environment()
        emitter.load(graph)
        emitter.on_commit(Changes(runs=[running(graph, 1), running(graph, 2)]))
        eventually(lambda: len(collector.events) == 2)
        emitter.close()
    assert "being dropped" in caplog.text


def test_it_is_off_unless_configured():
    assert Emitter.from_environment() is None
    os.environ.update(OPENLINEAGE_URL="http://127.0.0.1:9", OPENLINEAGE_DISABLED="True")
    assert Emitter.from_environment() is None


def test_bad_settings_and_a_missing_extra_are_explained(monkeypatch):
    os.environ["OPENLINEAGE_URL"] = "no scheme"
    with pytest.raises(hw.UsageError, match="OPENLINEAGE_URL"):
        Emitter.from_environment()
    monkeypatch.setitem(sys.modules, "openlineage.client", None)
    with pytest.raises(hw.HeadwaterError, match=r"headwater\[openlineage\]"):
        Emitter.from_environment()


@pytest.mark.parametrize(
    ("uri", "platform", "parts"),
    [
        ("bigquery://proj/ds/t", "BigQuery", "proj ds t"),
        ("bigquery://proj.ds.t", "BigQuery", "proj ds t"),
        ("bq://proj/ds.t", "BigQuery", "proj ds t"),
        ("postgresql+psycopg://me@db/shop/public/t?ssl=1", "Postgres", "db 5432 shop public t"),
        ("mysql://db:3307/shop/t", "MySQL", "db 3307 shop t"),
        ("snowflake://org-acct.snowflakecomputing.com/D/S/T", "Snowflake", "org acct D S T"),
        (
            "redshift://c.x1.eu-west-1.redshift.amazonaws.com/d/s/t",
            "Redshift",
            "c eu-west-1 5439 d s t",
        ),
        ("awsathena://athena.eu-west-1.amazonaws.com/c/d/t", "Athena", "eu-west-1 c d t"),
        ("hive://meta:9083/d/t", "Hive", "meta 9083 d t"),
        ("cassandra://db/space/t", "Cassandra", "db 9042 space t"),
        ("teradata://db/d/t", "Teradata", "db 1025 d t"),
        ("sqlserver://db/s/t", "AzureSynapse", "db 1433 s t"),
        ("trino://db:443/c/s/t", "Trino", "db 443 c s t"),
        ("gcs://lake/raw/t", "GCS", "lake raw/t"),
        ("abfss://drops@acct.dfs.core.windows.net/in/t", "ABFSS", "drops acct in/t"),
        ("kafka://broker:9092/orders", "Kafka", "broker 9092 orders"),
        ("file:///data/t", "LocalFileSystem", "/data/t"),
        ("file://nas/data/t", "RemoteFileSystem", "nas /data/t"),
    ],
)
def test_datasets_are_named_as_the_official_client_names_them(uri, platform, parts):
    from openlineage.client.naming import dataset

    official = getattr(dataset, platform)(*parts.split())
    assert dataset_name(uri) == (official.get_namespace(), official.get_name())
