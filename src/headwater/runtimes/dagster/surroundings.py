"""The files beside a project that Dagster's own commands read, and that have no effect here."""

import os
from pathlib import Path

from headwater.model.graph import Origin
from headwater.runtimes.dagster.project import Project

_SETTINGS = (
    "dagster.yaml is not read, so its limits on concurrency, its retries and its launcher do not "
    "hold. Use --workers, hw.Pool and [tool.headwater.jobs]."
)
_VARIABLES = (
    '`dagster dev` reads .env, and Headwater does so only with env_file = ".env" under '
    "[tool.headwater]. Until then its variables are not set."
)


def tell_unread(project: Project, origin: Origin) -> None:
    folders = [Path(origin.directory)]
    if origin.kind == "file":
        folders.append(Path(origin.directory, origin.target))
    homes = [*folders, Path(os.environ.get("DAGSTER_HOME") or origin.directory)]
    for file in dict.fromkeys(os.path.abspath(each / "dagster.yaml") for each in homes):
        if os.path.isfile(file) and os.path.getsize(file):
            project.remark("differs", _SETTINGS, f"{file}:1")
    for file in dict.fromkeys(os.path.abspath(each / ".env") for each in folders):
        if os.path.isfile(file) and _sets_more(file):
            project.remark("differs", _VARIABLES, f"{file}:1")


def _sets_more(file: str) -> bool:
    from dotenv import dotenv_values

    try:
        found = dotenv_values(file, interpolate=False, encoding="utf-8-sig")
    except (OSError, UnicodeError):
        return True  # what cannot be read has not been
    return any(value is not None and key not in os.environ for key, value in found.items())
