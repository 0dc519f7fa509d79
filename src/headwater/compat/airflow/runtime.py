"""What a running Airflow task is given: its context, XComs and asset events."""

import json
import os
import random
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cache
from types import SimpleNamespace
from typing import Any

from headwater.compat.airflow.assets import Asset
from headwater.compat.airflow.dates import for_tasks
from headwater.compat.airflow.operators import RETURN_KEY, BaseOperator
from headwater.compat.airflow.timetables import Timing
from headwater.define.context import Event, RunContext, event_of, unshared
from headwater.model.errors import UsageError, suggest
from headwater.model.names import canonical

Writers = Mapping[str, Sequence[BaseOperator]]  # by the name of their outlet
_MISSING: Any = object()


class Context(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise KeyError(f"Airflow's context[{key!r}] is not supported.{suggest(key, self)}")


current: ContextVar[Context] = ContextVar("airflow_context")


def get_current_context() -> Context:
    if (context := current.get(None)) is None:
        raise UsageError("get_current_context() works only inside a running task.")
    return context


class Variable:
    """Variables come from the environment, as AIRFLOW_VAR_NAME."""

    @staticmethod
    def get(
        key: str,
        default: Any = _MISSING,
        deserialize_json: bool = False,
        default_var: Any = _MISSING,
    ) -> Any:
        name = f"AIRFLOW_VAR_{key.upper()}"
        if name in os.environ:
            return json.loads(os.environ[name]) if deserialize_json else os.environ[name]
        if default is _MISSING and default_var is _MISSING:
            raise KeyError(f"There is no variable {key!r}. Set {name} in the environment.")
        return default_var if default is _MISSING else default

    @staticmethod
    def set(*_: object, **__: object) -> None:
        raise UsageError(
            "Variable.set is not supported. Return the value, and read it in the next run with "
            "ti.xcom_pull(include_prior_dates=True)."
        )


@dataclass(frozen=True)
class _Variables:
    as_json: bool

    def get(self, key: str, default: Any = _MISSING) -> Any:
        return Variable.get(key, default, self.as_json)

    def __getitem__(self, key: str) -> Any:
        return self.get(key)


class XComs(dict[str, Any]):
    """All that a task pushed, by key. A lone return value is stored bare instead.

    Stored values are pickles that name this class, so it must stay in this module.
    """


class TaskInstance:
    def __init__(
        self,
        task: BaseOperator,
        native: RunContext,
        asset_values: Mapping[str, Any],
        *,
        previous: bool = False,
    ) -> None:
        self.task = task
        self.task_id = task.task_id
        self.dag_id = task.dag_id
        self.run_id = str(native.run_id)
        self.try_number = native.attempt
        self.max_tries = task.retries
        self.map_index = -1
        self.log = task.log
        self.pushed = XComs()
        self._native = native
        self._asset_values = asset_values
        self._before = cache(native._previous_of)
        self._now = self._before if previous else cache(native._result_of)

    def xcom_push(self, key: str, value: Any) -> None:
        self.pushed[key] = value

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        default: Any = None,
    ) -> Any:
        if task_ids is not None and not isinstance(task_ids, str):
            return [self.xcom_pull(t, dag_id, key, include_prior_dates, default) for t in task_ids]
        key = key or RETURN_KEY
        if dag_id not in (None, self.dag_id):
            return self._of_other_dag(str(dag_id), key, default)
        assert self.task.dag is not None
        tasks = self.task.dag.task_dict
        names = [self.task_id, *reversed(tasks)] if task_ids is None else [task_ids]
        sources: list[Callable[[str], Any]] = [
            lambda name: self.pushed if name == self.task_id and self.pushed else self._now(name)
        ]
        if include_prior_dates:
            sources.append(self._before)
        for source in sources:
            for name in filter(tasks.__contains__, names):
                value = _find(source(name), key, tasks[name].multiple_outputs)
                if value is not _MISSING:
                    return value
        return default

    def resolve(self, task_id: str, key: str, path: Sequence[Any]) -> Any:
        """Return what an `XComArg` stands for, whether it was passed or put in a text."""
        # `result["name"]` is a value that was pushed under that key, or else a part of the result.
        if key == RETURN_KEY and path and self.xcom_pull(task_id, key=path[0]) is not None:
            key, path = path[0], path[1:]
        value = self.xcom_pull(task_id, key=key)
        for each in path:
            value = value[each]
        return value

    @property
    def previous_ti(self) -> "TaskInstance | None":
        return self.get_previous_ti()

    def get_previous_ti(self, state: object = None) -> "TaskInstance | None":
        if not self._native._assignment.previous:
            return None
        return TaskInstance(self.task, self._native, {}, previous=True)

    def _of_other_dag(self, dag_id: str, key: str, default: Any) -> Any:
        if dag_id not in self._asset_values:
            raise UsageError(
                f"An XCom of the DAG {dag_id!r} can be pulled only if that is an @asset with no "
                "start_date, which this DAG names in its schedule or inlets. Pass small values in "
                "an event's extra."
            )
        value = self._asset_values[dag_id]
        return default if value is None or key != RETURN_KEY else value


def _find(stored: Any, key: str, multiple_outputs: bool) -> Any:
    pushed = stored if isinstance(stored, XComs) else {} if stored is None else {RETURN_KEY: stored}
    returned = pushed.get(RETURN_KEY)
    parts = returned if multiple_outputs and isinstance(returned, Mapping) else {}
    return pushed.get(key, parts.get(key, _MISSING))


@dataclass
class DagRun:
    dag_id: str | None
    run_id: str
    conf: dict[str, Any]
    logical_date: datetime
    execution_date: datetime
    data_interval_start: datetime
    data_interval_end: datetime
    run_after: datetime


@dataclass
class AssetEvent:
    """An update that a run consumes, or one that a task will make."""

    asset: Any
    extra: dict[str, Any] = field(default_factory=dict)
    timestamp: datetime | None = None
    uri: str | None = None
    source_dag_id: str | None = None
    source_task_id: str | None = None

    @property
    def dataset(self) -> Any:
        return self.asset

    @property
    def source_dag_run(self) -> SimpleNamespace | None:
        return SimpleNamespace(dag_id=self.source_dag_id) if self.source_dag_id else None


class ByAsset(Mapping[Any, Any]):
    """A mapping that takes an asset, its name or its URI."""

    def __init__(self, values: Mapping[Any, Any], missing: Callable[[str], Any]) -> None:
        self._values = values
        self._missing = missing
        self._assets = {spelling: asset for asset in values for spelling in _spellings(asset)}

    def __getitem__(self, key: Any) -> Any:
        for spelling in _spellings(key):
            if spelling in self._assets:
                return self._values[self._assets[spelling]]
        return self._missing(_spellings(key)[0])

    def __contains__(self, key: object) -> bool:
        return any(spelling in self._assets for spelling in _spellings(key))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _spellings(asset: Any) -> list[str]:
    given = [asset] if isinstance(asset, str) else [asset.name, asset.uri]
    return [canonical(each) for each in given if each]


def _not_an_outlet(name: str) -> Any:
    raise UsageError(f"{name!r} is not an outlet of this task. Add it to outlets=[...].")


def _events(updates: Iterable[Event], awaited: Iterable[Any], writers: Writers) -> ByAsset:
    known = {spelling: asset for asset in awaited for spelling in _spellings(asset)}
    events: dict[Any, list[AssetEvent]] = {}
    for each in updates:
        asset = known.get(each.asset) or known.get(canonical(each.uri or "")) or Asset(each.asset)
        event = AssetEvent(asset, each.extra, each.time, each.uri or asset.uri)
        if len(tasks := writers.get(each.asset, ())) == 1:  # an update does not name its task
            event.source_dag_id, event.source_task_id = tasks[0].dag_id, tasks[0].task_id
        events.setdefault(asset, []).append(event)
    return ByAsset(events, lambda _: [])


def _ds_add(ds: str, days: int) -> str:
    return (date.fromisoformat(str(ds)) + timedelta(days=days)).isoformat()


_MACROS = SimpleNamespace(
    datetime=datetime,
    timedelta=timedelta,
    json=json,
    random=random.random,
    time=time,
    uuid=uuid,
    ds_add=_ds_add,
    ds_format=lambda ds, given, wanted: datetime.strptime(str(ds), given).strftime(wanted),
)
#: What a task's function may ask for by naming a parameter.
CONTEXT_KEYS = frozenset([
    "dag", "dag_run", "data_interval_end", "data_interval_start", "ds", "ds_nodash",
    "execution_date", "inlet_events", "inlets", "logical_date", "macros", "next_ds",
    "next_ds_nodash", "next_execution_date", "outlet_events", "outlets", "params", "prev_ds",
    "prev_ds_nodash", "prev_execution_date", "run_id", "task", "task_instance",
    "task_instance_key_str", "templates_dict", "test_mode", "ti", "tomorrow_ds",
    "tomorrow_ds_nodash", "triggering_asset_events", "triggering_dataset_events", "ts",
    "ts_nodash", "ts_nodash_with_tz", "var", "yesterday_ds", "yesterday_ds_nodash",
])  # fmt: skip


def context_of(
    ti: TaskInstance, timing: Timing, awaited: Iterable[Any], writers: Writers
) -> Context:
    native, task = ti._native, ti.task
    assert task.dag is not None
    start, end = map(for_tasks, timing.interval(native))
    ticks = timing.cron
    earlier = for_tasks(ticks.before(start.timestamp() - 1)) if ticks else start
    later = for_tasks(ticks.after(start.timestamp())) if ticks else start
    ds = start.strftime("%Y-%m-%d")
    days = {
        "ds": ds,
        "next_ds": later.strftime("%Y-%m-%d"),
        "prev_ds": earlier.strftime("%Y-%m-%d"),
        "tomorrow_ds": _ds_add(ds, 1),
        "yesterday_ds": _ds_add(ds, -1),
    }
    days |= {f"{name}_nodash": day.replace("-", "") for name, day in days.items()}
    assets = [*task.inlets, *awaited]
    events = _events(native.events, assets, writers)
    consumed = {each.asset for each in native.events}
    latest = [event_of(each) for each in native._assignment.latest if each.asset not in consumed]
    after = for_tasks(native.run_after.timestamp())
    return Context(
        days,
        dag=task.dag,
        dag_run=DagRun(task.dag_id, ti.run_id, native.params, start, start, start, end, after),
        data_interval_end=end,
        data_interval_start=start,
        execution_date=start,
        inlet_events=_events([*latest, *native.events], assets, writers),
        inlets=task.inlets,
        logical_date=start,
        macros=_MACROS,
        next_execution_date=later,
        outlet_events=ByAsset({each: AssetEvent(each) for each in task.outlets}, _not_an_outlet),
        outlets=task.outlets,
        params=unshared({**task.dag.params, **task.params, **native.params}),
        prev_execution_date=earlier,
        run_id=ti.run_id,
        task=task,
        task_instance=ti,
        task_instance_key_str=f"{task.dag_id}__{task.task_id}__{days['ds_nodash']}",
        test_mode=False,
        ti=ti,
        triggering_asset_events=events,
        triggering_dataset_events=events,
        ts=start.isoformat(),
        ts_nodash=start.strftime("%Y%m%dT%H%M%S"),
        ts_nodash_with_tz=start.strftime("%Y%m%dT%H%M%S%z"),
        var=SimpleNamespace(value=_Variables(False), json=_Variables(True)),
    )
