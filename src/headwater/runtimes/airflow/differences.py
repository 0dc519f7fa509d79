"""What keeps a DAG from being loaded, and what would behave otherwise than under Airflow."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from airflow import sdk
from airflow.providers.standard.operators.hitl import HITLOperator

from headwater.model.wording import some
from headwater.runtimes.airflow import internals, spellings
from headwater.runtimes.airflow.assets import awaited_by, follows_partitions, only_assets
from headwater.runtimes.airflow.schedules import Timing
from headwater.runtimes.airflow.translation import kind_of, last_tasks, limits

_NAMES_SHOWN = 3
_Rules = dict[str, Callable[[Any], object]]
_WORKERS = "is not followed. Any worker may run it"
# Each text completes "the task 'x' ...".
_REFUSED: _Rules = {
    "waits for a person's input, which the runtime cannot take": (
        lambda task: issubclass(kind_of(task), HITLOperator)
    ),
    "has run_as_user, and all tasks run as the worker's user": lambda task: task.run_as_user,
    "only starts from its trigger. Give it an execute method that defers": (
        lambda task: task.start_from_trigger and kind_of(task).execute is sdk.BaseOperator.execute
    ),
}
# Each completes "For the task 'x', ...".
_OF_TASKS: _Rules = {
    f"queue {_WORKERS}": lambda task: task.queue not in (None, "default"),
    f"executor {_WORKERS}": lambda task: task.executor,
    f"executor_config {_WORKERS}": lambda task: task.executor_config,
    f"resources {_WORKERS}": lambda task: task.resources,
    "failure and retry callbacks are not called if the worker dies or dagrun_timeout stops it": (
        lambda task: task.on_failure_callback or task.on_retry_callback
    ),
    "pool_slots is not followed. Each attempt takes one slot": lambda task: task.pool_slots != 1,
    "wait_for_downstream counts as depends_on_past alone": lambda task: task.wait_for_downstream,
    "only the first of pool, max_active_tis_per_dag and max_active_tasks applies": (
        lambda task: len(limits(task)) > 1
    ),
    "priority_weight orders whole runs: a DAG has that of its highest task": (
        lambda task: task.priority_weight != task.dag.tasks[0].priority_weight
    ),
    "weight_rule is not followed": (
        lambda task: "downstream" not in f"{task.weight_rule} {type(task.weight_rule)}".lower()
    ),
}
_OF_DAGS: _Rules = {
    "fail_fast is not followed. A failed task stops only those after it": lambda dag: dag.fail_fast,
    "dagrun_timeout limits each task, and not their sum": lambda dag: dag.dagrun_timeout,
    "deadline is not followed. Give it due_by under [tool.headwater.jobs]": lambda dag: (
        dag.deadline
    ),
    "is_paused_upon_creation is not followed. Use `headwater pause`, or start with --paused": (
        lambda dag: dag.is_paused_upon_creation
    ),
    "max_consecutive_failed_dag_runs is not followed. Failures raise alerts, and pause nothing": (
        lambda dag: dag.max_consecutive_failed_dag_runs
    ),
    "allowed_run_types is not followed": lambda dag: getattr(dag, "allowed_run_types", None),
    "max_active_tasks limits all its runs together, and not each": (
        lambda dag: dag.max_active_runs != 1 and dag.max_active_tasks != 16
    ),
}
# Those of Airflow's scheduler that change what runs. The rest only tune its own processes.
_SETTINGS = {
    ("core", "dags_are_paused_at_creation"): "DAGs start unpaused, unless you pass --paused",
    ("core", "executor"): "Use --executor",
    ("core", "parallelism"): "Use --workers",
    ("core", "default_pool_task_slot_count"): "Use --workers",
    ("core", "max_map_length"): "A task may have 100,000 items",
    ("scheduler", "use_job_schedule"): "Use `headwater pause`",
    ("scheduler", "task_queued_timeout"): "A task waits for a worker as long as it must",
}


def of_project() -> Iterator[str]:
    for (section, key), instead in _SETTINGS.items():
        if internals.is_changed(section, key):
            yield f"Airflow's setting [{section}] {key} is not followed. {instead}."
    if internals.mutates_task_instances():
        yield "The policy task_instance_mutation_hook is not called. task_policy is."


def refusal(dag: sdk.DAG) -> str | None:
    if not dag.tasks:
        return "it has no tasks."
    for text, applies in _REFUSED.items():
        for task in filter(applies, dag.tasks):
            return f"the task {task.task_id!r} {text}."
    return None


def differences(timing: Timing, pools: Collection[str]) -> Iterator[str]:
    """`pools` are the names of those that the project declares."""
    dag = timing.dag
    yield from (text for text, applies in _OF_DAGS.items() if applies(dag))
    yield from _of_schedule(timing)
    last = last_tasks(dag)
    forgiving = any(
        task.trigger_rule not in ("all_success", "all_done_setup_success") for task in dag.tasks
    )
    rules: _Rules = {
        **_OF_TASKS,
        "a failure fails the run whatever comes after, since an outlet is then not up to date": (
            lambda task: forgiving and only_assets(task.outlets) and task.task_id not in last
        ),
        "depends_on_past is not followed, since the runs have no partitions": (
            lambda task: task.depends_on_past and "partitions" not in timing.options
        ),
        "depends_on_past makes the whole run wait for the whole run before": (
            lambda task: task.depends_on_past and timing.options.get("depends_on_past")
        ),
    }
    for text, applies in rules.items():
        if names := [repr(task.task_id) for task in dag.tasks if applies(task)]:
            yield f"for {some(names, _NAMES_SHOWN)}, {text}"
    for pool in sorted({task.pool for task in dag.tasks} - {None, "default_pool", *pools}):
        yield (
            f"the pool {pool!r} has one slot, as its size is in Airflow's database. "
            f"Declare it in a file beside the DAGs: hw.Pool({pool!r}, slots=4)"
        )


def _of_schedule(timing: Timing) -> Iterator[str]:
    dag, name = timing.dag, type(timing.dag.timetable).__name__
    if follows_partitions(dag):
        yield f"its {name} is not followed, so it runs only when it is triggered"
    elif awaited_by(dag) and dag.end_date:
        yield "updates start it after its end_date too"
    elif name == "ContinuousTimetable":
        yield "its runs start a minute or two apart, and not back to back"
    if name.startswith("Delta") and not (dag.catchup or timing.asked):
        since = "its start_date" if timing.scheme else "midnight UTC"
        yield f"its interval counts from {since}, and not from when it is first loaded"
    if old := spellings.old_arguments.get(id(dag)):
        text = f"{' and '.join(old)}, which Airflow 3 refuses, is accepted"
        if name == "CronTriggerTimetable":
            text += (
                ", but the logical date is the run's own tick. For Airflow 2's, set "
                "AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS=true"
            )
        yield text


def summary(timing: Timing) -> str:
    """Say how a DAG is scheduled here."""
    schedule = timing.options.get("schedule")
    if timing.scheme:
        return "has one partition for each logical date"
    if timing.asked:
        return f"runs at the dates that its {type(timing.timetable).__name__} gives"
    if schedule == "manual":
        return "runs when it is triggered"
    if awaited_by(timing.dag):
        return "runs when its assets are updated"
    return f"runs at each tick of {timing.cron}" if schedule else "runs once"
