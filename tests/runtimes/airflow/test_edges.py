"""What cannot be taken over is named, and the rest loads."""

import pytest

from tests.runtimes.airflow.rig import airflow_project
from tests.support.project import project  # noqa: F401

HEADER = """
from datetime import datetime
from airflow.sdk import DAG, Asset, task
from airflow.providers.standard.operators.empty import EmptyOperator as Empty
"""
FILES = {
    "good.py": """
from helpers.names import NAME
def elsewhere(): ...
with DAG(NAME, fail_fast=True):
    Empty(task_id="a", queue="gpu", pool="warehouse") >> Empty(task_id="b", pool="declared")
    task.external_python(python="/opt/other/bin/python")(elsewhere)()
    Empty(task_id="fails", on_failure_callback=print)
    task(task_id="retries", on_retry_callback=print)(lambda x: x).expand(x=[1])
with DAG("as_root"):
    Empty(task_id="a", run_as_user="root")
with DAG("circular"):
    a, b = Empty(task_id="a"), Empty(task_id="b")
    a >> b >> a
for own, other in ("xy", "yx"):
    with DAG(f"ping_{own}", schedule=[Asset(other)]):
        Empty(task_id="t", outlets=[Asset(own)])
with DAG("against_policy", tags=["forbidden"]):
    Empty(task_id="t")
""",
    "twin.py": 'with DAG("good"):\n    Empty(task_id="t")',
    "broken.py": "import no_such_provider",
    "exits.py": "raise SystemExit(3)",
    "unfinished.py": "def (",
    "ignored/old.py": "raise ValueError('never imported')",
    "spellings.py": """
from airflow.assets import AssetWatcher
from airflow.datasets import Dataset
from airflow.operators.dummy import DummyOperator
from airflow.providers.amazon.aws.assets import S3AssetWatcher, SqsAssetWatcher
from airflow.providers.databricks.assets import UnityCatalogAssetWatcher
from airflow.timetables.assets import AssetOrTimeSchedule
from airflow.timetables.trigger import CronTriggerTimetable
from airflow.utils.dates import days_ago

files = AssetWatcher(name="files", source=S3AssetWatcher(bucket_name="b", key_prefix="in/"))
table = AssetWatcher(name="w", source=UnityCatalogAssetWatcher(table="main.sales.orders"))
with DAG("messages", schedule=SqsAssetWatcher(queue_url="http://127.0.0.1:9/q")):
    @task
    def handle(event): ...
    handle()
both = [Asset("orders", watchers=[table]), files]
nightly = CronTriggerTimetable("@daily", timezone="UTC")
with DAG("whole", schedule=AssetOrTimeSchedule(timetable=nightly, assets=both)):
    DummyOperator(task_id="t")
with DAG("old", schedule_interval="@daily", start_date=days_ago(2)):
    DummyOperator(task_id="t", outlets=[Dataset("s3://b/out", {"kind": "csv"})])
""",
}
POLICY = """
from airflow.exceptions import AirflowClusterPolicyViolation

def dag_policy(dag):
    if "forbidden" in dag.tags:
        raise AirflowClusterPolicyViolation("that tag is not allowed")

def task_instance_mutation_hook(task_instance): ...
"""


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    with airflow_project(tmp_path_factory.mktemp("edges")) as made:
        files = {f"dags/{name}": HEADER + text for name, text in FILES.items()} | {
            "dags/.airflowignore": "ignored/\r\n",
            "dags/helpers/names.py": "NAME = 'good'",
            "dags/pools.py": "import headwater as hw\nhw.Pool('declared', slots=3)",
            "plugins/bad_plugin.py": "1 / 0",
            "config/airflow_local_settings.py": POLICY,
        }
        for name, text in files.items():
            (made.folder / name).parent.mkdir(exist_ok=True)
            (made.folder / name).write_text(text)
        made.env["AIRFLOW__CORE__PARALLELISM"] = "3"
        before = set(made.folder.rglob("*"))
        report = made.json("check")
        litter = {
            path.name for path in set(made.folder.rglob("*")) - before if ".pyc" not in path.name
        }
        assert litter <= {"__pycache__", ".headwater"}
        return report


def said(report, kind):
    return [each["message"] for each in report["remarks"] if each["kind"] == kind]


def test_what_is_broken_or_unsupported_is_left_out_by_name(checked):
    reasons = {
        "bad_plugin": "division by zero",
        "broken.py": "No module named 'no_such_provider'",
        "exits.py": "SystemExit",
        "unfinished.py": "SyntaxError",
        "'as_root'": "run_as_user",
        "'circular'": "Cycle",
        "'ping_y'": "circle",
        "'against_policy'": "that tag is not allowed",
        "'good'": "same id",
    }
    left_out = said(checked, "left_out")
    assert len(left_out) == len(reasons), left_out
    for name, reason in reasons.items():
        assert any(name in each and reason in each for each in left_out), (name, left_out)


def test_the_rest_loads_with_the_stand_ins_spellings(checked):
    loaded = {each.split("'")[1] for each in said(checked, "taken_over")}
    assert loaded == {"good", "ping_x", "messages", "whole", "old"}


def test_what_would_behave_differently_is_said(checked):
    differences = said(checked, "differs")
    assert len(differences) == 7, differences
    assert any("for 'fails', 'retries', failure and retry" in each for each in differences)
    of_dags = "fail_fast", "queue", "'warehouse'", "schedule_interval", "callbacks"
    for word in (*of_dags, "parallelism", "mutation_hook"):
        assert sum(word in each for each in differences) == 1


@pytest.mark.parametrize(
    ("release", "code", "words"), [("3.9.0", 0, "3.9.0 is untested"), ("2.10.5", 2, "too old")]
)
def test_another_release_is_named(tmp_path, release, code, words):
    with airflow_project(tmp_path) as made:
        (made.folder / "dags" / "a.py").write_text(HEADER + FILES["twin.py"])
        pretended = tmp_path / f"apache_airflow-{release}.dist-info"
        pretended.mkdir()
        (pretended / "METADATA").write_text(f"Name: apache-airflow\nVersion: {release}\n")
        made.env["PYTHONPATH"] = str(tmp_path)
        done = made.run("check", expect=code)
    assert words in done.stdout + done.stderr


def test_without_airflow_the_stand_in_and_the_runtime_say_what_to_do(project):  # noqa: F811
    project.write("from airflow.providers.standard.sensors.time import TimeSensor")
    assert "--runtime airflow" in project.run("check", expect=2).stderr
    assert "pip install" in project.run("check", "--runtime", "airflow", expect=2).stderr


DEFERRING = """
from pathlib import Path
from airflow.providers.standard.sensors.filesystem import FileSensor

with DAG("d"):
    path = Path.cwd() / "arrived"
    FileSensor(task_id="wait", filepath=str(path), deferrable=True, poke_interval=0.05)
"""


def test_a_command_with_no_server_waits_for_a_trigger(tmp_path):
    with airflow_project(tmp_path) as made:
        (made.folder / "dags" / "a.py").write_text(HEADER + DEFERRING)
        made.env["AIRFLOW_CONN_FS_DEFAULT"] = "fs://"
        command = made.start("trigger", "d")
        command.until(lambda: any("listening" in " ".join(p.cmdline()) for p in made.processes()))
        (made.folder / "arrived").touch()
        assert command.wait() == 0, command.output
        assert [each.outcome for each in made.ledger.attempts(1)] == ["waiting", "succeeded"]
