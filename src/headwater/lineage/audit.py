"""What the interpreter itself announces: files, folders and other processes."""

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from headwater.lineage import scope
from headwater.lineage.capture import Capture

_NEW_CONTENT = os.O_TRUNC | os.O_APPEND | os.O_EXCL


@cache
def install() -> None:
    """An audit hook cannot be removed, so it is added once, and only when a step is watched."""
    active, report = scope.active, scope.report

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _EVENTS and active:
            report(_EVENTS[event], *args)

    sys.addaudithook(hook)


def _open(capture: Capture, path: Any, mode: str | None, flags: int) -> None:
    if isinstance(path, int):
        return
    path = os.fsdecode(path)
    if path.endswith((".py", ".pyc")):
        return
    direction = flags & os.O_ACCMODE
    # `tempfile` opens a folder for writing, and makes the file in it by other means.
    if direction != os.O_RDONLY and not os.path.isdir(path):
        capture.path("write", path)
    if direction == os.O_WRONLY or flags & _NEW_CONTENT:
        return
    # `os.open` also opens folders, and names that count from a folder that we are not told of.
    if (mode is not None and direction == os.O_RDONLY) or os.path.isfile(path):
        capture.path("read", path)


def _list(capture: Capture, path: Any) -> None:
    # Imports list each folder on the module path, and the project's own holds all its data.
    if not isinstance(path, int) and (folder := os.fsdecode(path or ".")) not in sys.path:
        capture.path("glance", folder)


def _move(capture: Capture, source: Any, target: Any, *folders: int) -> None:
    if all(folder == -1 for folder in folders):
        capture.path("glance", os.fsdecode(source))
        capture.path("write", os.fsdecode(target))


def _request(capture: Capture, url: str, _data: object, _headers: object, method: str) -> None:
    if method == "GET":
        capture.path("read", url)


def _temporary(capture: Capture, path: Any) -> None:
    capture.temporary(os.fsdecode(path))


def _connect(capture: Capture, *_: object) -> None:
    capture.connected = True


def _load_native(capture: Capture, name: object) -> None:
    capture.blind |= name is not None  # importing ctypes loads the interpreter itself, as None


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.listdir": _list,
    "os.scandir": _list,
    "os.link": _move,
    "os.rename": _move,
    "urllib.Request": _request,
    "tempfile.mkstemp": _temporary,
    "tempfile.mkdtemp": _temporary,
    "socket.connect": _connect,
    "ctypes.dlopen": _load_native,
    "os.fork": Capture.unseen,
    "os.forkpty": Capture.unseen,
    "os.posix_spawn": Capture.unseen,
    "os.system": Capture.unseen,
    "subprocess.Popen": Capture.unseen,
}
