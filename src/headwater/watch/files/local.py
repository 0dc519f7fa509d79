"""Files on this machine: looked at where events point, and all of them now and then."""

import errno
import fcntl
import math
import os
import signal
import stat
import sys
import threading
from collections.abc import Mapping

from headwater.model.names import is_uri
from headwater.model.watch import Files
from headwater.watch.api import Look, Site, Watcher
from headwater.watch.faults import describe_error
from headwater.watch.files.arrivals import STARTED, Arrivals
from headwater.watch.files.events import FolderEvents
from headwater.watch.files.layout import Entry, Layout
from headwater.watch.files.manifest import MAX_MANIFEST_BYTES

SCAN_SECONDS = 60.0
SCAN_SECONDS_WITHOUT_EVENTS = 2.0
MISSING_GRACE_SECONDS = 30.0  # some writers remove a folder and make it again
MAX_HINTS = 10_000
_EARLY_SECONDS = 0.005  # the loop's clock and this one may differ by a hair
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def is_local(path: str) -> bool:
    return not is_uri(path) or path.lower().startswith("file://")


class LocalStore:
    atomic = False

    def uri(self, path: str) -> str:
        return path  # which any library can open, as it might not a file:// URL

    def read(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read(MAX_MANIFEST_BYTES + 1)

    def being_written(self, path: str) -> bool:
        """Linux refuses a read lease on a file that is open for writing. Elsewhere, assume not."""
        if sys.platform != "linux":
            return False
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return False
        try:
            # A writer that opens it just now would otherwise end this process, with SIGIO.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return not _is_remote(descriptor)
        except OSError:  # another user's file, or a file system without leases
            return False
        finally:
            os.close(descriptor)
        return False


def _is_remote(descriptor: int) -> bool:
    """Network file systems refuse a lease for reasons of their own, which says nothing."""
    device = os.fstat(descriptor).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    try:
        with open("/proc/self/mountinfo", errors="replace") as mounts:
            kinds = [line.partition(" - ")[2] for line in mounts if line.split()[2] == number]
    except OSError:
        return True
    return any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)


class LocalWatcher(Watcher):
    every_seconds = SCAN_SECONDS

    def __init__(self, spec: Files, site: Site) -> None:
        path = spec.path[len("file://") :] if is_uri(spec.path) else spec.path
        self._spec = spec
        self._site = site
        self._layout = Layout(os.path.abspath(os.path.expanduser(path)), spec)
        self._arrivals = Arrivals(spec, site, self._layout, LocalStore())
        self._lock = threading.Lock()
        self._hints: set[str] | None = None  # None: look everywhere
        self._scanned = -math.inf
        self._missing_since: float | None = None
        self._unreadable: str | None = None
        self._events = site.shared("folder events", FolderEvents)
        self._events.add(self._layout.base, self._hint)

    def look(self, cursor: Mapping[str, str]) -> Look:
        with self._lock:
            scope, self._hints = self._hints, set()
        now = self._site.clock()
        every = self._spec.every_seconds or (
            SCAN_SECONDS if self._events.working else SCAN_SECONDS_WITHOUT_EVENTS
        )
        if scope is not None:
            scope.update(self._arrivals.due(now))
        if scope is None or not 0 <= now - self._scanned < every - _EARLY_SECONDS:
            scope, self._scanned, self._unreadable = None, now, None
        files: dict[str, Entry] = {}
        for path in (self._layout.base,) if scope is None else scope:
            self._scan(path, files)
        look = self._arrivals.examine(files, scope, cursor, self._site.clock())
        waits = (look.again_seconds, self._scanned + every - now)
        look.again_seconds = min(wait for wait in waits if wait is not None)
        if self._unreadable:  # what could not be seen is not gone
            look.cursor = {name: value for name, value in look.cursor.items() if value}
            look.error = self._unreadable
        elif files or os.path.exists(self._layout.base or "/"):
            self._missing_since = None
        else:
            self._explain_absence(look, cursor, now)
        return look

    def close(self) -> None:
        self._events.remove(self._layout.base, self._hint)

    def _explain_absence(self, look: Look, cursor: Mapping[str, str], now: float) -> None:
        base = self._layout.base
        look.notes = {"": f"{base} does not exist yet."}
        if self._missing_since is None:
            self._missing_since = now
        had_files = any(name != STARTED and not name.endswith(f":{base}") for name in cursor)
        if had_files and now - self._missing_since >= MISSING_GRACE_SECONDS:
            look.notes = {}
            look.error = f"The folder {base} is gone. Mount it, or make it again."

    def _hint(self, path: str | None) -> None:
        if path is not None:
            if not self._layout.reaches(path):
                return
            place = self._layout.place(path)
            if self._arrivals.by_drop and place:
                path = place.folder
        with self._lock:
            if path is None or self._hints is None or len(self._hints) >= MAX_HINTS:
                self._hints = None
            else:
                self._hints.add(path)
        self._site.wake()

    def _scan(self, start: str, files: dict[str, Entry]) -> None:
        """Add the files at or under a path. Links are followed, though not round in a circle."""
        stack: list[tuple[str, frozenset[tuple[int, int]]]] = [(start, frozenset())]
        while stack:
            path, above = stack.pop()
            try:
                status = os.stat(path or "/")
                identity = status.st_dev, status.st_ino
                if stat.S_ISREG(status.st_mode):
                    stamp = f"{status.st_size}:{status.st_mtime_ns}"
                    files[path] = Entry(status.st_size, stamp, status.st_mtime)
                elif stat.S_ISDIR(status.st_mode):
                    if identity in above or self._layout.is_private(path):
                        continue
                    inside = (f"{path}/{name}" for name in os.listdir(path or "/"))
                    within = above | {identity}
                    stack += [(each, within) for each in inside if self._layout.reaches(each)]
            except PermissionError as error:
                self._unreadable = self._unreadable or describe_error(error)
            except OSError as error:
                if error.errno not in _NOT_THERE:
                    raise
