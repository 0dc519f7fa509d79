"""Find the asset that a path, URL or table is part of."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from headwater.lineage import places
from headwater.lineage.partitions import Layout, as_regex
from headwater.model.graph import Asset, Graph
from headwater.model.names import canonical, is_uri
from headwater.model.topology import Topology

_PATH_WATCHERS = ("files", "s3", "delta")
_TABLE_WATCHERS = ("iceberg", "unity")
_FILE_DATABASES = ("sqlite", "duckdb")
_DATABASES = (
    *_FILE_DATABASES, "bigquery", "clickhouse", "databricks", "iceberg", "mariadb", "mssql",
    "mysql", "oracle", "postgres", "redshift", "snowflake", "trino",
)  # fmt: skip
_DEFAULT_SCHEMAS = ("", "main", "public", "dbo")
_DATABASE_FILE = re.compile(r"(.*\.(?:db|sqlite3?|duckdb|ddb))(?:[/#](.+))?")
_MAX_FOLDERS = 1024

_Name = tuple[str, ...]


class Table(NamedTuple):
    name: str
    schema: str = ""
    database: str = ""
    file: str = ""  # of an embedded database

    @classmethod
    def parse(cls, dotted: str) -> "Table":
        return cls(*reversed(dotted.rsplit(".", 2)))

    def __str__(self) -> str:
        schema = "" if self.schema in _DEFAULT_SCHEMAS else self.schema
        return ".".join(filter(None, (self.database, schema, self.name)))

    def spellings(self) -> Iterator[_Name]:
        """Yield the names that an asset could have for it, the fullest first."""
        name, schema, database = (part.casefold() for part in self[:3])
        default = schema in _DEFAULT_SCHEMAS
        yield database, schema, name
        yield schema, name
        if default:
            yield database, name
            yield (name,)


class _Index:
    def __init__(self, topology: Topology, directory: str) -> None:
        self._directory = directory
        self.layouts: dict[str, dict[str, Layout]] = {}  # by fixed part, then by asset
        self.roots: dict[str, list[str]] = {}  # the fixed parts of each asset
        self.tables: dict[_Name, list[str]] = {}
        self.namesakes: dict[str, set[str]] = {}  # by the last part of a table's name
        self.known_tables: set[str] = set()  # assets whose URI or watcher says that they are tables
        for asset in topology.graph.assets:
            self._add(asset)

    def _add(self, asset: Asset) -> None:
        for uri in (asset.uri, asset.name if is_uri(asset.name) else None):
            if uri:
                self._add_uri(asset, uri)
        for watch in asset.watches:
            kind = watch.kind.lower()
            if kind in _PATH_WATCHERS:
                self._add_path(asset, watch.place)
            elif kind.startswith(_TABLE_WATCHERS):
                self._add_table(asset, watch.place.partition(" ")[0].split("."))
        # A bare name is too weak a sign that an asset which is kept in files is also a table.
        if not is_uri(asset.name) and ("." in asset.name or asset.name not in self.roots):
            self._add_table(asset, asset.name.split("."), known=False)

    def _add_uri(self, asset: Asset, uri: str) -> None:
        scheme, _, rest = places.normal(uri, self._directory).partition("://")
        if scheme not in _DATABASES:
            self._add_path(asset, uri)
        elif scheme in _FILE_DATABASES and (file := _DATABASE_FILE.fullmatch(rest)):
            if file[2]:
                self._add_table(asset, [database_name(file[1]), *re.split("[/.]", file[2])])
            else:
                # Libraries disagree on whether a third slash begins an absolute path.
                self._add_path(asset, file[1])
                self._add_path(asset, file[1].removeprefix("/"))
        else:
            path = rest.partition("/")[2] or rest
            self._add_table(asset, re.split("[/.#]", path))

    def _add_path(self, asset: Asset, path: str) -> None:
        place = places.normal(path, self._directory).removesuffix("/_delta_log")
        if not (root := places.fixed_part(place)):
            return
        layout = Layout(asset.partitions, place[len(root) :])
        for spelling in _spellings(root):
            known = self.layouts.setdefault(spelling, {})
            if asset.name not in known or layout.names_key:
                known[asset.name] = layout
            self.roots.setdefault(asset.name, []).append(spelling)

    def _add_table(self, asset: Asset, parts: list[str], *, known: bool = True) -> None:
        name = tuple(part.casefold() for part in parts[-3:])
        self.tables.setdefault(name, []).append(asset.name)
        self.namesakes.setdefault(name[-1], set()).add(asset.name)
        if known:
            self.known_tables.add(asset.name)


class Catalog:
    """Relative locations count from the working directory as it is now."""

    def __init__(
        self,
        topology: Topology,
        ignore: Sequence[str],
        others: Callable[[], Sequence[Asset]] | None = None,
    ) -> None:
        self._own = topology
        self._others = others
        self._directory = os.getcwd()
        self._ignore = ignore
        self._real_folders: dict[str, str] = {}

    @cached_property
    def topology(self) -> Topology:
        """In a workspace it has the other projects' assets too, and no jobs."""
        if self._others is None:
            return self._own
        assets = {asset.name: asset for asset in self._own.graph.assets}
        for theirs in self._others():
            ours = assets.get(theirs.name)
            # Findings name an asset as this project's steps do, which may be by its URI.
            by_uri = ours is None and theirs.uri and canonical(theirs.uri) in assets
            if not by_uri and not (ours and (ours.uri or ours.watches)):
                assets[theirs.name] = theirs if theirs.uri or theirs.watches else ours or theirs
        return Topology(Graph(assets=tuple(replace(each, checks=()) for each in assets.values())))

    @cached_property
    def _index(self) -> _Index:
        return _Index(self.topology, self._directory)

    @cached_property
    def _ours(self) -> set[str]:
        folders = (places.normal(str(each), self._directory) for each in self._ignore)
        return {spelling for folder in folders if folder for spelling in _spellings(folder)}

    @cached_property
    def _only_ours(self) -> tuple[str, ...]:
        """Those of our folders in which no asset is kept."""
        roots = self._index.layouts
        return tuple(
            f"{folder}/"
            for folder in self._ours
            if not any(places.is_under(root, folder) for root in roots)
        )

    def at(self, place: str) -> dict[str, str | None]:
        """Return the assets that hold a place, innermost first, each with the key that it shows."""
        found = self._at(place)
        if found or not self._index.layouts or not places.is_local(place):
            return found
        if places.is_code_or_configuration(place) or (real := self._real(place)) == place:
            return found
        return self._at(real)

    def within(self, place: str, assets: frozenset[str]) -> Iterator[str]:
        """Yield those of the assets that lie inside a folder, or that a pattern may reach."""
        folder = places.fixed_part(place)
        for asset in assets:
            for root in self._index.roots.get(asset, ()):
                if root != place and places.is_under(root, folder):
                    yield asset

    def matching(self, place: str) -> Iterator[str]:
        """Yield the assets whose own location fits a pattern such as `data/*.csv`."""
        if "*" in place:
            for root in filter(re.compile(as_regex(place)).fullmatch, self._index.layouts):
                yield from self._index.layouts[root]

    def called(self, table: Table) -> list[str]:
        tables = self._index.tables
        return [asset for name in table.spellings() for asset in tables.get(name, ())]

    def namesakes(self, table: Table) -> set[str]:
        return self._index.namesakes.get(table.name.casefold(), set())

    def roots(self, asset: str) -> list[str]:
        return self._index.roots.get(asset, [])

    def is_table(self, asset: str) -> bool:
        return asset in self._index.known_tables

    def is_stored_value(self, path: str) -> bool:
        """A quick test, since most of what most steps open is their inputs."""
        return path.startswith(self._only_ours) and ".." not in path

    def is_ours(self, place: str) -> bool:
        return any(places.is_under(place, folder) for folder in self._ours)

    def is_data(self, place: str) -> bool:
        """Whether a place that no asset names could be data that jobs share."""
        if places.is_code_or_configuration(place) or places.is_installed(place):
            return False
        # The path of a web address may itself be a secret.
        if self.is_ours(place) or place.startswith(("http://", "https://")):
            return False
        return not (places.is_local(place) and places.is_incidental(place, self._directory))

    def _at(self, place: str) -> dict[str, str | None]:
        layouts = self._index.layouts
        found: dict[str, str | None] = {}
        folder = place
        while folder and layouts:
            if folder in layouts:
                rest = place[len(folder) :]
                for asset, layout in layouts[folder].items():
                    if layout.holds(rest):
                        found.setdefault(asset, layout.key(rest))
            if folder in self._ours:
                break
            folder = folder.rpartition("/")[0]
        return found

    def _real(self, place: str) -> str:
        if os.path.islink(place):
            return os.path.realpath(place)
        folder, _, name = place.rpartition("/")
        if (real := self._real_folders.get(folder)) is None:
            if len(self._real_folders) >= _MAX_FOLDERS:
                self._real_folders.clear()
            real = self._real_folders[folder] = os.path.realpath(folder or "/").rstrip("/")
        return f"{real}/{name}"


def database_name(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def _spellings(place: str) -> set[str]:
    return {place, os.path.realpath(place)} if places.is_local(place) else {place}
