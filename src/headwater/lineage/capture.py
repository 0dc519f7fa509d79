"""What one attempt has touched so far, in memory that does not grow with the number of files."""

import os
import sys
from types import FrameType
from typing import Literal

from headwater.lineage import places
from headwater.lineage.catalog import Catalog, Table
from headwater.model.errors import UsageError
from headwater.model.keys import parse_key

#: A *glance* may have been a read. It is no cause for a finding, and rules out `unused_read`.
Access = Literal["read", "write", "glance"]

MAX_UNNAMED = 100
MAX_PARTITIONS = 32
MAX_NAME_LENGTH = 1024
_MAX_REMEMBERED = 1024


class Touch:
    """One asset, as it was read or written."""

    __slots__ = ("kept", "keys", "location", "whole")

    def __init__(self, location: str, kept: bool) -> None:
        self.location = location
        self.kept = kept  # by a resource or a cache, from which other steps may get it
        self.keys: set[str] = set()
        self.whole = False  # more of it was touched than `keys` tells


class Capture:
    def __init__(self, catalog: Catalog, declared: frozenset[str], step_location: str) -> None:
        self.catalog = catalog
        self.declared = declared
        self._step_location = step_location
        self.touched: dict[Access, dict[str, Touch]] = {"read": {}, "write": {}, "glance": {}}
        self.unnamed: dict[Access, set[str]] = {"read": set(), "write": set()}
        self.blind = False  # it did something that can read unseen
        self.connected = False  # it opened a socket
        self.schemes: set[str] = set()  # of the remote places that it touched
        self.schemas: set[str] = set()  # of the tables that it touched
        self.read_unnamed_table = False  # which may be a view over any asset
        self.statements_parsed = 0
        self._temporary: dict[str, None] = {}  # the newest that `tempfile` made
        self._strays: Capture | None = None
        self._remembered: set[tuple[Access, str | Table]] = set()

    def strays(self) -> "Capture":
        """Return the capture of what threads that are not the attempt's did during it."""
        if self._strays is None:
            self._strays = Capture(self.catalog, self.declared, self._step_location)
        return self._strays

    def stray_assets(self) -> set[str]:
        touched = self._strays.touched if self._strays else {}
        return {asset for assets in touched.values() for asset in tuple(assets)}

    def unseen(self, *_: object) -> None:
        self.blind = True

    def temporary(self, path: str) -> None:
        if len(self._temporary) >= _MAX_REMEMBERED:
            del self._temporary[next(iter(self._temporary))]
        self._temporary[places.normal(path)] = None

    def source(self, access: Access, source: object) -> None:
        """Note whatever a library takes as a path: one, or a list. Open files were seen already."""
        for each in source if isinstance(source, list | tuple) else (source,):
            if isinstance(each, str | os.PathLike):
                self.path(access, places.text(each))

    def path(self, access: Access, path: str) -> None:
        if self.catalog.is_stored_value(path):
            return
        place = places.normal(path)
        if not place or self._repeats(access, place) or self._is_temporary(place):
            return
        if not places.is_local(place) and not self.catalog.is_ours(place):
            self.schemes.add(place.partition("://")[0])
        matches = self.catalog.at(place)
        for asset in self._likeliest(list(matches)):
            self._touch(access, asset, matches[asset])
        if not matches and self._has_room(access) and self.catalog.is_data(place):
            self.unnamed[access].add(place[:MAX_NAME_LENGTH])
        if access == "read":
            for asset in self.catalog.matching(place):
                self._touch(access, asset, None)
        if access != "write":
            for asset in self.catalog.within(place, self.declared):
                self._touch("glance", asset, None)

    def table(self, access: Access, table: Table) -> None:
        if self._repeats(access, table):
            return
        assets = self._likeliest(self.catalog.called(table))
        for asset in assets:
            self._touch(access, asset, None)
        self.schemas.update((table.schema.casefold(), table.database.casefold()))
        if table.file and self.catalog.at(table.file):
            # The file holds other tables too, so it stands only for those that no asset names.
            self.path("glance" if assets else access, table.file)
        elif not assets and not self.catalog.is_ours(table.file):
            self.read_unnamed_table |= access != "write"
            if self._has_room(access):
                self.unnamed[access].add(str(table)[:MAX_NAME_LENGTH])
        # A search path that we do not know may lead a bare name to any schema.
        for asset in self.catalog.namesakes(table) & self.declared:
            self._touch("glance", asset, None)

    def named(self, access: Access, name: object, partition: object) -> None:
        """Note an asset by its name, or else a path."""
        text = places.text(name) if isinstance(name, os.PathLike) else str(name)
        topology = self.catalog.topology
        if (node := topology.find_asset(text)) is None:
            matches = self.catalog.at(places.normal(text))
            if not matches and "/" not in text and not os.path.exists(text):
                self.table(access, Table.parse(text))
                return
            if not matches or partition is None:
                self.path(access, text)
                return
            node = topology.assets[self._likeliest(list(matches))[0]]
        try:
            key = None if partition is None else parse_key(node.partitions, partition)
        except UsageError:
            key = None
        self._touch(access, node.name, key)

    def _likeliest(self, assets: list[str]) -> list[str]:
        """Of the assets that one place could be, the step gets the benefit of the doubt."""
        return [asset for asset in assets if asset in self.declared] or assets[:1]

    def _is_temporary(self, place: str) -> bool:
        return place in self._temporary or place.rpartition("/")[0] in self._temporary

    def _has_room(self, access: Access) -> bool:
        return access != "glance" and len(self.unnamed[access]) < MAX_UNNAMED

    def _repeats(self, access: Access, what: str | Table) -> bool:
        if (access, what) in self._remembered:
            return True
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        self._remembered.add((access, what))
        return False

    def _touch(self, access: Access, asset: str, key: str | None) -> None:
        touched = self.touched[access]
        if (touch := touched.get(asset)) is None:
            touch = touched.setdefault(asset, self._first_touch())
        if key is not None and (key in touch.keys or len(touch.keys) < MAX_PARTITIONS):
            touch.keys.add(key)
        else:
            touch.whole = True

    def _first_touch(self) -> Touch:
        step_file = self._step_location.rpartition(":")[0]
        location, kept = "", False
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            file = frame.f_code.co_filename
            if file == step_file or not places.is_library(file):
                location = location or f"{file}:{frame.f_lineno}"
                function = frame.f_globals.get(frame.f_code.co_name)
                kept |= type(function).__name__ == "Resource" or hasattr(function, "cache_info")
            frame = frame.f_back
        return Touch(location or self._step_location, kept)
