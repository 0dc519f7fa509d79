"""One spelling for each path or URL, and which of them hold no data."""

import os
import re
import site
import sys
from functools import cache
from typing import Any
from urllib.parse import unquote

from headwater.model.names import canonical

_MAX_LENGTH = 4096
_URL = re.compile(r"(?:\w+::)*([A-Za-z][A-Za-z0-9+.-]*)://(?:([^/]*)@)?(.*)", re.DOTALL)
_ALIASES = {"gcs": "gs", "abfss": "abfs", "az": "abfs", "postgresql": "postgres"}
_CONTAINER_SCHEMES = ("abfs", "wasb", "wasbs")  # what comes before their "@" is not a user
WILDCARD = re.compile(r"[*?\[{]")
_CODE = (".py", ".pyc", ".pyi", ".pth", ".so", ".sql", ".jinja", ".j2")
_CONFIGURATION = (".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".env", ".pem", ".crt", ".key")
_NOT_DATA = (*_CODE, *_CONFIGURATION)
_SCRATCH = (".tmp", ".temp", ".lock", ".log", ".pid")
_SYSTEM = ("/dev/", "/etc/", "/proc/", "/run/", "/sys/", "/usr/lib/", "/usr/share/")


def text(path: Any) -> str:
    # The path objects of cloud libraries give their URL as `str`, and download in `__fspath__`.
    shown = path if isinstance(path, str) else str(path)
    return shown if isinstance(path, str) or "://" in shown else os.fsdecode(path)


def normal(path: str, directory: str | None = None) -> str:
    """Return an absolute path, or a URL with no user, password or options; "" for neither."""
    if not path or len(path) > _MAX_LENGTH or "\n" in path:
        return ""
    if "://" in path and (url := _URL.fullmatch(path)):
        scheme, user, rest = url[1].lower().partition("+")[0], url[2], url[3]
        scheme = _ALIASES.get(scheme, scheme)
        if scheme not in ("file", "local"):
            container = f"{user}@" if user and scheme in _CONTAINER_SCHEMES else ""
            return canonical(f"{scheme}://{container}{rest.partition('?')[0]}")
        path = unquote(rest.removeprefix("localhost"))
    elif path.startswith("file:/"):
        path = unquote(path.removeprefix("file:"))
    path = os.path.expanduser(path)
    return os.path.abspath(os.path.join(directory, path) if directory else path)


def is_local(place: str) -> bool:
    return place.startswith("/")


def fixed_part(place: str) -> str:
    """Return the folder above the first wildcard or `{partition}`, or all of a plain place."""
    wildcard = WILDCARD.search(place)
    return place[: wildcard.start()].rpartition("/")[0] if wildcard else place


def is_under(place: str, folder: str) -> bool:
    return place.startswith(folder) and place[len(folder) : len(folder) + 1] in ("", "/")


def is_code_or_configuration(place: str) -> bool:
    return place.endswith(_NOT_DATA) or "/__pycache__" in place


def is_installed(place: str) -> bool:
    return place.startswith(_installed())


def is_library(file: str) -> bool:
    """Whether a file of code is Python's, a package's or ours."""
    return file.startswith("<") or is_installed(file)


def is_incidental(place: str, project: str) -> bool:
    """Whether a local file is the system's, hidden or temporary, and so not worth a hint."""
    if place.endswith(_SCRATCH):
        return True
    if is_under(place, project):
        return "/." in place[len(project) :]
    temporary = os.environ.get("TMPDIR", "/tmp").rstrip("/") + "/"
    return "/." in place or place.startswith((*_SYSTEM, temporary, "/tmp/", "/var/tmp/"))


@cache
def _installed() -> tuple[str, ...]:
    folders = [
        os.path.dirname(os.__file__),
        os.path.dirname(os.path.dirname(__file__)),
        *site.getsitepackages(),
        *(entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))),
    ]
    return tuple({f"{folder}/" for folder in folders})
