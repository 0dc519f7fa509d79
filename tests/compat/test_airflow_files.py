import sys
from datetime import UTC, datetime, timedelta

import pytest

import headwater as hw
from headwater.compat import airflow as af
from headwater.compat.airflow.runtime import CONTEXT_KEYS
from headwater.define.loading import collect

HEADER = (
    "from datetime import datetime, timedelta; import pendulum, headwater as hw\n"
    "from airflow.sdk import *\n"
)
CLASSIC = """
    from datetime import datetime, timedelta
    from pathlib import Path

    import airflow
    from airflow import DAG
    from airflow.models import BaseOperator
    from airflow.operators.bash import BashOperator
    from airflow.operators.dummy import DummyOperator
    from airflow.operators.python import PythonOperator
    from airflow.utils.decorators import apply_defaults

    OUT = Path(__file__).with_name("out")
    default_args = {
        "owner": "data", "retries": 1, "retry_delay": timedelta(seconds=1),
        "email_on_failure": False, "start_date": datetime(2026, 3, 2),
        "greeting": "hello", "unrelated": 1,
    }
    dag = DAG("classic", default_args=default_args, schedule_interval="0 6 * * *", catchup=True,
              tags=["etl"], doc_md="Docs", params={"table": "orders"})

    class WriteOperator(BaseOperator):
        template_fields = ("text", "count")

        @apply_defaults
        def __init__(self, text, count, greeting, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.text, self.count, self.greeting = text, count, greeting

        def execute(self, context):
            self.log.info("writing")
            OUT.mkdir(exist_ok=True)
            line = f"{self.greeting} {self.text} {self.count} {context['data_interval_end']:%d %H}"
            (OUT / context["ds"]).write_text(line)

    def count(step, ds, **context):
        from airflow.operators.python import get_current_context
        assert get_current_context()["ds"] == ds
        ti = context["ti"]
        ti.xcom_push("note", "{{ not_a_template }}")
        return ti.xcom_pull("count", include_prior_dates=True, default=0) + step

    start = DummyOperator(task_id="start", dag=dag)
    echo = BashOperator(
        task_id="echo", bash_command="echo first; echo {{ params.table }}/{{ ds_nodash }}", dag=dag)
    counted = PythonOperator(task_id="count", python_callable=count, op_args=[1],
                             depends_on_past=True, provide_context=True, dag=dag)
    write = WriteOperator(
        task_id="write", count=counted.output, dag=dag,
        text="{{ ti.xcom_pull(task_ids='echo') }} {{ ti.xcom_pull(key='note') }}")
    start >> [echo, counted]
    write.set_upstream(echo)
"""


def written(folder):
    return {path.name: path.read_text() for path in (folder.path / "out").iterdir()}


def test_a_classic_dag_catches_up_and_then_follows_its_cron(simulate, folder):
    sim = simulate(CLASSIC)
    sim.until("2026-03-06T05:59Z")
    note = "{{ not_a_template }}"
    assert written(folder) == {
        f"2026-03-0{day}": f"hello orders/2026030{day} {note} {day - 1} 0{day + 1} 06"
        for day in (2, 3, 4)
    }
    sim.advance("2m")
    last = sim.runs()[-1]
    assert (last.partition, last.state, last.started.hour) == ("2026-03-05", "succeeded", 6)
    assert not {"airflow", "airflow.models"} & sys.modules.keys()


def test_an_unchanged_file_runs_from_the_command_line(project, folder):
    path = folder.write("classic.py", CLASSIC, header="")
    project.run("run", "-f", path, "--partition", "2026-03-03")
    assert written(folder)["2026-03-03"] == "hello orders/20260303 {{ not_a_template }} 2 04 06"


def starts(schedule, until, start_date=datetime(2026, 3, 1), **options):
    """Return when each run started, its partition, and its logical date."""
    dates = []
    with af.DAG("d", schedule=schedule, start_date=start_date, **options) as dag:
        af.task(lambda logical_date: dates.append(f"{logical_date:%m-%d %H:%M}"), task_id="t")()
    with hw.Simulation([dag], start="2026-03-06T12:00:30Z") as sim:
        sim.until(until)
        runs = zip(sim.runs(), dates, strict=True)
        return [(f"{run.started:%m-%d %H:%M}", run.partition, date) for run, date in runs]


def test_without_catchup_only_the_newest_interval_runs():
    assert starts("@daily", "2026-03-07T01:00Z") == [
        ("03-06 12:00", "2026-03-05", "03-05 00:00"),
        ("03-07 00:00", "2026-03-06", "03-06 00:00"),
    ]


def test_a_trigger_timetable_runs_for_its_own_tick_across_a_clock_change():
    timetable = af.CronTriggerTimetable("0 6 * * *", timezone="America/New_York")
    assert starts(timetable, "2026-03-08T12:00Z")[1:] == [
        ("03-07 11:00", "2026-03-07", "03-07 11:00"),
        ("03-08 10:00", "2026-03-08", "03-08 10:00"),
    ]


def test_fridays_interval_ends_on_monday():
    assert starts("30 6 * * MON-FRI", "2026-03-09T12:00Z")[1:] == [
        ("03-09 06:30", "2026-03-06", "03-06 06:30")
    ]


def test_an_uneven_cron_has_a_partition_for_each_tick():
    assert starts("15 7,18 * * *", "2026-03-07T08:00Z", datetime(2026, 3, 5), catchup=True)[2:] == [
        ("03-06 18:15", "2026-03-06T07:00+00:00", "03-06 07:15"),
        ("03-07 07:15", "2026-03-06T18:00+00:00", "03-06 18:15"),
    ]
    quarters = starts("@quarterly", "2026-04-02", datetime(2025, 8, 1), catchup=True)
    assert [partition for _, partition, _ in quarters] == ["2025-10-01", "2026-01-01"]


def test_airflows_setting_makes_the_logical_date_the_tick(monkeypatch):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", "False")
    assert starts("@daily", "2026-03-07T01:00Z")[-1] == ("03-07 00:00", "2026-03-07", "03-07 00:00")


def test_intervals_ends_and_crons_that_fit_no_period():
    assert starts(timedelta(minutes=20), "2026-03-06T12:30Z") == [
        ("03-06 12:20", None, "03-06 12:00")
    ]
    weekly = starts(timedelta(days=7), "2026-03-08T04:00Z", datetime(2026, 3, 1, 3, tzinfo=UTC))
    assert weekly == [("03-08 03:00", "2026-03-01", "03-01 03:00")]
    ended = starts("@daily", "2026-03-09", catchup=True, end_date=datetime(2026, 3, 2))
    assert sorted(partition for _, partition, _ in ended) == ["2026-03-01", "2026-03-02"]
    assert starts(None, "2026-03-09") == []
    assert starts("@once", "2026-03-09") == [("03-06 12:00", None, "03-06 12:00")]


def test_taskflow_with_groups_params_and_a_skip(simulate, folder, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_UNIT", "EUR")
    folder.write("last.sh", "echo {{ var.value.unit }} $TOTAL > {{ params.out }}", header="")
    sim = simulate(
        """
        from airflow.decorators import dag, task, task_group
        from airflow.exceptions import AirflowSkipException
        from airflow.utils.dates import days_ago

        @dag(schedule=None, start_date=days_ago(2), params={"out": Param("unset", type="string")})
        def flow(factor: int = 1):
            @task
            def extract() -> dict[str, int]:
                return {"a": 1, "b": 2}

            @task(retries=2)
            async def scale(value, by):
                return value * by

            @task_group
            def both(data):
                return [scale(data["a"], factor), scale.override(task_id="other")(data["b"], 10)]

            @task.bash
            def add(values, ti=None):
                assert ti.xcom_pull("extract", key="b") == 2
                return f"echo $(({values[0]} + {values[1]}))"

            @task
            def unwanted():
                raise AirflowSkipException("not today")

            total = add(both(extract()))
            last = BashOperator(task_id="last", bash_command="last.sh", env={"TOTAL": f"{total}"})
            chain(total, Label("then"), last)
            unwanted() >> BashOperator(task_id="never", bash_command="exit 1")

        flow()
        """,
        HEADER,
    )
    sim.trigger("flow", params={"factor": 3, "out": str(folder.path / "total")})
    sim.advance("1m")
    assert [(run.state, run.error) for run in sim.runs()] == [("succeeded", None)]
    assert (folder.path / "total").read_text() == "EUR 23\n"


def test_a_failing_command_is_retried_and_named(simulate):
    sim = simulate(
        """
        with DAG("d", schedule="@once", default_args={"retries": 1}):
            BashOperator(task_id="t", bash_command="echo no such table >&2; exit 3")
        """,
        HEADER,
    )
    sim.advance("10m")
    (run,) = sim.runs()
    assert (run.state, run.attempts) == ("failed", 2)
    assert "exited with 3. no such table" in run.error


def test_assets_join_dags_and_carry_extras():
    seen = []
    orders, refunds = af.Dataset("s3://lake/orders/"), af.Asset("refunds")
    with af.DAG("produce", schedule="@hourly", start_date=datetime(2026, 3, 1)) as produce:

        @af.task(outlets=[orders, refunds])
        def write(outlet_events):
            outlet_events["refunds"].extra = {"rows": 1}
            yield af.Metadata(orders, {"rows": 2})

        write()
    with af.DAG("consume", schedule=af.Dataset("s3a://lake/orders") & (refunds | "x")) as consume:

        @af.task(inlets=[af.Asset("never_written"), refunds])
        def read(triggering_asset_events, inlet_events):
            (event,) = triggering_asset_events[orders]
            assert (event.source_dag_run.dag_id, event.source_task_id) == ("produce", "write")
            seen.append((event.extra["rows"], inlet_events[refunds][-1].extra["rows"]))

        read()
    with hw.Simulation([produce, consume], start="2026-03-05T12:30Z") as sim:
        sim.advance("40m")
        sim.update("never_written")
        sim.advance("1m")
    assert seen == [(2, 1), (2, 1)]


@pytest.mark.parametrize("start_date", [None, datetime(2026, 3, 1)])
def test_a_cron_dag_finds_the_newest_event_of_an_inlet(start_date):
    seen = []
    rows = af.Asset("rows")
    with af.DAG("produce", schedule="@hourly", start_date=start_date) as produce:

        @af.task(outlets=[rows])
        def write(data_interval_end):
            yield af.Metadata(rows, {"hour": data_interval_end.hour})

    with af.DAG("consume", schedule="*/30 * * * *") as consume:

        @af.task(inlets=[rows])
        def read(inlet_events, triggering_asset_events):
            seen.append(
                ([each.extra["hour"] for each in inlet_events[rows]], *triggering_asset_events)
            )

    with hw.Simulation([produce, consume], start="2026-03-05T12:45Z") as sim:
        sim.advance("2h")
    assert seen[1::2] == [([13],), ([14],)]


def test_a_failure_that_says_so_is_not_retried():
    with af.DAG("d", schedule="@once") as dag:

        @af.task(retries=3)
        def hopeless():
            raise af.AirflowFailException("no such account")

    with hw.Simulation([dag]) as sim:
        sim.advance("1h")
        assert [(run.state, run.attempts) for run in sim.runs()] == [("failed", 1)]


def test_an_asset_or_a_tick_starts_a_dag(simulate):
    sim = simulate(
        """
        from airflow.timetables.assets import AssetOrTimeSchedule
        from airflow.timetables.trigger import CronTriggerTimetable
        hourly = CronTriggerTimetable("0 * * * *", timezone=pendulum.timezone("UTC"))
        either = AssetOrTimeSchedule(timetable=hourly, assets=[Asset("a"), Asset("b")])
        with DAG("d", schedule=either, start_date=pendulum.datetime(2026, 1, 1, tz="UTC")):
            EmptyOperator(task_id="t")
        """,
        HEADER,
    )
    sim.advance("1h")
    for name in "ab":
        sim.update(name)
        sim.advance("10m")
    assert [f"{run.started:%H:%M}" for run in sim.runs()] == ["13:00", "13:10"]


def test_the_asset_decorator(simulate):
    sim = simulate(
        """
        @asset(schedule="@daily", uri="s3://lake/raw")
        def raw(self):
            return [self.uri]

        @asset(schedule=raw)
        def clean(context, raw):
            pulled = context["ti"].xcom_pull(dag_id="raw", task_ids="raw", include_prior_dates=True)
            return [*pulled, raw.uri, context["logical_date"].add(days=1).to_date_string()]
        """,
        HEADER,
    )
    sim.advance("1d")
    assert sim.value("clean") == ["s3://lake/raw", "s3://lake/raw", "2026-03-07"]


def test_an_asset_takes_the_arguments_of_the_task_under_it():
    @af.asset(schedule=None)
    @af.task(retries=2)
    def rows():
        return 3

    assert collect([rows]).graph.jobs[0].steps[0].retries == 2
    assert hw.materialize([rows])["rows"] == 3


def test_a_result_reads_the_same_inside_a_text():
    def push(ti):
        ti.xcom_push("pushed", 1)
        return {"part": [2]}

    with af.DAG("d") as dag:
        result = af.task(push)()
        command = f"echo {result['pushed']} {result['part'][0]}"
        result >> af.BashOperator(task_id="echo", bash_command=command)
    assert hw.materialize([dag])["d.echo"] == "1 2"


WATCHED = """
    from airflow.assets import Asset, AssetWatcher
    from airflow.providers.amazon.aws.assets import S3AssetWatcher, SqsAssetWatcher
    from airflow.providers.databricks.assets import UnityCatalogAssetWatcher

    files = AssetWatcher(name="files", source=S3AssetWatcher(bucket_name="b", key_prefix="in/x"))
    queue = SqsAssetWatcher(queue_url="http://127.0.0.1:9/q", max_messages=5, wait_time_seconds=2)
    table = AssetWatcher(name="w", source=UnityCatalogAssetWatcher(table="main.sales.orders"))

    @dag(schedule=files)
    def each_file():
        @task
        def process(uri): ...

    @dag(schedule=AssetWatcher(name="queue", source=queue))
    def each_message():
        @task(outlets=[Asset("handled")])
        def handle(event):
            assert event["id"] != 2
        handle()

    with DAG("whole", schedule=[Asset("orders", watchers=[table]), files]):
        EmptyOperator(task_id="t")

    each_file(), each_message()
"""


def test_watchers_become_watched_assets(folder):
    folder.write("defs.py", WATCHED, HEADER)
    definitions = folder.load()
    specs = dict(definitions.watchers)
    assert {name: spec.place for name, spec in specs.items()} == {
        "files": "s3://b/in/x*",
        "queue": "http://127.0.0.1:9/q",
        "orders": "main.sales.orders",
    }
    assert (specs["queue"].max_messages, specs["queue"].wait_seconds) == (5, 2)
    assert [job.name for job in definitions.graph.jobs if not job.per_update] == ["whole"]


def test_a_task_that_takes_an_event_runs_once_for_each(simulate):
    sim = simulate(WATCHED, HEADER)
    for id in (1, 2, 3):
        sim.update("queue", extra={"id": id})
    sim.advance("1m")
    states = [run.state for run in sim.runs("each_message")]
    assert states == ["succeeded", "failed", "succeeded"]


def test_a_task_that_takes_a_uri_gets_each_file(project, folder):
    (folder.path / "drop").mkdir()
    path = folder.write(
        "files.py",
        """
        from pathlib import Path
        drop = hw.watch.Files(Path(__file__).with_name("drop"), settle="0s")
        with DAG("d", schedule=AssetWatcher(name="drop", source=drop)):
            @task
            def process(uri):
                Path(__file__).with_name(Path(uri).name).touch()
            process()
        """,
        HEADER,
    )
    for name in ("a.csv", "b.csv"):
        (folder.path / "drop" / name).write_text("1")
    server = project.serve("-f", path)
    server.until(lambda: len(list(folder.path.glob("*.csv"))) == 2)
    server.stop()


def test_groups_and_chains_order_their_tasks():
    with af.DAG("d", max_active_tasks=2) as dag:
        a, b, c, d, e = (af.EmptyOperator(task_id=name) for name in "abcde")
        with af.TaskGroup("g") as group:
            af.EmptyOperator(task_id="x") >> af.EmptyOperator(task_id="y")
        af.chain(a, [b, c], [d, e], group)
    assert (b.upstream_task_ids, b.downstream_task_ids) == ({"a"}, {"d"})
    graph = collect([dag]).graph
    assert {step.name: step.after for step in graph.jobs[0].steps} == {
        "a": (),
        "b": ("a",),
        "c": ("a",),
        "d": ("b",),
        "e": ("c",),
        "g.x": ("d", "e"),
        "g.y": ("g.x",),
    }
    assert graph.pools == {"d.tasks": 2}


def test_no_task_may_outlast_its_dags_timeout():
    with af.DAG("d", dagrun_timeout=timedelta(minutes=2)) as dag:
        for name, limit in {"a": None, "b": timedelta(minutes=1), "c": timedelta(hours=1)}.items():
            af.EmptyOperator(task_id=name, execution_timeout=limit)
    assert [step.timeout_seconds for step in collect([dag]).graph.jobs[0].steps] == [120, 60, 120]


def test_the_context_has_each_name_that_a_parameter_may_have():
    seen = {}
    with af.DAG("d", schedule="@daily", start_date=datetime(2026, 3, 1)) as dag:
        af.task(lambda **context: seen.update(context), task_id="t")()
    hw.materialize([dag], "2026-03-02")
    assert seen.keys() == CONTEXT_KEYS
    assert seen["task_instance_key_str"] == "d__t__20260302"
    assert (seen["prev_ds_nodash"], seen["tomorrow_ds_nodash"]) == ("20260301", "20260303")
    assert seen["ts_nodash_with_tz"] == "20260302T000000+0000"


def test_a_files_own_fallback_between_versions_works(folder):
    source = """
        try:
            from airflow.sdk import SomethingNew as Operator
        except ImportError:
            from airflow.operators.empty import EmptyOperator as Operator
        Operator(task_id="t", dag=DAG("d"))
    """
    folder.write("defs.py", source, HEADER)
    assert folder.jobs() == ["d"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("from airflow.sensors.external_task import ExternalTaskSensor", "Use an asset"),
        ("from airflow.operators.trigger_dagrun import TriggerDagRunOperator", "Use an asset"),
        ("from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor", "hw.watch"),
        ("from airflow.providers.postgres.hooks.postgres import PostgresHook", "own client"),
        ("asset.multi(outlets=[])", "@task(outlets="),
        ("task.branch", "AirflowSkipException"),
        ("task(print).expand(x=[1])", "hw.Keys()"),
        ('DAG("d", on_failure_callback=print)', "@hw.on_alert"),
        ('DAG("d", schedul="@daily")', "Closest match: 'schedule'"),
        ('DAG("d", schedule="0 25 * * *")', "not a cron"),
        ('DAG("d", schedule=timedelta(minutes=7))', "max_lag"),
        (
            'DAG("d", schedule="*/5 * * * *", start_date=datetime(2026, 1, 1), catchup=True)',
            "needs partitions",
        ),
        ('EmptyOperator(task_id="t", trigger_rule=TriggerRule.ALL_DONE)', "try/finally"),
        ('EmptyOperator(task_id="t", dag=DAG("d", default_args={"sla": timedelta(1)}))', "max_lag"),
        ('EmptyOperator(task_id="t", dag=DAG("d"), pool="db")', "hw.Pool('db'"),
        ('EmptyOperator(task_id="t", dag=DAG("d"), outlets=["s3://x"])', "Write Asset(...)"),
        ('task(lambda dss: 1, task_id="t", dag=DAG("d"))()', "Closest match: 'ds'"),
        ('d = DAG("d"); [EmptyOperator(task_id="t", dag=d) for _ in "ab"]', "another task_id"),
        ('[EmptyOperator(task_id="t", dag=DAG("d")) for _ in "ab"]', "Duplicate name"),
        (
            'task(lambda prev_start_date_success=None: 1, task_id="t", dag=DAG("d"))()',
            "include_prior_dates",
        ),
        ('EmptyOperator(task_id="t", dag=DAG("d", dagrun_timeout=60))', "has no unit"),
        ('AssetWatcher(name="w", source="s3://b")', "S3AssetWatcher"),
    ],
)
def test_what_is_unsupported_gives_the_native_way(folder, line, expected):
    assert expected in folder.refusal(f"{line}  # here", HEADER)
