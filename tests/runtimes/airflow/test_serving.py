"""One server with a single worker runs real operators, hooks and triggers."""

import contextlib
import json

import psycopg
import pytest

from tests.runtimes.airflow.databricks import TOKEN, Databricks
from tests.runtimes.airflow.rig import Api, airflow_project, task_states
from tests.support.postgres import free_port, programs, running_server

PASSWORD = "only-in-the-vault"
SCHEDULED = ["sql", "producer", "upstream", "downstream"]


@pytest.fixture(scope="module")
def databricks():
    with contextlib.closing(Databricks()) as server:
        yield server


@pytest.fixture(scope="module")
def shop():
    """The address of a database, or None on a machine without PostgreSQL."""
    with running_server() if programs() else contextlib.nullcontext() as server:
        yield server and server.new_database()


@pytest.fixture(scope="module")
def project(tmp_path_factory, databricks, shop):
    files = "features.py", "providers.py", "insert.sql", "gates.py"
    with airflow_project(tmp_path_factory.mktemp("serving"), *files) as project:
        home = project.folder
        for folder in ("plugins", "drop"):
            (home / folder).mkdir()
        (home / "dags" / "gates.py").rename(home / "plugins" / "gates.py")
        (home / "notes.jsonl").touch()
        vault = {"vaulted": {"conn_type": "http", "password": PASSWORD}}
        (home / "vault.json").write_text(json.dumps(vault))
        (home / "airflow.cfg").write_text(
            "[secrets]\nbackend = airflow.secrets.local_filesystem.LocalFilesystemBackend\n"
            f"backend_kwargs = {json.dumps({'connections_file_path': str(home / 'vault.json')})}\n"
        )
        project.env.update(
            AIRFLOW_CONN_DATABRICKS_DEFAULT=databricks.connection,
            AIRFLOW_CONN_SHOP=shop or f"postgresql://127.0.0.1:{free_port()}",
            AIRFLOW_CONN_FS_DEFAULT="fs://",
            AIRFLOW_VAR_REGION="eu",
        )
        yield project


@pytest.fixture(scope="module")
def api(project):
    api = Api(project.serve("--paused", workers=1))
    graph, _ = project.ledger.definitions()
    assert not [each for each in graph.remarks if each.kind == "left_out"]
    api.post("/resume", selection=[job.name for job in graph.jobs if job.name not in SCHEDULED])
    return api


@pytest.fixture
def notes(project, api):
    def of(topic, count=1):
        def written():
            lines = (project.folder / "notes.jsonl").read_text().split("\n")[:-1]
            return [value for name, value in map(json.loads, lines) if name == topic]

        api.server.until(lambda: len(written()) >= count)
        return written()

    return of


def test_a_sql_operator_fills_postgresql_for_each_logical_date(api, shop):
    if shop is None:
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed")
    with psycopg.connect(shop, autocommit=True) as database:
        database.execute("CREATE TABLE days (day text PRIMARY KEY)")
        api.post("/resume", selection=["sql"])
        runs = api.finished("sql", 3)
        days = [day for (day,) in database.execute("SELECT day FROM days ORDER BY day")]
    assert days == ["2025-03-01", "2025-03-02", "2025-03-03"]
    assert {run["partition"]: run["state"] for run in runs} == dict.fromkeys(days, "succeeded")


@pytest.mark.parametrize(
    ("job", "dag", "poller"), [(1, "plain", "task"), (2, "deferred", "trigger")]
)
def test_a_databricks_job_is_awaited_before_its_outlet_is_updated(
    api, databricks, job, dag, poller
):
    run = api.start(dag, params={"day": "2025-03-01"})
    api.server.until(lambda: any(poller in each["polled_by"] for each in databricks.of(job)))
    assert not api.get("/updates", asset=f"lake.{dag}")["items"]
    (remote,) = databricks.of(job)
    assert remote["notebook_params"] == {"day": "2025-03-01"}
    remote["result"] = "SUCCESS"
    ended = api.ended(run)
    assert task_states(ended) == {"job": "success", "publish": "success"}
    assert len(api.get("/updates", asset=f"lake.{dag}")["items"]) == 1
    assert TOKEN not in api.logs(ended)
    if dag == "deferred":
        assert [each["state"] for each in api.finished("native_reader")] == ["succeeded"]


@pytest.mark.parametrize(
    ("job", "dag", "poller"), [(3, "plain_cancelled", "task"), (4, "deferred_cancelled", "trigger")]
)
def test_a_cancel_stops_the_remote_job(api, databricks, job, dag, poller):
    run = api.start(dag)
    api.server.until(lambda: any(poller in each["polled_by"] for each in databricks.of(job)))
    api.post(f"/runs/{run}/cancel")
    api.server.until(lambda: databricks.of(job)[0]["result"] == "CANCELED")
    assert api.ended(run)["state"] == "cancelled"


def test_a_failed_remote_job_updates_nothing(api, databricks):
    run = api.start("fails")
    api.waiting(run)
    databricks.of(5)[0]["result"] = "FAILED"
    assert task_states(api.ended(run)) == {"job": "failed", "publish": "upstream_failed"}
    assert not api.get("/updates", asset="lake.fails")["items"]


def test_events_reach_consumers_from_manual_and_scheduled_runs(api, notes):
    api.run("producer", params={"rows": 5})
    assert notes("consumed") == [["producer", "produce", [5]]]
    assert not api.runs("by_alias")
    api.run("producer", partition="2025-03-02", params={"rows": 6, "export": True})
    assert notes("consumed", 2)[1] == ["producer", "produce", [5, 6]]
    assert notes("by_alias") == notes("by_export") == [{"size": 3}]


def test_a_native_job_gets_the_value_of_an_asset(api, notes):
    api.run("figures")
    assert notes("figures") == [[2025, 7]]


def test_triggers_and_our_own_watchers_start_dags(project, notes):
    (project.folder / "flag").touch()
    assert notes("flag") == [{"from_trigger": True, "payload": True}]
    for name in ("a.csv", "b.csv"):
        (project.folder / "drop" / name).write_text("1")
    assert sorted(notes("dropped", 2)) == ["a.csv", "b.csv"]


def test_a_dag_starts_another_and_waits_for_it(api, notes):
    api.run("parent", params={"id": "first", "n": 1})
    api.run("parent", "failed", params={"id": "first", "n": 2})  # that run id is taken
    failed = api.run("parent", "failed", params={"id": "second", "n": -1})
    assert "child failed" in failed["error"]
    assert notes("child") == [["first", 1], ["second", -1]]
    assert "Invalid input for param n" in api.run("child", "failed", params={"n": "x"})["error"]


def test_sensors_wait_for_the_matching_run_of_another_dag(api):
    run = api.start("downstream", partition="2025-03-02")
    api.waiting(run, 2)
    api.run("upstream", partition="2025-03-01")
    api.waiting(run, 2)
    assert api.get(f"/runs/{run}")["ended"] is None
    api.run("upstream", partition="2025-03-02")
    assert task_states(api.ended(run)) == {"for_task": "success", "for_run": "success"}


def test_waiting_tasks_hold_no_worker_and_share_one_loop(project, api, notes):
    run = api.start("many_waits")
    api.waiting(run, 21)
    api.run("figures")
    (project.folder / "gate").touch()
    assert api.ended(run)["state"] == "succeeded"
    assert len({tuple(loop) for loop in notes("loop", 20)}) == 1


def test_a_trigger_that_fails_or_is_late_fails_its_task(api):
    run = api.run("bad_waits", "failed")
    errors = {step["name"]: step["attempts"][-1]["error"] for step in run["steps"]}
    assert "Trigger timeout" in errors["late"] and "Trigger failure" in errors["broken"]
    assert "the hinge is off" in api.logs(run)


def test_callbacks_retries_and_what_a_failed_task_leaves(api, notes):
    run = api.run("callbacks", "failed")
    assert run["error"].endswith("ValueError: no luck")
    assert notes("callbacks") == [
        ["retry", "flaky", 1],
        ["retry", "flaky", 2],
        ["failure", "flaky", 3],
        ["success", "clean_up", 1],
        ["dag", "flaky", 1],
    ]
    assert notes("left") == [[1, 2, 3]]


def test_a_secret_from_a_backend_reaches_no_log_or_error(api):
    run = api.run("secrets", "failed")
    assert "refused ***" in run["error"] and "printed ***" in api.logs(run)
    assert "features.py" in run["steps"][0]["attempts"][0]["traceback"]
    assert PASSWORD not in json.dumps(run) + api.logs(run)


def test_variables_and_earlier_runs_are_remembered(api, notes):
    api.run("counting")
    api.run("counting")
    assert notes("count") == [["1", None, False], ["2", "done", True]]


def test_a_run_gets_no_rendered_or_changed_argument_of_the_one_before(api, notes):
    for day in ("mon", "tue"):
        api.run("collecting", params={"day": day})
    assert notes("collected", 6) == [[["mon"], ["mon"]]] * 3 + [[["tue"], ["tue"]]] * 3


def test_a_deferred_task_outlives_its_server(project, api):
    """It comes last, as it ends the server."""
    run = api.start("restarted")
    api.waiting(run)
    api.server.kill()
    (project.folder / "second_gate").touch()
    api.server = project.serve(workers=1)
    (step,) = api.ended(run)["steps"]
    assert [attempt["outcome"] for attempt in step["attempts"]] == ["waiting", "succeeded"]
