"""Airflow's assets and their watchers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from headwater import define
from headwater.compat.airflow.dags import DAG
from headwater.compat.refusing import screen
from headwater.define import arguments
from headwater.define.assets import Named
from headwater.define.conditions import Group, Operand
from headwater.define.location import mistake
from headwater.model.watch import S3, SQS, UnityCatalog, WatchSpec

#: A task with one of these parameters unbound makes its DAG run once for each update.
UPDATE_KEYS = ("uri", "event")
_CONNECTIONS = "Credentials come from the environment, as the system's own client finds them."
_REFUSED = {
    "aws_conn_id": (_CONNECTIONS, ["aws_default"]),
    "databricks_conn_id": (_CONNECTIONS, ["databricks_default"]),
}


class Source:
    def __init__(self, spec: WatchSpec, others: Mapping[str, Any]) -> None:
        screen(type(self).__name__, others, refused=_REFUSED)
        self.spec = spec
        self.name = spec.place.rstrip("*")  # of the asset that it stands for as a schedule


class S3AssetWatcher(Source):
    def __init__(self, bucket_name: str, key_prefix: str = "", **others: Any) -> None:
        whole_folder = not key_prefix or key_prefix.endswith("/")
        path = f"s3://{bucket_name}/{key_prefix}{'' if whole_folder else '*'}"
        super().__init__(S3(path), others)


class SqsAssetWatcher(Source):
    def __init__(
        self, queue_url: str, max_messages: int = 10, wait_time_seconds: int = 20, **others: Any
    ) -> None:
        super().__init__(SQS(queue_url, max_messages=max_messages, wait=wait_time_seconds), others)


class UnityCatalogAssetWatcher(Source):
    def __init__(self, table: str, **others: Any) -> None:
        super().__init__(UnityCatalog(table), others)


class AssetWatcher(Operand):
    """Watches for the asset that lists it. As a schedule, it is an asset of its own name."""

    def __init__(self, name: str, source: object = None, *, trigger: object = None) -> None:
        self.name = name
        self.spec = spec_of(source or trigger)


def spec_of(source: object) -> WatchSpec:
    if not isinstance(source, AssetWatcher | Source | WatchSpec):
        raise mistake(
            f"{arguments.shown(source)} cannot be watched. Use source=S3AssetWatcher(...), "
            "SqsAssetWatcher(...), UnityCatalogAssetWatcher(...) or any hw.watch.* object."
        )
    return source if isinstance(source, WatchSpec) else source.spec


class Asset(define.Asset):
    dag: DAG | None = None  # of an `@asset`, the one that writes it

    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str = "asset",
        extra: Mapping[str, Any] | None = None,
        watchers: Iterable[object] = (),
        **others: Any,
    ) -> None:
        screen(type(self).__name__, others)
        specs = [spec_of(each) for each in arguments.several(watchers)]
        if name is None or name == uri:
            name, uri = uri, None
        super().__init__(name, uri, watch=specs)
        self.group = group
        self.extra = dict(extra or {})

    @property
    def uri(self) -> str:
        return self._uri or self.name


@dataclass(frozen=True)
class Metadata:
    """Yield this from a task to attach `extra` to the update of an outlet."""

    asset: Any
    extra: dict[str, Any] = field(default_factory=dict)


def condition_of(schedule: Any) -> Any:
    """Return a schedule of assets with an asset in place of each bare watcher."""
    if isinstance(schedule, AssetWatcher | Source):
        return Asset(schedule.name, watchers=[schedule])
    if isinstance(schedule, define.AssetAny):
        return define.AssetAny(*map(condition_of, schedule.parts))
    if isinstance(schedule, define.AssetAll) and schedule.within_seconds is None:
        return define.AssetAll(*map(condition_of, schedule.parts))
    if isinstance(schedule, list | tuple | set):
        return define.AssetAll(*map(condition_of, arguments.several(schedule)))
    return schedule


def update_keys(context: define.Context) -> dict[str, Any]:
    """Return what `UPDATE_KEYS` stand for in a run. One that a person triggers has its params."""
    update = context.events[-1] if context.events else None
    return {
        "uri": context.params.get("uri", update and update.uri),
        "event": update.extra if update else context.params,
    }


def assets_in(condition: object) -> list[Named]:
    if isinstance(condition, Group):
        return [asset for part in condition.parts for asset in assets_in(part)]
    return [condition] if isinstance(condition, Named) else []
