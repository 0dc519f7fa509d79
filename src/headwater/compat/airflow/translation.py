"""Airflow's DAGs as native ones."""

import copy
from collections.abc import Generator, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from headwater import define
from headwater.compat.airflow.assets import UPDATE_KEYS, Asset, Metadata, assets_in, update_keys
from headwater.compat.airflow.dags import DAG
from headwater.compat.airflow.operators import RETURN_KEY, UNUSED, BaseOperator, PythonOperator
from headwater.compat.airflow.runtime import (
    CONTEXT_KEYS,
    Context,
    TaskInstance,
    Writers,
    context_of,
    current,
)
from headwater.compat.airflow.templates import render
from headwater.compat.airflow.timetables import Timing, aware, timing
from headwater.compat.running import to_the_end
from headwater.define import aliases, arguments
from headwater.define.assets import Named
from headwater.define.context import RunContext
from headwater.define.location import located, mistake
from headwater.define.signature import signature
from headwater.model.errors import UsageError, suggest


def translate(found: list[DAG | Asset]) -> Iterator[object]:
    assets = [each for each in found if isinstance(each, Asset)]
    yield from assets
    # Of the objects with one name, a task is given the one that says most.
    assets.sort(key=lambda each: (each.dag is not None, each.uri != each.name))
    fullest = {each.name: each for each in assets}
    owners = [each.dag if isinstance(each, Asset) else each for each in found]
    writers: dict[str, list[BaseOperator]] = {}  # whole by the time that any task runs
    for dag in dict.fromkeys(each for each in owners if isinstance(each, DAG)):
        with located(dag.location):
            if not dag.tasks:  # functions that nothing calls can only be meant as its tasks
                with dag:
                    for function in dag.decorated:
                        function()
            native = _Translation(dag, fullest, writers).native()
        for task in dag.tasks:
            for outlet in task.outlets:
                writers.setdefault(outlet.name, []).append(task)
        yield native


class _Translation:
    def __init__(self, dag: DAG, assets: Mapping[str, Asset], writers: Writers) -> None:
        self._writers = writers
        self._dag = dag
        self._assets = assets
        self._dates = {task: _dates_of(task) for task in dag.tasks}
        own_starts = [start for start, _ in self._dates.values() if start]
        self._start = _dates_of(dag)[0] or min(own_starts, default=None)
        self._timing = self._time()
        self._awaited = assets_in(self._timing.options.get("schedule"))
        self._per_update = bool(self._awaited) and any(map(_takes_update, dag.tasks))

    def native(self) -> define.DAG:
        dag = self._dag
        pool = dag.max_active_tasks and define.Pool(f"{dag.dag_id}.tasks", dag.max_active_tasks)
        with define.DAG(
            dag.dag_id,
            description=dag.description,
            tags=dag.tags,
            max_active_runs=dag.max_active_runs,
            priority=max((task.priority_weight for task in dag.tasks), default=1) - 1,
            per_update=self._per_update,
            **self._timing.options,
        ) as native:
            steps = {}
            for task in dag.tasks:
                with located(task._location):
                    steps[task] = self._step(task, pool or None)
            for task, step in steps.items():
                step << [steps[earlier] for earlier in task._upstream]
        return native

    def _time(self) -> Timing:
        dag = self._dag
        try:
            return timing(
                dag.schedule,
                self._start,
                dag.end_date,
                catchup=bool(dag.catchup),
                depends_on_past=any(task.depends_on_past for task in dag.tasks),
            )
        except UsageError as error:
            raise mistake(f"DAG {dag.dag_id!r}: {error}") from None

    def _step(self, task: BaseOperator, pool: define.Pool | None) -> Any:
        self._check(task)
        # Only the schedule starts an Airflow DAG, so any other inlet takes what is there.
        awaited = {each.name for each in self._awaited}
        reads: list[Any] = [a if a.name in awaited else define.Latest(a) for a in task.inlets]
        # What an `@asset` returns is its value, which its readers pull as an XCom. With a
        # start date it has partitions, and each run would load them all.
        named = self._named([*task.inlets, *self._awaited])
        sources = {dag.dag_id: s for s in named if (dag := _maker(s)) and not dag.start_date}
        reads.append(
            {id: s if s.name in awaited else define.Latest(s) for id, s in sources.items()}
        )

        def run(context: RunContext, **values: Any) -> Any:
            return self._run(task, context, values)

        return define.task(
            run,
            name=task.task_id,
            reads=reads,
            writes=task.outlets,
            retries=task.retries,
            retry_delay=task.retry_delay,
            timeout=_shortest(task.execution_timeout, self._dag.dagrun_timeout),
            pool=task.pool or pool,
        )

    def _named(self, assets: list[Named]) -> list[Named]:
        return [self._assets.get(each.name, each) for each in assets]

    def _check(self, task: BaseOperator) -> None:
        for each in (*task.inlets, *task.outlets):
            if not isinstance(each, Named):
                raise mistake(
                    f"Task {task.task_id!r}: inlets and outlets are assets, and "
                    f"{arguments.shown(each)} is not one. Write Asset(...)."
                )
        if type(task).execute is BaseOperator.execute:
            raise mistake(f"{type(task).__name__} must define execute(self, context).")
        if type(task) is PythonOperator:
            known = CONTEXT_KEYS.union(UPDATE_KEYS if self._per_update else ())
            optional = signature(task.python_callable).optional
            for name in task._unbound():
                # Its default would pass for a first run, each time.
                if name.startswith("prev_") and name.endswith("_success"):
                    raise mistake(
                        f"Task {task.task_id!r}: {name} is not supported. Return the time, and "
                        "read it in the next run with ti.xcom_pull(include_prior_dates=True)."
                    )
                if name not in known and name not in optional and name != UNUSED:
                    raise mistake(
                        f"Task {task.task_id!r} has the parameter {name!r}, which is not passed "
                        f"and is not in the context.{suggest(name, known)} Pass it in the call."
                    )

    def _is_left_out(self, task: BaseOperator, logical_date: datetime) -> bool:
        """Only dates that are narrower than the DAG's count: those are the schedule's to keep."""
        (start, end), (dag_start, dag_end) = self._dates[task], _dates_of(self._dag)
        early = start and start > max(logical_date, dag_start or logical_date)
        return bool(early or (end and end < min(logical_date, dag_end or logical_date)))

    def _run(
        self, shared: BaseOperator, native: RunContext, values: dict[str, Any]
    ) -> Generator[define.Output, None, object]:
        task = copy.copy(shared)  # rendering replaces its fields, and the worker is reused
        task.inlets = self._named(task.inlets)
        ti = TaskInstance(task, native, values)
        with aliases.active():
            context = context_of(ti, self._timing, self._named(self._awaited), self._writers)
            if self._is_left_out(shared, context["logical_date"]):
                raise define.Skip(f"{context['ts']} is outside this task's start_date and end_date")
            if self._per_update:
                context.update(update_keys(native))
            returned = _execute(task, context)
        if returned is not None and task.do_xcom_push:
            ti.pushed[RETURN_KEY] = returned
        for outlet, event in context["outlet_events"].items():
            value = returned if _maker(outlet) else None
            yield define.Output(value, extra=event.extra or None, asset=outlet)
        return ti.pushed if ti.pushed.keys() - {RETURN_KEY} else ti.pushed.get(RETURN_KEY)


def _maker(asset: Named) -> DAG | None:
    return asset.dag if isinstance(asset, Asset) else None


def _dates_of(owner: DAG | BaseOperator) -> tuple[datetime | None, datetime | None]:
    try:
        return aware(owner.start_date, "start_date"), aware(owner.end_date, "end_date")
    except UsageError as error:
        name = f"DAG {owner.dag_id!r}" if isinstance(owner, DAG) else f"Task {owner.task_id!r}"
        raise mistake(f"{name}: {error}") from None


def _shortest(*timeouts: Any) -> timedelta | None:
    try:
        seconds = [arguments.positive_duration(each) for each in timeouts if each is not None]
    except UsageError as error:
        raise mistake(f"Bad execution_timeout or dagrun_timeout: {error}") from None
    return timedelta(seconds=min(seconds)) if seconds else None


def _takes_update(task: BaseOperator) -> bool:
    if not isinstance(task, PythonOperator):
        return False
    return any(name in UPDATE_KEYS for name in task._unbound())


def _execute(task: BaseOperator, context: Context) -> object:
    token = current.set(context)
    try:
        for field in arguments.several(task.template_fields):
            setattr(task, field, render(getattr(task, field), context, task.template_ext))
        task.pre_execute(context)
        returned, yielded = to_the_end(task.execute(context))
        for each in yielded:
            if not isinstance(each, Metadata):
                raise UsageError(f"A task may yield only Metadata, not {arguments.shown(each)}.")
            context["outlet_events"][each.asset].extra.update(each.extra)
        task.post_execute(context, returned)
        return returned
    finally:
        current.reset(token)
