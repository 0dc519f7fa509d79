"""Watch sources for new rows, with one query for all that are polled at the same pace."""

import threading
import time
from collections.abc import Mapping

from msgspec import json

from headwater.dbt.command import Event
from headwater.dbt.loaded import Loaded
from headwater.dbt.outline import Node
from headwater.dbt.settings import DbtError
from headwater.watch.api import Change, Extension, Look, Site, Watcher, WatchError

Reading = dict[str, str | None]


class Poller:
    """A start of dbt costs seconds, so the first source to look asks for the others too."""

    def __init__(self, project: Loaded) -> None:
        self.sources: list[Node] = []
        self._project = project
        self._lock = threading.Lock()
        self._untaken: dict[str, tuple[float, Reading]] = {}
        self._suspects: set[str] = set()  # asked alone, so that they cannot fail the others

    def read(self, source: Node, newer_than: float) -> Reading:
        with self._lock:
            if self._untaken.get(source.id, (newer_than,))[0] <= newer_than:
                together = [each for each in self.sources if each.id not in self._suspects]
                if source.id in self._suspects or not self._ask_together(together):
                    self._suspects.add(source.id)
                    self._ask([source])
                    self._suspects.remove(source.id)
            return self._untaken.pop(source.id)[1]

    def _ask_together(self, sources: list[Node]) -> bool:
        try:
            self._ask(sources)
        except DbtError:
            self._suspects.update(each.id for each in sources)
            if len(sources) == 1:
                raise
            return False
        return True

    def _ask(self, sources: list[Node]) -> None:
        rows: list[Reading] = []

        def note(event: Event) -> None:
            if event.info.name == "ShowNode":
                rows.extend(json.decode(event.data["preview"]))

        query = "\nunion all\n".join(f"select {n} as n, {s.sql}" for n, s in enumerate(sources))
        command = ["show", "--inline", query, "--output", "json", "--limit", "-1"]
        began = time.monotonic()
        with self._project.invocation() as invocation:
            invocation.run([*command, "--no-write-json", "--no-populate-cache"], note)
        if invocation.status or len(rows) != len(sources):
            raise invocation.failure(fix="Check the table, and its loaded_at_field or query.")
        for row in rows:
            place, loaded_at, count = row.values()  # some warehouses change the names' case
            reading = {"loaded_at": loaded_at, "rows": count}
            self._untaken[sources[int(place or 0)].id] = began, reading


class DbtSource(Extension):
    def __init__(self, poller: Poller, source: Node, every: str) -> None:
        super().__init__(source.relation, every=every)
        self._poller = poller
        self._source = source

    def open(self, site: Site) -> Watcher:
        return _SourceWatcher(self._poller, self._source, self.every_seconds or 0.0)


class _SourceWatcher(Watcher):
    patience_seconds = 3600.0  # it may have to wait for a build to leave the DuckDB file

    def __init__(self, poller: Poller, source: Node, every_seconds: float) -> None:
        self._poller = poller
        self._source = source
        self._pace_seconds = every_seconds

    def look(self, cursor: Mapping[str, str]) -> Look:
        try:
            reading = self._poller.read(self._source, time.monotonic() - self._pace_seconds / 2)
        except DbtError as error:
            raise WatchError(" ".join(str(error).split())) from None
        seen = json.encode(reading).decode()
        if seen == cursor.get("seen"):
            return Look()
        count = reading["rows"]
        return Look([Change(extra={**reading, "rows": count and int(count)})], {"seen": seen})
