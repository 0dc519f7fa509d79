"""Places where a file would load, and quietly do something else than in its own tool."""

from datetime import UTC, datetime

import pytest

import headwater as hw
from headwater.compat import airflow as af
from headwater.compat import dagster as dg
from headwater.define.loading import collect

AIRFLOW = (
    "from __future__ import annotations\n"
    "from datetime import datetime; import headwater as hw; from airflow.sdk import *\n"
    "from pathlib import Path\n"
    "def note(*words):\n"
    "    with Path(__file__).with_name('notes').open('a') as file: print(*words, file=file)\n"
)


def notes(folder):
    return (folder.path / "notes").read_text().splitlines()


@pytest.mark.parametrize(
    ("cron", "days"),  # of March 2026, which starts on a Sunday
    [
        ("0 0 */10 * 1", [1, 2, 9, 11, 16, 21, 23, 30, 31]),
        ("0 0 4 * */6", [1, 4, 7, 8, 14, 15, 21, 22, 28, 29]),
        ("0 0 8-20 * MON#2", [9]),
        ("0 0 4,* * 1", [2, 9, 16, 23, 30]),
        ("0 0 ? * 5/2", [6, 13, 20, 27]),
    ],
)
def test_day_and_weekday_combine_as_in_croniter(cron, days):
    with af.DAG("d", schedule=cron) as dag:
        af.EmptyOperator(task_id="t")
    asset = dg.asset(name="a", automation_condition=dg.AutomationCondition.on_cron(cron))(lambda: 1)
    with hw.Simulation([dag, asset], start="2026-02-28T12:00Z") as sim:
        sim.until("2026-03-31T12:00Z")
        for job in ("d", "a"):
            assert sorted(r.started.day for r in sim.runs(job) if r.started.month == 3) == days


def test_a_task_is_left_out_beyond_its_own_dates(simulate, folder):
    source = """
        with DAG("d", schedule="@daily", catchup=True, max_active_runs=1):
            @task
            def say(name, ds): note(name, ds[-1])
            say.override(task_id="new", start_date=datetime(2026, 3, 3))("new")
            say.override(task_id="old", start_date="2026-03-01", end_date="2026-03-02")("old")
    """
    sim = simulate(source, AIRFLOW)
    sim.advance("5m")
    assert sorted(notes(folder)) == ["new 3", "new 4", "old 1", "old 2"]
    assert {run.state for run in sim.runs()} == {"succeeded"}


@pytest.mark.parametrize(
    ("timetable", "ticked"),
    [
        ("CronDataIntervalTimetable", "05 06:00 06 06:00"),
        ("CronTriggerTimetable", "06 06:00 06 06:00"),
    ],
)
def test_assets_or_time_keeps_the_interval_of_a_tick(simulate, folder, timetable, ticked):
    source = f"""
        both = AssetOrTimeSchedule(timetable={timetable}("0 6 * * *"), assets=[Asset("x")])
        with DAG("d", schedule=both):
            @task
            def say(data_interval_start, data_interval_end):
                note(*(t.strftime("%d %H:%M") for t in (data_interval_start, data_interval_end)))
    """
    sim = simulate(source, AIRFLOW)
    sim.update("x")
    sim.until("2026-03-06T07:00Z")
    assert notes(folder) == ["05 12:00 05 12:00", ticked]


@pytest.mark.parametrize(
    ("kind", "pulled"),
    [
        *(
            (each, "1")
            for each in ("Row", "t.Mapping[str, int]", "dict", "Alias", "dict[str, Gone]")
        ),
        *((each, "None") for each in ("object", "list[Row]", "Gone", "None")),
    ],
)
def test_a_mapping_return_implies_multiple_outputs(simulate, folder, kind, pulled):
    source = f"""
        import typing as t
        class Row(t.TypedDict):
            n: int
        Alias = t.MutableMapping[str, int]
        with DAG("d", schedule="@once"):
            @task
            def make(unused: Gone = None) -> {kind}: return {{"n": 1}}
            @task
            def take(ti): note(ti.xcom_pull("make", key="n"))
            make() >> take()
    """
    simulate(source, AIRFLOW).advance("1m")
    assert notes(folder) == [pulled]


def test_an_unused_parameter_is_none(simulate, folder):
    source = """
        with DAG("d", schedule=AssetWatcher("drops", source=S3AssetWatcher("bucket"))):
            @task(outlets=[Asset("x")])
            def publish(_): note(_)
    """
    sim = simulate(source, AIRFLOW)
    sim.update("drops")
    sim.advance("1m")
    assert notes(folder) == ["None"]
    assert sim.status("x").state == "fresh"


def test_each_attempt_has_its_own_params(simulate, folder):
    source = """
        import threading
        with DAG("d", params={"own": [1, 2], "lock": threading.Lock()}):
            @task(retries=1, retry_delay=1)
            def pop(params, ti):
                note(params["own"].pop(), params["given"]["deep"].pop())
                assert ti.try_number == 2
    """
    sim = simulate(source, AIRFLOW)
    sim.trigger("d", params={"given": {"deep": [3, 4]}})
    sim.advance("1m")
    assert notes(folder) == ["2 4", "2 4"]


def test_versions_and_spawned_children(project, folder):
    source = """
        import pendulum, multiprocessing, dagster, airflow.version
        from airflow import __version__
        from airflow.sdk import DAG, task
        import headwater as hw

        def versions(_): return [__version__, airflow.version.version, dagster.__version__]

        def in_child():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.map_async(versions, [0]).get(100) == [["3.0.0", "3.0.0", "1.10.0"]]

        with DAG("theirs", schedule="@once"):
            task(in_child)()
        hw.asset(name="ours")(in_child)
    """
    project.run("run", "-f", folder.write("spawning.py", source, header=""))


def test_env_vars_are_resolved_at_any_depth(monkeypatch):
    monkeypatch.setenv("SHOP_HOST", "db")
    monkeypatch.setenv("SHOP_PORT", "5")
    host, port, seen = dg.EnvVar("SHOP_HOST"), dg.EnvVar.int("SHOP_PORT"), []

    class Shop(dg.ConfigurableResource):
        fallback: str = host

    @dg.asset
    def read(shop, plain, log):
        log.append((shop.options, shop.fallback, plain["shops"][0].port))

    resources = {
        "shop": Shop(options={"at": [(host, port)], "any": {host}}),
        "plain": {"shops": [Shop(port=port)]},
        "log": seen,
    }
    dg.materialize([read], resources=resources)
    assert seen == [({"at": [("db", 5)], "any": {"db"}}, "db", 5)]
    monkeypatch.setenv("SHOP_PORT", "five")
    with pytest.raises(hw.HeadwaterError, match="SHOP_PORT must hold a whole number"):
        dg.materialize([read], resources=resources)


def test_tags_set_retries_timeouts_and_pools():
    own = {"dagster/concurrency_key": "db", "dagster/max_runtime": "5"}
    a = dg.asset(name="a", op_tags=own)(lambda: 1)
    b = dg.asset(name="b", tags={"dagster/concurrency_key": "api"})(lambda: 1)
    c = dg.asset(name="c")(lambda: 1)
    tags = {"dagster/max_retries": 3, "dagster/max_runtime": 60}
    job = dg.define_asset_job("j", [a, b], tags=tags)
    tick = dg.ScheduleDefinition(job=job, cron_schedule="@daily", tags={"dagster/max_retries": "2"})
    graph = collect([a, b, c, job, tick, hw.Pool("db", 4)]).graph
    steps = {job.name: job.steps[0] for job in graph.jobs}
    assert {name: (s.retries, s.timeout_seconds, s.pool or None) for name, s in steps.items()} == {
        "a": (2, 5, "db"),
        "b": (2, 60, "api"),
        "c": (0, None, None),
    }
    assert graph.pools == {"db": 4, "api": 1}
    with pytest.raises(hw.DefinitionError, match="max_retries takes a number"):
        collect([dg.asset(name="d", op_tags={"dagster/max_retries": "many"})(lambda: 1)])


def test_the_tags_of_a_job_that_only_its_schedule_lists_count():
    tries = []

    @dg.asset
    def flaky():
        tries.append(1)
        assert len(tries) == 3

    job = dg.define_asset_job("j", tags={"dagster/max_retries": 2})
    defs = dg.Definitions([flaky], [dg.ScheduleDefinition(job=job, cron_schedule="@daily")])
    with hw.Simulation([defs], start=datetime(2026, 3, 1, 23, tzinfo=UTC)) as sim:
        sim.advance("2h")
        assert [run.state for run in sim.runs()] == ["succeeded"]
