"""One of Airflow's DAGs as a native one, whose steps have Airflow execute its tasks."""

from collections.abc import Iterable
from typing import Any, cast

from airflow import sdk
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

from headwater import define
from headwater.define.context import RunContext
from headwater.define.dag import Task
from headwater.define.declarations import DefaultPool
from headwater.model.graph import Flow, Mapped, Rule
from headwater.runtimes.airflow import internals, spellings, triggers
from headwater.runtimes.airflow.assets import awaited_by, only_assets
from headwater.runtimes.airflow.messages import Supervisor
from headwater.runtimes.airflow.project import Project
from headwater.runtimes.airflow.schedules import timing
from headwater.runtimes.airflow.tasks import Attempt, Paused

CALLBACKS = "dag:callbacks"  # no task's id has a colon
DEFAULT_ACTIVE_TASKS = 16
GRACE = "30s"
_RULES = {
    "all_success": "all_succeeded",
    "one_success": "any_succeeded",
    "one_failed": "any_failed",
    "one_done": "any_done",
}


def translate(dag: sdk.DAG, project: Project) -> define.DAG:
    when = project.timings[dag.dag_id] = timing(dag, project.assets)
    deciding = project.deciding[dag.dag_id] = last_tasks(dag) | {
        task.task_id for task in dag.tasks if only_assets(task.outlets)
    }
    if awaited_by(dag) and any(map(spellings.takes_update, dag.tasks)):
        when.options["per_update"] = True
    with define.DAG(
        dag.dag_id,
        description=dag.description,
        tags=sorted(dag.tags),
        max_active_runs=dag.max_active_runs or None,
        priority=max(task.priority_weight for task in dag.tasks) - 1,
        **when.options,
    ) as native:
        flows = {task.task_id: _flow(task, deciding) for task in dag.tasks}
        steps = {task.task_id: _step(task, flows[task.task_id], project) for task in dag.tasks}
        for task in dag.tasks:
            before = {*task.upstream_task_ids, *flows[task.task_id].uncounted}
            steps[task.task_id] << [steps[name] for name in sorted(before)]
        if dag.on_success_callback or dag.on_failure_callback:
            _callbacks(dag, project) << list(steps.values())
    if "partitions" in when.options:
        native._options.job["partitions_are_schedule"] = True
    return native


def last_tasks(dag: sdk.DAG) -> set[str]:
    """Return the tasks by whose states Airflow judges a run. Most teardowns do not count."""
    counted = {t.task_id for t in dag.tasks if not t.is_teardown or t.on_failure_fail_dagrun}
    last = {name for name in counted if counted.isdisjoint(dag.get_task(name).downstream_task_ids)}
    return last or {task.task_id for task in dag.leaves}


def limits(task: Any) -> list[define.Pool]:
    """Return the pools that would hold a task's limits. A step can be in the first alone."""
    dag, found = task.dag, []
    if task.pool not in (None, "default_pool"):
        found.append(DefaultPool(task.pool, 1))
    if task.max_active_tis_per_dag:
        found.append(DefaultPool(f"{dag.dag_id}.{task.task_id}", task.max_active_tis_per_dag))
    if dag.max_active_tasks != DEFAULT_ACTIVE_TASKS:
        found.append(DefaultPool(f"{dag.dag_id}.tasks", dag.max_active_tasks))
    return list(found)


def _step(task: Any, flow: Flow, project: Project) -> Task[..., Any]:
    _free_the_worker(task)
    assets = project.assets
    awaited = [feed for each in awaited_by(task.dag) for feed in assets.feeds(each)]
    # Only its schedule starts a DAG, so any other inlet is taken as it is.
    inlets = (assets.native(each) for each in only_assets(task.inlets))
    reads = [each if each in awaited else define.Latest(each) for each in inlets]

    def run(context: RunContext) -> Any:
        return Attempt(project, task, context).run()

    def expand(context: RunContext) -> Iterable[int]:
        return Attempt(project, task, context).count()

    async def listen(paused: Paused) -> dict[str, Any]:
        assert paused.deferral is not None
        return await triggers.listen(paused.deferral, Supervisor(project))

    vars(run)["listen"] = listen
    step: Task[..., Any] = define.task(
        run,
        name=task.task_id,
        reads=reads,
        writes=[assets.native(each) for each in only_assets(task.outlets)],
        retries=task.retries or 0,
        retry_delay=task.retry_delay,
        timeout=task.dag.dagrun_timeout,
        grace=GRACE if _can_be_killed(task) else None,
        pool=next(iter(limits(task)), None),
    )
    step._hosted = flow, expand
    return step


def _callbacks(dag: sdk.DAG, project: Project) -> Task[..., Any]:
    def run(context: RunContext) -> None:
        Attempt(project, dag.leaves[-1], context).call_back()

    step: Task[..., Any] = define.task(run, name=CALLBACKS)
    step._hosted = Flow("all_done", decides=False), None
    return step


def _flow(task: Any, deciding: set[str]) -> Flow:
    rule = sdk.TriggerRule(task.trigger_rule).value
    direct = task.upstream_task_ids
    sources = internals.mapped_over(task)
    needs = {each.task_id for each in sources if not internals.is_expanded(each)}
    waits = {each.task_id for each in sources}
    if task.is_teardown:  # it also waits for all that lies between it and its setups
        above = task.get_flat_relative_ids(upstream=True)
        for setup in (each for each in task.upstream_list if each.is_setup):
            waits |= above & setup.get_flat_relative_ids(upstream=False)
    elif rule != "always" and any(each.is_setup for each in task.dag.tasks):
        needs |= {each.task_id for each in task.get_upstreams_only_setups()} - direct
    mapped, takes = None, []
    if internals.is_expanded(task):
        groups = {group.group_id for group in task.iter_mapped_task_groups()}
        earlier = [task.dag.get_task(name) for name in sorted(direct | waits)]
        follows = [
            each.task_id
            for each in earlier
            if groups and groups == {group.group_id for group in each.iter_mapped_task_groups()}
        ]
        takes = [
            e.task_id for e in earlier if internals.is_expanded(e) and e.task_id not in follows
        ]
        mapped = Mapped(task.max_active_tis_per_dagrun, tuple(follows))
    return Flow(
        cast(Rule, _RULES.get(rule, rule)),
        uncounted=tuple(sorted((needs | waits) - direct)),
        needs=tuple(sorted(needs)),
        awaits=tuple(sorted(needs | waits)),
        takes=tuple(takes),
        setup=task.is_setup,
        decides=task.task_id in deciding,
        map=mapped,
    )


def kind_of(task: Any) -> Any:
    return task.operator_class if task.is_mapped else type(task)


def _can_be_killed(task: Any) -> bool:
    return kind_of(task).on_kill is not sdk.BaseOperator.on_kill


def _free_the_worker(task: Any) -> None:
    """A task that waits for another DAG must not hold the worker which that DAG needs."""
    settings = task.partial_kwargs if task.is_mapped else vars(task)
    if issubclass(kind_of(task), TriggerDagRunOperator) and settings.get("wait_for_completion"):
        settings["deferrable"] = True
    elif issubclass(kind_of(task), ExternalTaskSensor) and not settings.get("deferrable"):
        settings["mode"] = "reschedule"
