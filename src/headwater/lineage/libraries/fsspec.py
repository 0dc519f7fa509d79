"""fsspec, whichever store is behind it."""

import os
from types import ModuleType
from typing import Any

from headwater.lineage import places
from headwater.lineage.capture import Access, Capture
from headwater.lineage.wrapping import Call, wrap

#: Of an asynchronous store's methods: what each does to which of its arguments.
_METHODS: dict[str, tuple[Access, int]] = {
    **dict.fromkeys(("_cat", "_cat_file", "_cat_ranges", "_get", "_get_file"), ("read", 0)),
    **dict.fromkeys(("_ls", "_find", "_glob", "_info", "_exists"), ("glance", 0)),
    **dict.fromkeys(("_pipe", "_pipe_file"), ("write", 0)),
    **dict.fromkeys(("_put", "_put_file", "_copy", "_cp_file"), ("write", 1)),
}


def patch(module: ModuleType) -> None:
    if module.__name__ == "fsspec.asyn":
        wrap(module, "sync", _sync)
    else:
        wrap(module.AbstractFileSystem, "open", _open)


def url_on(filesystem: Any, path: str) -> str:
    """Return "" for a store that is layered on another, which reports the real path."""
    if hasattr(filesystem, "fs") or hasattr(filesystem, "fo"):
        return ""
    protocols = filesystem.protocol
    protocol = protocols if isinstance(protocols, str) else protocols[0]
    if "://" in path or protocol in ("file", "local"):
        return path
    return f"{protocol}://{path.lstrip('/')}"


def _open(capture: Capture, call: Call) -> None:
    access: Access = "read" if "r" in (call.argument(2, "mode") or "r") else "write"
    _touch(capture, access, call.args[0], call.argument(1, "path"))


def _sync(capture: Capture, call: Call) -> None:
    """Every blocking call on an asynchronous store is `sync(loop, method, *arguments)`."""
    method = call.args[1]
    if hasattr(getattr(method, "__self__", None), "protocol") and method.__name__ in _METHODS:
        access, position = _METHODS[method.__name__]
        paths = call.argument(2 + position, "path", "rpath", "paths", "path2")
        _touch(capture, access, method.__self__, paths)


def _touch(capture: Capture, access: Access, filesystem: Any, paths: object) -> None:
    for path in paths if isinstance(paths, list | tuple | dict) else (paths,):
        if isinstance(path, str | os.PathLike):
            capture.path(access, url_on(filesystem, places.text(path)))
