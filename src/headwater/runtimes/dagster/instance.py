"""What `context.instance` is: a `DagsterInstance` whose storage is Headwater's ledger.

It answers for materializations and dynamic partitions. Any other question is an error that says
so, because an empty answer would be taken for the truth.
"""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any, NoReturn

import dagster as dg
from dagster._core.event_api import EventLogCursor
from dagster._core.events import StepMaterializationData
from dagster._core.instance import InstanceType
from dagster._core.launcher.sync_in_memory_run_launcher import SyncInMemoryRunLauncher
from dagster._core.run_coordinator import DefaultRunCoordinator
from dagster._core.storage.event_log.base import AssetEntry, AssetRecord, EventLogStorage
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager
from dagster._core.storage.root import LocalArtifactStorage
from dagster._core.storage.runs import RunStorage
from dagster._core.types.pagination import PaginatedResults

from headwater.model.errors import HeadwaterError
from headwater.runtimes.dagster.history import History, Materialized

_SETTINGS = {"telemetry": {"enabled": False}, "python_logs": {"python_log_level": "INFO"}}


def _refusing(base: Any) -> Any:
    def refusal(name: str) -> Callable[..., NoReturn]:
        def refuse(*_: object, **__: object) -> NoReturn:
            raise HeadwaterError(
                f"Dagster's instance cannot answer {name}() here, as Dagster's database is not "
                "used. It knows materializations and dynamic partitions, and no runs or events."
            )

        return refuse

    return type(base.__name__, (base,), {name: refusal(name) for name in base.__abstractmethods__})


class _Runs(_refusing(RunStorage)):  # type: ignore[misc]
    def dispose(self) -> None:
        """It holds nothing."""


class _Events(_refusing(EventLogStorage)):  # type: ignore[misc]
    asset_records_have_last_observation = True
    is_persistent = False

    def __init__(self, history: History) -> None:
        self._history = history

    def dispose(self) -> None:
        """It holds nothing."""

    def fetch_materializations(
        self, records_filter: Any, limit: int, cursor: str | None = None, ascending: bool = False
    ) -> Any:
        if isinstance(records_filter, dg.AssetKey):
            records_filter = dg.AssetRecordsFilter(records_filter)
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION
        found = self._matching(records_filter.to_event_records_filter(kind, cursor, ascending))
        page = list(islice(reversed(list(found)) if ascending else found, limit + 1))
        records = [_record(each) for each in page[:limit]]
        last = EventLogCursor.from_storage_id(records[-1].storage_id if records else -1)
        next_cursor = last.to_string() if records or not cursor else cursor
        return dg.EventRecordsResult(records, next_cursor, len(page) > limit)

    def get_event_records(
        self, event_records_filter: Any, limit: int | None = None, ascending: bool = False
    ) -> list[Any]:
        wanted = event_records_filter
        if wanted.event_type != dg.DagsterEventType.ASSET_MATERIALIZATION or not wanted.asset_key:
            super().get_event_records()
        found = self._matching(wanted)
        return list(map(_record, islice(reversed(list(found)) if ascending else found, limit)))

    def _matching(self, wanted: Any) -> Iterator[Materialized]:
        def is_late_enough(each: Materialized) -> bool:
            return each.id > (wanted.after_cursor or 0) and each.time > (
                wanted.after_timestamp or 0
            )

        for each in takewhile(is_late_enough, self._history.materializations(wanted.asset_key)):
            if (
                (wanted.before_cursor is None or each.id < wanted.before_cursor)
                and (wanted.before_timestamp is None or each.time < wanted.before_timestamp)
                and (not wanted.storage_ids or each.id in wanted.storage_ids)
                and (not wanted.asset_partitions or each.event.partition in wanted.asset_partitions)
            ):
                yield each

    def get_latest_materialization_events(self, asset_keys: Iterable[Any]) -> dict[Any, Any]:
        return {key: last and last.event_log_entry for key, last in self._newest(asset_keys)}

    def get_asset_records(self, asset_keys: Sequence[Any] | None = None) -> list[Any]:
        # Before each step Dagster asks for its parents' records, to derive a version that is
        # not kept here. To answer would cost every attempt a question for each parent.
        callers = islice(traceback.walk_stack(sys._getframe()), 5)
        if any(frame.f_code.co_name == "_fetch_asset_records" for frame, _ in callers):
            return []
        newest = self._newest(self._history.assets() if asset_keys is None else asset_keys)
        return [
            AssetRecord(
                storage_id=last.storage_id,
                asset_entry=AssetEntry(asset_key=key, last_materialization_record=last),
            )
            for key, last in newest
            if last
        ]

    def _newest(self, keys: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        for key in keys:
            last = next(self._history.materializations(key), None)
            yield key, last and _record(last)

    def has_asset_key(self, asset_key: Any) -> bool:
        return next(self._history.materializations(asset_key), None) is not None

    def get_materialized_partitions(
        self, asset_key: Any, before_cursor: int | None = None, after_cursor: int | None = None
    ) -> set[str]:
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION
        wanted = dg.EventRecordsFilter(kind, asset_key, None, after_cursor, before_cursor)
        return {each.event.partition for each in self._matching(wanted)} - {None}

    def get_dynamic_partitions(self, partitions_def_name: str) -> list[str]:
        return list(self._history.dynamic_keys(partitions_def_name))

    def get_paginated_dynamic_partitions(
        self, partitions_def_name: str, limit: int, ascending: bool, cursor: str | None = None
    ) -> Any:
        keys = self.get_dynamic_partitions(partitions_def_name)
        return PaginatedResults.create_from_sequence(keys, limit, ascending, cursor)

    def has_dynamic_partition(self, partitions_def_name: str, partition_key: str) -> bool:
        return partition_key in self._history.dynamic_keys(partitions_def_name)

    def get_existing_dynamic_partitions(
        self, partitions_def_name: str, partition_keys: Iterable[str]
    ) -> set[str]:
        return self._history.dynamic_keys(partitions_def_name).keys() & partition_keys

    def add_dynamic_partitions(
        self, partitions_def_name: str, partition_keys: Sequence[str]
    ) -> None:
        if isinstance(partition_keys, str):
            raise HeadwaterError(f"Give a list of partition keys, as in [{partition_keys!r}].")
        self._history.add_keys(partitions_def_name, partition_keys)

    def delete_dynamic_partition(self, partitions_def_name: str, partition_key: str) -> None:
        self._history.delete_key(partitions_def_name, partition_key)


def _record(made: Materialized) -> Any:
    kind, data = dg.DagsterEventType.ASSET_MATERIALIZATION, StepMaterializationData(made.event)
    event = dg.DagsterEvent(kind.value, job_name="", event_specific_data=data)
    entry = dg.EventLogEntry(
        error_info=None, level="debug", user_message="", run_id=made.run, timestamp=made.time,
        dagster_event=event,
    )  # fmt: skip
    return dg.EventLogRecord(made.id, entry)


class Instance(dg.DagsterInstance):  # type: ignore[misc]
    """Made anew for each execution or tick, so that nothing gathers in a worker."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.current_run: Any = None
        home = os.environ.get("HEADWATER_HOME") or ".headwater"
        folder = os.environ.get("DAGSTER_HOME") or os.path.join(home, "dagster")
        super().__init__(
            InstanceType.EPHEMERAL,
            LocalArtifactStorage(os.path.abspath(folder)),
            _Runs(),
            _Events(history),
            DefaultRunCoordinator(),
            NoOpComputeLogManager(),
            SyncInMemoryRunLauncher(),
            settings=_SETTINGS,
        )

    def get_handlers(self) -> list[Any]:
        """No line is stored as an event. They all go to the attempt's log."""
        return []

    def handle_new_event(self, event: Any, **_: object) -> None:
        """The execution yields each event too, and they are taken from there."""

    def report_runless_asset_event(self, asset_event: Any) -> None:
        self.history.record([asset_event])

    def get_run_by_id(self, run_id: str) -> Any:
        if self.current_run and self.current_run.run_id == run_id:
            return self.current_run
        return super().get_run_by_id(run_id)

    def add_run_tags(self, run_id: str, new_tags: dict[str, str]) -> None:
        self.get_run_by_id(run_id).tags.update(new_tags)
