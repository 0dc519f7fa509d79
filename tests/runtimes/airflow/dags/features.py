"""A DAG for each feature of Airflow's that needs a scheduler. Tasks report in `notes.jsonl`."""

import json
from datetime import datetime, timedelta
from pathlib import Path

from airflow.assets import AssetWatcher
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.triggers.file import FileDeleteTrigger
from airflow.sdk import (
    DAG,
    Asset,
    AssetAlias,
    BaseHook,
    BaseOperator,
    Metadata,
    Param,
    Variable,
    asset,
    task,
)
from gates import GateTrigger

import headwater as hw

HOME = Path(__file__).parents[1]


def note(topic, value):
    with (HOME / "notes.jsonl").open("a") as notes:
        notes.write(json.dumps([topic, value], default=str) + "\n")


# Assets.

orders, daily = (
    Asset("s3://lake/orders"),
    {"schedule": "@daily", "start_date": datetime(2025, 3, 1)},
)

with DAG("producer", **daily, end_date=datetime(2025, 2, 1) + timedelta(days=30)):

    @task(outlets=[orders, AssetAlias("exports")])
    def produce(outlet_events, params, run_id, ti):
        ti.xcom_push("secret_of", run_id)
        outlet_events[orders].extra = {"rows": params.get("rows")}
        if params.get("export"):
            yield Metadata(Asset("export.eu"), {"size": 3}, AssetAlias("exports"))

    produce()

with DAG("consumer", schedule=orders | Asset("never")):

    @task(inlets=[orders])
    def consume(triggering_asset_events, inlet_events, logical_date=None):
        event = triggering_asset_events[orders][-1]
        pulled = event.source_task_instance.xcom_pull(key="secret_of")
        history = [each.extra["rows"] for each in inlet_events[orders]]
        assert pulled == event.source_run_id and logical_date is None
        note("consumed", [event.source_dag_id, event.source_task_id, history])

    consume()

for name, source in {"by_alias": AssetAlias("exports"), "by_export": Asset("export.eu")}.items():
    with DAG(name, schedule=[source]):

        @task
        def look(triggering_asset_events, dag):
            (event,) = triggering_asset_events[Asset("export.eu")]
            note(dag.dag_id, event.extra)

        look()


@asset(schedule=None)
def figures():
    return {"when": datetime(2025, 1, 2), "total": 7}


@hw.asset
def native_total(figures):
    note("figures", [figures["when"].year, figures["total"]])


flag = FileDeleteTrigger(filepath=str(HOME / "flag"), poke_interval=0.05)
with DAG("flagged", schedule=[Asset("flag", watchers=[AssetWatcher(name="flag", trigger=flag)])]):
    task(
        lambda triggering_asset_events: note(
            "flag", triggering_asset_events[Asset("flag")][0].extra
        ),
        task_id="t",
    )()

with DAG(
    "dropped", schedule=AssetWatcher(name="drop", source=hw.watch.Files(HOME / "drop", settle="0s"))
):

    @task
    def process(uri):
        note("dropped", Path(uri).name)


# Other DAGs.

with DAG("child", params={"n": Param(0, type="integer")}):

    @task
    def work(params, run_id):
        note("child", [run_id, params["n"]])
        assert params["n"] >= 0

    work()

with DAG("parent"):
    TriggerDagRunOperator(
        task_id="start",
        trigger_dag_id="child",
        trigger_run_id="{{ params.id }}",
        conf='{"n": {{ params.n }}}',
        wait_for_completion=True,
        poke_interval=0.1,
    )

with DAG("upstream", **daily, end_date=datetime(2025, 3, 3)):
    BashOperator(task_id="load", bash_command="true")

with DAG(
    "downstream",
    schedule="0 6 * * *",
    start_date=datetime(2025, 3, 1),
    end_date=datetime(2025, 3, 4),
):
    wait = {
        "external_dag_id": "upstream",
        "execution_delta": timedelta(hours=6),
        "poke_interval": 0.2,
    }
    ExternalTaskSensor(task_id="for_task", external_task_id="load", **wait)
    ExternalTaskSensor(task_id="for_run", deferrable=True, **wait)


# Waiting and stopping.


class Gated(BaseOperator):
    def __init__(self, gate, patience=None, **options):
        super().__init__(**options)
        self.gate, self.patience = gate, patience

    def execute(self, context):
        context["ti"].xcom_push("before", self.task_id)
        trigger = GateTrigger(str(HOME / self.gate))
        self.defer(trigger=trigger, method_name="go_on", kwargs={"n": 1}, timeout=self.patience)

    def go_on(self, context, event, n):
        assert context["ti"].xcom_pull(key="before") == self.task_id and n == 1
        assert context["ti"].try_number == 1 and isinstance(event["at"], datetime)
        note("loop", event["loop"])


with DAG("many_waits"):
    Gated.partial(task_id="deferred").expand(gate=["gate"] * 20)
    FileSensor(task_id="poked", filepath=str(HOME / "gate"), mode="reschedule", poke_interval=0.5)

with DAG("bad_waits"):
    Gated(task_id="late", gate="never", patience=timedelta(seconds=0.2))
    Gated(task_id="broken", gate="broken")

with DAG("restarted"):
    Gated(task_id="deferred", gate="second_gate")


# What a task is given.


def callback(kind):
    return lambda context: note(
        "callbacks", [kind, context["ti"].task_id, context["ti"].try_number]
    )


with DAG("callbacks", on_failure_callback=callback("dag"), on_success_callback=callback("never")):

    @task(
        retries=2,
        retry_delay=timedelta(seconds=0.05),
        on_retry_callback=callback("retry"),
        on_failure_callback=callback("failure"),
    )
    def flaky(ti, task_state_store):
        task_state_store.set("seen", [*task_state_store.get("seen", []), ti.try_number])
        ti.xcom_push("tries", task_state_store.get("seen"))
        raise ValueError("no luck")

    @task(trigger_rule="one_success")
    def never(): ...

    @task(trigger_rule="all_done", on_success_callback=callback("success"))
    def clean_up(ti):
        note("left", ti.xcom_pull("flaky", key="tries"))

    flaky() >> [never(), clean_up()]

with DAG("secrets"):

    @task
    def leak():
        password = BaseHook.get_connection("vaulted").password
        print("printed", password)
        raise ValueError(f"refused {password}")

    leak()

with DAG("counting"):

    @task
    def count(ti, prev_start_date_success):
        Variable.set("count", str(int(Variable.get("count", 0)) + 1))
        earlier = ti.xcom_pull(include_prior_dates=True)
        note("count", [Variable.get("count"), earlier, bool(prev_start_date_success)])
        return "done"

    count() >> BashOperator(
        task_id="templated",
        bash_command="test '{{ var.value.region }} {{ macros.shouting.shout('a') }}' = 'eu A'",
    )


# What one run must not leave for the next.


class Query:
    template_fields = ("text",)

    def __init__(self, text):
        self.text = text


class Collect(BaseOperator):
    template_fields = ("query",)

    def __init__(self, query, options, part=0, **others):
        super().__init__(**others)
        self.query, self.options = query, options

    def execute(self, context):
        self.options["seen"].append(self.query.text)
        context["params"]["seen"].append(self.query.text)
        note("collected", [self.options["seen"], context["params"]["seen"]])


with DAG("collecting", params={"day": "", "seen": []}):
    Collect(task_id="plain", query=Query("{{ params.day }}"), options={"seen": []})
    Collect.partial(task_id="mapped", query=Query("{{ params.day }}"), options={"seen": []}).expand(
        part=[1, 2]
    )
