"""Load the definitions again whenever their files change."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import watchfiles

from headwater.execute.host import Host
from headwater.model.errors import DefinitionError

QUIET_MS = 100  # editors save in several steps
POLL_MS = 2000  # for file systems that send no events

_Marks = dict[Path, tuple[int, int]]


class Edits:
    """Calls `on_outcome` from another thread when `take` has something.

    Events only prompt a look: what counts is a difference in the files' sizes and times. Folders
    are watched without their subfolders, which may hold a virtual environment or a lot of data.
    """

    def __init__(self, first: Host, loaded_at: float, on_outcome: Callable[[], None]) -> None:
        self._origin = first.origin
        self._on_outcome = on_outcome
        self._files = {Path(file) for file in first.wait().files}
        self._broken = False
        self._loaded_at = loaded_at
        self._loading: Host | None = None
        self._outcome: Host | DefinitionError | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="edits", daemon=True)
        self._thread.start()

    def take(self) -> Host | DefinitionError | None:
        """Return the newest outcome, once. A host is then the caller's to close."""
        with self._lock:
            outcome, self._outcome = self._outcome, None
        return outcome

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._replace_loading(None)
        _discard(self.take())

    def _follow(self) -> None:
        seen: _Marks = {}
        while not self._closed.is_set():
            folders = self._folders()
            for _ in self._prompts(folders):
                marks = self._marks()
                if self._differs(seen, marks):
                    self._loaded_at = time.time()
                    host = Host(self._origin)
                    self._replace_loading(host)  # an import that hangs yields to the next edit
                    threading.Thread(target=self._await, args=(host,), daemon=True).start()
                seen = marks
                if self._folders() != folders:
                    break

    def _prompts(self, folders: set[Path]) -> Iterator[object]:
        yield None
        try:
            yield from watchfiles.watch(
                *folders,
                watch_filter=None,
                recursive=False,
                step=QUIET_MS,
                debounce=5 * QUIET_MS,
                stop_event=self._closed,
                rust_timeout=POLL_MS,
                yield_on_timeout=True,
            )
        except (OSError, RuntimeError):  # a folder went, or the system has no watches left
            self._closed.wait(POLL_MS / 1000)

    def _differs(self, seen: _Marks, marks: _Marks) -> bool:
        """Whether a file was edited after the last load began, and so perhaps after it was read."""
        since_ns = (self._loaded_at - 0.02) * 1e9  # the kernel stamps files by a coarse clock
        return any(
            mark != seen[path] if path in seen else mark[0] >= since_ns
            for path, mark in marks.items()
        ) or any(not path.exists() for path in seen.keys() - marks.keys())

    def _open_folders(self) -> set[Path]:
        """Where any Python file may matter, and not only those that were imported."""
        files = self._files
        if self._broken:  # the fix may be a module that does not exist yet
            roots = {file.parent for file in files}
        else:
            roots = {file.parent for file in files if file.name == "__init__.py"}
        if self._origin.kind == "file" and os.path.isdir(target := Path(self._origin.target)):
            roots |= {target, *(file.parent for file in files if file.is_relative_to(target))}
        inner = {folder for root in roots for folder in root.glob("[!._]*/") if folder.is_dir()}
        # A function may import a module from beside its own, which no load sees.
        return roots | inner | {Path(self._origin.directory), *(file.parent for file in files)}

    def _folders(self) -> set[Path]:
        return {folder for folder in self._open_folders() if os.path.isdir(folder)}

    def _marks(self) -> _Marks:
        found = (file for folder in self._open_folders() for file in folder.glob("[!.]*.py"))
        marks = {}
        for file in {*self._files, *found}:
            with contextlib.suppress(OSError):
                info = file.stat()
                marks[file] = info.st_ctime_ns, info.st_size
        return marks

    def _replace_loading(self, host: Host | None) -> None:
        with self._lock:
            earlier, self._loading = self._loading, host
        _discard(earlier)

    def _await(self, host: Host) -> None:
        outcome: Host | DefinitionError = host
        try:
            files = {Path(file) for file in host.wait().files}
        except DefinitionError as error:
            outcome = error
            files = set(self._files)
            if blamed := error.location.rpartition(":")[0]:
                files.add(Path(self._origin.directory, blamed))
        with self._lock:
            if self._loading is not host:
                return
            untaken, self._outcome, self._loading = self._outcome, outcome, None
            self._files, self._broken = files, outcome is not host
        _discard(untaken)
        self._on_outcome()


def _discard(outcome: Host | DefinitionError | None) -> None:
    if isinstance(outcome, Host):
        outcome.close()
