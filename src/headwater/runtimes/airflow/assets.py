"""Airflow's assets, aliases and conditions as ours, and our updates as its events."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from airflow import sdk

from headwater import define
from headwater.define.assets import identify
from headwater.define.remarks import Remark
from headwater.model.names import canonical, is_uri
from headwater.model.records import Update
from headwater.model.watch import WatchSpec, restore_body
from headwater.runtimes.airflow.internals import AssetNameRef, AssetUriRef
from headwater.runtimes.airflow.spellings import Watched

_KINDS = (sdk.Asset, sdk.AssetAlias, AssetNameRef, AssetUriRef)
_VERSION = re.compile(r"([^/]+)/([^/\[]+)(?:\[(\d+)\])?/(.+)#[\d.]+")


@dataclass(frozen=True)
class Origin:
    """The task instance that made an update. It is kept as the update's `data_version`."""

    dag_id: str
    task_id: str
    run_id: str
    index: int = -1

    def version(self, attempt: int, number: int) -> str:
        item = f"[{self.index}]" if self.index >= 0 else ""
        return f"{self.dag_id}/{self.task_id}{item}/{self.run_id}#{attempt}.{number}"

    @classmethod
    def of(cls, update: Update) -> "Origin | None":
        found = _VERSION.fullmatch(update.data_version or "")
        return cls(found[1], found[2], found[4], int(found[3] or -1)) if found else None


@dataclass(frozen=True)
class Event:
    update: Update
    asset: sdk.Asset
    extra: dict[str, Any]
    alias: str | None = None


def only_assets(lineage: Iterable[object]) -> list[Any]:
    """Inlets and outlets may also hold other tools' descriptions of data."""
    return [each for each in lineage if isinstance(each, _KINDS)]


def follows_partitions(dag: sdk.DAG) -> bool:
    return isinstance(dag.timetable, sdk.PartitionedAssetTimetable)


def awaited_by(dag: sdk.DAG) -> list[Any]:
    """Return the assets whose updates start a DAG."""
    return (
        []
        if follows_partitions(dag)
        else list(_leaves(getattr(dag.timetable, "asset_condition", None)))
    )


def _leaves(condition: Any) -> Iterator[Any]:
    if isinstance(condition, _KINDS):
        yield condition
    for part in getattr(condition, "objects", ()):
        yield from _leaves(part)


class Assets:
    """All that a project's DAGs mention, each under its one native name."""

    def __init__(self, dags: Iterable[sdk.DAG], watch: Callable[[Any, Any], WatchSpec]) -> None:
        """`watch` makes our watcher of an asset and one of its own."""
        self._assets: dict[str, sdk.Asset] = {}
        self._by_uri: dict[str, str] = {}
        self._aliases: dict[str, str] = {}  # the alias's own name, by the native one
        self._watches: dict[str, dict[str, WatchSpec]] = {}
        self._written: set[str] = set()
        self._declared: dict[str, define.Asset] = {}
        mentions, outlets = [], []
        for dag in dags:
            written = [each for task in dag.tasks for each in only_assets(task.outlets)]
            read = [each for task in dag.tasks for each in only_assets(task.inlets)]
            mentions += [*written, *awaited_by(dag), *read]
            outlets += written
        for each in mentions:
            if isinstance(each, sdk.Asset):
                self._add(each, watch)
        self._written = set(map(self.name, outlets))
        for each in mentions:
            if isinstance(each, sdk.AssetAlias):
                self._aliases[self.name(each)] = each.name
            elif (name := self.name(each)) not in self._assets:  # a reference to a native asset
                self._assets[name] = sdk.Asset(name)

    def _add(self, asset: sdk.Asset, watch: Callable[[Any, Any], WatchSpec]) -> None:
        name = identify(asset.name, None)[0]
        first = self._assets.setdefault(name, asset)
        if first.uri == first.name and asset.uri != asset.name:
            first = self._assets[name] = asset
        owner = self._by_uri.setdefault(canonical(first.uri), name)
        if asset.uri not in (first.uri, asset.name) and canonical(asset.uri) != name:
            Remark(
                "differs",
                f"The asset {name!r} has two URIs, {first.uri} and {asset.uri}. Airflow would "
                "refuse the second; here they are one asset, at the first.",
            )
        elif owner != name and first is asset:
            Remark(
                "differs",
                f"The assets {owner!r} and {name!r} have one URI, {asset.uri}. Airflow would "
                "refuse the second; here it is an asset of its own, with no URI.",
            )
        for each in [asset] if isinstance(asset, Watched) else asset.watchers:
            spec = each.spec if isinstance(each, Watched) else each
            spec = spec if isinstance(spec, WatchSpec) else watch(asset, each)
            self._watches.setdefault(name, {}).setdefault(spec.place, spec)

    def name(self, given: Any) -> str:
        if isinstance(given, AssetUriRef):
            return self._by_uri.get(canonical(given.uri)) or identify(given.uri, None)[0]
        name = identify(given.name, None)[0]
        # Airflow keeps the names of aliases apart from those of assets.
        return (
            f"{name}.alias" if isinstance(given, sdk.AssetAlias) and name in self._assets else name
        )

    def find(self, name: str | None, uri: str | None) -> sdk.Asset | None:
        native = identify(name, None)[0] if name else self._by_uri.get(canonical(uri or ""))
        return self._assets.get(native or canonical(uri or ""))

    def is_declared(self, name: str) -> bool:
        return name in self._declared

    def native(self, given: Any) -> define.Asset:
        return self._declare(self.name(given))

    def feeds(self, given: Any) -> list[define.Asset]:
        """Return the assets whose updates are this one's events.

        No job may write a watched asset, so watchers of a written one get an asset beside it.
        """
        name = self.name(given)
        both = name in self._watches and name in self._written
        return [self._declare(each) for each in ([name, f"{name}.watched"] if both else [name])]

    def condition(self, given: Any) -> Any:
        if isinstance(given, _KINDS):
            return define.AssetAny(*self.feeds(given))
        join = define.AssetAny if isinstance(given, sdk.AssetAny) else define.AssetAll
        return join(*map(self.condition, given.objects))

    def event(self, update: Update) -> Event:
        extra = restore_body(update.extra or {})
        if (alias := self._aliases.get(update.asset)) and "asset" in extra:
            return Event(update, sdk.Asset(**extra["asset"]), extra["extra"], alias)
        name = update.asset if update.asset in self._assets else self._beside(update.asset)
        return Event(update, self._assets.get(name) or sdk.Asset(name), extra, alias)

    def _beside(self, name: str) -> str:
        return name if name in self._assets else name.removesuffix(".watched")

    def _declare(self, name: str) -> define.Asset:
        if name not in self._declared:
            asset = self._assets.get(name)
            uri = asset.uri if asset and self._by_uri.get(canonical(asset.uri)) == name else None
            if asset and uri == asset.name and not is_uri(asset.name):
                uri = None
            watches = {} if name in self._written else self._watches.get(self._beside(name), {})
            made = self._declared[name] = define.Asset(name, uri, watch=list(watches.values()))
            made._stream = True
        return self._declared[name]
