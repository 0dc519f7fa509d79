"""Every mention of an asset, by name or URI, merged into one asset each."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from headwater.define.assets import Asset, Named, Reference
from headwater.define.decorators import AssetFunction
from headwater.model import graph
from headwater.model.errors import DefinitionError
from headwater.model.names import canonical, is_uri, redact
from headwater.model.partitions import UNPARTITIONED, Partitions, common_partitions
from headwater.model.watch import WatchSpec


class Catalog:
    def __init__(self, declarations: list[Named], partial: bool = False) -> None:
        self.partial = partial  # other projects have assets too
        self.assets: dict[str, graph.Asset] = {}
        self.watchers: list[tuple[str, WatchSpec]] = []
        #: URIs as written, where the graph holds them without their passwords.
        self.secret_uris: dict[str, str] = {}
        self._by_uri: dict[str, Named] = {}
        self._watched_at: dict[str, str] = {}
        self._watcher_options: dict[str, list[object]] = {}
        for each in declarations:
            if each._uri and each.name != canonical(each._uri):
                self._claim(canonical(each._uri), each)
        for each in declarations:
            self._declare(each)

    def resolve(self, reference: Reference) -> str:
        """Return the one name of an asset."""
        identity = canonical(reference) if isinstance(reference, str) else reference.name
        named = self._by_uri.get(identity)
        return named.name if named else identity

    def mention(self, reference: Reference, location: str) -> str:
        """Return the one name of an asset, which is external if nothing else declares it."""
        if isinstance(reference, str) and reference in self.assets and not self._by_uri:
            return self.assets[reference].name  # so that the graph holds each name once
        name = self.resolve(reference)
        if name not in self.assets:
            uri = reference if isinstance(reference, str) and is_uri(reference) else None
            self.assets[name] = graph.Asset(name, self._public(name, uri), location=location)
        return name

    def borrow(self, name: str, location: str) -> bool:
        """Take an unknown name for an asset of another project, if there are others."""
        if self.partial:
            self.assets[name] = graph.Asset(name, location=location, borrowed=True)
        return self.partial

    def stand_in(self, names: set[str], jobs: Iterable[graph.Job]) -> None:
        """A test's input to a `Window` has no declaration, so it takes its reader's partitions."""
        for job in jobs:
            for read in (read for step in job.steps for read in step.reads):
                asset = self.assets[read.asset]
                if read.window and asset.name in names and not asset.partitions:
                    self.assets[asset.name] = replace(asset, partitions=job.partitions)

    def finish(self, jobs: Iterable[graph.Job]) -> tuple[graph.Asset, ...]:
        """Give written assets their writers' partitions, and check the whole."""
        undeclared: dict[str, list[Partitions]] = {}
        for job in jobs:
            for name in (name for step in job.steps for name in step.writes):
                self._check_writer(name, job)
                if not (self.assets[name].partitions or self.assets[name].stream):
                    undeclared.setdefault(name, []).append(job.partitions)
        for name, schemes in undeclared.items():
            if any(schemes):
                self.assets[name] = replace(
                    self.assets[name], partitions=common_partitions(schemes)
                )
        for asset in self.assets.values():
            if asset.complete_by_time and not asset.partitions.periods:
                raise DefinitionError(
                    f'{asset.name!r} has complete="time" but no time partitions. '
                    "Add partitions=hw.Hourly(...) or the like, or remove complete.",
                    asset.location,
                )
        for name, spec in self.watchers:
            try:
                spec.check(self.assets[name].partitions)
            except DefinitionError as error:
                raise DefinitionError(error.message, self._watched_at[name]) from None
        return tuple(self.assets.values())

    def _claim(self, uri: str, named: Named) -> None:
        first = self._by_uri.setdefault(uri, named)
        if first.name != named.name:
            raise DefinitionError(
                f"{named.name!r} has the same URI, {uri}, as {first.name!r} ({first.location}). "
                "A URI names one asset: give the two one name, or different URIs.",
                named.location,
            )

    def _public(self, name: str, uri: str | None) -> str | None:
        if uri and (public := redact(uri)) != uri:
            self.secret_uris.setdefault(name, uri)
            return public
        return uri

    def _declare(self, named: Named) -> None:
        name = self.resolve(named)
        uri = self._public(name, named._uri)
        if isinstance(named, Asset):
            asset = graph.Asset(
                name,
                uri,
                named._partitions,
                named._complete_by_time,
                self._new_watches(name, named),
                named._due_by,
                named._present,
                named.location,
                description=named._description,
                details=named._details,
                tags=named._tags,
                declared=True,
                renamed_from=named._renamed_from,
                stream=named._stream,
            )
        else:
            assert isinstance(named, AssetFunction)
            partitions = named._options.job.get("partitions", UNPARTITIONED)
            asset = graph.Asset(name, uri, partitions, location=named.location)
        earlier = self.assets.get(name)
        self.assets[name] = asset if earlier is None else _merged(earlier, asset)

    def _new_watches(self, name: str, declared: Asset) -> tuple[graph.Watch, ...]:
        """Two files may each declare the same asset with the same watcher, which counts once."""
        fresh = []
        for spec in declared._watchers:
            known = self._watcher_options.setdefault(name, [])
            if (options := (type(spec), vars(spec))) not in known:
                known.append(options)
                fresh.append(spec.describe())
                self.watchers.append((name, spec))
                self._watched_at.setdefault(name, declared.location)
        return tuple(fresh)

    def _check_writer(self, name: str, job: graph.Job) -> None:
        asset = self.assets[name]
        if asset.watches:
            raise DefinitionError(
                f"{name!r} has a watcher, but {job.name!r} ({job.location}) writes it, so each "
                "change would count twice. Remove watch=: its readers wake when the job succeeds.",
                self._watched_at[name],
            )
        if job.kind == "asset" and asset.partitions and not job.partitions:
            raise DefinitionError(
                f"{name!r} is partitioned where it is declared elsewhere, but not here. "
                "Give @hw.asset the same partitions=.",
                job.location,
            )


def _merged(earlier: graph.Asset, later: graph.Asset) -> graph.Asset:
    changes: dict[str, Any] = {}
    for field in ("uri", "partitions", "due_by", "renamed_from"):
        old, new = getattr(earlier, field), getattr(later, field)
        if old and new and (canonical(old) != canonical(new) if field == "uri" else old != new):
            raise DefinitionError(
                f"{later.name!r} is declared here and at {earlier.location} with different "
                f"values for {field}. Objects with one name are one asset: keep one value.",
                later.location,
            )
        changes[field] = old or new
    return replace(
        earlier,
        complete_by_time=earlier.complete_by_time or later.complete_by_time,
        description=earlier.description or later.description,
        details=earlier.details or later.details,
        tags=earlier.tags or later.tags,
        present=earlier.present or later.present,
        stream=earlier.stream or later.stream,
        declared=earlier.declared or later.declared,
        watches=earlier.watches + later.watches,
        **changes,
    )
