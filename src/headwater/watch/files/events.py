"""One thread that takes the file-system events for every local watcher.

Events are hints: they say where to look, and a periodic scan finds whatever they miss.
"""

import logging
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable

STEP_MILLISECONDS = 15
BURST_MILLISECONDS = 50
CHECK_SECONDS = 1.0
RETRY_SECONDS = 60.0
_READY_MILLISECONDS = 250
_DELETED = 3  # watchfiles.Change.deleted

# Given the path that changed, or None if anything may have.
Listener = Callable[[str | None], None]
_Identity = tuple[object, ...] | None

log = logging.getLogger("headwater.watch")


class FolderEvents:
    def __init__(self) -> None:
        self.working = True
        self._lock = threading.Lock()
        self._listeners: dict[str, list[Listener]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="folder events", daemon=True)
        self._thread.start()

    def add(self, root: str, listener: Listener) -> None:
        with self._lock:
            self._listeners[root] = [*self._listeners.get(root, ()), listener]

    def remove(self, root: str, listener: Listener) -> None:
        """The root stays watched, so that a watcher that keeps failing disturbs no other."""
        with self._lock:
            self._listeners[root] = [each for each in self._listeners[root] if each != listener]

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._follow(self._identities())
            except FileNotFoundError:  # a folder went away just as it was to be watched
                self._stop.wait(CHECK_SECONDS)
            except (OSError, RuntimeError) as error:
                if self.working:
                    log.warning("File-system events are off, so folders are polled: %s", error)
                self.working = False
                self._tell_all()
                self._stop.wait(RETRY_SECONDS)

    def _follow(self, roots: dict[str, _Identity]) -> None:
        """Pass on events until a root is added, appears, goes or is replaced."""
        real: dict[str, list[str]] = {}
        for root, identity in roots.items():
            if identity and identity[0] == "folder":
                real.setdefault(os.path.realpath(root or "/"), []).append(root)
        checked = None
        for changes in self._batches(list(real)):
            if checked is None:  # events flow from here on, and a scan covers the time before
                self.working = True
                self._tell_all()
            for _, path in changes:
                self._tell(path, real)
            # A folder that is removed and made again may get its old inode, and has no watch.
            if any(kind == _DELETED and path in real for kind, path in changes):
                return
            if checked is None or time.monotonic() - checked >= CHECK_SECONDS:
                checked = time.monotonic()
                if self._differ(roots, self._identities()):
                    return

    def _differ(self, roots: dict[str, _Identity], now: dict[str, _Identity]) -> bool:
        """Whether other folders must be watched. A root that is a file is only checked here."""
        for root, identity in now.items():
            before = roots.get(root)
            if identity != before:
                if "folder" in (identity and identity[0], before and before[0]):
                    return True
                roots[root] = identity
                for listener in self._listeners[root]:
                    listener(None)
        return False

    def _batches(self, folders: list[str]) -> Iterable[Collection[tuple[int, str]]]:
        import watchfiles

        if not folders:
            while not self._stop.wait(_READY_MILLISECONDS / 1000):
                yield set()
            return
        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        yield from watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=BURST_MILLISECONDS,
            step=STEP_MILLISECONDS,
            stop_event=self._stop,
            rust_timeout=_READY_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )

    def _tell(self, path: str, real: dict[str, list[str]]) -> None:
        """Tell those whose root holds a path."""
        folder = path
        while True:
            for root in real.get(folder or "/", ()):
                for listener in self._listeners[root]:
                    listener(root + path[len(folder) :])
            if not folder:
                return
            folder = folder.rpartition("/")[0]

    def _tell_all(self) -> None:
        with self._lock:
            listeners = [each for group in self._listeners.values() for each in group]
        for listener in listeners:
            listener(None)

    def _identities(self) -> dict[str, _Identity]:
        with self._lock:
            roots = list(self._listeners)
        return {root: _identity(root) for root in roots}


def _identity(root: str) -> _Identity:
    try:
        status = os.stat(root or "/")
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return "folder", status.st_dev, status.st_ino
    return "file", status.st_size, status.st_mtime_ns
