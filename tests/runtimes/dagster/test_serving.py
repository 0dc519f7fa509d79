"""The runtime under the real command: workers, the sensors' process, restarts and lineage."""

from headwater.model.records import RunState
from tests.support.project import COMMAND

SHOP = """
import json
import os
from pathlib import Path

import dagster as dg

orders = dg.DynamicPartitionsDefinition(name="orders")
eager = dg.AutomationCondition.eager()

@dg.asset(partitions_def=orders)
def raw(context):
    context.log.info(f"reading {context.partition_key}")
    return Path("drop", context.partition_key).read_text()

@dg.asset(automation_condition=eager)
def joined(raw):
    return raw if isinstance(raw, dict) else {"only": raw}

@dg.asset_check(asset=joined, blocking=True)
def has_orders(joined):
    return dg.AssetCheckResult(passed=bool(joined))

@dg.asset(automation_condition=eager)
def sneaky():
    return Path("prices.csv").read_text()

prices = hw.Asset("prices", uri=os.path.abspath("prices.csv"))

@hw.asset
def report(joined):
    Path("report.draft").write_text(json.dumps([joined, os.environ["DAGSTER_DISABLE_TELEMETRY"]]))
    os.replace("report.draft", "report.json")

@dg.sensor(target=[raw], minimum_interval_seconds=1)
def arrivals(context):
    names = sorted(os.listdir("drop"))
    if "bad" in names:
        raise ValueError("an unreadable order")
    with open("cursors", "a") as file:
        print(context.cursor, file=file)
    return dg.SensorResult(
        [dg.RunRequest(run_key=name, partition_key=name) for name in names],
        dynamic_partitions_requests=[orders.build_add_request(names)],
        cursor=",".join(names) or None,
    )

defs = dg.Definitions([raw, joined, sneaky], asset_checks=[has_orders], sensors=[arrivals])
"""


def test_a_sensor_feeds_a_project_across_a_crash(project, monkeypatch):
    monkeypatch.delenv("DAGSTER_DISABLE_TELEMETRY")
    project.write(SHOP)
    drop, report = project.folder / "drop", project.folder / "report.json"
    drop.mkdir()
    (project.folder / "prices.csv").write_text("1")
    (drop / "a").write_text("apples")
    server = project.serve()
    server.says("Dagster 1.13")
    server.until(lambda: report.exists() and "apples" in report.read_text())
    server.kill()

    (project.folder / "cursors").unlink()
    (drop / "b").write_text("beans")
    server = project.serve()
    server.until(lambda: report.read_text() == '[{"a": "apples", "b": "beans"}, "1"]')
    assert (project.folder / "cursors").read_text().split()[0] == "a"
    runs = project.ledger.runs(job="raw")
    assert sorted((run.key, run.state) for run in runs) == [(k, RunState.SUCCEEDED) for k in "ab"]
    assert "reading b" in project.run("runs", "logs", runs[0].id).stdout
    assert "sneaky" in server.get("/api/v1/lineage").text
    for page in ("/", "/assets/raw", "/assets/arrivals:ticks", f"/runs/{runs[0].id}", "/graph"):
        assert server.get(page).status_code == 200, page

    (drop / "bad").touch()
    server.until(lambda: "an unreadable order" in server.get("/api/v1/alerts").text)


def test_without_dagster_the_runtime_says_what_to_install(project):
    project.command = COMMAND
    project.write("import dagster")
    assert "pip install dagster" in project.run("check", expect=2).stderr
