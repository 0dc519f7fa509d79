"""Reading a Delta table's log: commits and checkpoints, and never the rows.

The log is read directly because `deltalake` does not tell which partitions a commit changed, and
will not open a table with a reader feature that it lacks, which does not matter here.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from headwater.model.errors import import_extra
from headwater.model.names import is_uri
from headwater.watch.api import WatchError

Action = dict[str, Any]

GOOGLE_TOKEN = "google_bearer_token"
GOOGLE_RETRIES = timedelta(seconds=30)
_FAR_OFF = datetime(2200, 1, 1, tzinfo=UTC)
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|\.[\w-]+)?\.(?:parquet|json)")
_CHECKPOINT_COLUMNS = ("add.path", "add.partitionValues", "metaData", "sidecar.path")


@dataclass
class State:
    """A table at one version."""

    version: int
    metadata: Action = field(default_factory=dict)
    files: dict[str, Action] = field(default_factory=dict)


class Log(Protocol):
    """A `DeltaLog`, in this process or in another."""

    staged: Mapping[int, str]

    def stamp(self, version: int) -> str | None: ...

    def commit(self, version: int) -> list[Action] | None: ...

    def state(self, version: int | None = None) -> State | None: ...


def local_path(uri: str) -> str | None:
    local = unquote(re.sub(r"^file:(//)?", "", uri)) if uri.startswith("file:") else uri
    return None if is_uri(local) else os.path.abspath(os.path.expanduser(local))


def unreadable(error: OSError) -> WatchError:
    return WatchError(f"Its log cannot be read. Check the location and storage_options. {error}")


class DeltaLog:
    def __init__(self, uri: str, options: Mapping[str, str]) -> None:
        self._handler = import_extra("deltalake.fs", "delta", "Watching a Delta table")
        self._arrow = import_extra("pyarrow.fs", "delta", "Watching a Delta table")
        self._local = local_path(uri)
        self._uri = uri
        self._options = {name: str(value) for name, value in options.items()}
        self._opened: Any = None
        self.staged: Mapping[int, str] = {}  # commits that a catalog holds, by version

    @property
    def _store(self) -> Any:
        if self._opened is None and self._local:
            # deltalake's own handler would create the folder.
            self._opened = self._arrow.SubTreeFileSystem(self._local, self._arrow.LocalFileSystem())
        elif self._opened is None and GOOGLE_TOKEN in self._options:
            self._opened = self._google_store()
        elif self._opened is None:
            handler = self._handler.DeltaStorageHandler(self._uri, self._options)
            self._opened = self._arrow.PyFileSystem(handler)
        return self._opened

    def _google_store(self) -> Any:
        """deltalake drops a bearer token, and would go on with the machine's own credentials."""
        try:
            store = self._arrow.GcsFileSystem
        except ImportError:
            raise WatchError(
                "A token for Google Cloud Storage needs a pyarrow that supports that store. "
                "Install pyarrow's own wheel."
            ) from None
        address = urlsplit(self._options.get("google_base_url", ""))
        opened = store(
            access_token=self._options[GOOGLE_TOKEN],
            credential_token_expiration=_FAR_OFF,  # whoever gave the token renews it
            scheme=address.scheme or None,
            endpoint_override=address.netloc or None,
            retry_time_limit=GOOGLE_RETRIES,
        )
        return self._arrow.SubTreeFileSystem(self._uri.partition("://")[2], opened)

    def stamp(self, version: int) -> str | None:
        """Return what tells this commit from that of a recreated table, or None if it is gone."""
        info = self._store.get_file_info([f"_delta_log/{version:020d}.json"])[0]
        return f"{info.size}:{info.mtime_ns}" if info.is_file else None

    def commit(self, version: int) -> list[Action] | None:
        names = [f"{version:020d}.json"]
        if version in self.staged:
            names.insert(0, f"_staged_commits/{self.staged[version]}")
        for name in names:
            try:
                return self._lines(name)
            except FileNotFoundError:
                continue
        return None

    def state(self, version: int | None = None) -> State | None:
        """Replay the log up to a version or its end. Return None if there is no table."""
        selector = self._arrow.FileSelector("_delta_log", allow_not_found=True)
        names = [info.base_name for info in self._store.get_file_info(selector) if info.is_file]
        checkpoints = _whole_checkpoints(names)
        commits = [int(match[1]) for name in names if (match := _COMMIT.fullmatch(name))]
        if not commits and not checkpoints:
            return None
        state = State(max(*commits, *checkpoints, 0) if version is None else version)
        base = max((each for each in checkpoints if each <= state.version), default=-1)
        for name in checkpoints.get(base, ()):
            _apply(state, list(self._checkpoint(name)), checkpoint=True)
        for number in range(base + 1, state.version + 1):
            if (actions := self.commit(number)) is None:
                raise WatchError(
                    f"Version {number} is missing from its log and no checkpoint covers it. "
                    "Restore the table's _delta_log folder."
                )
            _apply(state, actions, checkpoint=False)
        return state

    def _lines(self, name: str) -> list[Action]:
        with self._store.open_input_stream(f"_delta_log/{name}") as stream:
            lines = stream.read().splitlines()
        try:
            actions = [json.loads(line) for line in lines if line.strip()]
        except ValueError:
            actions = []
        if not actions or not all(isinstance(action, dict) for action in actions):
            raise WatchError(f"_delta_log/{name} is not a whole commit. Restore that file.")
        return actions

    def _checkpoint(self, name: str) -> Iterator[Action]:
        for action in self._lines(name) if name.endswith(".json") else self._rows(name):
            if sidecar := action.get("sidecar"):
                yield from self._rows(f"_sidecars/{unquote(sidecar['path']).rpartition('/')[2]}")
            else:
                yield action

    def _rows(self, name: str) -> Iterator[Action]:
        from pyarrow import parquet

        with self._store.open_input_file(f"_delta_log/{name}") as source:
            file = parquet.ParquetFile(source)
            present = file.schema_arrow.names
            columns = [each for each in _CHECKPOINT_COLUMNS if each.partition(".")[0] in present]
            for batch in file.iter_batches(columns=columns, use_threads=False):
                yield from batch.to_pylist()


def _whole_checkpoints(names: list[str]) -> dict[int, list[str]]:
    """Return the files of each version's checkpoint, leaving out any with parts still to come."""
    parts: dict[tuple[int, int], list[str]] = {}
    for name in names:
        if match := _CHECKPOINT.fullmatch(name):
            parts.setdefault((int(match[1]), int(match[2] or 1)), []).append(name)
    return {
        version: files[:count] for (version, count), files in parts.items() if len(files) >= count
    }


def _apply(state: State, actions: list[Action], checkpoint: bool) -> None:
    # Removals first: a new deletion vector removes and adds one path in the same commit.
    for action in () if checkpoint else actions:
        if removed := action.get("remove"):
            state.files.pop(removed["path"], None)
    for action in actions:
        if added := action.get("add"):
            state.files[added["path"]] = {"partitionValues": added.get("partitionValues")}
        elif metadata := action.get("metaData"):
            described = metadata.get("schemaString") or metadata.get("partitionColumns")
            state.metadata = metadata if described else {**state.metadata, "id": metadata["id"]}
