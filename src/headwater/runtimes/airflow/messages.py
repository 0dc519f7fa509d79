"""Answers to the messages that Airflow's code sends to its supervisor, which here is us.

These are internals of Airflow's too. Each method is named after the message that it answers.
"""

import asyncio
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from airflow.sdk import AssetAlias
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from msgspec import to_builtins

from headwater.define import asking
from headwater.model.errors import UsageError, suggest
from headwater.model.questions import IsPaused
from headwater.runtimes.airflow import internals
from headwater.runtimes.airflow.assets import Event, Origin
from headwater.runtimes.airflow.internals import AssetUriRef, comms, models
from headwater.runtimes.airflow.project import Project
from headwater.runtimes.airflow.runs import DagRun, History
from headwater.runtimes.airflow.schedules import DATES, Dates, Timing, moment

MAX_EVENTS = 10_000
_VARIABLES = "airflow.variables"
# What Airflow would only show on its own pages.
_UNHEEDED = ("SetRenderedFields", "SetRenderedMapIndex", "MaskSecret")


def dag_run(dag_id: str, dates: Dates, params: Any, kind: Any = models.DagRun, **more: Any) -> Any:
    start, end = dates.interval or (None, None)
    fields = {"state": "running", "end_date": None, "consumed_asset_events": [], **more}
    return kind(
        dag_id=dag_id,
        run_id=dates.run_id,
        run_type=dates.run_type,
        run_after=moment(dates.run_after),
        logical_date=moment(dates.logical),
        data_interval_start=moment(start),
        data_interval_end=moment(end),
        partition_key=dates.partition_key,
        partition_date=moment(dates.partition_date),
        conf={key: value for key, value in (params or {}).items() if key != DATES},
        **fields,
    )


def stored_run(found: DagRun, kind: Any = models.DagRun) -> Any:
    run = found.run
    times = {"start_date": moment(run.started), "end_date": moment(run.ended)}
    return dag_run(run.job, found.dates, run.params, kind, state=found.state, **times)


def _event_fields(event: Event) -> dict[str, Any]:
    origin = Origin.of(event.update)
    return {
        "timestamp": moment(event.update.time),
        "extra": to_builtins(event.extra),
        "source_dag_id": origin and origin.dag_id,
        "source_task_id": origin and origin.task_id,
        "source_run_id": origin and origin.run_id,
        "source_map_index": origin.index if origin else -1,
    }


def consumed(event: Event) -> Any:
    asset = event.asset
    return models.AssetEventDagRunReference(
        asset={"name": asset.name, "uri": asset.uri, "extra": asset.extra},
        source_aliases=[{"name": event.alias}] if event.alias else [],
        **_event_fields(event),
    )


def _asset_fields(asset: Any) -> dict[str, Any]:
    return {"name": asset.name, "uri": asset.uri, "group": asset.group, "extra": asset.extra}


def missing(error: Any, **detail: Any) -> Any:
    return comms.ErrorResponse(error=error, detail=detail)


class Supervisor:
    """Answers what needs no task, and so serves triggers and files that are being imported."""

    def __init__(self, project: Project | None = None) -> None:
        self.superseded: list[int] = []  # the runs that a task has cleared by triggering again
        self.has_looked_at_runs = False
        self._loaded = project

    def send(self, msg: Any) -> Any:
        kind = type(msg).__name__
        if kind in _UNHEEDED:
            return None
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", kind).lower()
        if (method := getattr(self, name, None)) is None:
            raise UsageError(f"Airflow's request {kind} is not supported here.")
        return method(msg)

    @property
    def _project(self) -> Project:
        if self._loaded is None:
            raise UsageError("A file cannot ask about runs or assets while it is imported.")
        return self._loaded

    # Connections and variables. Airflow has already looked in the environment and the backends.

    def get_connection(self, msg: Any) -> Any:
        return missing(ErrorType.CONNECTION_NOT_FOUND, conn_id=msg.conn_id)

    def get_variable(self, msg: Any) -> Any:
        if (stored := asking.kept(_VARIABLES).get(msg.key)) is None:
            return missing(ErrorType.VARIABLE_NOT_FOUND, key=msg.key)
        value, encrypted = json.loads(stored)
        if encrypted:
            value = internals.get_fernet().decrypt(value.encode()).decode()
        return comms.VariableResult(key=msg.key, value=value)

    def get_variable_keys(self, msg: Any) -> Any:
        keys = sorted(key for key in asking.kept(_VARIABLES) if key.startswith(msg.prefix or ""))
        return comms.VariableKeysResult(
            keys=keys[msg.offset :][: msg.limit], total_entries=len(keys)
        )

    def put_variable(self, msg: Any) -> None:
        value, fernet = msg.value or "", internals.fernet()
        if fernet:
            value = fernet.encrypt(value.encode()).decode()
        elif internals.is_secret_name(msg.key):
            raise UsageError(
                f"The variable {msg.key!r} looks like a secret, and would be stored as plain "
                "text. Set AIRFLOW__CORE__FERNET_KEY to have it encrypted."
            )
        asking.keep(_VARIABLES, {msg.key: json.dumps([value, bool(fernet)])})

    def delete_variable(self, msg: Any) -> Any:
        asking.keep(_VARIABLES, {msg.key: None})
        return comms.OKResponse(ok=True)

    # Assets.

    def get_asset_by_name(self, msg: Any) -> Any:
        name, uri = getattr(msg, "name", None), getattr(msg, "uri", None)
        if (asset := self._project.assets.find(name, uri)) is None:
            return missing(ErrorType.ASSET_NOT_FOUND, asset=name or uri)
        return comms.AssetResult(**_asset_fields(asset))

    get_asset_by_uri = get_asset_by_name

    def get_assets_by_alias(self, msg: Any) -> Any:
        assets = {each.asset.name: each.asset for each in self._events_of_alias(msg.alias_name)}
        found = [comms.AssetResult(**_asset_fields(each)) for each in assets.values()]
        return comms.AssetsByAliasResult(assets=found)

    def get_asset_event_by_asset(self, msg: Any) -> Any:
        assets = self._project.assets
        asset = assets.find(msg.name, msg.uri)
        feeds = assets.feeds(asset) if asset else []
        return self._chosen([self._events(each.name) for each in feeds], msg)

    def get_asset_event_by_asset_alias(self, msg: Any) -> Any:
        return self._chosen([self._events_of_alias(msg.alias_name)], msg)

    def _events_of_alias(self, alias: str) -> Iterator[Event]:
        return self._events(self._project.assets.name(AssetAlias(alias)))

    def _events(self, name: str) -> Iterator[Event]:
        updates = (each for each in asking.updates(name) if not each.history)
        return map(self._project.assets.event, itertools.islice(updates, MAX_EVENTS))

    @staticmethod
    def _chosen(feeds: list[Iterator[Event]], msg: Any) -> Any:
        events: list[Event] = []
        for feed in feeds:  # each newest first
            if msg.after:
                feed = itertools.takewhile(lambda e: e.update.time >= msg.after.timestamp(), feed)
            if msg.before:
                feed = (each for each in feed if each.update.time <= msg.before.timestamp())
            events += itertools.islice(feed, None if msg.ascending else msg.limit)
        events.sort(key=lambda each: each.update.id, reverse=not msg.ascending)
        return comms.AssetEventsResult(
            asset_events=[
                {"id": each.update.id, "asset": _asset_fields(each.asset), "created_dagruns": []}
                | _event_fields(each)
                for each in events[: msg.limit]
            ]
        )

    def _shelf(self, msg: Any) -> str:
        """The name under which a state store's entries are kept."""
        assets = self._project.assets
        given = AssetUriRef(msg.uri) if hasattr(msg, "uri") else internals.AssetNameRef(msg.name)
        return f"airflow.asset {assets.name(given)}"

    def get_asset_state_store_by_name(self, msg: Any) -> Any:
        if (stored := asking.kept(self._shelf(msg)).get(msg.key)) is None:
            return missing(ErrorType.ASSET_STORE_NOT_FOUND, key=msg.key)
        return comms.AssetStateStoreResult(value=json.loads(stored))

    def _set_state(self, msg: Any) -> None:
        text = json.dumps(msg.value) if hasattr(msg, "value") else None
        asking.keep(self._shelf(msg), {msg.key: text})

    def _clear_state(self, msg: Any) -> None:
        asking.keep(self._shelf(msg), dict.fromkeys(asking.kept(self._shelf(msg))))

    get_asset_state_store_by_uri = get_asset_state_store_by_name
    set_asset_state_store_by_name = set_asset_state_store_by_uri = _set_state
    delete_asset_state_store_by_name = delete_asset_state_store_by_uri = _set_state
    clear_asset_state_store_by_name = clear_asset_state_store_by_uri = _clear_state

    # Runs.

    def _timing(self, dag_id: str) -> Timing:
        timings = self._project.timings
        if dag_id not in timings:
            raise UsageError(f"There is no DAG {dag_id!r}.{suggest(dag_id, timings)}")
        return timings[dag_id]

    def _history(self, dag_id: str) -> History:
        self.has_looked_at_runs = True
        return History(self._timing(dag_id), self.superseded)

    def _runs(self, msg: Any) -> list[DagRun]:
        history = self._history(msg.dag_id)
        logical = [each.timestamp() for each in msg.logical_dates or ()]
        if not (msg.run_ids or logical):
            return list(history.newest_first())
        found = map(history.named, msg.run_ids) if msg.run_ids else map(history.at, logical)
        return [each for each in found if each and (not logical or each.dates.logical in logical)]

    def _instances(self, msg: Any) -> Iterator[tuple[DagRun, str, int, str | None]]:
        dag = self._timing(msg.dag_id).dag
        tasks = [each for each in msg.task_ids or () if each in dag.task_dict]
        if msg.task_group_id:
            if (group := dag.task_group_dict.get(msg.task_group_id)) is None:
                raise UsageError(f"DAG {msg.dag_id!r} has no task group {msg.task_group_id!r}.")
            tasks += [each.task_id for each in group.iter_tasks()]
        for run in self._runs(msg):
            for task_id in tasks if msg.task_ids or msg.task_group_id else dag.task_ids:
                for index, state in run.states(task_id).items():
                    if msg.map_index in (None, index):
                        yield run, task_id, index, state

    def get_dr_count(self, msg: Any) -> Any:
        states = [each.state for each in self._runs(msg)]
        return comms.DRCount(count=sum(not msg.states or each in msg.states for each in states))

    def get_ti_count(self, msg: Any) -> Any:
        states = [state or "null" for *_, state in self._instances(msg)]
        return comms.TICount(count=sum(not msg.states or each in msg.states for each in states))

    def get_task_states(self, msg: Any) -> Any:
        states: dict[str, dict[str, str | None]] = {}
        for run, task_id, index, state in self._instances(msg):
            name = task_id if index < 0 else f"{task_id}_{index}"
            states.setdefault(run.dates.run_id, {})[name] = state
        return comms.TaskStatesResult(task_states=states)

    def get_dag_run_state(self, msg: Any) -> Any:
        run = self._history(msg.dag_id).named(msg.run_id)
        # A run that was asked for does not exist while its DAG is paused or its slot is busy.
        return comms.DagRunStateResult(state=run.state if run else "queued")

    def get_dag_run(self, msg: Any) -> Any:
        if (run := self._history(msg.dag_id).named(msg.run_id)) is None:
            raise AirflowRuntimeError(missing(ErrorType.GENERIC_ERROR, run_id=msg.run_id))
        return stored_run(run, comms.DagRunResult)

    def get_dag(self, msg: Any) -> Any:
        dag = self._timing(msg.dag_id).dag
        return comms.DagResult(
            dag_id=dag.dag_id,
            is_paused=asking.ask(IsPaused(dag.dag_id)).paused,
            relative_fileloc=dag.relative_fileloc,
            owners=dag.owner,
            tags=sorted(dag.tags),
            **dict.fromkeys(("bundle_name", "bundle_version", "next_dagrun")),
        )


class _Switchboard:
    """Airflow has one supervisor for a process. Each task and trigger here has its own."""

    def __init__(self) -> None:
        self.of_context: ContextVar[Supervisor] = ContextVar("supervisor")
        self.of_process = Supervisor()  # for the threads that a task starts

    def send(self, msg: Any) -> Any:
        return self.of_context.get(self.of_process).send(msg)

    async def asend(self, msg: Any) -> Any:
        return await asyncio.to_thread(self.send, msg)


switchboard = _Switchboard()


@contextmanager
def supervised(supervisor: Supervisor) -> Iterator[None]:
    before, switchboard.of_process = switchboard.of_process, supervisor
    try:
        yield
    finally:
        switchboard.of_process = before
