"""Notice when the files of a project change."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import watchfiles

from headwater.model.graph import Origin
from headwater.project.pyproject import settings_files
from headwater.scheduler.projects.load import Load
from headwater.scheduler.projects.roster import Change

QUIET_MS = 100  # editors save in several steps
POLL_MS = 2000  # for file systems that send no events

_Marks = dict[Path, tuple[int, int]]


class Editors:
    """Calls `reload` from another thread, with a project's name or for the workspace file None."""

    def __init__(self, origin: Origin, reload: Callable[[str | None], None]) -> None:
        self._reload = reload
        self._edits: dict[str | None, Edits] = {}
        self._retired: list[Edits] = []
        if origin.kind == "workspace":
            files = {Path(origin.target)}
            self._edits[None] = Edits(None, files, time.time(), partial(reload, None))

    def follow(self, change: Change) -> None:
        for name in self._edits.keys() - {None, *change.names}:
            self._retired.append(self._edits.pop(name))
            self._retired[-1].stop()
        for load in change.loads:
            if load.origin is None or load.instead_of:
                continue
            if edits := self._edits.get(load.name):
                edits.saw(load.origin, _files(load), broken=load.loaded is None)
            else:
                reload = partial(self._reload, load.name)
                self._edits[load.name] = Edits(
                    load.origin, _files(load), load.began, reload, broken=load.loaded is None
                )

    def close(self) -> None:
        for edits in (everything := [*self._edits.values(), *self._retired]):
            edits.stop()
        for edits in everything:
            edits.join()


def _files(load: Load) -> set[Path]:
    """Those that it read, or after an error those in which the fix may come."""
    if load.loaded:
        return {Path(file) for file in load.loaded.files}
    assert load.origin is not None and load.error is not None
    files = {Path(file) for file in getattr(load.error, "files", ())}
    if blamed := load.error.location.rpartition(":")[0]:
        files.add(Path(load.origin.directory, blamed))
    return files


class Edits:
    """Follows some files, and with an origin its settings and the Python files around them too.

    Events only prompt a look: what counts is a difference in the files' sizes and times. Folders
    are watched without their subfolders, which may hold a virtual environment or a lot of data.
    """

    def __init__(
        self,
        origin: Origin | None,
        files: set[Path],
        loaded_at: float,
        on_edit: Callable[[], None],
        *,
        broken: bool = False,
    ) -> None:
        self._origin = origin
        self._on_edit = on_edit
        self._files = files
        self._settings: set[Path] = set()
        self._broken = broken
        self._loaded_at = loaded_at
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="edits", daemon=True)
        self._thread.start()

    def saw(self, origin: Origin, files: set[Path], *, broken: bool) -> None:
        self._origin, self._broken = origin, broken
        self._files = self._files | files if broken else files

    def stop(self) -> None:
        self._closed.set()

    def join(self) -> None:
        self._thread.join()

    def _follow(self) -> None:
        seen: _Marks = {}
        while not self._closed.is_set():
            self._find_settings()
            folders = self._folders()
            for _ in self._prompts(folders):
                self._find_settings()
                marks = self._marks()
                if self._differs(seen, marks):
                    self._loaded_at = time.time()
                    self._on_edit()
                seen = marks
                if self._folders() != folders:
                    break

    def _find_settings(self) -> None:
        """An edit of pyproject.toml may name another env file. Neither need exist yet."""
        self._settings = settings_files(self._origin) if self._origin else set()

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
        if self._origin is None:
            return set()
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
        beside = {file.parent for file in self._files | self._settings}
        return set(filter(os.path.isdir, self._open_folders() | beside))

    def _marks(self) -> _Marks:
        found = (file for folder in self._open_folders() for file in folder.glob("[!.]*.py"))
        marks = {}
        for file in {*self._files, *self._settings, *found}:
            with contextlib.suppress(OSError):
                info = file.stat()
                marks[file] = info.st_ctime_ns, info.st_size
        return marks
