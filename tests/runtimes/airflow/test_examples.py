"""Airflow's own example files, and random DAGs, judged by Airflow's own `dag.test()`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.runtimes.airflow.rig import HERE, Api, airflow_project, python, task_states
from tests.support.effort import effort
from tests.support.environments import environment

NEVER_RUN = {
    "call public hosts": [
        "example_dag_decorator.py", "example_retry_policy.py", "tutorial_objectstorage.py",
        "example_analytics.py",
    ],
    "build virtual environments": [
        "example_branch_operator.py", "example_branch_operator_decorator.py",
        "example_python_decorator.py", "example_python_operator.py",
        "tutorial_taskflow_api_virtualenv.py",
    ],
    "wait for a person": [
        "example_hitl_operator.py", "example_hitl_request_input.py",
        "example_params_ui_tutorial.py",
    ],
    # Airflow then fails the tasks of one of the two. Here both work, and `check` says so.
    "give another name to the URI of an asset in another example": ["example_inlet_event_extra.py"],
    # test_serving.py has their like.
    "wait for another DAG, which dag.test() never runs": [
        "example_external_task_marker_dag.py", "example_external_task_parent_deferrable.py",
    ],
}  # fmt: skip
LEFT_OUT = {name for names in NEVER_RUN.values() for name in names}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with airflow_project(tmp_path_factory.mktemp("examples"), "shapes.py") as project:
        (packages,) = environment("airflow").glob("lib/*/site-packages")
        for number, folder in enumerate(sorted(packages.glob("airflow/**/example_dags"))):
            unwanted = shutil.ignore_patterns("plugins", "__pycache__")
            shutil.copytree(folder, project.folder / "dags" / f"set{number}", ignore=unwanted)
        (sensors,) = project.folder.glob("dags/*/example_sensors.py")
        # One would wait for an hour, and those that time out for a minute each.
        text = sensors.read_text().replace("timedelta(hours=1)", "timedelta()")
        sensors.write_text(text.replace("soft_fail=True", "soft_fail=True, poke_interval=0.5"))
        # Many examples only pass time with this program.
        sleep = project.folder / "bin" / "sleep"
        sleep.parent.mkdir()
        sleep.write_text("#!/bin/sh\n")
        sleep.chmod(0o755)
        project.env["PATH"] = f"{sleep.parent}{os.pathsep}{os.environ['PATH']}"
        yield project


@pytest.fixture(scope="module")
def api(project):
    return Api(project.serve("--paused", workers=4))


def remarks(api, kind):
    found = api.get("/check")["remarks"]
    return [
        (Path(each["location"].rpartition(":")[0]).name, each["message"])
        for each in found
        if each["kind"] == kind
    ]


def test_the_example_files_load(api):
    refused = {file for file, _ in remarks(api, "left_out")}
    loaded = {file for file, _ in remarks(api, "taken_over")} - refused - {"shapes.py"}
    assert len(loaded) >= 60
    assert refused <= {"example_asset_sensor.py", *LEFT_OUT}, remarks(api, "left_out")


@pytest.mark.timeout(1800)  # a busy machine has taken eight minutes
def test_tasks_end_as_under_airflow(project, api):
    dags = [
        message.split("'")[1]
        for file, message in remarks(api, "taken_over")
        if file not in LEFT_OUT
    ]
    assert len(dags) > 100
    # Airflow's own runs of them all take minutes, so `make test` compares an eighth.
    # The DAG that another triggers must be known to Airflow either way.
    dags = sorted({*sorted(dags)[:: effort(8, 1)], "example_trigger_target_dag"})
    started = {dag: api.start(dag) for dag in dags}
    ours = {dag: api.ended(run) for dag, run in started.items()}

    home, verdicts = project.folder.parent / "airflow", project.folder.parent / "verdicts.json"
    dates = {dag: run["run_after"] for dag, run in ours.items()}
    judged = subprocess.run(
        [python(), HERE / "judge.py", project.folder / "dags", verdicts, json.dumps(dates)],
        env={**os.environ, **project.env, "AIRFLOW_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert judged.returncode == 0, judged.stderr[-3000:]
    theirs = json.loads(verdicts.read_text())
    assert {
        dag: {"state": run["state"].replace("succeeded", "success"), "tasks": task_states(run)}
        for dag, run in ours.items()
    } == theirs
