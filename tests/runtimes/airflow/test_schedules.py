"""Runs come at the dates that Airflow's timetables give, unless a lag target takes their place."""

import json
import os
import subprocess

from tests.runtimes.airflow.rig import HERE, airflow_project, python


def test_each_logical_date_runs_once_with_its_timetables_interval(tmp_path):
    settings = '[tool.headwater.jobs.replaced]\nschedule = "manual"'
    with airflow_project(tmp_path, "schedules.py", settings=settings) as project:
        done = subprocess.run(
            [python(), HERE / "simulated.py", project.folder / "dags", tmp_path / "found.json"],
            env={**os.environ, "NOTES": str(tmp_path / "notes")},
            cwd=project.folder,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads((tmp_path / "found.json").read_text())
    assert not found["failed"]
    assert len(found["expected"]) > 100
    assert sorted(found["seen"]) == sorted(r for r in found["expected"] if r[0] != "replaced")
    assert list(found["grid"].values()) == ["fresh"] * 17


PIPELINE = """
from datetime import datetime
from pathlib import Path
from airflow.sdk import DAG, Asset, task

raw, clean = Asset("raw"), Asset("clean", (Path.cwd() / "clean.txt").as_uri())

with DAG("ingest", schedule="*/5 * * * *", start_date=datetime(2025, 1, 1), tags=["shop"]):
    task(lambda ds: ds, task_id="pull", outlets=[raw])()

with DAG("tidy", schedule=[raw], tags=["shop"]):
    task(lambda: Path("clean.txt").write_text("1"), task_id="write", outlets=[clean])()

with DAG("careless"):
    task(lambda: Path("clean.txt").read_text(), task_id="read")()
"""
TARGET = """
[tool.headwater.jobs."tag:shop"]
schedule = ""
max_lag = "downstream"

[tool.headwater.jobs.clean]
max_lag = "2h"
"""


def test_a_lag_target_saves_runs_and_lineage_sees_the_tasks(tmp_path):
    with airflow_project(tmp_path) as project:
        (project.folder / "dags" / "pipeline.py").write_text(PIPELINE)

        def runs_a_day():
            jobs = project.json("simulate", "--for", "1d")["jobs"]
            return {job["job"]: job["runs"] for job in jobs if job["job"] != "careless"}

        assert all(288 <= count <= 290 for count in runs_a_day().values())
        with (project.folder / "pyproject.toml").open("a") as settings:
            settings.write(TARGET)
        saved = runs_a_day()
        assert saved.keys() == {"ingest", "tidy"} and all(12 <= n <= 15 for n in saved.values())

        server = project.serve()
        server.until(lambda: project.ledger.updates("clean"))
        server.post("/api/v1/trigger", {"job": "careless"})
        (finding,) = server.until(lambda: server.get("/api/v1/lineage").json()["findings"])
        assert (finding["job"], finding["asset"]) == ("careless", "clean")
